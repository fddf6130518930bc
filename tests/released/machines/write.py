"""The objects in this folder. Running this file wrote them, with the release 30fb402 on the path.

`expected.npz` has what that release computed: the arrays of each object, and the machine after five more steps.
"""

from pathlib import Path

import jax
import numpy as np
import optax

import jaxanneal as ja

FOLDER = Path(__file__).parent
ROWS = np.random.default_rng(0).random((22, 5)) < 0.4
LABELS = np.random.default_rng(1).integers(3, size=(22, 5))
RING = ja.graphs.lattice(5)

# What to train, on what, and with which arguments.
RUNS = {
    "general": lambda: (ja.boltzmann_machine(0, outputs=5, hidden=2), ROWS, {}),
    "persistent": lambda: (ja.rbm(0, 5, 3), ROWS, {"statistics": ja.Sampled(), "optimizer": optax.adam(0.01)}),
    "renewed": lambda: (
        ja.rbm(0, 5, [3, 2], units="gaussian"),
        ROWS,
        {"statistics": ja.Sampled(start="renewed", sweeps=4)},
    ),
    "ising": lambda: (ja.ising(0.0, graph=RING), ROWS, {"optimizer": optax.lbfgs(), "validation": ROWS}),
    "potts": lambda: (ja.potts(0.0, graph=RING, levels=3), LABELS, {"statistics": ja.Sampled(chains=16)}),
    "pseudo": lambda: (ja.ising(0.0, graph=RING), ROWS, {"objective": ja.PseudoLikelihood()}),
}
PLAIN_MACHINES = "general", "persistent"  # these are also saved alone, which is format 1


def train_on(name, saved):
    """Five more steps. A result brings its own objective."""
    _, rows, options = RUNS[name]()
    kept = {option: value for option, value in options.items() if option in ("optimizer", "validation")}
    return ja.fit(3, saved, rows, steps=5, **kept).state.machine


def arrays(name, tree):
    return {f"{name}/{index}": np.asarray(leaf) for index, leaf in enumerate(jax.tree.leaves(tree))}


if __name__ == "__main__":
    expected = {}
    for name, run in RUNS.items():
        machine, rows, options = run()
        result = ja.fit(3, machine, rows, steps=4, **options)
        for file, thing in [(f"{name}-2", result)] + [(f"{name}-1", result.machine)] * (name in PLAIN_MACHINES):
            ja.save(FOLDER / f"{file}.safetensors", thing)
            saved = ja.load(FOLDER / f"{file}.safetensors")
            expected |= arrays(file, saved) | arrays(f"{file} trained", train_on(name, saved))
    np.savez_compressed(FOLDER / "expected.npz", **expected)
