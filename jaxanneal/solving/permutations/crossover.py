"""Recombination of symmetric tours, by Nagata's edge assembly.

The edges that only one of two tours has form closed walks, which take an edge from each tour in turn. Replacing a
walk's edges of one tour by those of the other is called a trade here. A trade may split the tour into pieces, which the
cheapest 2-opt moves then join. Trading all the walks in one connected part of the difference is partition crossover.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from jaxanneal._runtime.arrays import Clamp
from jaxanneal.core.model import in_float64
from jaxanneal.families.permutations.tsp import TSP
from jaxanneal.solving.recombination import Recombination, default_recombination

_MOST_CITIES = 20_000  # each trial takes time in proportion to the whole tour
_NEAR = 10  # near cities at which a piece may be joined to another
_TABLED = 2000  # cities up to which all distances are computed beforehand
_MOST_PIECES = 8  # a trade that leaves more seldom gains after they are joined


@dataclasses.dataclass
class Crossover(Recombination):
    """The recombination of a symmetric `TSP` in float64 that has no fixed edges."""

    model: TSP
    random: np.random.Generator = dataclasses.field(default_factory=lambda: np.random.default_rng(0))

    def merge_all(self, states: np.ndarray, stop: Callable[[], object] = bool) -> np.ndarray:
        """In each round, every tour trades with two others. Then repeats and the longest third are dropped."""
        tours = list(states.astype(np.int32))
        while len(tours) > 1:
            for _ in range(2):
                order = self.random.permutation(len(tours))
                for own, other in zip(order, np.roll(order, 1), strict=True):
                    if not stop():
                        tours[own] = self._improve(tours[own], tours[other])
            lengths = [self._length(tour, np.roll(tour, 1)).sum() for tour in tours]
            shortest_first = np.unique(lengths, return_index=True)[1]
            tours = [tours[index] for index in shortest_first[: max(2 * len(tours) // 3, 1)]]
        return tours[0]

    def merge(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self.merge_all(np.array([first, second]))

    def _improve(self, tour: np.ndarray, other: np.ndarray) -> np.ndarray:
        """`tour`, with every trade for edges of `other` that shortens it."""
        place = _places(tour)
        links = _links(tour)
        trades = [(self._gain(walks), walks) for walks in _trades(links, _links(other), self.random)]
        for gain, walks in sorted((trade for trade in trades if trade[0] > 0), key=lambda trade: -trade[0]):
            a, b, c = walks  # a-b gives way to b-c
            possible = (links[a] == b[:, None]).any(1).all() and not (links[b] == c[:, None]).any()
            if possible and (traded := self._traded(tour, place, walks, gain)) is not None:
                tour = traded
                place = _places(traded)
                links = _links(traded)
        return tour

    def _gain(self, walks: np.ndarray) -> float:
        dropped, added = self._length(walks[:2], walks[1:]).sum(1)
        return dropped - added - 1e-12 * abs(dropped)

    def _traded(self, tour: np.ndarray, place: np.ndarray, walks: np.ndarray, gain: float) -> np.ndarray | None:
        """The tour after a trade, or None if joining its pieces would cost the gain."""
        pieces = _pieces(tour, place, walks)
        if len(pieces) > _MOST_PIECES:
            return None
        while len(pieces) > 1:
            pieces.sort(key=len, reverse=True)
            small = pieces.pop()
            whole = np.concatenate(pieces)
            starts = np.cumsum([0, *map(len, pieces)])
            where = np.full(len(tour), -1)
            where[whole] = np.arange(len(whole))
            own, slot = np.nonzero(where[self._near[small]] >= 0)
            if not len(own):
                return None
            at = where[self._near[small[own], slot]]
            piece = np.searchsorted(starts, at, "right") - 1
            ways = np.array([[-1], [1]])
            first = starts[piece]
            u = small[own]
            v = whole[at]
            next_u = small[(own + ways) % len(small)]
            next_v = whole[first + (at - first + ways) % (starts[piece + 1] - first)]
            costs = (
                self._length(u, v)
                + self._length(next_u[:, None], next_v)
                - self._length(u, next_u)[:, None]
                - self._length(v, next_v)
            )
            way_u, way_v, best = np.unravel_index(costs.argmin(), costs.shape)
            if (gain := gain - costs[way_u, way_v, best]) <= 0:
                return None
            # From next u round to u, and on from v round to next v.
            target = piece[best]
            pieces[target] = np.concatenate(
                [_from(small, own[best], 1 - way_u)[::-1], _from(pieces[target], at[best] - first[best], 1 - way_v)]
            )
        return pieces[0]

    def _length(self, origins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return np.asarray(self.model.between(origins, ends)) if self._table is None else self._table[origins, ends]

    @functools.cached_property
    def _table(self) -> np.ndarray | None:
        if self.model.distances is None and self.model.size > _TABLED:
            return None
        table = np.asarray(self.model.matrix())
        missing = np.isinf(table)
        return (
            np.where(missing, 2 * len(table) * abs(table).max(where=~missing, initial=1), table)
            if missing.any()
            else table
        )

    @functools.cached_property
    def _near(self) -> np.ndarray:
        count = min(_NEAR + 1, self.model.size)
        if self._table is not None:
            return np.argpartition(self._table, count - 1)[:, :count]
        from scipy.spatial import KDTree  # slow to import

        return KDTree(self.model.points()).query(self.model.points(), count)[1]


def _places(tour: np.ndarray) -> np.ndarray:
    place = np.empty(len(tour), int)
    place[tour] = np.arange(len(tour))
    return place


def _links(tour: np.ndarray) -> np.ndarray:
    """Each city's two neighbours."""
    links = np.empty((len(tour), 2), int)
    links[tour[1:], 0] = tour[:-1]
    links[tour[:-1], 1] = tour[1:]
    links[tour[0], 0] = tour[-1]
    links[tour[-1], 1] = tour[0]
    return links


