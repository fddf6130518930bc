"""Preparing a model for `solve`.

A family may rewrite a model in a faster form, or remove variables that need no search.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxanneal._runtime.arrays import PyTree
from jaxanneal.core.finite import FiniteModel, check_finite_model
from jaxanneal.core.model import Model, is_ready_made
from jaxanneal.families.spins.kernel import is_default_metropolis
from jaxanneal.solving.task import Task, as_task

USE_THE_KERNEL = "auto", "anneal", "population", "tempering"  # the other methods need the model as it is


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
    if not isinstance(model, FiniteModel) or not is_ready_made(model) or task.clamp is not None:
        return Presolved(task)
    return presolved(model, task, method) if check_finite_model(model).size else Presolved(task)


@functools.singledispatch
def presolved(model: Model, task: Task, method: str) -> Presolved:
    """`presolve` of a task that has this ready-made model and no clamp, looked up by the model's type."""
    return Presolved(task)


def in_other_terms(task: Task, model: Model, restrict: Callable, expand: Callable, method: str) -> Presolved:
    """Search another `model`, whose feasible states stand for feasible states of the task's."""
    inner = presolve(as_task(model, None), method)

    def inward(states: np.ndarray) -> np.ndarray:
        return inner.restrict(restrict(states).astype(np.int32))

    def first_answers(stop: Callable[[], object]) -> Iterator[np.ndarray]:
        return map(inward, task.first_answers(stop))

    searched = dataclasses.replace(inner.task, known_answers=first_answers, is_free_to_choose=True)
    return Presolved(searched, inward, lambda states: expand(inner.expand(states)), may_gain=True)
