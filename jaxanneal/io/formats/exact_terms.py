"""Sums of products of literals whose weights may have more digits than float64 holds."""

import math
from typing import NamedTuple

import numpy as np

from jaxanneal._runtime.arrays import ArrayLike


class ExactTerms(NamedTuple):
    """Each of `literals` is a factor of the term that `owners` names: k for x[k - 1], and -k for 1 - x[k - 1].

    `weights` holds Python's own numbers, one for each term.
    """

    owners: np.ndarray
    literals: np.ndarray
    weights: np.ndarray

    def total(self, state: ArrayLike) -> float:
        """The weight of the terms that are 1. It is an int if it is whole and too large for a float."""
        zeros = np.asarray(state)[abs(self.literals) - 1] != (self.literals > 0)
        weights = self.weights[np.bincount(self.owners, zeros, len(self.weights)) == 0].tolist()
        if not all(weight % 1 == 0 for weight in weights):
            return math.fsum(weights)
        total = sum(map(int, weights))
        return total if abs(total) > 2**53 else float(total)
