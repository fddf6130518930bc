"""Bounds on a programme's variables that follow from its rows or from its objective."""

import dataclasses

import numpy as np
from scipy import sparse

from jaxanneal.models.rows.integers import WIDEST
from jaxanneal.models.rows.programmes import IntegerProgramme

_LOOSE = 2**20  # values of an integer variable, beyond which its own bounds are probably no real limits
_MOST_ROUNDS = 100


def with_implied_bounds(programme: IntegerProgramme, integer: np.ndarray) -> IntegerProgramme:
    """The programme with tighter bounds on those of its variables that have loose ones. No optimum is lost.

    The rows come first, since the bounds that they imply lose no feasible point. The objective is used only for a
    variable that would otherwise be refused. `integer` marks the variables that must be whole numbers.
    """
    lower = programme.lower.copy()
    upper = programme.upper.copy()
    with np.errstate(invalid="ignore", divide="ignore"):
        loose = ~(upper - lower <= np.where(integer, _LOOSE, 0))
        mirrored = _mirrored(programme)
        for _ in range(_MOST_ROUNDS * loose.any()):
            before = np.r_[lower, upper]
            upper = _lowered(upper, lower, _upper_by_rows(programme, lower, upper), loose, integer)
            lower = -_lowered(-lower, -upper, _upper_by_rows(mirrored, -upper, -lower), loose, integer)
            if (np.isfinite(before) == np.isfinite(np.r_[lower, upper])).all():
                refused = integer & (upper > WIDEST)
                upper = _lowered(upper, lower, _upper_by_objective(programme, lower, upper), refused, integer)
                refused = integer & (lower < -WIDEST)
                lower = -_lowered(-lower, -upper, _upper_by_objective(mirrored, -upper, -lower), refused, integer)
            if (before == np.r_[lower, upper]).all():
                break
    return dataclasses.replace(programme, lower=lower, upper=upper)


def _mirrored(programme: IntegerProgramme) -> IntegerProgramme:
    """The programme in -x, whose upper bounds are the lower bounds of x."""
    return dataclasses.replace(programme, costs=-programme.costs, A=-programme.A)


def _lowered(
    upper: np.ndarray, lower: np.ndarray, found: np.ndarray, wanted: np.ndarray, integer: np.ndarray
) -> np.ndarray:
    """The bounds never cross. If the rows are infeasible, the search reports which of them it cannot meet."""
    found = np.where(integer, np.floor(found + 1e-6), found)
    return np.where(wanted, np.fmin(upper, np.maximum(found, np.where(integer, np.ceil(lower), lower))), upper)


def _least_of_the_rest(entries: sparse.coo_array, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """For each entry, the least that the other entries of its row can add up to."""
    terms = entries.data * np.where(entries.data > 0, lower[entries.col], upper[entries.col])
    unbounded = terms < -WIDEST * abs(entries.data)  # such a term would also swamp the others in their sum
    terms = np.where(unbounded, 0, terms)
    totals, counts = (np.bincount(entries.row, each, entries.shape[0])[entries.row] for each in (terms, unbounded))
    return np.where(counts > unbounded, -np.inf, totals - terms)


def _one_sided(programme: IntegerProgramme) -> tuple[sparse.coo_array, np.ndarray]:
    """All the rows in the form A x <= b."""
    bounds = np.r_[programme.row_upper, -programme.row_lower] + np.tile(programme.rounding, 2)
    return sparse.coo_array(sparse.vstack([programme.A, -programme.A])), bounds


def _upper_by_rows(programme: IntegerProgramme, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Above this value, a variable would violate some row whatever the others are."""
    entries, bounds = _one_sided(programme)
    limits = (bounds[entries.row] - _least_of_the_rest(entries, lower, upper)) / entries.data
    found = np.full(len(lower), np.inf)
    np.minimum.at(found, entries.col[entries.data > 0], limits[entries.data > 0])
    return found


def _upper_by_objective(programme: IntegerProgramme, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Above this value, raising a variable neither lowers the objective nor is needed to meet any row."""
    curvature = programme.Q.diagonal()
    pairs = sparse.coo_array(programme.Q + programme.Q.T - sparse.diags_array(2 * curvature))
    pairs.eliminate_zeros()
    pulls = pairs.data * np.where(pairs.data > 0, lower[pairs.col], upper[pairs.col])
    slope = programme.costs + np.bincount(pairs.row, pulls, len(lower))
    flat = np.where((curvature == 0) & (slope >= 0), -np.inf, np.inf)
    found = np.where(curvature > 0, np.ceil((-slope / curvature - 1) / 2), flat)

    entries, bounds = _one_sided(programme)
    helps = (entries.data < 0) & np.isfinite(bounds[entries.row])
    most_of_the_rest = -_least_of_the_rest(-entries, lower, upper)
    enough = np.ceil((bounds[entries.row] - most_of_the_rest) / entries.data)
    np.maximum.at(found, entries.col[helps], enough[helps])
    return np.where((found == -np.inf) & (lower < -WIDEST), 0, found)
