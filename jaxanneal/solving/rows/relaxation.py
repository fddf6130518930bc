"""A bound on a linear programme, from its relaxation. The relaxation's own answer is not used."""

import math

import numpy as np

from jaxanneal._runtime.arrays import Clamp
from jaxanneal.core.model import Model, in_float64, is_ready_made
from jaxanneal.families.rows.constraints import Constrained

_MOST_ENTRIES = 200_000
_MOST_SECONDS = 0.5  # if there is no time limit
_SHARE_OF_TIME = 0.1


def relaxation_bound(model: Model | None, clamp: Clamp | None, time_limit: float | None) -> float:
    """An energy that no feasible state can beat. It is -inf unless the model is linear and quick to relax."""
    if not isinstance(model, Constrained) or not is_ready_made(model):
        return -math.inf
    objective = in_float64(model.objective)
    terms, limits = objective.terms, model.limits
    rows = limits.rows
    if terms.lengths.max(initial=0) > 1 or not 0 < len(rows.sites) <= _MOST_ENTRIES:
        return -math.inf
    from scipy import optimize, sparse  # slow to import

    coefficients = objective.coefficients[terms.owners]
    costs = np.bincount(terms.sites, terms.values * coefficients, model.size)
    constant = objective.offset + objective.coefficients.sum() - coefficients[terms.values > 0].sum()
    ends = np.tile([0.0, 1.0], (model.size, 1))
    if clamp is not None:
        held, values = (np.atleast_2d(each)[0] for each in model.as_clamp(clamp))
        ends[held] = values[held, None]

    A = sparse.csr_array((rows.values, (rows.owners, rows.sites)), (rows.count, model.size))
    most = np.r_[limits.upper, -limits.lower] + np.tile(limits.tolerance, 2)
    sides, most = sparse.vstack([A, -A], "csr")[np.isfinite(most)], most[np.isfinite(most)]
    seconds = _MOST_SECONDS if time_limit is None else _SHARE_OF_TIME * time_limit
    relaxed = optimize.linprog(costs, sides, most, bounds=ends, options={"time_limit": seconds})
    if not relaxed.success:
        return -math.inf

    # Any prices give a bound. So it does not depend on the tolerances of the solver that found these.
    prices = np.maximum(-relaxed.ineqlin.marginals, 0)
    gain = ((costs + prices @ sides)[:, None] * ends).min(1).sum() - prices @ most
    gain -= 2.0**-48 * (abs(costs).sum() + prices @ (abs(sides).sum(1) + abs(most)))
    return float(constant + (gain if (costs % 1).any() else np.ceil(gain)))
