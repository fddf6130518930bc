"""Images to denoise, and frustrated ones."""

import numpy as np

import jaxanneal as ja

SIDE, SECONDS = 64, 10
GRID = ja.graphs.lattice((SIDE, SIDE), periodic=False)


def noisy_costs(levels, seed):
    """Minus the log-likelihood of each grey level, for a picture of random cells under Gaussian noise."""
    random = np.random.default_rng(seed)
    pixels, centres = np.indices((SIDE, SIDE)).reshape(2, -1, 1), SIDE * random.random((2, 1, 24))
    clean = random.integers(levels, size=24)[np.hypot(*(pixels - centres)).argmin(1)]
    spread = levels / 5
    return ((clean + spread * random.normal(size=SIDE**2))[:, None] - np.arange(levels)) ** 2 / (2 * spread**2)


def frustrated_terms(levels):
    """The costs of the labels, and a random symmetric table. That is no metric, so graph cuts lose their guarantee."""
    random = np.random.default_rng(levels)
    table = random.normal(size=(levels, levels))
    return random.normal(size=(SIDE**2, levels)), (table + table.T) / 2
