"""Orders of elimination. The order decides the size of the tables, so several are tried.

Variables with one or two neighbours go first, many at a time. That takes a tree apart in a few dozen rounds. The core
that remains is ordered by minimum fill and by sweeps across the graph, and the cheapest order wins.
"""

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_MOST_FOR_FILL = 4000  # variables in a core that is ordered by minimum fill
_MOST_FOR_SWEEPS = 50_000  # variables in a core that is swept from several starts
_CHEAP_TRIANGLE = 2**9  # entries in a table on three variables, up to which those with two neighbours go first
_ENTRIES_PER_TRY = 2**14  # for each variable of the core; summing so many takes about as long as one more order


class Order(NamedTuple):
    """The `variables` in turn, the most neighbours that one has when it goes, and the entries of the tables."""

    variables: list[int]
    width: int
    largest: float
    total: float


def find_order(edges: np.ndarray, levels: np.ndarray, most: float, tries: int) -> Order:
    """The cheapest order found. Greedy orders are given up once their tables have `most` entries in all."""
    peeled, edges, left = _peel(edges, levels)
    core = np.flatnonzero(left)
    best = _order_core((np.cumsum(left) - 1)[edges], np.log2(levels[core]), most, tries)
    variables = peeled.variables + core[best.variables].tolist()
    return Order(variables, max(peeled.width, best.width), max(peeled.largest, best.largest), peeled.total + best.total)


def _peel(edges: np.ndarray, levels: np.ndarray) -> tuple[Order, np.ndarray, np.ndarray]:
    """The variables that go first, the edges of the rest, and a mask of the rest."""
    size = len(levels)
    highest = 2 if int(levels.max(initial=1)) ** 3 <= _CHEAP_TRIANGLE else 1
    random = np.random.default_rng(0)
    left = np.ones(size, bool)
    order = Order([], 0, 1, 0)
    edges = _simple(edges, size)
    while True:
        degrees = np.bincount(edges.ravel(), minlength=size)
        ranks = np.where(left & (degrees <= highest), degrees + random.random(size), np.inf)
        goes = ranks < np.inf
        goes[np.where(np.less(*ranks[edges.T]), edges[:, 1], edges[:, 0])] = False  # no two neighbours go together
        if goes.sum() <= left.sum() // 1000:
            return order, edges, left
        arcs = np.r_[edges, edges[:, ::-1]]
        arcs = arcs[goes[arcs[:, 0]]]
        arcs = arcs[np.argsort(arcs[:, 0], stable=True)]
        entries = levels[goes] * np.exp(np.bincount(arcs[:, 0], np.log(levels[arcs[:, 1]]), size)[goes])
        order.variables.extend(np.flatnonzero(goes).tolist())
        width = max(order.width, int(degrees[goes].max()))
        order = Order(order.variables, width, max(order.largest, entries.max()), order.total + entries.sum())
        filled = arcs[degrees[arcs[:, 0]] == 2, 1].reshape(-1, 2)
        edges = _simple(np.r_[edges[~goes[edges].any(1)], filled], size)
        left &= ~goes


def _simple(edges: np.ndarray, size: int) -> np.ndarray:
    codes = np.sort(np.minimum(*edges.T).astype(np.int64) * size + np.maximum(*edges.T))
    return np.column_stack(np.divmod(codes[np.diff(codes, prepend=-1) > 0], max(size, 1)))


