"""Energies. Nothing here is random."""

from jaxanneal.models.base import Model, energy, feasible
from jaxanneal.models.ising import Ising
from jaxanneal.models.tsp import TSP

__all__ = ["TSP", "Ising", "Model", "energy", "feasible"]
