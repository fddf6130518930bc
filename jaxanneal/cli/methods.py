"""What `--method` chooses. Each prepares a model once, for any number of runs."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxanneal import schedules
from jaxanneal.drivers.anneal import AnnealResult, anneal
from jaxanneal.kernels import Kernel, as_kernel, metropolis
from jaxanneal.meanfield.annealing import mean_field_anneal
from jaxanneal.models import TSP, Model

_REPLICAS, _DEFAULT_SPINS = 256, 2**26


class Method(NamedTuple):
    """`run(key, sweeps=, replicas=, start=, stop=, progress=)`, and its default sizes."""

    run: Callable[..., AnnealResult]
    sweeps: int
    replicas: int


def size(model: Model) -> int:
    return model.num_cities if isinstance(model, TSP) else model.num_sites


def _replicas(model: Model, kernel: Kernel | None = None) -> int:
    if isinstance(model, TSP) and kernel is not None:
        return kernel.default_replicas
    return int(np.clip(_DEFAULT_SPINS // max(size(model), 1) // 16 * 16, 16, _REPLICAS))


def _annealing(model: Model) -> Method:
    kernel = as_kernel(model, metropolis)
    hot, cold = schedules.temperature_range(kernel)

    def run(key: jax.Array, sweeps: int, **options: Any) -> AnnealResult:
        return anneal(key, kernel, schedules.geometric(hot, cold, steps=sweeps), descend=True, **options)

    return Method(run, kernel.default_sweeps, _replicas(model, kernel))


def _mean_field(model: Model) -> Method:
    if isinstance(model, TSP):
        raise ValueError("--method mean-field is for cuts and QUBOs; use anneal for a tour")
    return Method(functools.partial(mean_field_anneal, model=model), 1000, _replicas(model))


METHODS = {"anneal": _annealing, "mean-field": _mean_field}
