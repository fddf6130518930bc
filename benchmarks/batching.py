"""The cost of 256 replicas that are split into the runs of a `vmap`, as a multiple of one plain call.

    python benchmarks batching [DRIVER ...] [MODEL ...] [keys] [couplings]

"keys" maps the keys and the schedules. "couplings" maps the keys and Gaussian couplings.
"""

import itertools
import sys
import warnings

import jax
import numpy as np
from common import data, finish, once, start, verdict

import jaxanneal as ja

REPLICAS, SWEEPS, RUNGS = 256, 200, 8
RUNS = 4, 8, 32, 256
TARGETS = {"keys": 2.5, "couplings": 3}
MODELS = "G1", "G11", "G22", "Potts"

# The fewest replicas in a run, and the call.
DRIVERS = {
    "anneal": (1, lambda key, model, heat, **count: ja.anneal(key, model, heat, **count).energies),
    "sample": (
        1,
        lambda key, model, heat, **count: (
            ja.sample(key, model, heat[SWEEPS // 2], sweeps=SWEEPS, burn_in=0, thin=10, **count).energies
        ),
    ),
    "tempering": (
        RUNGS,
        lambda key, model, heat, **count: (
            ja.parallel_tempering(key, model, heat[:: SWEEPS // RUNGS], sweeps=SWEEPS, thin=10, **count).energies
        ),
    ),
    "population": (2, lambda key, model, heat, **count: ja.population_anneal(key, model, heat, **count).log_z),
    "ais": (2, lambda key, model, heat, **count: ja.ais(key, model, schedule=heat, **count).log_z),
    "mean-field": (1, lambda key, model, heat, **count: ja.mean_field_anneal(key, model, heat, **count).energies),
    "bifurcation": (1, lambda key, model, _, **count: ja.bifurcate(key, model, **count).energies),
}


def models(name):
    """A model, and a function that makes one on its graph from other couplings."""
    if name == "Potts":
        graph = ja.graphs.lattice((32, 32))
        return ja.potts(1.0, graph=graph, levels=4), lambda couplings: ja.potts(couplings, graph=graph, levels=4)
    model = ja.io.read(data(f"gset/{name}"))
    return model, lambda couplings: ja.ising(couplings, graph=model.graph)


def ratios(driver, name, mapped, splits=RUNS):
    """For each number of runs, the time over that of one plain call."""
    fewest, call = DRIVERS[driver]
    model, build = models(name)
    couplings = np.random.default_rng(0).normal(size=(REPLICAS, model.graph.num_edges))
    model = model if mapped == "keys" else build(couplings[0])
    schedule = ja.schedules.automatic(model, steps=SWEEPS)

    def split(runs):
        def run(key, own):
            problem, temperatures = (model, own) if mapped == "keys" else (build(own), schedule)
            return call(key, problem, temperatures, replicas=REPLICAS // runs)

        own = np.linspace(0.8, 1.2, runs)[:, None] * schedule if mapped == "keys" else couplings[:runs]
        inputs = jax.device_put((jax.random.split(jax.random.key(0), runs), own))
        compiled = jax.jit(jax.vmap(run))
        return lambda: compiled(*inputs)

    counts = sorted({min(runs, REPLICAS // fewest) for runs in splits})
    calls = [lambda: call(0, model, schedule, replicas=REPLICAS), *map(split, counts)]
    with warnings.catch_warnings(action="ignore"):  # that the weights of such short runs have collapsed
        seconds = np.min([[once(call)[0] for call in calls] for _ in range(3)], 0)  # in turn, so all meet one load
    return dict(zip(counts, seconds[1:] / seconds[0], strict=True)), seconds[0]


def cases(*names):
    return [case for case in itertools.product(*names) if case[:2] != ("bifurcation", "Potts")]


def chosen(names):
    return [name for name in names if name in sys.argv[1:]] or names


if __name__ == "__main__":
    start()
    for driver, name, mapped in cases(*map(chosen, (DRIVERS, MODELS, TARGETS))):
        found, plain = ratios(driver, name, mapped)
        splits = ", ".join(f"{runs} x {REPLICAS // runs}: {ratio:.1f}" for runs, ratio in found.items())
        target = f"{driver} on {name}, mapped {mapped}, at most {TARGETS[mapped]}"
        verdict(f"{target} ({splits}; {plain:.2f} s plain)", max(found.values()) <= TARGETS[mapped])
    finish()
