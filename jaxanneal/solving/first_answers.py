"""Cheap states that `solve` builds on the host, so that it has an answer before anything is compiled."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from jaxanneal._runtime.arrays import Clamp
from jaxanneal.core.finite import FiniteModel
from jaxanneal.core.model import Model, in_float64, is_ready_made
from jaxanneal.families.factors.factor_graph import FactorGraph
from jaxanneal.families.labels.partition import Partition
from jaxanneal.families.labels.potts import Potts
from jaxanneal.families.permutations.assignment import QuadraticAssignment
from jaxanneal.families.permutations.tsp import TSP
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.polynomials import Polynomial
from jaxanneal.families.spins.ising import Ising
from jaxanneal.solving.greedy import Greedy
from jaxanneal.solving.recombination.base import held_sites

_BLOCKS = 16  # groups of spins that are set one after another; more would give a better state, and take longer
_PASSES = 2
_NEAREST_UP_TO = 2000  # cities for which the nearest-neighbour tour takes a few milliseconds


def first_answers(model: Model, clamp: Clamp | None, stop: Callable[[], object] = bool) -> Iterator[np.ndarray]:
    """Some states that agree with the clamp, the quickest first. They may be infeasible, and there may be none."""
    if not is_ready_made(model) or not model.size or (clamp is not None and not isinstance(model, FiniteModel)):
        return
    states = _construct(model)
    if isinstance(model, FiniteModel):
        if clamp is not None:
            held, values = (np.atleast_2d(each)[0] for each in model.as_clamp(clamp))
            states = np.where(held, values, states)
        states = states.astype(model.alphabet.dtype)
    yield from states
    if isinstance(model, Constrained):
        greedy = Greedy(model, held_sites(model, clamp), stop)
        for state in sorted(states, key=model.host_energy):  # repairing the cheaper one is the classic greedy cover
            yield greedy.improved(greedy.repaired(state))


@functools.singledispatch
def _construct(model: Model) -> np.ndarray:
    return np.zeros((0, model.size))


@_construct.register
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


@_construct.register
def _favourite_labels(model: Potts) -> np.ndarray:
    return np.asarray(model.biases).argmax(1)[None]


@_construct.register
def _favourites_of_factors(model: FactorGraph) -> np.ndarray:
    return np.asarray(model.biases()).argmax(1)[None]


@_construct.register
def _breadth_first(model: Partition) -> np.ndarray:
    """Cut the sites into runs of equal length, in the order of Cuthill and McKee, which keeps neighbours near."""
    from scipy.sparse import csgraph, csr_array  # slow to import

    joined = csr_array((np.ones(model.graph.num_edges), model.graph.edges.T), (model.size, model.size))
    return np.argsort(csgraph.reverse_cuthill_mckee(joined))[None] * model.parts // model.size


@_construct.register
def _in_order(model: QuadraticAssignment) -> np.ndarray:
    return np.arange(model.size, dtype=np.int32)[None]


@_construct.register(Polynomial)
@_construct.register(Constrained)
def _all_off_and_all_on(model: Polynomial | Constrained) -> np.ndarray:
    """The first is feasible for a packing problem, and the second for a covering problem."""
    return np.repeat(model.alphabet[:, None], model.size, 1)


@_construct.register
def _short_tour(model: TSP) -> np.ndarray:
    """Go to the nearest city each time or, among many, in the order of a k-d tree."""
    model = in_float64(model)
    if model.size > _NEAREST_UP_TO and model.distances is None:
        from scipy.spatial import KDTree  # slow to import

        return KDTree(model.points(), leafsize=1).indices.astype(np.int32)[None]
    distances = np.asarray(model.matrix())
    left = np.arange(1, model.size)
    tour = [0]
    while len(left):
        tour.append(left[distances[tour[-1], left].argmin()])
        left = left[left != tour[-1]]
    return np.array([tour], np.int32)
