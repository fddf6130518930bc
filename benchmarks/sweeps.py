"""The cost of each sweep against size and degree, which is what `sweep="auto"` chooses by."""

import jax
import numpy as np
from common import start, timed

import jaxanneal as ja
from jaxanneal.families.spins.sweeps.layout import choose_sweep

REPLICAS = 256


def cost(model, sweep):
    kernel, sweeps = ja.metropolis(model, sweep=sweep), 40_000 // model.num_sites
    seconds, _ = timed(lambda: ja.anneal(0, kernel, np.ones(sweeps), replicas=REPLICAS))
    return seconds / (sweeps * REPLICAS * model.num_sites) * 1e9


if __name__ == "__main__":
    start()
    random = np.random.default_rng(0)
    for size, degree in [(50, 49), (200, 199), (500, 150), (500, 499), (2000, 20), (2000, 400), (2000, 1999)]:
        edges = ja.graphs.complete(size).edges
        graph = ja.Graph(edges[random.random(len(edges)) < degree / (size - 1)], size)
        model = ja.ising(random.normal(size=graph.num_edges), graph=graph)
        costs = ", ".join(f"{name} {cost(model, name):.1f}" for name in ("sparse", "dense"))
        choice = choose_sweep(model, jax.default_backend())
        print(f"{size} sites, degree {degree}: ns/update {costs}; auto picks {choice}", flush=True)
