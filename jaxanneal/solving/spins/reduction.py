"""Smaller models of spins that have the same ground state. They are built on the host, in float64.

Each bias is treated as an edge to one extra site, the ghost, which is always +1. The energy is then a sum over edges.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxanneal.core.graphs import Graph
from jaxanneal.core.model import in_float64
from jaxanneal.families.spins.ising import Ising, in_spins

_WORTH_A_ROUND = 0.002  # the share of the sites that a round must remove for the reduction to go on
_SIGNS = np.array([[1, 1, 1], [1, 1, -1], [1, -1, 1], [-1, 1, 1]])


class Reduced(NamedTuple):
    """A smaller model of spins, and the conversions between its states and those of the original.

    Attributes:
        model: the smaller model.
        expand: turns its states [..., k] into states [..., n] of the original, with the same energies.
        restrict: turns states of the original into its own, whose energies are no higher.
    """

    model: Ising
    expand: Callable[[np.ndarray], np.ndarray]
    restrict: Callable[[np.ndarray], np.ndarray]


class _Edges(NamedTuple):
    """E = offset - sum of w s_i s_j, with i < j. The ghost is site `size`."""

    i: np.ndarray
    j: np.ndarray
    w: np.ndarray
    offset: float
    size: int

    @staticmethod
    def of(model: Ising) -> "_Edges":
        spins = in_spins(in_float64(model))
        size = model.size
        assert spins.graph is not None
        i, j = np.r_[spins.graph.edges, np.c_[np.arange(size), np.full(size, size)]].T
        return _Edges.summed(i, j, np.r_[spins.couplings, spins.biases], float(spins.offset), size)

    @staticmethod
    def summed(i: np.ndarray, j: np.ndarray, w: np.ndarray, offset: float, size: int) -> "_Edges":
        """With repeats added up, loops in the offset, and no zeros."""
        loops = i == j
        codes, places = np.unique(
            (np.minimum(i, j).astype(np.int64) * (size + 1) + np.maximum(i, j))[~loops], return_inverse=True
        )
        sums = np.bincount(places, w[~loops], len(codes))
        lower, upper = np.divmod(codes[sums != 0], size + 1)
        return _Edges(lower, upper, sums[sums != 0], offset - w[loops].sum(), size)

    def model(self, kept: np.ndarray) -> Ising:
        """On the `kept` sites, which must be all that have edges."""
        number = np.zeros(self.size + 1, int)
        real = self.j < self.size
        number[kept] = np.arange(len(kept))
        biases = np.bincount(number[self.i[~real]], self.w[~real], len(kept)).astype(float)
        graph = Graph(np.c_[number[self.i[real]], number[self.j[real]]], len(kept))
        return Ising(self.w[real].astype(float), biases, np.asarray(self.offset), graph)


def reduce(model: Ising) -> Reduced:
    """Remove from a model on a graph the sites whose best value follows from their neighbours' values.

    A site with up to three edges is replaced by couplings among its neighbours. A site with one edge that outweighs all
    its others is merged into that neighbour. Each round removes a set of such sites, no two of which are neighbours.
    """
    edges = _Edges.of(model)
    alive = np.ones(model.size, bool)
    rounds = []
    priority = np.random.default_rng(0).random(model.size + 1)
    while (removed := _remove_some(edges, alive, priority)) is not None:
        edges, sites, neighbours, weights = removed
        alive[sites] = False
        rounds.append((sites, neighbours, weights))
    kept = np.flatnonzero(alive)
    off = model.levels[0]

    def expand(states: np.ndarray) -> np.ndarray:
        spins = np.ones((model.size + 1, *states.shape[:-1]), np.int8)
        spins[kept] = np.moveaxis(states, -1, 0)
        for sites, neighbours, weights in reversed(rounds):
            spins[sites] = np.where(np.einsum("sk,sk...->s...", weights, spins[neighbours]) >= 0, 1, -1)
        return np.where(np.moveaxis(spins[:-1], 0, -1) > 0, 1, off).astype(np.int8)

    return Reduced(edges.model(kept), expand, lambda states: np.where(states[..., kept] > 0, 1, -1).astype(np.int8))


def _remove_some(edges: _Edges, alive: np.ndarray, priority: np.ndarray) -> tuple | None:
    """One round of `reduce`, or None if it would remove too few sites.

    Returns the new edges, the removed sites, and for each of those the three neighbours and weights that decide its
    value.
    """
    i, j, w, offset, ghost = edges
    own = np.r_[i, j]
    other = np.r_[j, i]
    both = np.r_[w, w]
    degrees = np.bincount(own, minlength=ghost + 1)
    strengths = np.bincount(own, abs(both), ghost + 1)
    leads = np.flatnonzero((2 * abs(both) >= strengths[own]) & (degrees[own] > 3))
    leader = np.full(ghost + 1, -1)
    leader[own[leads]] = leads
    # Leaves go first, since they add no edge.
    chosen = np.append(alive, False) & ((degrees <= 3) | (leader >= 0))
    rank = np.minimum(degrees, 4) + priority
    clash = chosen[i] & chosen[j]
    chosen[np.where(rank[i] > rank[j], i, j)[clash]] = False
    sites = np.flatnonzero(chosen)
    if len(sites) <= _WORTH_A_ROUND * alive.sum():
        return None
    row = np.cumsum(chosen) - 1
    followers = sites[leader[sites] >= 0]
    neighbours = np.full((len(sites), 3), ghost)
    weights = np.zeros((len(sites), 3))
    entries = np.flatnonzero(chosen[own] & (leader[own] < 0))
    entries = entries[np.argsort(own[entries], kind="stable")]
    slots = row[own[entries]], np.arange(len(entries)) - np.searchsorted(own[entries], own[entries])
    neighbours[slots] = other[entries]
    weights[slots] = both[entries]
    # The best that such a site can gain is |a s_1 + b s_2 + c s_3|, which is a constant and three couplings.
    gains = abs(weights @ _SIGNS.T)
    first = [0, 0, 1]
    second = [1, 2, 2]
    couplings = gains @ (_SIGNS[:, first] * _SIGNS[:, second]) / 4 * (weights[:, first] * weights[:, second] != 0)
    target = np.arange(ghost + 1)
    sign = 1.0 - chosen
    target[followers] = other[leader[followers]]
    sign[followers] = np.sign(both[leader[followers]])
    ends = np.r_[target[i], neighbours[:, first].ravel()], np.r_[target[j], neighbours[:, second].ravel()]
    edges = _Edges.summed(*ends, np.r_[w * sign[i] * sign[j], couplings.ravel()], offset - gains.sum() / 4, ghost)
    neighbours[row[followers], 0] = target[followers]
    weights[row[followers], 0] = sign[followers]
    return edges, sites, neighbours, weights


def contract(model: Ising, states: np.ndarray) -> Reduced:
    """Merge into one spin each connected block of sites that keep their relative signs in all of `states` [k, n].

    The smaller model can express those states, and every mixture of their blocks. Give `restrict` only such states.
    """
    from scipy.sparse import coo_array, csgraph  # slow to import

    i, j, w, offset, ghost = _Edges.of(model)
    up = np.c_[states > 0, np.ones(len(states), bool)]
    patterns = np.packbits(up != up[0], 0)
    first = np.where(up[0], 1, -1)
    rigid = (patterns[:, i] == patterns[:, j]).all(0)
    count, block = csgraph.connected_components(
        coo_array((np.ones(rigid.sum()), (i[rigid], j[rigid])), (ghost + 1,) * 2), False
    )
    block = (block - block[ghost] - 1) % count  # the ghost's is last
    member = np.zeros(count, int)
    member[block] = np.arange(ghost + 1)
    blocks = _Edges.summed(block[i], block[j], w * first[i] * first[j], offset, count - 1).model(np.arange(count - 1))

    def expand(states: np.ndarray) -> np.ndarray:
        with_ghost = np.concatenate([states, np.ones((*states.shape[:-1], 1), states.dtype)], -1)
        return np.where((with_ghost[..., block] * first)[..., :-1] > 0, 1, model.levels[0]).astype(np.int8)

    return Reduced(
        blocks, expand, lambda states: np.where((states > 0) == up[0, :-1], 1, -1)[..., member[:-1]].astype(np.int8)
    )


def joined(outer: Reduced, inner: Reduced) -> Reduced:
    """One reduction after another."""
    return Reduced(
        inner.model,
        lambda state: outer.expand(inner.expand(state)),
        lambda states: inner.restrict(outer.restrict(states)),
    )
