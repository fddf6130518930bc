"""The variables whose values the rows force, and the smaller model that is left without them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxanneal.core.model import in_float64
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.limits import Limits, WholeRows
from jaxanneal.families.rows.matrix import Rows
from jaxanneal.families.rows.polynomials import Polynomial

_MOST_WORK = 2**23  # entries in all the rounds of propagation
_WORTH_IT = 0.05  # the share of the variables that must be forced
_FREE = -1


class Unforced(NamedTuple):
    """A model of the free variables, and the conversions between its states and those of the whole model."""

    model: Constrained
    restrict: Callable[[np.ndarray], np.ndarray]
    expand: Callable[[np.ndarray], np.ndarray]


def without_forced(model: Constrained) -> Unforced | None:
    """The smaller model. It is None if few variables are forced, or if the rows contradict each other."""
    whole = model.limits.whole
    values = None if whole.fine is not None else _propagated(whole)
    if values is None or np.mean(values != _FREE) < _WORTH_IT:
        return None
    free = values == _FREE
    free[0] |= not free.any()  # a model needs a variable; the rows that forced this one still do
    values = np.where(free, 0, values).astype(np.int8)

    rows = whole.coarse
    loads = rows.total(rows.values * values[rows.sites])
    rest = _on(rows, free)
    lower = np.where(whole.sides == 2, whole.bounds.lower - loads, -np.inf)
    upper = np.where(whole.sides > 0, whole.bounds.upper - loads, np.inf)
    binds = (rest.total(np.minimum(rest.values, 0)) < lower) | (rest.total(np.maximum(rest.values, 0)) > upper)
    limits = Limits(rest.take(binds), lower[binds], upper[binds], model.limits.labels[binds])

    objective = in_float64(model.objective)
    terms = objective.terms
    is_zero = ~free[terms.sites] & ((values[terms.sites] > 0) != (terms.values > 0))
    left = _on(terms, free)
    is_alive = terms.total(is_zero) == 0
    varies = is_alive & (left.lengths > 0)
    offset = objective.offset + objective.coefficients[is_alive & ~varies].sum()
    smaller = Constrained(Polynomial(objective.coefficients[varies], np.asarray(offset), left.take(varies)), limits)

    def expand(states: np.ndarray) -> np.ndarray:
        full = np.broadcast_to(values, (*states.shape[:-1], model.size)).copy()
        full[..., free] = states
        return full

    return Unforced(smaller, lambda states: states[..., free], expand)


def _propagated(whole: WholeRows) -> np.ndarray | None:
    """Each variable's forced value, or `_FREE`. A value is forced if the other would violate a row in every state."""
    rows = whole.coarse
    values = np.full(rows.num_sites, _FREE, np.int8)
    sizes = abs(rows.values)
    for _ in range(max(_MOST_WORK // max(len(sizes), 1), 1)):
        is_free = values[rows.sites] == _FREE
        fixed = np.where(is_free, 0, rows.values * values[rows.sites])
        headroom = whole.bounds.upper - rows.total(fixed + is_free * np.minimum(rows.values, 0))
        legroom = rows.total(fixed + is_free * np.maximum(rows.values, 0)) - whole.bounds.lower
        if (headroom < 0).any() or (legroom < 0).any():
            return None
        must_lower = is_free & (sizes > headroom[rows.owners])
        must_raise = is_free & (sizes > legroom[rows.owners])
        if not (forced := must_lower | must_raise).any():
            return values
        values[rows.sites[forced]] = (must_raise == (rows.values > 0))[forced]
    return None  # the last round has not been checked for contradictions


def _on(rows: Rows, kept: np.ndarray) -> Rows:
    """The same rows on the `kept` sites alone, which are numbered afresh."""
    own = kept[rows.sites]
    return Rows(rows.owners[own], (np.cumsum(kept) - 1)[rows.sites[own]], rows.values[own], rows.count, int(kept.sum()))
