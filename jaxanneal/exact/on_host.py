"""The best states of a small model, by enumeration in NumPy, for `solve`."""

import collections
import itertools
import math
from collections.abc import Iterable

import numpy as np

from jaxanneal._runtime.arrays import Array, Clamp
from jaxanneal.core.finite import FiniteModel, check_finite_model
from jaxanneal.core.model import Model, in_float64, is_ready_made
from jaxanneal.exact.precision import precisely
from jaxanneal.families.factors.factor_graph import FactorGraph
from jaxanneal.families.factors.tables import Factor, energy_factors, has_factors, table_entries, violation_factors
from jaxanneal.families.permutations.assignment import QuadraticAssignment
from jaxanneal.families.permutations.tsp import TSP

MOST_STATES = 2**20
_MOST_WHOLE_ENERGIES = 2**16  # each may be a pass through a neural network
_MOST_FACTORS = 4096  # each costs some microseconds of Python
_MOST_ENTRIES = 2**25  # in all their tables


def small_optima(model: Model, clamp: Clamp | None, count: int) -> np.ndarray | None:
    """Up to `count` states [k, n] that agree with the clamp, best first.

    It is None if the model is too large or of an unknown kind. If no state is feasible, they are the best of those
    that violate the fewest rows.
    """
    if not is_ready_made(model):
        return None
    if isinstance(model, TSP):
        return _shortest_tours(model, count) if clamp is None else None
    if isinstance(model, QuadraticAssignment):
        return _cheapest_assignments(model, count) if clamp is None else None
    if not isinstance(model, FiniteModel) or isinstance(model, FactorGraph):  # elimination is quicker for those
        return None
    if clamp is None and not _has_few_states(model, model.size):
        return None
    held, state = check_finite_model(model).as_clamp((np.zeros(model.size, bool), 1) if clamp is None else clamp)
    if held.ndim != 1:
        return None
    free = np.flatnonzero(~np.asarray(held))
    if not _has_few_states(model, len(free)):
        return None
    if not has_factors(model):
        return _by_whole_energies(model, state, free, count)
    entries = table_entries(model)
    if len(entries) > _MOST_FACTORS or entries.sum() > _MOST_ENTRIES:
        return None

    digits = np.searchsorted(model.alphabet, state)
    shape = (len(model.alphabet),) * len(free)
    energies = np.broadcast_to(_sum_on(free, digits, energy_factors(model)), shape).ravel()
    allowed = np.arange(len(energies))
    if np.ndim(violations := _sum_on(free, digits, violation_factors(model))):
        violations = np.broadcast_to(violations, shape).ravel()
        allowed = np.flatnonzero(violations == violations.min())
    best = allowed[_lowest(energies[allowed], count)]
    digits = np.tile(digits, (len(best), 1))
    if len(free):
        digits[:, free] = np.transpose(np.unravel_index(best, shape))
    return model.alphabet[digits]


def _by_whole_energies(model: FiniteModel, state: Array, free: np.ndarray, count: int) -> np.ndarray | None:
    """The same for a model that is no sum of tables. Its energy is compiled."""
    if len(model.alphabet) ** len(free) > _MOST_WHOLE_ENERGIES:
        return None
    settings = np.array([*itertools.product(model.alphabet, repeat=len(free))])
    states = np.tile(np.asarray(state, model.alphabet.dtype), (len(settings), 1))
    states[:, free] = settings
    energies = precisely(lambda model, states: model.restricted_energy(states), model, states)
    return states[_lowest(np.asarray(energies), count)]


def _lowest(energies: np.ndarray, count: int) -> np.ndarray:
    """The indices of the lowest `count`, in order."""
    if count == 1:
        return energies.argmin(keepdims=True)
    chosen = np.argpartition(energies, min(count, len(energies)) - 1)[:count]
    return chosen[np.argsort(energies[chosen], stable=True)]


def _has_few_states(model: FiniteModel, sites: int) -> bool:
    return sites <= MOST_STATES.bit_length() and len(model.alphabet) ** sites <= MOST_STATES


def _sum_on(free: np.ndarray, digits: np.ndarray, factors: Iterable[Factor]) -> np.ndarray | int:
    """The sum of `factors`, with an axis for each of the `free` sites. The other sites have the values `digits`."""
    axis_of = {site: axis for axis, site in enumerate(free.tolist())}
    spread = []
    for sites, table in factors:
        axes = [axis_of[site] for site in sites if site in axis_of]
        table = table[tuple(slice(None) if site in axis_of else digits[site] for site in sites)]
        shape = [1] * len(free)
        for axis, length in zip(axes, table.shape, strict=True):
            shape[axis] = length
        order = sorted(range(len(axes)), key=axes.__getitem__)
        spread.append(Factor(tuple(sorted(axes)), table.transpose(order).reshape(shape)))
    return _nested_sum(spread, 0)


def _nested_sum(factors: list[Factor], depth: int) -> np.ndarray | int:
    """Add up factors whose first `depth` axes are the same, in an order that keeps the partial sums small.

    They are grouped by their next axis, and the last axes come first. So only a few additions are of full size.
    """
    if len(factors) == 1:
        return factors[0].table
    total: np.ndarray | int = 0
    groups = collections.defaultdict(list)
    for factor in factors:
        if len(factor.sites) == depth:
            total = total + factor.table
        else:
            groups[factor.sites[depth]].append(factor)
    for axis in sorted(groups, reverse=True):
        total = total + _nested_sum(groups[axis], depth + 1)
    return total


def _shortest_tours(model: TSP, count: int) -> np.ndarray | None:
    size = model.size
    if size > MOST_STATES.bit_length() or math.factorial(size) > MOST_STATES:
        return None
    tours = np.array([(0, *rest) for rest in itertools.permutations(range(1, size))], np.int32)
    if model.symmetric and size > 2:
        tours = tours[tours[:, 1] < tours[:, -1]]
    lengths = np.asarray(in_float64(model).matrix())[tours, np.roll(tours, -1, 1)].sum(1)
    return tours[np.lexsort((lengths, ~np.asarray(model.feasible(tours))))[:count]]


def _cheapest_assignments(model: QuadraticAssignment, count: int) -> np.ndarray | None:
    size = model.size
    if size > MOST_STATES.bit_length() or math.factorial(size) > MOST_STATES or model.batched:
        return None
    model = in_float64(model)
    places = np.array([*itertools.permutations(range(size))], np.intp).T
    energies = sum(model.costs[item, places[item]] for item in range(size))
    for first, second in np.argwhere(model.flows):
        energies = energies + model.flows[first, second] * model.distances[places[first], places[second]]
    return places.T[_lowest(np.asarray(energies), count)].astype(np.int32)
