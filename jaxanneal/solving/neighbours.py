"""The states that are one move from a given state, priced on the host in float64."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxanneal.core.finite import FiniteModel
from jaxanneal.core.model import Model
from jaxanneal.families.factors.factor_graph import FactorGraph
from jaxanneal.families.labels.potts import Potts
from jaxanneal.families.permutations.assignment import QuadraticAssignment
from jaxanneal.families.permutations.tsp import TSP
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.polynomials import Polynomial
from jaxanneal.families.spins.ising import Ising

_MOST_ENTRIES = 2**22  # in all the neighbours of a state whose model has no quicker way to price them
_MOST_CITIES = 2000


class Moves(NamedTuple):
    """`make(a, b)` gives the state after a move, and `changes[a, b]` what that adds to the energy.

    A move that is not possible has a change of inf or NaN.
    """

    changes: np.ndarray
    make: Callable[[int, int], np.ndarray]


@functools.singledispatch
def moves_from(model: Model, state: np.ndarray, held: np.ndarray) -> Moves | None:
    """The moves that leave the `held` variables alone, or None if they are unknown. The model is in float64."""
    return None


@moves_from.register
def _relabellings(model: FiniteModel, state: np.ndarray, held: np.ndarray) -> Moves | None:
    """Site a takes value number b of the alphabet."""

    def make(site: int, value: int) -> np.ndarray:
        moved = state.copy()
        moved[site] = model.alphabet[value]
        return moved

    if (changes := _changes(model, state)) is None:
        return None
    return Moves(np.where(held[:, None] | (state[:, None] == model.alphabet), np.inf, changes), make)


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


@functools.singledispatch
def _changes(model: FiniteModel, state: np.ndarray) -> np.ndarray | None:
    """What giving each site each other value would add to the energy, [n, values] or [n, 1]."""
    size, values = model.size, len(model.alphabet)
    if size**2 * values > _MOST_ENTRIES:
        return None
    states = np.where(np.eye(size, dtype=bool)[:, None], model.alphabet[:, None], state)
    energies = np.asarray(model.energy(states), float)
    own = energies[0, np.searchsorted(model.alphabet, state[0])]
    return np.where(model.feasible(states), energies - own, np.inf)


@_changes.register
def _of_spins(model: Ising, state: np.ndarray) -> np.ndarray:
    if model.graph is None:
        pulls = model.couplings @ state
    else:
        i, j = model.graph.edges.T
        pulls = np.bincount(i, model.couplings * state[j], model.size)
        pulls = pulls + np.bincount(j, model.couplings * state[i], model.size)
    return (state[:, None] - model.alphabet) * np.asarray(pulls + model.biases)[:, None]


@_changes.register
def _of_labels(model: Potts, state: np.ndarray) -> np.ndarray:
    i, j = model.graph.edges.T
    gains = np.array(model.biases)
    for label in range(model.levels):
        moved = np.full(len(i), label)
        gains[:, label] += np.bincount(i, model.on_edges(moved, state[j]), model.size)
        gains[:, label] += np.bincount(j, model.on_edges(state[i], moved), model.size)
    return _losses(gains, state)


@_changes.register
def _of_factors(model: FactorGraph, state: np.ndarray) -> np.ndarray:
    gains = np.where(model.scopes.exists, 0.0, -np.inf)
    for scopes, tables in model.groups:
        for axis, sites in enumerate(scopes.T):
            others = np.delete(state[scopes], axis, 1).T
            lines = np.moveaxis(np.asarray(tables), axis + 1, -1)[np.arange(len(scopes)), *others]
            np.add.at(gains[:, : lines.shape[1]], sites, lines)
    return _losses(gains, state)


@_changes.register
def _of_products(model: Polynomial, state: np.ndarray) -> np.ndarray:
    return model.flip_costs(state)[:, None]


@_changes.register
def _within_rows(model: Constrained, state: np.ndarray) -> np.ndarray:
    limits = model.limits
    rows = limits.rows
    loads = rows.total(rows.values * state[rows.sites])[rows.owners] + rows.values * (1 - 2 * state[rows.sites])
    breaks = (loads > (limits.upper + limits.tolerance)[rows.owners]) | (
        loads < (limits.lower - limits.tolerance)[rows.owners]
    )
    is_barred = np.bincount(rows.sites, breaks, model.size) > 0
    return np.where(is_barred, np.inf, model.objective.flip_costs(state))[:, None]


def _losses(gains: np.ndarray, state: np.ndarray) -> np.ndarray:
    return gains[np.arange(len(state)), state][:, None] - gains
