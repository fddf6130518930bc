"""What `--method` chooses. Each prepares a model once, for any number of runs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxanneal import schedules
from jaxanneal.drivers.anneal import AnnealResult, anneal
from jaxanneal.drivers.population import population_anneal
from jaxanneal.drivers.tempering import default_rungs, parallel_tempering
from jaxanneal.kernels import Kernel
from jaxanneal.kernels.choice import as_search_kernel
from jaxanneal.meanfield.annealing import mean_field_anneal
from jaxanneal.models import TSP, Model

_REPLICAS, _DEFAULT_SPINS = 256, 2**26
_TUNING = 2000  # sweeps at most, in which a ladder settles


class Run(NamedTuple):
    """Each replica's best state and energy, and the number of sweeps made."""

    states: np.ndarray
    energies: np.ndarray
    sweeps: int


class Method(NamedTuple):
    """`run(key, sweeps, start=, stop=, progress=)` and its sizes. A run that `cools` needs all its sweeps."""

    run: Callable[..., Run]
    sweeps: int
    replicas: int
    cools: bool = True


def size(model: Model) -> int:
    return model.num_cities if isinstance(model, TSP) else model.num_sites


def _replicas(model: Model, kernel: Kernel | None = None) -> int:
    if isinstance(model, TSP) and kernel is not None:
        return kernel.default_replicas
    return int(np.clip(_DEFAULT_SPINS // max(size(model), 1) // 16 * 16, 16, _REPLICAS))


def _as_run(result: AnnealResult) -> Run:
    return Run(np.asarray(result.states), np.asarray(result.energies), len(result.trace.energy))


def _cooling(driver: Callable[..., AnnealResult], model: Model, replicas: int | None, **settings: Any) -> Method:
    kernel = as_search_kernel(model)
    (hot, cold), replicas = schedules.temperature_range(kernel), replicas or _replicas(model, kernel)

    def run(key: jax.Array, sweeps: int, **options: Any) -> Run:
        schedule = schedules.geometric(hot, cold, steps=sweeps)
        return _as_run(driver(key, kernel, schedule, replicas=replicas, descend=True, **settings, **options))

    return Method(run, kernel.default_sweeps, replicas)


def _annealing(model: Model, replicas: int | None) -> Method:
    return _cooling(anneal, model, replicas)


def _population(model: Model, replicas: int | None) -> Method:
    return _cooling(population_anneal, model, replicas, search=True)


def _tempering(model: Model, replicas: int | None) -> Method:
    kernel = as_search_kernel(model)
    rungs = min(default_rungs(kernel), max(replicas or _replicas(model, kernel), 2))
    ladders = max((replicas or _replicas(model, kernel)) // rungs, 1)

    def run(key: jax.Array, sweeps: int, **options: Any) -> Run:
        burn_in = min(sweeps // 4, _TUNING)
        sizes: dict[str, Any] = {"sweeps": sweeps - burn_in, "burn_in": burn_in, "ladders": ladders, "rungs": rungs}
        result = parallel_tempering(key, kernel, search=True, **sizes, **options)
        return Run(np.asarray(result.best_states), np.asarray(result.best_energies), int(result.sweeps))

    return Method(run, 4 * kernel.default_sweeps, ladders * rungs, cools=False)


def _mean_field(model: Model, replicas: int | None) -> Method:
    if isinstance(model, TSP):
        raise ValueError("--method mean-field is for cuts and QUBOs; use anneal for a tour")
    replicas = replicas or _replicas(model)

    def run(key: jax.Array, sweeps: int, **options: Any) -> Run:
        return _as_run(mean_field_anneal(key, model, sweeps=sweeps, replicas=replicas, **options))

    return Method(run, 1000, replicas)


METHODS = {"anneal": _annealing, "mean-field": _mean_field, "tempering": _tempering, "population": _population}
