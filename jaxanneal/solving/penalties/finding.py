"""Guessing the rows a'x = b whose penalties P (a'x - b)^2 are in a QUBO.

A penalty leaves the couplings 2 P a_i a_j. Each one that is found is subtracted, so that those beneath it show.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jaxanneal.core.adjacency import adjacency_of
from jaxanneal.families.spins.ising import Ising, on_a_graph

ROUNDING = 1e-11  # the share of a subtracted term that float64 may leave behind

_JURY = 24  # members whose couplings stand for those of a whole row
_DRAWN = 256  # edges, among which the commonest strengths are tried as those of cliques
_STRENGTHS = 3  # how many are tried
_LOOSE_TRIES = 2  # further edges that are tried with an objective on top of their penalty
_COVERED = 0.8  # the share of the edges of one strength that its cliques must explain
_LOOSE = 0.3  # the share by which that objective may move a coupling
_STANDS_OUT = 2  # times the largest eigenvalue of random couplings, from which that of their mean is a penalty
_TWINS = 1e-3  # the relative error up to which two columns count as proportional
_FAINTEST = 1e-4  # of the heaviest weight; a lighter row without slack is taken for a pattern in the objective
_NEARLY_WHOLE = 1e-4
_MOST_MULTIPLE = 4096  # the largest that the smallest coefficient of a row can be
_PATIENCE = 3  # failures, beyond one for every two successes, after which a list of candidates is dropped


class Quadratic(NamedTuple):
    """E(x) = constant + linear'x + the sum over `edges` of `pairs` x_i x_j, on 0/1 states."""

    edges: np.ndarray
    pairs: np.ndarray
    linear: np.ndarray
    constant: float

    @staticmethod
    def of(model: Ising) -> Quadratic:
        model = on_a_graph(model)
        assert model.graph is not None
        couplings, biases = np.asarray(model.couplings), np.asarray(model.biases)
        binary = Quadratic(model.graph.edges, -couplings, -biases, float(model.offset))
        if model.binary:
            return binary
        linear = 2 * (binary.at_each_site(couplings) - biases)
        return Quadratic(binary.edges, -4 * couplings, linear, binary.constant - couplings.sum() + biases.sum())

    def at_each_site(self, values: np.ndarray) -> np.ndarray:
        """For each site, the sum of one value for each of its edges."""
        return np.bincount(self.edges.ravel(), values.repeat(2), len(self.linear))


class Row(NamedTuple):
    """`weight` times the square of (coefficients'x - target), on some `sites`. The coefficients are whole numbers.

    The target is NaN if the couplings alone do not show it.
    """

    sites: np.ndarray
    coefficients: np.ndarray
    weight: float
    target: float = np.nan


def find_rows(qubo: Quadratic, stop: Callable[[], object]) -> list[Row]:
    """The rows that the couplings suggest, as many as are found before `stop()`."""
    size = len(qubo.linear)
    is_a_cut = np.allclose(qubo.at_each_site(qubo.pairs), -2 * qubo.linear, ROUNDING, 0)
    if not qubo.pairs.any() or (is_a_cut and len(qubo.edges) < 0.9 * size * (size - 1) / 2):
        return []  # only a row on all the sites, such as a balance, leaves the symmetry of a cut
    couplings = _Couplings(qubo)
    rows: list[Row] = []
    for finder in _rows_of_twins, _rows_of_cliques:
        while found := finder(couplings, stop):
            rows += found
    least = _FAINTEST * max((row.weight for row in rows), default=0)
    rows = [row for row in rows if row.weight > least or np.isfinite(row.target)]
    return rows if rows or is_a_cut else _count_of_all(qubo)


def _count_of_all(qubo: Quadratic) -> list[Row]:
    """A count of all the variables, if its penalty is so light that it shows only in the mean coupling."""
    size = len(qubo.linear)
    mean = qubo.pairs.sum() / (size * (size - 1) / 2)
    stands_out = mean * np.sqrt(size) > 2 * _STANDS_OUT * qubo.pairs.std()
    is_dense = len(qubo.pairs) > 0.45 * size * (size - 1)
    if stands_out and is_dense and -qubo.linear.mean() > 2 * mean:
        return [Row(np.arange(size), np.ones(size), mean / 2)]
    return []


