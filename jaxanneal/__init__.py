"""Stochastic machines in JAX."""

from jaxanneal import exact, io, kernels, schedules
from jaxanneal.devices import configure_cpu
from jaxanneal.drivers.anneal import AnnealResult, Trace, anneal
from jaxanneal.drivers.sample import Samples, sample
from jaxanneal.kernels import gibbs, metropolis
from jaxanneal.meanfield.annealing import MeanFieldAnnealResult, mean_field_anneal
from jaxanneal.meanfield.fixed_point import MeanFieldResult, mean_field
from jaxanneal.meanfield.recall import recall
from jaxanneal.meanfield.stability import critical_temperature
from jaxanneal.models import graphs
from jaxanneal.models.encodings import ising, maxcut, qubo
from jaxanneal.models.graphs import Graph
from jaxanneal.models.hopfield import hopfield, overlaps
from jaxanneal.models.ising import Ising, energy, local_fields

__version__ = "0.1.0"

__all__ = [
    "AnnealResult",
    "Graph",
    "Ising",
    "MeanFieldAnnealResult",
    "MeanFieldResult",
    "Samples",
    "Trace",
    "anneal",
    "configure_cpu",
    "critical_temperature",
    "energy",
    "exact",
    "gibbs",
    "graphs",
    "hopfield",
    "io",
    "ising",
    "kernels",
    "local_fields",
    "maxcut",
    "mean_field",
    "mean_field_anneal",
    "metropolis",
    "overlaps",
    "qubo",
    "recall",
    "sample",
    "schedules",
]
