"""Energies. Nothing here is random."""

from typing import Any

from jaxanneal._arrays import Array
from jaxanneal.models.ising import Ising
from jaxanneal.models.ising import energy as spin_energy
from jaxanneal.models.tsp import TSP, tour_length

__all__ = ["TSP", "Ising", "Model", "energy"]

Model = Ising | TSP


def energy(model: Model, states: Any) -> Array:
    """E = offset - s'Ws/2 - b's for states [..., n] in the model's own encoding, or the lengths of tours.

    Fractional spins, such as means, are allowed. Integers and booleans must be the model's two levels.

    >>> import jaxanneal as ja
    >>> ja.energy(ja.ising([[0, 2], [2, 0]], [0.5, 0]), [[1, 1], [1, -1]]).tolist()
    [-2.5, 1.5]
    """
    return tour_length(model, states) if isinstance(model, TSP) else spin_energy(model, states)
