"""Recombination of spins, by Houdayer's cluster move at zero temperature."""

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from jaxanneal.core.model import in_float64
from jaxanneal.families.spins.ising import Ising, in_spins
from jaxanneal.solving.recombination import Recombination, default_recombination, held_sites

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_IN_ROUNDS = 2**17  # spins in all the states, up to which merging a whole round of pairs at once is the faster way


@dataclasses.dataclass(frozen=True)
class SpinPatches(Recombination):
    """Of each connected patch in which two states differ, the side with the lower energy survives.

    A patch that ties comes from the second state. The `held` sites keep their values in the first state.
    """

    model: Ising
    held: np.ndarray

    @property
    def gains_from_many(self) -> bool:
        return self.model.sparse

    def is_cheap(self, count: int) -> bool:
        return self.model.sparse and count * self.model.size <= _IN_ROUNDS

    def merge(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        own = _as_signs(first)
        other = _as_signs(second)
        if self._spins.biases.any():
            return self._as_state(self._take(own, other))
        # Without biases, a state and its negation have the same energy. The nearer of the two goes first.
        other *= 1 if own @ other >= 0 else -1
        return self._as_state(self._take(self._take(own, other), -other))

    def merge_all(self, states: np.ndarray, stop: Callable[[], object] = bool) -> np.ndarray:
        if not self.is_cheap(len(states) - 1):  # a strategy may add its best state to a run's
            return super().merge_all(states, stop)
        left = _as_signs(states.T)
        while half := left.shape[1] // 2:
            own = left[:, :half]
            other = left[:, half : 2 * half]
            if self._spins.biases.any():
                merged = self._take_in_pairs(own, other)
            else:
                other = other * np.where((own * other).sum(0) >= 0, 1, -1)
                merged = self._take_in_pairs(self._take_in_pairs(own, other), -other)
            left = np.c_[merged, left[:, 2 * half :]]
        return self._as_state(left[:, 0])

    def _take(self, own: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Flip the patches of `own` [n] that differ from `other`, where that costs nothing or gains."""
        from scipy.sparse import csgraph  # slow to import

        differ = np.flatnonzero(own != other)
        rows = self._couplings[differ]
        # On a symmetric matrix, the strong components are the weak ones, and SciPy finds them sooner.
        _, patch = csgraph.connected_components(rows[:, differ], connection="strong")
        fields = rows @ ((own + other) / 2) + self._spins.biases[differ]
        costs = np.where(self.held[differ], np.inf, own[differ] * fields)
        own[differ[np.bincount(patch, costs)[patch] <= 0]] *= -1
        return own

    def _take_in_pairs(self, own: np.ndarray, other: np.ndarray) -> np.ndarray:
        """`_take` for each column of two arrays [n, pairs], as one graph with a copy of the model for each pair."""
        from scipy.sparse import csgraph, csr_array

        size = self.model.size
        i, j = self._sorted_edges
        differ = own != other
        pairs, edges = np.nonzero((differ[i] & differ[j]).T)
        starts = np.r_[0, np.cumsum(np.bincount(pairs * size + i[edges], minlength=own.size))]
        bonds = csr_array((np.ones(len(edges)), pairs * size + j[edges], starts), (own.size, own.size))
        patch = csgraph.connected_components(bonds, directed=False)[1].reshape(-1, size).T
        fields = self._couplings @ ((own + other) / 2) + self._spins.biases[:, None]
        costs = np.where(self.held[:, None], np.inf, own * fields)
        return np.where(differ & (np.bincount(patch.ravel(), costs.ravel())[patch] <= 0), other, own)

    def _as_state(self, signs: np.ndarray) -> np.ndarray:
        return np.where(signs > 0, 1, self.model.levels[0]).astype(np.int8)

    @functools.cached_property
    def _spins(self) -> Ising:
        return in_spins(in_float64(self.model))

    @functools.cached_property
    def _couplings(self) -> "csr_array":
        from scipy.sparse import csr_array

        spins = self._spins
        if spins.graph is None:
            return csr_array(spins.matrix())
        half = csr_array((spins.couplings, spins.graph.edges.T), (spins.size, spins.size))
        return half + half.T  # the sum drops any zeros

    @functools.cached_property
    def _sorted_edges(self) -> np.ndarray:
        """The two ends of each edge, [2, edges], in the order of the first."""
        assert self.model.graph is not None
        edges = self.model.graph.edges
        return edges[np.argsort(edges[:, 0], kind="stable")].T


def _as_signs(states: np.ndarray) -> np.ndarray:
    return np.where(states > 0, 1.0, -1.0)


default_recombination.register(Ising, lambda model, clamp=None: SpinPatches(model, held_sites(model, clamp)))
