"""Bounds on a programme's variables that follow from its rows or from its objective."""

import dataclasses

import numpy as np
from scipy import sparse

from jaxanneal.families.rows.integers import WIDEST
from jaxanneal.families.rows.programmes import IntegerProgramme

_LOOSE = 2**20  # values of an integer variable, beyond which its own bounds are probably no real limits
_MOST_ROUNDS = 100  # that only tighten finite bounds; those could go on for millions of rounds


def with_implied_bounds(programme: IntegerProgramme, integer: np.ndarray) -> IntegerProgramme:
    """The programme with tighter bounds on those of its variables that have loose ones. No optimum is lost.

    The rows come first, since the bounds that they imply lose no feasible point. The objective is used only for a
    variable that would otherwise be refused. `integer` marks the variables that must be whole numbers.
    """
    lower = programme.lower.copy()
    upper = programme.upper.copy()
    with np.errstate(invalid="ignore", divide="ignore"):
        loose = ~(upper - lower <= np.where(integer, _LOOSE, 0))
        if not loose.any():
            return programme
        mirrored = _mirrored(programme)
        for _ in range(_MOST_ROUNDS):
            lower, upper = _tightened_by_rows(programme, lower, upper, loose, integer)
            before = np.r_[lower, upper]
            refused = integer & (upper > WIDEST)
            upper = _lowered(upper, lower, _upper_by_objective(programme, lower, upper), refused, integer)
            refused = integer & (lower < -WIDEST)
            lower = -_lowered(-lower, -upper, _upper_by_objective(mirrored, -upper, -lower), refused, integer)
            if (before == np.r_[lower, upper]).all():
                break
    return dataclasses.replace(programme, lower=lower, upper=upper)


def _tightened_by_rows(
    programme: IntegerProgramme, lower: np.ndarray, upper: np.ndarray, loose: np.ndarray, integer: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pass bounds along the rows, however long the chain. Each round looks only at rows whose variables changed."""
    entries, bounds = _one_sided(programme)
    by_row, by_column = entries.tocsr(), entries.tocsc()
    lower, upper = lower.copy(), upper.copy()
    changed = np.arange(len(lower))
    rounds = 0
    while len(changed) and rounds < _MOST_ROUNDS:
        rows = np.unique(by_column[:, changed].indices)
        touched, least, most = _allowed_by_rows(by_row[rows].tocoo(), bounds[rows], lower, upper)
        before = np.stack([lower[touched], upper[touched]])
        upper[touched] = _lowered(upper[touched], lower[touched], most, loose[touched], integer[touched])
        lower[touched] = -_lowered(-lower[touched], -upper[touched], -least, loose[touched], integer[touched])
        after = np.stack([lower[touched], upper[touched]])
        changed = touched[(before != after).any(0)]
        rounds += ((abs(before) > WIDEST) == (abs(after) > WIDEST)).all()
    return lower, upper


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


def _allowed_by_rows(
    entries: sparse.coo_array, bounds: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The variables of some rows A x <= b, and the least and the most that each can be, whatever the others are."""
    limits = (bounds[entries.row] - _least_of_the_rest(entries, lower, upper)) / entries.data
    variables, which = np.unique(entries.col, return_inverse=True)
    least = np.full(len(variables), -np.inf)
    most = np.full(len(variables), np.inf)
    np.maximum.at(least, which[entries.data < 0], limits[entries.data < 0])
    np.minimum.at(most, which[entries.data > 0], limits[entries.data > 0])
    return variables, least, most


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