def _order_core(edges: np.ndarray, bits: np.ndarray, most: float, tries: int) -> Order:
    size = len(bits)
    best = _along(np.arange(size), edges, bits)
    if not size:
        return best
    if size > _MOST_FOR_SWEEPS:
        from scipy.sparse import csgraph, csr_array  # slow to import

        swept = csgraph.reverse_cuthill_mckee(csr_array((np.ones(len(edges)), edges.T), (size, size)))
        return min(best, _along(swept, edges, bits), key=lambda order: order.total)
    neighbours: list[list[int]] = [[] for _ in range(size)]
    for first, second in edges.tolist():
        neighbours[first].append(second)
        neighbours[second].append(first)
    random = np.random.default_rng(0)
    for turn in range(tries if size <= _MOST_FOR_FILL else 2):
        is_hopeless = turn >= 2 and best.total > 2**10 * most
        if is_hopeless or (turn and best.total < turn * size * _ENTRIES_PER_TRY):
            break
        found = [_along(order, edges, bits) for order in _sweeps(neighbours, int(random.integers(size)))]
        if size <= _MOST_FOR_FILL:
            found += _by_least_fill(
                neighbours, bits, random.random(size) * (1 + turn % 3), min(best.total, 2**6 * most)
            )
        best = min(best, *found, key=lambda order: order.total)
    return best


def _along(order: np.ndarray, edges: np.ndarray, bits: np.ndarray) -> Order:
    """A bound on the cost of an order: each table is taken to hold the whole front between the gone and the rest."""
    ranks = np.argsort(order)
    first_seen = ranks.copy()
    np.minimum.at(first_seen, edges.ravel(), ranks[edges[:, ::-1].ravel()])

    def front(amounts: np.ndarray) -> np.ndarray:
        steps = np.bincount(first_seen, amounts, len(order) + 1) - np.bincount(ranks + 1, amounts, len(order) + 1)
        return np.cumsum(steps)[:-1]

    entries = 2 ** np.minimum(front(bits), 1000)
    return Order(
        order.tolist(), int(front(np.ones(len(order))).max(initial=1)) - 1, entries.max(initial=1), entries.sum()
    )


def _sweeps(neighbours: list[list[int]], start: int) -> Iterator[np.ndarray]:
    """Cuthill and McKee's breadth-first order from a variable that is far from `start`, and its reverse."""
    for _ in range(3):
        order = _breadth_first(neighbours, start)
        start = order[-1]
    yield np.array(order)
    yield np.array(order[::-1])


def _breadth_first(neighbours: list[list[int]], start: int) -> list[int]:
    seen = [False] * len(neighbours)
    order: list[int] = []
    for root in (start, *range(len(neighbours))):
        queue = [] if seen[root] else [root]
        seen[root] = True
        for variable in queue:
            for other in sorted(neighbours[variable], key=lambda other: len(neighbours[other])):
                if not seen[other]:
                    seen[other] = True
                    queue.append(other)
        order += queue
    return order


def _by_least_fill(neighbours: list[list[int]], bits: np.ndarray, ties: np.ndarray, most: float) -> list[Order]:
    """Each time, the variable whose going joins the fewest new pairs. There is no order if the cost passes `most`."""
    near = [set(own) for own in neighbours]
    widest = math.log2(most) / max(bits.min(), 1)
    sizes = bits.tolist()

    def score(variable: int) -> float:
        own = near[variable]
        if len(own) > widest:
            return math.inf
        return (len(own) * (len(own) - 1) - sum(len(own & near[other]) for other in own)) / 2 + ties[variable]

    scores = {variable: score(variable) for variable in range(len(near))}
    queue = [(value, variable) for variable, value in scores.items()]
    heapq.heapify(queue)
    order = Order([], 0, 1, 0)
    while scores:
        value, variable = heapq.heappop(queue)
        if scores.get(variable) != value:
            continue
        del scores[variable]
        own = near[variable]
        entries = 2 ** min(sizes[variable] + sum(sizes[other] for other in own), 1000)
        order.variables.append(variable)
        order = Order(order.variables, max(order.width, len(own)), max(order.largest, entries), order.total + entries)
        if order.total > most:
            return []
        for other in own:
            near[other] |= own
            near[other] -= {other, variable}
        touched = {far for other in own for far in near[other] if len(near[far] & own) > 1} if value >= 1 else set()
        for other in own | touched:
            scores[other] = score(other)
            heapq.heappush(queue, (scores[other], other))
    return [order]
