"""Rows that make some of the variables a permutation matrix: exactly one 1 in each row and each column of a grid."""

import collections
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxanneal.core.model import in_float64
from jaxanneal.families.permutations.assignment import MOST_ITEMS, QuadraticAssignment, quadratic_assignment
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.limits import WholeRows
from jaxanneal.families.rows.matrix import Rows

_SMALLEST = 3  # rows in a grid
_ROUNDING = 1e-13  # relative to the largest coefficient
_MOST_FACTORED = 64  # items; the table of all products of two variables has the fourth power of this many entries


def exactly_one(whole: WholeRows) -> np.ndarray:
    """Which rows say that exactly one of their variables is 1."""
    rows = whole.coarse
    is_one = (whole.bounds.lower == 1) & (whole.bounds.upper == 1) & (whole.margin == 0)
    return is_one & (rows.total(rows.values != 1) == 0) & (rows.lengths > 0)


def find_grids(whole: WholeRows, groups: np.ndarray) -> list[np.ndarray]:
    """The grids [n, n] of sites whose rows are among `groups`, a mask of rows that share no site."""
    ones = exactly_one(whole)
    lines = whole.coarse.take(ones & groups)
    line_of = np.full(lines.num_sites, -1)
    line_of[lines.sites] = lines.owners
    crossing = collections.defaultdict(list)  # the other rows, by the groups that they cross
    for sites in _each(whole.coarse.take(ones & ~groups)):
        crossed, firsts = np.unique(line_of[sites], return_index=True)
        if len(crossed) == len(sites) >= _SMALLEST and crossed[0] >= 0 and (lines.lengths[crossed] == len(sites)).all():
            crossing[crossed.tobytes()].append(sites[firsts])
    grids = [np.unique(columns, axis=0).T for columns in crossing.values()]
    return [grid for grid in grids if grid.shape[0] == grid.shape[1] and len(np.unique(grid)) == grid.size]


def _each(rows: Rows) -> list[np.ndarray]:
    return np.split(rows.sites, np.cumsum(rows.lengths)[:-1]) if rows.count else []


class Assignment(NamedTuple):
    """A model of items and places, and the conversions between its states and those of a 0/1 model."""

    model: QuadraticAssignment
    restrict: Callable[[np.ndarray], np.ndarray]
    expand: Callable[[np.ndarray], np.ndarray]


def as_assignment(model: Constrained) -> Assignment | None:
    """The model as a quadratic assignment with the same energies, or None if it is not one.

    Its rows must be those of one grid, and the coefficient of each product must be a flow times a distance.
    """
    whole = model.limits.whole
    size = round(model.size**0.5)
    terms = model.objective.terms
    is_square = model.size == size**2 and whole.coarse.count == 2 * size and size <= MOST_ITEMS
    if not is_square or not exactly_one(whole).all() or terms.lengths.max(initial=0) > 2 or (terms.values < 0).any():
        return None
    crosses_first = whole.coarse.total(np.isin(whole.coarse.sites, _each(whole.coarse)[0])) == 1
    if len(grids := find_grids(whole, ~crosses_first)) != 1 or (grid := grids[0]).size != model.size:
        return None

    objective = in_float64(model.objective)
    items, places = np.divmod(np.argsort(grid.ravel())[terms.sites], size)
    coefficients = objective.coefficients[terms.owners]
    single = terms.lengths[terms.owners] == 1
    costs = np.zeros((size, size)) + (objective.offset + objective.coefficients[terms.lengths == 0].sum()) / size
    np.add.at(costs, (items[single], places[single]), coefficients[single])
    pairs = items[~single].reshape(-1, 2), places[~single].reshape(-1, 2), coefficients[~single][::2]
    if (factors := _flows_and_distances(*pairs, size)) is None:
        return None

    def expand(states: np.ndarray) -> np.ndarray:
        bits = np.zeros((*states.shape[:-1], model.size), np.int8)
        np.put_along_axis(bits, grid[np.arange(size), states], 1, -1)
        return bits

    def restrict(bits: np.ndarray) -> np.ndarray:
        """The places of a feasible state. Any other state gives some permutation."""
        return np.argsort(np.argsort(bits[..., grid].argmax(-1), stable=True))

    return Assignment(quadratic_assignment(*factors, costs), restrict, expand)


def _flows_and_distances(
    items: np.ndarray, places: np.ndarray, coefficients: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Two matrices that give the products of two variables, [k, 2] each, their `coefficients`; or None."""
    possible = (items[:, 0] != items[:, 1]) & (places[:, 0] != places[:, 1])
    if not coefficients[possible].any():
        return np.zeros((size, size)), np.zeros((size, size))
    if size > _MOST_FACTORED:
        return None
    table: np.ndarray = np.zeros((size,) * 4)
    np.add.at(table, (*items[possible].T, *places[possible].T), coefficients[possible] / 2)
    table = (table + table.transpose(1, 0, 3, 2)).reshape(size**2, size**2)
    row, column = np.unravel_index(abs(table).argmax(), table.shape)
    flows = table[:, column]
    distances = table[row] / table[row, column]
    if abs(table - np.outer(flows, distances)).max() > _ROUNDING * abs(table[row, column]):
        return None
    return flows.reshape(size, size), distances.reshape(size, size)
