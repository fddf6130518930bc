"""500 small BQMs."""

import dimod
import numpy as np

SWEEPS, READS = 200, 16


def problems(count=500):
    random = np.random.default_rng(0)
    for size in random.integers(10, 121, count):
        i, j = np.nonzero(np.triu(random.random((size, size)) < random.uniform(0.1, 0.6), 1))
        quadratic = i, j, random.normal(size=len(i))
        yield dimod.BQM.from_numpy_vectors(random.normal(size=size), quadratic, 0, random.choice(["SPIN", "BINARY"]))
