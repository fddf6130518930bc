"""Stochastic machines in JAX."""

from jaxanneal import exact, io, kernels, learning, observables, schedules
from jaxanneal.devices import configure_cpu
from jaxanneal.drivers.ais import AISResult, ais
from jaxanneal.drivers.anneal import AnnealResult, Trace, anneal
from jaxanneal.drivers.population import PopulationResult, PopulationTrace, population_anneal
from jaxanneal.drivers.sample import Samples, sample
from jaxanneal.drivers.tempering import TemperingResult, parallel_tempering
from jaxanneal.estimates import Estimate, estimate
from jaxanneal.io.machines import load, save
from jaxanneal.kernels import gibbs, metropolis
from jaxanneal.kernels.chain import lift
from jaxanneal.kernels.conditional import general_gibbs
from jaxanneal.kernels.hastings import hastings
from jaxanneal.kernels.proposals import flip, random_walk, swap
from jaxanneal.kernels.tour import tour_moves
from jaxanneal.learning.evidence import LikelihoodEstimate, estimate_log_likelihood
from jaxanneal.learning.general import BoltzmannMachine, boltzmann_machine
from jaxanneal.learning.inference import complete, generate, hidden_features, marginals, predict
from jaxanneal.learning.likelihood import gradient, log_likelihood
from jaxanneal.learning.restricted import RBM, rbm
from jaxanneal.learning.statistics import Exact, MeanField, Sampled
from jaxanneal.learning.training import FitResult, fit
from jaxanneal.meanfield.annealing import MeanFieldAnnealResult, mean_field_anneal
from jaxanneal.meanfield.fixed_point import MeanFieldResult, mean_field
from jaxanneal.meanfield.recall import recall
from jaxanneal.meanfield.stability import critical_temperature
from jaxanneal.models import energy, graphs
from jaxanneal.models.encodings import ising, maxcut, qubo
from jaxanneal.models.graphs import Graph
from jaxanneal.models.hopfield import hopfield, overlaps
from jaxanneal.models.ising import Ising, local_fields
from jaxanneal.models.tsp import TSP, tsp
from jaxanneal.recombination import recombine

__version__ = "0.1.0"
__all__ = [
    "RBM",
    "TSP",
    "AISResult",
    "AnnealResult",
    "BoltzmannMachine",
    "Estimate",
    "Exact",
    "FitResult",
    "Graph",
    "Ising",
    "LikelihoodEstimate",
    "MeanField",
    "MeanFieldAnnealResult",
    "MeanFieldResult",
    "PopulationResult",
    "PopulationTrace",
    "Sampled",
    "Samples",
    "TemperingResult",
    "Trace",
    "ais",
    "anneal",
    "boltzmann_machine",
    "complete",
    "configure_cpu",
    "critical_temperature",
    "energy",
    "estimate",
    "estimate_log_likelihood",
    "exact",
    "fit",
    "flip",
    "general_gibbs",
    "generate",
    "gibbs",
    "gradient",
    "graphs",
    "hastings",
    "hidden_features",
    "hopfield",
    "io",
    "ising",
    "kernels",
    "learning",
    "lift",
    "load",
    "local_fields",
    "log_likelihood",
    "marginals",
    "maxcut",
    "mean_field",
    "mean_field_anneal",
    "metropolis",
    "observables",
    "overlaps",
    "parallel_tempering",
    "population_anneal",
    "predict",
    "qubo",
    "random_walk",
    "rbm",
    "recall",
    "recombine",
    "sample",
    "save",
    "schedules",
    "swap",
    "tour_moves",
    "tsp",
]
