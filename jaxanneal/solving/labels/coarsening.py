"""Ever smaller copies of a graph, made by contracting matched edges. They are built on the host."""

from typing import NamedTuple

import numpy as np

_ROUNDS = 6  # of matching at each level
_LEAST_SHRINKING = 0.95  # a level must have at most this share of the sites of the one before
_WORTH_REFINING = 0.6  # a level that has more than this share of the sites of the one before is passed over
_STALLED = 0.25  # the share of unmatched sites from which those with a common neighbour are matched too


class Level(NamedTuple):
    """A weighted graph whose sites each stand for `sizes` sites of the finest graph.

    `site_of` gives the site here of each site of the finest graph.
    """

    edges: np.ndarray
    weights: np.ndarray
    sizes: np.ndarray
    site_of: np.ndarray

    @property
    def members(self) -> np.ndarray:
        """For each site, one of the finest graph's sites in it."""
        members = np.zeros(len(self.sizes), np.intp)
        members[self.site_of] = np.arange(len(self.site_of))
        return members


def coarsen(finest: Level, fewest: int, heaviest: int, kinds: np.ndarray, random: np.random.Generator) -> list[Level]:
    """Levels from the `finest` down to about the `fewest` sites.

    No site grows beyond the `heaviest` size, and sites of different `kinds` [n] are never joined.
    """
    levels = [finest]
    while len((level := levels[-1]).sizes) > fewest:
        coarse = _contracted(level, _matching(level, heaviest, kinds[level.members], random))
        if len(coarse.sizes) > _LEAST_SHRINKING * len(level.sizes):
            break
        levels.append(coarse)
    kept = [finest]
    for level in levels[1:]:
        if len(level.sizes) <= _WORTH_REFINING * len(kept[-1].sizes) or level is levels[-1]:
            kept.append(level)
    return kept


def _matching(level: Level, heaviest: int, kinds: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each site's partner, or itself. In each round, an edge is taken if it is the best that is left at both ends."""
    i, j = level.edges.T
    sizes = level.sizes
    ratings = level.weights**2 / (sizes[i] * sizes[j].astype(float)) * random.uniform(1, 1.5, len(i))
    left = np.flatnonzero((level.weights > 0) & (sizes[i] + sizes[j] <= heaviest) & (kinds[i] == kinds[j]))
    partner = np.arange(len(sizes))
    ranks = np.argsort(np.argsort(ratings[left]))
    i = i[left]
    j = j[left]
    for _ in range(_ROUNDS):
        best = np.full(len(sizes), -1)
        np.maximum.at(best, i, ranks)
        np.maximum.at(best, j, ranks)
        taken = (best[i] == ranks) & (best[j] == ranks)
        partner[i[taken]] = j[taken]
        partner[j[taken]] = i[taken]
        is_open = (partner[i] == i) & (partner[j] == j)
        i, j, ranks = i[is_open], j[is_open], ranks[is_open]
    alone = np.flatnonzero((partner == np.arange(len(sizes))) & (2 * sizes <= heaviest))
    if len(alone) > _STALLED * len(sizes):
        first, second = _siblings(level, alone, kinds)
        partner[first] = second
        partner[second] = first
    return partner


def _siblings(level: Level, alone: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs among the sites `alone` whose heaviest edges lead to one site. Matching edges cannot shrink such a star."""
    order = np.argsort(level.weights, stable=True)
    hub = np.full(len(level.sizes), -1)
    hub[level.edges[order].ravel()] = level.edges[order, ::-1].ravel()
    alone = alone[np.lexsort((hub[alone], kinds[alone]))]
    first = alone[:-1:2]
    second = alone[1::2]
    are_alike = (hub[first] == hub[second]) & (kinds[first] == kinds[second])
    return first[are_alike], second[are_alike]


def _contracted(level: Level, partner: np.ndarray) -> Level:
    sites = np.arange(len(partner))
    number = (np.cumsum(partner >= sites) - 1)[np.minimum(partner, sites)]
    count = number.max() + 1
    i, j = number[level.edges.T]
    codes, places = np.unique((np.minimum(i, j) * count + np.maximum(i, j))[i != j], return_inverse=True)
    weights = np.bincount(places, level.weights[i != j], len(codes)).astype(float)
    sizes = np.bincount(number, level.sizes).astype(np.int32)
    return Level(np.column_stack(np.divmod(codes, count)), weights, sizes, number[level.site_of])
