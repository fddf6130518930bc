"""The task that `solve` really searches, for a model of spins: smaller where it can be, and of one of a few shapes."""

import dataclasses
from collections.abc import Callable

import numpy as np

from jaxanneal._arrays import PyTree
from jaxanneal.kernels import SpinKernel
from jaxanneal.models.base import in_float64, is_wide
from jaxanneal.models.graphs import Graph
from jaxanneal.models.ising import Ising, check_model
from jaxanneal.reduction import reduce
from jaxanneal.solving.task import Task
from jaxanneal.sweeps.layout import choose_sweep, lay_out_padded

_SMALL, _WORTH_IT = 256, 0.05  # sites, and the share of them that a reduction must remove


def simplified(task: Task, method: str, start: PyTree) -> tuple[Task, Callable[[PyTree], PyTree], PyTree]:
    """That task, the way back from one of its states, and `start` for it."""
    given, on_kernel = task.given, method in ("auto", "anneal", "population", "tempering")
    usual = type(given) is SpinKernel and (given.rule, given.scan) == ("metropolis", "systematic")
    model = task.model if usual else given
    if type(model) is not Ising or task.clamp is not None or not on_kernel or not check_model(model).size:
        return task, lambda state: state, start
    if model.size > _SMALL and (model.graph is None or choose_sweep(model) == "dense"):
        return task, lambda state: state, start
    start = None if start is None else np.asarray(model.as_states("start", start))
    spins, expand = on_a_graph(model), lambda state: state
    if model.size > _SMALL and _has_low_degrees(spins) and not is_wide(spins.couplings, spins.biases):
        reduced = reduce(spins)
        if reduced.model.size < (1 - _WORTH_IT) * model.size:
            spins, expand, start = reduced.model, reduced.expand, None if start is None else reduced.restrict(start)
    kernel, count = SpinKernel(lay_out_padded(spins), "metropolis", "systematic"), spins.size
    idle, graph = kernel.size - count, Graph(edges_of(spins), kernel.size)
    padded = dataclasses.replace(spins, biases=np.pad(spins.biases, (0, idle)), graph=graph)
    start = None if start is None else np.pad(start, [(0, 0)] * (start.ndim - 1) + [(0, idle)], constant_values=1)
    return Task(kernel, padded, None, None), lambda state: expand(state[:count]), start


def on_a_graph(model: Ising) -> Ising:
    """A concrete model in float64, with a matrix as edges."""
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
    ends, sizes = edges_of(model).ravel(), np.repeat(np.abs(model.couplings), 2)
    degrees, strengths = (np.bincount(ends, each, model.size) for each in (sizes > 0, sizes))
    return bool(np.mean((degrees <= 3) | (np.abs(model.biases) >= strengths)) > _WORTH_IT / 2)
