"""Stochastic machines in JAX."""

from jaxanneal import exact, io, kernels, schedules
from jaxanneal.devices import configure_cpu
from jaxanneal.drivers.anneal import AnnealResult, Trace, anneal
from jaxanneal.drivers.sample import Samples, sample
from jaxanneal.kernels import gibbs, metropolis
from jaxanneal.models import graphs
from jaxanneal.models.encodings import ising, maxcut, qubo
from jaxanneal.models.graphs import Graph
from jaxanneal.models.ising import Ising, energy, local_fields

__version__ = "0.1.0"

__all__ = [
    "AnnealResult",
    "Graph",
    "Ising",
    "Samples",
    "Trace",
    "anneal",
    "configure_cpu",
    "energy",
    "exact",
    "gibbs",
    "graphs",
    "io",
    "ising",
    "kernels",
    "local_fields",
    "maxcut",
    "metropolis",
    "qubo",
    "sample",
    "schedules",
]
