"""Turning on all the factors of a long product at once. Single flips gain nothing from it until the last."""

import numpy as np

from jaxanneal.core.model import Model
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.polynomials import Polynomial

_LONG = 5  # factors
_MOST_WORK = 2**23  # entries in all the energies that are tried


def with_long_terms_tried(model: Model, state: np.ndarray) -> np.ndarray:
    """`state` with each long product of negative coefficient made 1, if that is feasible and lowers the energy.

    The largest are tried first, for a few hundredths of a second at most. Any other model leaves the state as it is.
    """
    polynomial = model.objective if isinstance(model, Constrained) else model
    if not isinstance(polynomial, Polynomial) or not polynomial.binary:
        return state
    terms = polynomial.terms
    coefficients = np.asarray(polynomial.coefficients)
    long = np.flatnonzero((terms.lengths >= _LONG) & (coefficients < 0))
    tried = long[np.argsort(coefficients[long], stable=True)][: _MOST_WORK // (len(terms.sites) + 2**13) + 1]
    energy = model.host_energy(state) if len(tried) else 0.0
    for term in tried:
        own = terms.owners == term
        trial = state.copy()
        trial[terms.sites[own]] = terms.values[own] > 0
        if (lower := model.host_energy(trial)) < energy and model.feasible(trial):
            state = trial
            energy = lower
    return state
