"""Recombination of labels, by taking the better side of each patch in which two states differ."""

import dataclasses

import numpy as np

from jaxanneal.core.model import in_float64
from jaxanneal.families.labels.potts import Potts
from jaxanneal.solving.recombination import Recombination, default_recombination, held_sites

_MOST_ENTRIES = 2**22  # sites times labels, above which whole regions are not offered every label


@dataclasses.dataclass(frozen=True)
class LabelPatches(Recombination):
    """The recombination of a Potts model in float64. Both states of a merge must agree on the `held` sites."""

    model: Potts
    held: np.ndarray

    @property
    def gains_from_many(self) -> bool:
        return self.model.sparse

    def merge(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        second = self._renamed(second.astype(int), first)
        first = first.astype(int)
        state = self._take(first, second, 0 * first)
        # Whole patches mix good regions with bad. They are split by the label gained, the label lost, and both.
        other = first + second - state
        for gained, lost in (1, 0), (0, 1), (1, self.model.levels):
            state = self._take(state, other, gained * other + lost * state)
        if self.model.sparse and self.model.biases.size <= _MOST_ENTRIES:
            state = self._take(state, self._relabelled(state), state)
        return state.astype(self.model.alphabet.dtype)

    def _renamed(self, labels: np.ndarray, like: np.ndarray) -> np.ndarray:
        """Where the model treats all labels alike, their names are matched to those of `like`."""
        model = self.model
        levels = self.model.levels
        tabled = model.compatibility is not None or model.couplings.ndim > 1
        if tabled or self.held.any() or (model.biases != model.biases[:, :1]).any():
            return labels
        from scipy.optimize import linear_sum_assignment  # slow to import

        shared = np.bincount(labels * levels + like, minlength=levels**2).reshape(levels, levels)
        return linear_sum_assignment(shared, maximize=True)[1][labels]

    def _components(self, i: np.ndarray, j: np.ndarray) -> tuple[int, np.ndarray]:
        from scipy.sparse import coo_array, csgraph

        joined = coo_array((np.ones(len(i), bool), (i, j)), (self.model.size, self.model.size))
        return csgraph.connected_components(joined, directed=False)

    def _take(self, state: np.ndarray, other: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Take into `state` the patches of `other` that lower the energy.

        A patch is a connected set of differing sites that have the same value in `kinds`. If two patches touch, only
        the better of them is taken.
        """
        model = self.model
        differ = state != other
        edges = np.flatnonzero(differ[model.graph.edges[:, 0]] | differ[model.graph.edges[:, 1]])
        i, j = model.graph.edges[edges].T
        both = differ[i] & differ[j]
        inner = both & (kinds[i] == kinds[j])
        count, patch = self._components(i[inner], j[inner])
        now = model.on_edges(state[i], state[j], edges)
        changes = [
            (patch, np.subtract(model.on_sites(other), model.on_sites(state), np.zeros(len(state)), where=differ)),
            (patch[i], model.on_edges(other[i], np.where(inner, other[j], state[j]), edges) - now),
            (patch[j], ~inner * (model.on_edges(state[i], other[j], edges) - now)),
        ]
        gains = np.sum([np.bincount(*change, count) for change in changes], 0)
        taken = gains >= 0
        left = patch[i[both & ~inner]]
        right = patch[j[both & ~inner]]
        taken[np.where(gains[left] < gains[right], left, right)] = False
        return np.where(taken[patch], other, state)

    def _relabelled(self, state: np.ndarray) -> np.ndarray:
        """`state` with each connected region of one label given its best label. No single site can make that move."""
        model = self.model
        i, j = self.model.graph.edges.T
        inner = state[i] == state[j]
        count, region = self._components(i[inner], j[inner])
        rim = np.flatnonzero(~inner)
        uniform = model.compatibility is None and model.couplings.ndim == 1  # so inner edges cannot change
        core = np.flatnonzero(inner & (not uniform))
        owners = np.r_[region, region[i[core]], region[i[rim]], region[j[rim]]]

        def gains(label: int) -> np.ndarray:
            def along(edges: np.ndarray, first: np.ndarray | int, second: np.ndarray | int) -> np.ndarray:
                return np.asarray(model.on_edges(first + 0 * edges, second + 0 * edges, edges))

            terms = along(core, label, label), along(rim, label, state[j[rim]]), along(rim, state[i[rim]], label)
            return np.bincount(owners, np.concatenate([model.biases[:, label], *terms]), count)

        return np.where(self.held, state, np.argmax([*map(gains, range(model.levels))], 0)[region])


default_recombination.register(
    Potts, lambda model, clamp=None: LabelPatches(in_float64(model), held_sites(model, clamp))
)
