"""The states that are one move from a given state, priced on the host in float64."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxanneal.core.finite import FiniteModel
from jaxanneal.core.model import Model

_MOST_ENTRIES = 2**22  # in all the neighbours of a state whose model has no quicker way to price them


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

    if (changes := changes_of(model, state)) is None:
        return None
    return Moves(np.where(held[:, None] | (state[:, None] == model.alphabet), np.inf, changes), make)


@functools.singledispatch
def changes_of(model: FiniteModel, state: np.ndarray) -> np.ndarray | None:
    """What giving each site each other value would add to the energy, [n, values] or [n, 1]."""
    size, values = model.size, len(model.alphabet)
    if size**2 * values > _MOST_ENTRIES:
        return None
    states = np.where(np.eye(size, dtype=bool)[:, None], model.alphabet[:, None], state)
    energies = np.asarray(model.energy(states), float)
    own = energies[0, np.searchsorted(model.alphabet, state[0])]
    return np.where(model.feasible(states), energies - own, np.inf)


def losses_from(gains: np.ndarray, state: np.ndarray) -> np.ndarray:
    return gains[np.arange(len(state)), state][:, None] - gains
