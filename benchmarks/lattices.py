"""Updates on lattices with couplings of -1 and +1: in bytes, and on the plain site loop."""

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

    return cost(), cost(narrow=None)


if __name__ == "__main__":
    start()
    for shape in (100, 100), (20, 20, 20):
        for replicas in 64, 256, 1024:
            narrow, plain = costs(shape, replicas)
            print(f"{shape}, {replicas} replicas: {narrow:.3f} and {plain:.3f} ns an update")
            verdict(f"bytes are faster than the plain loop ({plain / narrow:.1f} times)", narrow < plain)
    finish()
