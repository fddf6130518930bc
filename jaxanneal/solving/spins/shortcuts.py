"""What `solve` does for spins besides sweeping: presolve, first answers and the neighbours of a state."""

import numpy as np

from jaxanneal.core.model import is_wide
from jaxanneal.families.spins.ising import Ising, on_a_graph
from jaxanneal.families.spins.kernel import SMALL_MODEL, in_common_shape
from jaxanneal.families.spins.sweeps.layout import choose_sweep
from jaxanneal.solving.first_answers import first_states
from jaxanneal.solving.neighbours import changes_of
from jaxanneal.solving.presolve import USE_THE_KERNEL, Presolved, presolved
from jaxanneal.solving.spins.reduction import Reduced, reduce
from jaxanneal.solving.task import Task

_WORTH_IT = 0.05  # the share of the sites that a reduction must remove to be used
_BLOCKS = 16  # groups of spins that are set one after another; more would give a better state, and take longer
_PASSES = 2


@presolved.register
def _with_fewer_spins(model: Ising, task: Task, method: str) -> Presolved:
    is_dense = model.size > SMALL_MODEL and (model.graph is None or choose_sweep(model) == "dense")
    if is_dense or method not in USE_THE_KERNEL:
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


@first_states.register
def _greedy_spins(model: Ising) -> np.ndarray:
    """Each block of spins in turn follows the field of the others, which are 0 until they are set."""
    size = model.size
    couplings = np.asarray(model.couplings)
    biases = np.asarray(model.biases)
    state = np.zeros(size, couplings.dtype)
    blocks = range(min(_BLOCKS, size))
    if model.graph is not None:
        sites, others = np.r_[model.graph.edges, model.graph.edges[:, ::-1]].T
        block_of_entry = (sites % _BLOCKS).astype(np.uint8)
        order = np.argsort(block_of_entry, stable=True)
        ends = np.cumsum(np.bincount(block_of_entry, minlength=_BLOCKS))[:-1]
        places, neighbours, weights = (
            np.split(table[order], ends) for table in (sites // _BLOCKS, others, np.tile(couplings, 2))
        )
    for block in [*blocks] * _PASSES:
        own = slice(block, None, _BLOCKS)
        if model.graph is None:
            fields = couplings[own] @ state
        else:
            fields = np.bincount(places[block], weights[block] * state[neighbours[block]], len(state[own]))
        state[own] = np.where(fields + biases[own] > 0, 1, model.levels[0])
    return state[None]


@changes_of.register
def _of_spins(model: Ising, state: np.ndarray) -> np.ndarray:
    if model.graph is None:
        pulls = model.couplings @ state
    else:
        i, j = model.graph.edges.T
        pulls = np.bincount(i, model.couplings * state[j], model.size)
        pulls = pulls + np.bincount(j, model.couplings * state[i], model.size)
    return (state[:, None] - model.alphabet) * np.asarray(pulls + model.biases)[:, None]
