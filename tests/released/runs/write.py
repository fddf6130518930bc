"""The runs in this folder. Running this file wrote them, with the release 5d27a08 on the path.

`expected.npz` has what that release computed: the arrays of each result, and the states after the run went on.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxanneal as ja

FOLDER = Path(__file__).parent
RANDOM = np.random.default_rng(0)
GRID = ja.graphs.lattice((3, 4))
SIGNS = RANDOM.choice([-1, 1], GRID.num_edges)
FLOWS, DISTANCES = RANDOM.integers(5, size=(2, 6, 6))
ROWS = RANDOM.random((22, 5)) < 0.4

MODELS = {
    "spins": lambda: ja.ising(SIGNS, graph=GRID),
    "large": lambda: ja.ising(1.0, graph=ja.graphs.lattice((12, 12))),
    "labels": lambda: ja.potts(SIGNS, graph=GRID, levels=3),
    "partition": lambda: ja.partition(GRID),
    "products": lambda: ja.polynomial({(0, 1, 2): 2.0, (1, 3): -1.0, (2, 3, 4): -2.0}),
    "rows": lambda: ja.constrained([-1, -2, -3, -2], [[1, 2, 3, 1]], upper=4),
    "tour": lambda: ja.tsp(distances=DISTANCES + DISTANCES.T),
    "assignment": lambda: ja.quadratic_assignment(FLOWS, DISTANCES),
    "own": lambda: ja.hastings(lambda x: jnp.sum(x["a"] * x["b"]), {"a": ja.flip(), "b": ja.flip()}, START),
}
START = {"a": [1, 1], "b": [1, 1]}

# How each driver begins a run or, with a key of None and a start, goes on.
DRIVERS = {
    "anneal": lambda key, model, **start: ja.anneal(key, model, [3.0, 2.0, 1.0], replicas=4, **start),
    "sample": lambda key, model, **start: ja.sample(key, model, 3.0, samples=2, burn_in=3, replicas=4, **start),
    "tempering": lambda key, model, **start: ja.parallel_tempering(key, model, [2, 4], sweeps=4, ladders=2, **start),
    "population": lambda key, model, **start: ja.population_anneal(key, model, [9.0] * 11, replicas=64, **start),
}
RUNS = [f"sample-{model}" for model in MODELS]
RUNS += [f"{driver}-{model}" for driver in ("anneal", "tempering", "population") for model in ("spins", "rows")]

# Results that hold no checkpoint of a driver.
OTHERS = {
    "ais": lambda: ja.ais(0, MODELS["spins"](), 9.0, sweeps=20, replicas=16),
    "mean-field": lambda: ja.mean_field_anneal(0, MODELS["spins"](), sweeps=5, replicas=2),
    "fit": lambda: ja.fit(3, ja.rbm(0, 5, 3), ROWS, steps=4),
}


def run(name, key, **start):
    driver, model = name.split("-")
    return DRIVERS[driver](key, MODELS[model](), **start)


def arrays(name, tree):
    return {f"{name}/{index}": np.asarray(leaf) for index, leaf in enumerate(jax.tree.leaves(tree))}


def visible(result):
    """A checkpoint is private, and a migration may change it."""
    return {name: value for name, value in vars(result).items() if name != "checkpoint"}


if __name__ == "__main__":
    expected = {}
    for name in [*RUNS, *OTHERS]:
        ja.save(FOLDER / f"{name}.safetensors", run(name, 0) if name in RUNS else OTHERS[name]())
        saved = ja.load(FOLDER / f"{name}.safetensors")
        expected |= arrays(name, saved.machine if name == "fit" else visible(saved))
        if name in RUNS:
            expected |= arrays(f"{name} continued", run(name, None, start=saved).final_states)
    np.savez_compressed(FOLDER / "expected.npz", **expected)
