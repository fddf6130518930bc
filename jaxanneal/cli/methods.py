"""What `--method` chooses. Each prepares a model once and returns `run(key, sweeps=, replicas=, stop=, progress=)`."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxanneal import schedules
from jaxanneal.drivers.anneal import AnnealResult, anneal
from jaxanneal.kernels import metropolis
from jaxanneal.meanfield.annealing import mean_field_anneal
from jaxanneal.models.ising import Ising

Run = Callable[..., AnnealResult]


def _annealing(model: Ising) -> Run:
    kernel = metropolis(model)
    hot, cold = schedules.temperature_range(kernel)

    def run(key: jax.Array, sweeps: int, **options: Any) -> AnnealResult:
        return anneal(key, kernel, schedules.geometric(hot, cold, steps=sweeps), descend=True, **options)

    return run


def _mean_field(model: Ising) -> Run:
    return functools.partial(mean_field_anneal, model=model)


METHODS = {"anneal": _annealing, "mean-field": _mean_field}
