"""Weighted clauses.

A soft clause becomes a product that is 1 when all its literals are false. A hard clause becomes a linear constraint.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, as_array, as_finite, is_traced, namespace
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.limits import Limits
from jaxanneal.families.rows.matrix import Rows, as_size, flattened
from jaxanneal.families.rows.polynomials import Polynomial

Clauses = Sequence[Sequence[int]] | Array
_CURE = "write each clause as a list of literals, such as [1, -3]"


@with_default_promotion
def clauses(
    clauses: Clauses, weights: ArrayLike | None = None, *, hard: Any = None, size: int | None = None
) -> Polynomial | Constrained:
    """E(x) = the weight of the soft clauses that x leaves false, on the 0/1 states that make the hard ones true.

    Args:
        clauses: lists of DIMACS literals: k means that x[k - 1] is 1, and -k that it is 0.
        weights: one for each clause, or one for all. By default 1. A weight of inf makes its clause hard.
        hard: True or False for each clause, or for all; or else further clauses, which are numbered after the others.
        size: the number of variables, by default the largest that is named.

    >>> import jaxanneal as ja
    >>> model = ja.clauses([[1], [2], [-1, -2]], [3, 2, 1], hard=[False, False, True])
    >>> found = ja.solve(0, model)
    >>> found.best_state.tolist(), found.best_energy
    ([1, 0], 2.0)
    """
    owners, literals = flattened("clauses", clauses, _CURE)
    count = len(clauses)
    weights = as_array("weights", 1.0 if weights is None else weights)
    if weights.shape not in ((), (count,)):
        raise ValueError(f"weights must be one number, or {count}, one for each clause, not {list(weights.shape)}")
    weights = namespace(weights).broadcast_to(weights, (count,))
    if np.iterable(hard) and (listed := list(hard)) and np.iterable(listed[0]):
        others, more = flattened("hard", listed, _CURE)
        owners = np.r_[owners, others + count]
        literals = np.r_[literals, more]
        weights = namespace(weights).pad(weights, (0, len(listed)))
        hard = np.arange(count + len(listed)) >= count
    hard = np.asarray(False if hard is None or np.shape(hard) == (0,) else hard)
    if hard.dtype != bool or hard.shape not in ((), weights.shape):
        raise ValueError(f"hard must be True or False for each of the {count} clauses, or a list of further clauses")
    if not literals.all():
        raise ValueError(
            f"clause {owners[literals == 0][0]} has the literal 0; variables count from 1, with no 0 at the end"
        )
    hard = np.broadcast_to(hard if is_traced(weights) else hard | (weights == np.inf), weights.shape)
    return from_literals(owners, literals, weights, hard, as_size(size, int(abs(literals).max(initial=0))))


def from_literals(
    owners: np.ndarray, literals: np.ndarray, weights: Array, hard: np.ndarray, size: int
) -> Polynomial | Constrained:
    """The model in which each of `literals` belongs to the clause that `owners` names."""
    places, negated = np.divmod(np.unique(2 * (owners * size + abs(literals) - 1) + (literals < 0)), 2)
    owners, sites = np.divmod(places, max(size, 1))
    rows = Rows(owners, sites, 2 * negated - 1, len(hard), size)
    open_ = np.bincount(owners[1:][np.diff(places) == 0], minlength=rows.count) == 0  # x or not x is always true
    soft = open_ & ~hard
    hard = open_ & hard
    model = Polynomial(as_finite("weights", weights[soft]), np.zeros(()), rows.take(soft))
    if not hard.any():
        return model
    rows = rows.take(hard)
    upper = rows.total(rows.values > 0) - 1  # not every literal is false
    return Constrained(model, Limits(rows, np.full(rows.count, -np.inf), upper, np.flatnonzero(hard)))