class _Couplings:
    """The couplings that no row has explained yet, as sparse rows of a symmetric matrix."""

    def __init__(self, qubo: Quadratic) -> None:
        self.linear = qubo.linear.copy()  # NaN at the sites of a row whose target is unknown
        self.size = len(qubo.linear)
        adjacency = adjacency_of(qubo.edges, self.size)
        self.starts, self.others, edges = adjacency
        self.owners = adjacency.owners
        self.values = qubo.pairs[edges - 1]
        self.random = np.random.default_rng(0)
        self._places = np.full(self.size, -1)

    def neighbourhood(self, site: int) -> np.ndarray:
        """The site, and then those that it is coupled to."""
        own = slice(*self.starts[site : site + 2])
        return np.r_[site, self.others[own][self.values[own] != 0]]

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        entries, row, column = self._entries(rows, columns)
        block = np.zeros((len(rows), len(columns)))
        block[row, column] = self.values[entries]
        return block

    def subtract(self, row: Row) -> None:
        entries, first, second = self._entries(row.sites, row.sites)
        penalty = 2 * row.weight * row.coefficients[first] * row.coefficients[second]
        rest = self.values[entries] - penalty
        self.values[entries] = np.where(abs(rest) > ROUNDING * abs(penalty), rest, 0)
        self.linear[row.sites] -= row.weight * row.coefficients * (row.coefficients - 2 * row.target)

    def _entries(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The stored entries of a block, and the row and the column of each within it."""
        counts = self.starts[rows + 1] - self.starts[rows]
        entries = np.arange(counts.sum()) + (self.starts[rows] + counts - counts.cumsum()).repeat(counts)
        self._places[columns] = np.arange(len(columns))
        column = self._places[self.others[entries]]
        self._places[columns] = -1
        inside = column >= 0
        return entries[inside], np.arange(len(rows)).repeat(counts)[inside], column[inside]


def _jury(members: np.ndarray) -> np.ndarray:
    return members[:: -(-len(members) // _JURY)]


def _subtracted(couplings: _Couplings, attempts: Iterator[Row | None], stop: Callable[[], object]) -> list[Row]:
    """The rows of some attempts, for as long as most succeed. Each is subtracted before the next attempt."""
    rows: list[Row] = []
    for tried, row in enumerate(attempts):
        if stop() or tried - len(rows) > _PATIENCE + len(rows) / 2:
            break
        if row is not None:
            couplings.subtract(row)
            rows.append(row)
    return rows


# Weighted rows. Two variables that are in one row and in nothing else, such as slack bits, are twins: their columns
# are proportional to each other, and to the row.


def _rows_of_twins(couplings: _Couplings, stop: Callable[[], object]) -> list[Row]:
    pairs = _twins(couplings)
    has_a_twin = np.isin(np.arange(couplings.size), pairs)
    is_taken = np.zeros(couplings.size, bool)

    def attempts() -> Iterator[Row | None]:
        for first, second in pairs.tolist():
            if not is_taken[first] and not is_taken[second]:
                row = _row_of_twins(couplings, first, second, has_a_twin)
                is_taken[[first, second] if row is None else row.sites] = True
                yield row

    return _subtracted(couplings, attempts(), stop)


def _twins(couplings: _Couplings) -> np.ndarray:
    """Coupled pairs [k, 2] whose columns look proportional in two random projections. The likeliest come first."""
    owners, others, values = couplings.owners, couplings.others, couplings.values
    entries = np.flatnonzero((owners < others) & (values != 0))
    first, second, own = owners[entries], others[entries], values[entries]
    sides = []
    for probe in couplings.random.normal(size=(2, couplings.size)):
        images = np.bincount(owners, values * probe[others], couplings.size)
        sides.append((images[first] - own * probe[second], images[second] - own * probe[first]))
    one, other = sides[0][0] * sides[1][1], sides[0][1] * sides[1][0]
    close = np.flatnonzero(abs(one - other) < _TWINS * abs(one))
    errors = abs(other[close] / one[close] - 1)
    degrees = np.bincount(owners[values != 0], minlength=couplings.size)
    # Slack bits have few couplings. Two copies of one item are twins too, but they are equally large.
    are_copies = np.isclose(abs(sides[0][0][close]), abs(sides[0][1][close]), _TWINS, 0)
    close = close[np.lexsort((degrees[first[close]], are_copies, np.maximum(errors, 1e-9)))]
    close = close[np.sort(np.unique(first[close], return_index=True)[1])]
    return np.column_stack([first[close], second[close]])


def _row_of_twins(couplings: _Couplings, first: int, second: int, has_a_twin: np.ndarray) -> Row | None:
    sites = couplings.neighbourhood(first)
    column, twin = couplings.block(np.array([first, second]), sites)
    between = twin[0]
    rest = (sites != first) & (sites != second)
    if not rest.any() or not twin[rest].all():
        return None
    ratio = np.median(column[rest] / twin[rest])
    if between * ratio <= 0 or not np.allclose(column[rest], ratio * twin[rest], 10 * _TWINS, 0):
        return None
    column[0] = between * ratio
    if (coefficients := _as_whole_numbers(column)) is None:
        return None
    row = Row(sites, coefficients, between / (2 * coefficients[0] * coefficients[sites == second][0]))

    # A slack bit has little cost of its own, so its linear term is P (a^2 - 2 a b). Bits of two sizes must agree on b.
    targets = coefficients / 2 - couplings.linear[sites] / (2 * row.weight * coefficients)
    is_slack = has_a_twin[sites] & (abs(targets - np.rint(targets)) < _NEARLY_WHOLE)
    claims = np.unique(np.c_[np.rint(targets), abs(coefficients)][is_slack], axis=0)
    whole, counts = np.unique(claims[:, 0], return_counts=True)
    if counts.max(initial=0) > 1:
        return row._replace(target=whole[counts.argmax()])
    jury = _jury(np.arange(len(sites)))
    expected = 2 * row.weight * np.outer(coefficients[jury], coefficients) * (sites[jury, None] != sites)
    return row if np.allclose(couplings.block(sites[jury], sites), expected, 10 * _TWINS, 0) else None


def _as_whole_numbers(values: np.ndarray) -> np.ndarray | None:
    """The least multiple of `values` that is nearly whole, with most of its weight positive."""
    values = values / abs(values).min() * (1 if np.sign(values).sum() >= 0 else -1)
    tried = np.arange(1, _MOST_MULTIPLE + 1)[:, None] * _jury(np.unique(abs(values)))
    errors = abs(tried - np.rint(tried)).max(1)
    exact = np.flatnonzero(errors < 1e-6)
    for multiple in (exact if len(exact) else np.flatnonzero(errors < 0.05))[:4] + 1:
        if np.allclose(multiple * values, np.rint(multiple * values), 0, 0.05):
            return np.rint(multiple * values)
    return None


# Counts. "Exactly k of these" is a clique of equal couplings, or of nearly equal ones where the objective adds to them.


def _rows_of_cliques(couplings: _Couplings, stop: Callable[[], object]) -> list[Row]:
    """The cliques of one strength. Edges are drawn in proportion to their strength, to find which that may be."""
    totals = np.cumsum(np.maximum(couplings.values, 0))
    if not totals[-1]:
        return []
    drawn = np.searchsorted(totals, couplings.random.random(_DRAWN) * totals[-1], "right")
    _, firsts, counts = np.unique(couplings.values[drawn], return_index=True, return_counts=True)
    commonest = drawn[firsts[np.argsort(-counts, stable=True)[:_STRENGTHS]]]
    for tolerance, seeds in (ROUNDING, commonest), (_LOOSE, drawn[:_LOOSE_TRIES]):
        for seed in seeds:
            first = _clique_at(couplings, seed, tolerance)
            if first is not None and (rows := _cliques_like(couplings, first, tolerance, stop)):
                return rows
    return []


def _cliques_like(couplings: _Couplings, first: Row, tolerance: float, stop: Callable[[], object]) -> list[Row]:
    """All the cliques that are as strong as the `first`, or none if many edges of that strength are in no clique."""

    def is_like(values: np.ndarray) -> np.ndarray:
        return abs(values - 2 * first.weight) <= tolerance * 2 * first.weight

    before = couplings.values.copy(), couplings.linear.copy()
    entries = couplings.random.permutation(np.flatnonzero(is_like(couplings.values)))

    def attempts() -> Iterator[Row | None]:
        yield first
        for part in np.array_split(entries, len(entries) // 64 + 1):
            for entry in part[is_like(couplings.values[part])]:
                if is_like(couplings.values[entry]):
                    yield _clique_at(couplings, entry, tolerance)

    rows = _subtracted(couplings, attempts(), stop)
    if is_like(couplings.values[entries]).mean() <= 1 - _COVERED:
        return rows
    couplings.values, couplings.linear = before
    return []


def _clique_at(couplings: _Couplings, entry: int, tolerance: float) -> Row | None:
    """The clique that holds an edge, if the common neighbours of its ends nearly form one."""
    strength = couplings.values[entry]
    sites = couplings.neighbourhood(couplings.owners[entry])

    def is_like(block: np.ndarray) -> np.ndarray:
        return abs(block - strength) <= tolerance * strength

    ends = np.array([sites[0], couplings.others[entry]])
    members = np.append(ends, sites[is_like(couplings.block(ends, sites)).all(0)])
    least = 3 if tolerance < _LOOSE else 6  # a few couplings are often near each other by chance
    for _ in range(2):
        if len(members) < least:
            return None
        jury = _jury(members)
        block = couplings.block(jury, sites)
        is_other = jury[:, None] != sites
        strength = np.median(block[is_like(block)]) if tolerance == _LOOSE and is_like(block).any() else strength
        is_member = is_like(block).sum(0) >= 0.7 * is_other.sum(0)
        members = sites[is_member]
    inside = np.isin(jury, members)[:, None] & is_member & is_other
    if len(members) < least or not inside.any() or is_like(block[inside]).mean() < 0.85:
        return None
    return Row(np.sort(members), np.ones(len(members)), strength / 2)
