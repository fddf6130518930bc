"""The cost of 256 replicas that are split into the runs of a `vmap`, as a multiple of one plain call."""

import sys

import jax
import numpy as np
from common import data, finish, once, start, verdict

import jaxanneal as ja

REPLICAS, SWEEPS = 256, 300
RUNS = 4, 8, 32, 256
TARGETS = {"keys and schedules": 2.5, "Gaussian couplings": 3}


def models(name):
    """A model, and a function that makes one on its graph from other couplings."""
    if name == "Potts":
        graph = ja.graphs.lattice((32, 32))
        return ja.potts(1.0, graph=graph, levels=4), lambda couplings: ja.potts(couplings, graph=graph, levels=4)
    model = ja.io.read(data(f"gset/{name}"))
    return model, lambda couplings: ja.ising(couplings, graph=model.graph)


def ratios(name, mapped):
    model, build = models(name)
    couplings = np.random.default_rng(0).normal(size=(REPLICAS, model.graph.num_edges))
    model = model if mapped == "keys and schedules" else build(couplings[0])
    schedule = ja.schedules.automatic(model, steps=SWEEPS)

    def split(runs):
        def run(key, own):
            problem, temperatures = (model, own) if mapped == "keys and schedules" else (build(own), schedule)
            return ja.anneal(key, problem, temperatures, replicas=REPLICAS // runs).energies

        own = np.linspace(0.8, 1.2, runs)[:, None] * schedule if mapped == "keys and schedules" else couplings[:runs]
        inputs = jax.device_put((jax.random.split(jax.random.key(0), runs), own))
        compiled = jax.jit(jax.vmap(run))
        return lambda: compiled(*inputs)

    calls = [lambda: ja.anneal(0, model, schedule, replicas=REPLICAS), *map(split, RUNS)]
    seconds = np.min([[once(call)[0] for call in calls] for _ in range(5)], 0)  # in turn, so that all meet one load
    return seconds[1:] / seconds[0]


if __name__ == "__main__":
    start()
    for name in sys.argv[1:] or ["G1", "G22", "Potts"]:
        for mapped, target in TARGETS.items():
            found = ratios(name, mapped)
            splits = ", ".join(
                f"{runs} x {REPLICAS // runs}: {ratio:.1f}" for runs, ratio in zip(RUNS, found, strict=True)
            )
            verdict(f"{name}, mapped {mapped}, at most {target} ({splits})", found.max() <= target)
    finish()
