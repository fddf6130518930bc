"""Noisy copies of a few prototypes."""

from typing import NamedTuple

import numpy as np


class Clusters(NamedTuple):
    prototypes: np.ndarray
    rows: np.ndarray

    def shares(self, rows):
        """Of the rows that are nearest to each prototype. A spin of -1 counts as the label 0."""
        distances = (np.maximum(np.asarray(rows), 0)[:, None] != self.prototypes).sum(2)
        return np.bincount(distances.argmin(1), minlength=len(self.prototypes)) / len(rows)


def clusters(seed, count, sites, levels, noise, rows):
    """The smallest cluster has a share of 5%, and the others grow as the square of their rank."""
    random = np.random.default_rng(seed)
    ranks = np.arange(count) ** 2
    prototypes = random.integers(levels, size=(count, sites))
    clean = prototypes[random.choice(count, rows, p=0.05 + (1 - 0.05 * count) * ranks / ranks.sum())]
    changed = (clean + random.integers(1, levels, clean.shape)) % levels
    return Clusters(prototypes, np.where(random.random(clean.shape) < noise, changed, clean))
