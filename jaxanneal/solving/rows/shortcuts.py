"""What `solve` does for rows besides sweeping: presolve, first answers and the neighbours of a state."""

from collections.abc import Callable

import numpy as np

from jaxanneal._runtime.arrays import Clamp
from jaxanneal.core.model import Model
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.grids import as_assignment
from jaxanneal.families.rows.kernels.selection import Selection, as_selection
from jaxanneal.families.rows.monotone import Monotone, as_monotone
from jaxanneal.families.rows.polynomials import Polynomial
from jaxanneal.solving.first_answers import first_states, polished, repaired
from jaxanneal.solving.neighbours import changes_of
from jaxanneal.solving.presolve import USE_THE_KERNEL, Presolved, in_other_terms, presolved
from jaxanneal.solving.recombination import held_sites
from jaxanneal.solving.rows.forced import without_forced
from jaxanneal.solving.rows.greedy import Greedy
from jaxanneal.solving.task import Task

_MANY_ROWS = 2048  # of a packing or covering problem, from which fixed penalties do better than adaptive weights
_LONG = 5  # factors
_MOST_WORK = 2**23  # entries in all the energies that are tried


@presolved.register
def _in_a_faster_form(model: Constrained, task: Task, method: str) -> Presolved:
    if method not in USE_THE_KERNEL or not task.can_prove:  # without a proof, only a file's own objective is exact
        return Presolved(task)
    if (selection := as_selection(model)) is not None:
        return Presolved(Task(selection, model, task.problem, None, known_answers=lambda stop: iter(())))
    monotone = as_monotone(model)
    if monotone is not None and (monotone.is_pairwise or monotone.rows.count >= _MANY_ROWS):
        return _penalised(task, monotone, method)
    if (assignment := as_assignment(model)) is not None:
        return in_other_terms(task, *assignment, method)
    if model.size > 1 and (unforced := without_forced(model)) is not None:
        return in_other_terms(task, *unforced, method)
    return Presolved(task)


def _penalised(task: Task, problem: Monotone, method: str) -> Presolved:
    model = problem.as_qubo() if problem.is_pairwise else problem.as_polynomial()
    return in_other_terms(task, model, lambda states: (states > 0) ^ problem.safe, problem.repaired, method)


@first_states.register(Polynomial)
@first_states.register(Constrained)
def _all_off_and_all_on(model: Polynomial | Constrained) -> np.ndarray:
    """The first is feasible for a packing problem, and the second for a covering problem."""
    return np.repeat(model.alphabet[:, None], model.size, 1)


@changes_of.register
def _of_products(model: Polynomial, state: np.ndarray) -> np.ndarray:
    return model.flip_costs(state)[:, None]


@changes_of.register
def _within_rows(model: Constrained, state: np.ndarray) -> np.ndarray:
    limits = model.limits
    rows = limits.rows
    loads = rows.total(rows.values * state[rows.sites])[rows.owners] + rows.values * (1 - 2 * state[rows.sites])
    breaks = (loads > (limits.upper + limits.tolerance)[rows.owners]) | (
        loads < (limits.lower - limits.tolerance)[rows.owners]
    )
    is_barred = np.bincount(rows.sites, breaks, model.size) > 0
    return np.where(is_barred, np.inf, model.objective.flip_costs(state))[:, None]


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


@repaired.register
def _greedily(model: Constrained, state: np.ndarray, clamp: Clamp | None, stop: Callable[[], object]) -> np.ndarray:
    greedy = Greedy(model, held_sites(model, clamp), stop)
    return greedy.improved(greedy.repaired(state))


polished.register(Polynomial, with_long_terms_tried)
polished.register(Constrained, with_long_terms_tried)
polished.register(Selection, Selection.descended)
