"""Preparing a model for `solve`.

Rows that have a faster form are rewritten in it. Variables that need no search are removed.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxanneal._runtime.arrays import PyTree
from jaxanneal.core.finite import check_finite_model
from jaxanneal.core.model import Model, is_wide
from jaxanneal.families.factors.conversion import as_qubo
from jaxanneal.families.factors.factor_graph import FactorGraph
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.forced import without_forced
from jaxanneal.families.rows.grids import as_assignment
from jaxanneal.families.rows.independent_sets import IndependentSet
from jaxanneal.families.rows.kernels.selection import as_selection
from jaxanneal.families.rows.monotone import Monotone, as_monotone
from jaxanneal.families.rows.polynomials import Polynomial
from jaxanneal.families.spins.ising import Ising, on_a_graph
from jaxanneal.families.spins.kernel import SMALL_MODEL, in_common_shape, is_default_metropolis
from jaxanneal.families.spins.sweeps.layout import choose_sweep
from jaxanneal.solving.reduction import Reduced, reduce
from jaxanneal.solving.task import Task, as_task

_MANY_ROWS = 2048  # of a packing or covering problem, from which fixed penalties do better than adaptive weights
_WORTH_IT = 0.05  # the share of the sites that a reduction must remove to be used


class Presolved(NamedTuple):
    """The `task` to search, and the conversions between its states and the user's.

    Attributes:
        restrict: turns the user's states into the task's.
        expand: turns the task's states into the user's.
        may_gain: whether `expand` may lower the energy.
    """

    task: Task
    restrict: Callable[[PyTree], PyTree] = lambda states: states
    expand: Callable[[PyTree], PyTree] = lambda states: states
    may_gain: bool = False


def presolve(task: Task, method: str) -> Presolved:
    """A smaller or faster task, or else `task` itself."""
    model: Any = task.model if is_default_metropolis(task.given) else task.given
    uses_the_kernel = method in ("auto", "anneal", "population", "tempering")
    if type(model) is FactorGraph and task.clamp is None and (on_bits := as_qubo(model)):
        return _in_other_terms(task, on_bits, lambda states: states, lambda states: states, method)
    is_known = type(model) in (Ising, Polynomial, Constrained, IndependentSet)
    if not is_known or task.clamp is not None or not uses_the_kernel or not check_finite_model(model).size:
        return Presolved(task)
    if isinstance(model, Ising):
        return _of_spins(task, model)
    if isinstance(model, Constrained) and task.can_prove:  # otherwise only a file's own objective is exact
        if (selection := as_selection(model)) is not None:
            return Presolved(Task(selection, model, task.problem, None, known_answers=lambda stop: iter(())))
        monotone = as_monotone(model)
        if monotone is not None and (monotone.is_pairwise or monotone.rows.count >= _MANY_ROWS):
            return _penalised(task, monotone, method)
        if (assignment := as_assignment(model)) is not None:
            return _in_other_terms(task, *assignment, method)
        if model.size > 1 and (unforced := without_forced(model)) is not None:
            return _in_other_terms(task, *unforced, method)
    return Presolved(task)


def _penalised(task: Task, problem: Monotone, method: str) -> Presolved:
    model = problem.as_qubo() if problem.is_pairwise else problem.as_polynomial()
    return _in_other_terms(task, model, lambda states: (states > 0) ^ problem.safe, problem.repaired, method)


def _in_other_terms(task: Task, model: Model, restrict: Callable, expand: Callable, method: str) -> Presolved:
    """Search another `model`, whose feasible states stand for feasible states of the task's."""
    inner = presolve(as_task(model, None), method)

    def inward(states: np.ndarray) -> np.ndarray:
        return inner.restrict(restrict(states).astype(np.int32))

    def first_answers(stop: Callable[[], object]) -> Iterator[np.ndarray]:
        return map(inward, task.first_answers(stop))

    searched = dataclasses.replace(inner.task, known_answers=first_answers, is_free_to_choose=True)
    return Presolved(searched, inward, lambda states: expand(inner.expand(states)), may_gain=True)


def _of_spins(task: Task, model: Ising) -> Presolved:
    if model.size > SMALL_MODEL and (model.graph is None or choose_sweep(model) == "dense"):
        return Presolved(task)

    reduced = _reduced(on_a_graph(model))
    return Presolved(Task(in_common_shape(reduced.model), reduced.model, None, None), reduced.restrict, reduced.expand)


def _reduced(model: Ising) -> Reduced:
    if model.size > SMALL_MODEL and _has_low_degrees(model) and not is_wide(model.couplings, model.biases):
        reduced = reduce(model)
        if reduced.model.size < (1 - _WORTH_IT) * model.size:
            return reduced
    return Reduced(model, lambda states: states, lambda states: states)


def edges_of(model: Ising) -> np.ndarray:
    assert model.graph is not None
    return model.graph.edges


def _has_low_degrees(model: Ising) -> bool:
    """Whether enough sites have three edges or fewer, or a bias that outweighs their couplings."""
    ends = edges_of(model).ravel()
    sizes = np.repeat(np.abs(model.couplings), 2)
    degrees, strengths = (np.bincount(ends, each, model.size) for each in (sizes > 0, sizes))
    return bool(np.mean((degrees <= 3) | (np.abs(model.biases) >= strengths)) > _WORTH_IT / 2)
