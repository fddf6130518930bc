"""Cheap states that `solve` builds and mends on the host, so that it has an answer before anything is compiled."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from jaxanneal._runtime.arrays import Clamp
from jaxanneal.core.finite import FiniteModel
from jaxanneal.core.model import Model, is_ready_made
from jaxanneal.kernels import Kernel


def first_answers(model: Model, clamp: Clamp | None, stop: Callable[[], object] = bool) -> Iterator[np.ndarray]:
    """Some states that agree with the clamp, the quickest first. They may be infeasible, and there may be none."""
    if not is_ready_made(model) or not model.size or (clamp is not None and not isinstance(model, FiniteModel)):
        return
    states = first_states(model)
    if isinstance(model, FiniteModel):
        if clamp is not None:
            held, values = (np.atleast_2d(each)[0] for each in model.as_clamp(clamp))
            states = np.where(held, values, states)
        states = states.astype(model.alphabet.dtype)
    yield from states
    if repaired.dispatch(type(model)) is not repaired.dispatch(object):
        for state in sorted(states, key=model.host_energy):  # repairing the cheaper one is the classic greedy cover
            yield repaired(model, state, clamp, stop)


@functools.singledispatch
def repaired(model: Model, state: np.ndarray, clamp: Clamp | None, stop: Callable[[], object]) -> np.ndarray:
    """An infeasible state after a greedy repair, if this type of model has one."""
    return state


@functools.singledispatch
def polished(problem: Model | Kernel, state: np.ndarray) -> np.ndarray:
    """A feasible state after the improvements that sweeps cannot make, if this type of model or kernel has any."""
    return state


@functools.singledispatch
def first_states(model: Model) -> np.ndarray:
    """States [k, n] that cost little to build, looked up by the model's type."""
    return np.zeros((0, model.size))