def _from(cycle: np.ndarray, start: int | np.ndarray, forward: int) -> np.ndarray:
    """The cycle from one of its places on."""
    return np.concatenate([cycle[start:], cycle[:start]] if forward else [cycle[start::-1], cycle[:start:-1]])


def _trades(own: np.ndarray, other: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    """The trades between two tours, given each city's two neighbours in each.

    There is one for each closed walk, and one for each connected part that has several walks. A trade is an array [3,
    k] of cities a, b and c: the edge a-b is dropped, and b-c is added.
    """
    sides = []
    for links, rival in (own, other), (other, own):
        lone = (links != rival[:, :1]) & (links != rival[:, 1:])
        cities = np.flatnonzero(lone.any(1))
        flipped = np.where(
            random.random((len(cities), 1)) < 0.5,
            np.where(lone, links, -1)[cities],
            np.where(lone, links, -1)[cities, ::-1],
        )
        sides.append(
            {
                city: [end for end in ends if end >= 0]
                for city, ends in zip(cities.tolist(), flipped.tolist(), strict=True)
            }
        )
    walks = list[list[int]]()
    for start in sides[0]:
        path = [start]
        seen = {(start, 0): 0}
        while sides[side := (len(path) - 1) % 2][city := path[-1]]:
            end = sides[side][city].pop()
            sides[side][end].remove(city)
            if (index := seen.get((end, 1 - side))) is None:
                seen[end, 1 - side] = len(path)
                path.append(end)
                continue
            walk = path[index:]
            path = path[: index + 1]
            for step, passed in enumerate(walk[1:], index + 1):
                del seen[passed, step % 2]
            walks.append(walk[index % 2 :] + walk[: index % 2])
    trades = [np.array([walk[::2], walk[1::2], [*walk[2::2], walk[0]]]) for walk in walks]
    return trades + [np.concatenate([trades[k] for k in part], 1) for part in _parts(walks) if len(part) > 1]


def _parts(walks: list[list[int]]) -> list[list[int]]:
    """The walks that are joined by shared cities."""
    part_of = [[k] for k in range(len(walks))]
    first_at = dict[int, int]()
    for k, walk in enumerate(walks):
        for city in walk:
            if (joined := part_of[first_at.setdefault(city, k)]) is not (own := part_of[k]):
                joined += own
                for member in own:
                    part_of[member] = joined
    return list({id(part): part for part in part_of}.values())


def _pieces(tour: np.ndarray, place: np.ndarray, walks: np.ndarray) -> list[np.ndarray]:
    """The cycles that a trade leaves. The tour is cut into stretches, whose ends the new edges join."""
    size = len(tour)
    a, b, c = place[walks]
    cuts = np.sort(np.where((a + 1) % size == b, b, a)).tolist()  # the places at which stretches begin
    turned = np.concatenate([tour, tour])
    spans = list(zip(cuts, [*cuts[1:], cuts[0] + size], strict=True))
    ends = dict[int, list[int]]()
    for number, (begin, end) in enumerate(spans):
        ends.setdefault(begin, []).append(2 * number)
        ends.setdefault((end - 1) % size, []).append(2 * number + 1)
    partner = dict[int, int]()
    for one, other in zip(b.tolist(), c.tolist(), strict=True):
        one = ends[one].pop()
        other = ends[other].pop()
        partner[one], partner[other] = other, one
    pieces = []
    left = set(range(len(spans)))
    while left:
        entry = 2 * min(left)
        stretches = []
        while entry // 2 in left:
            left.remove(entry // 2)
            stretches.append(turned[slice(*spans[entry // 2])][:: -1 if entry % 2 else 1])
            entry = partner[entry ^ 1]
        pieces.append(np.concatenate(stretches))
    return pieces


@default_recombination.register
def _for_tours(model: TSP, clamp: Clamp | None = None) -> Crossover | None:
    suits = clamp is None and model.symmetric and not model.fixed and 5 <= model.size <= _MOST_CITIES
    return Crossover(in_float64(model)) if suits else None
