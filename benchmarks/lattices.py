"""Updates on lattices with couplings of -1 and +1: packed in bits, in bytes, and on the plain site loop."""

import dataclasses

import numpy as np
from common import finish, start, timed, verdict

import jaxanneal as ja


def costs(shape, replicas):
    graph = ja.graphs.lattice(shape)
    kernel = ja.metropolis(ja.ising(np.random.default_rng(0).choice([-1, 1], graph.num_edges), graph=graph))
    schedule = ja.schedules.automatic(kernel, steps=1000)

    def cost(**without):
        own = dataclasses.replace(kernel, layout=dataclasses.replace(kernel.layout, **without))
        return timed(lambda: ja.anneal(0, own, schedule, replicas=replicas))[0] / (graph.num_sites * replicas) * 1e6

    return cost(), cost(packed=None), cost(packed=None, narrow=None)


if __name__ == "__main__":
    start()
    for shape in (100, 100), (20, 20, 20):
        for replicas in 64, 256, 1024:
            packed, narrow, plain = costs(shape, replicas)
            print(f"{shape}, {replicas} replicas: {packed:.3f}, {narrow:.3f} and {plain:.3f} ns an update")
            verdict(f"5 times the plain loop ({plain / packed:.1f})", plain >= 5 * packed)
    finish()
