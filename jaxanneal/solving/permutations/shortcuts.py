"""What `solve` does for permutations besides sweeping: first answers and the neighbours of a state."""

from typing import Any

import numpy as np

from jaxanneal.core.model import in_float64
from jaxanneal.families.permutations.assignment import QuadraticAssignment
from jaxanneal.families.permutations.tsp import TSP
from jaxanneal.solving.first_answers import first_states
from jaxanneal.solving.neighbours import Moves, moves_from

_NEAREST_UP_TO = 2000  # cities for which the nearest-neighbour tour takes a few milliseconds
_MOST_CITIES = 2000


@first_states.register
def _in_order(model: QuadraticAssignment) -> np.ndarray:
    return np.arange(model.size, dtype=np.int32)[None]


@first_states.register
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


@moves_from.register
def _swaps(model: QuadraticAssignment, state: np.ndarray, held: np.ndarray) -> Moves:
    """Items a and b trade places."""

    def make(first: int, second: int) -> np.ndarray:
        moved = state.copy()
        moved[[first, second]] = state[[second, first]]
        return moved

    def contrast(table: Any) -> np.ndarray:
        return table + table.T - table.diagonal() - table.diagonal()[:, None]

    flows, distances = model.flows, model.distances[np.ix_(state, state)]
    alone = flows @ distances.T + flows.T @ distances + model.costs[:, state]
    changes = contrast(alone) + contrast(flows) * contrast(distances)
    return Moves(np.where(held | held[:, None] | np.tri(model.size, dtype=bool), np.inf, changes), make)


@moves_from.register
def _reversals(model: TSP, state: np.ndarray, held: np.ndarray) -> Moves | None:
    """The stretch after stop a, up to stop b, is reversed."""

    def make(first: int, last: int) -> np.ndarray:
        return np.r_[state[: first + 1], state[last:first:-1], state[last + 1 :]]

    if not model.symmetric or model.size > _MOST_CITIES:
        return None
    following = np.roll(state, -1)
    legs = model.between(state, following)
    joins = sum(model.between(ends[:, None], ends) for ends in (state, following))
    return Moves(np.where(np.tri(model.size, k=1, dtype=bool), np.inf, joins - legs - legs[:, None]), make)
