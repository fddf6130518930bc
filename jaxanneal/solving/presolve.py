"""Preparing a model for `solve`: removing the spins that need no search, and padding it to a common shape.

Labels and tours are padded by the drivers themselves.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.devices import hardware
from jaxanneal.kernels.rows.products import RowKernel
from jaxanneal.kernels.spin import is_default_metropolis, padded_kernel
from jaxanneal.models.base import in_float64, is_wide
from jaxanneal.models.graphs import Graph
from jaxanneal.models.ising import Ising
from jaxanneal.models.rows.constraints import Constrained
from jaxanneal.models.rows.polynomials import Polynomial
from jaxanneal.models.sites import check_finite_model
from jaxanneal.solving.reduction import Reduced, reduce
from jaxanneal.solving.task import Task
from jaxanneal.sweeps.spins.layout import SMALL_MODEL, choose_sweep

_MOST_PADDED = 2**14  # variables in rows, beyond which a run takes longer than its compilation
_WORTH_IT = 0.05  # the share of the sites that a reduction must remove to be used


class Presolved(NamedTuple):
    """The `task` to search, the user's `start` for it, and a function that turns its states into the user's."""

    task: Task
    start: PyTree
    expand: Callable[[PyTree], PyTree] = lambda states: states


def presolve(task: Task, method: str, start: PyTree) -> Presolved:
    """A smaller task in one of a few shapes, or else `task` itself."""
    model = task.model if is_default_metropolis(task.given) else task.given
    uses_the_kernel = method in ("auto", "anneal", "population", "tempering")
    if type(model) not in (Ising, Polynomial, Constrained) or task.clamp is not None or not uses_the_kernel:
        return Presolved(task, start)
    if not check_finite_model(model).size:
        return Presolved(task, start)
    return _of_spins(task, model, start) if isinstance(model, Ising) else _of_rows(task, start)


def _of_rows(task: Task, start: PyTree) -> Presolved:
    model: Any = task.model
    count = model.size
    if not hardware().cpu or count > _MOST_PADDED:
        return Presolved(task, start)
    kernel = cast(RowKernel, task.kernel).padded()
    if start is not None:
        start = _with_idle_sites(np.asarray(model.as_states("start", start)), kernel.size)
    padded = Task(kernel, model.widened(kernel.size), task.problem, None)
    return Presolved(padded, start, lambda states: states[..., :count])


def _with_idle_sites(states: np.ndarray, size: int) -> np.ndarray:
    return np.pad(states, [(0, 0)] * (states.ndim - 1) + [(0, size - states.shape[-1])], constant_values=1)


def _of_spins(task: Task, model: Ising, start: PyTree) -> Presolved:
    if model.size > SMALL_MODEL and (model.graph is None or choose_sweep(model) == "dense"):
        return Presolved(task, start)

    reduced = _reduced(on_a_graph(model))
    kernel = padded_kernel(reduced.model)
    count = reduced.model.size
    idle = kernel.size - count
    graph = Graph(edges_of(reduced.model), kernel.size)
    padded = dataclasses.replace(reduced.model, biases=np.pad(reduced.model.biases, (0, idle)), graph=graph)
    if start is not None:
        start = _with_idle_sites(reduced.restrict(np.asarray(model.as_states("start", start))), kernel.size)
    return Presolved(Task(kernel, padded, None, None), start, lambda states: reduced.expand(states[..., :count]))


def _reduced(model: Ising) -> Reduced:
    if model.size > SMALL_MODEL and _has_low_degrees(model) and not is_wide(model.couplings, model.biases):
        reduced = reduce(model)
        if reduced.model.size < (1 - _WORTH_IT) * model.size:
            return reduced
    return Reduced(model, lambda states: states, lambda states: states)


def on_a_graph(model: Ising) -> Ising:
    """A concrete model in float64. If it has a matrix, the non-zero entries become edges."""
    model = in_float64(model)
    if model.graph is not None:
        return model
    matrix = np.asarray(model.matrix())
    pairs = np.argwhere(np.triu(matrix) != 0)
    return dataclasses.replace(model, couplings=matrix[*pairs.T], graph=Graph(pairs, model.size))


def edges_of(model: Ising) -> np.ndarray:
    assert model.graph is not None
    return model.graph.edges


def _has_low_degrees(model: Ising) -> bool:
    """Whether enough sites have three edges or fewer, or a bias that outweighs their couplings."""
    ends = edges_of(model).ravel()
    sizes = np.repeat(np.abs(model.couplings), 2)
    degrees, strengths = (np.bincount(ends, each, model.size) for each in (sizes > 0, sizes))
    return bool(np.mean((degrees <= 3) | (np.abs(model.biases) >= strengths)) > _WORTH_IT / 2)
