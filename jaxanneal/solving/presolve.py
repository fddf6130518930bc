"""Preparing a model of spins for `solve`: removing the sites that need no search, and padding it to a common shape."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxanneal._runtime.arrays import PyTree
from jaxanneal.kernels.spin import is_default_metropolis, padded_kernel
from jaxanneal.models.base import in_float64, is_wide
from jaxanneal.models.graphs import Graph
from jaxanneal.models.ising import Ising, check_model
from jaxanneal.solving.reduction import Reduced, reduce
from jaxanneal.solving.task import Task
from jaxanneal.sweeps.spins.layout import SMALL_MODEL, choose_sweep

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
    if type(model) is not Ising or task.clamp is not None or not uses_the_kernel or not check_model(model).size:
        return Presolved(task, start)
    if model.size > SMALL_MODEL and (model.graph is None or choose_sweep(model) == "dense"):
        return Presolved(task, start)

    reduced = _reduced(on_a_graph(model))
    kernel = padded_kernel(reduced.model)
    count = reduced.model.size
    idle = kernel.size - count
    graph = Graph(edges_of(reduced.model), kernel.size)
    padded = dataclasses.replace(reduced.model, biases=np.pad(reduced.model.biases, (0, idle)), graph=graph)
    if start is not None:
        start = reduced.restrict(np.asarray(model.as_states("start", start)))
        start = np.pad(start, [(0, 0)] * (start.ndim - 1) + [(0, idle)], constant_values=1)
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
