"""What `--method` chooses. Each prepares a model once, for any number of runs."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxanneal as ja  # its names load when used, so a method pays only for its own imports
from jaxanneal.drivers.anneal import AnnealResult, Trace
from jaxanneal.kernels import Kernel
from jaxanneal.kernels.choice import as_search_kernel
from jaxanneal.models import TSP, Model

_REPLICAS, _DEFAULT_SPINS = 256, 2**26
_TUNING = 2000  # sweeps at most, in which a ladder settles


class Run(NamedTuple):
    """Each replica's best state and energy, the number of sweeps made and, for a run that cools, its course."""

    states: np.ndarray
    energies: np.ndarray
    sweeps: int
    final_states: np.ndarray
    trace: Trace | None = None


class Method(NamedTuple):
    """`run(key, sweeps, start=, stop=, progress=)` and its sizes. A run that `cools` needs all its sweeps."""

    run: Callable[..., Run]
    sweeps: int
    replicas: int
    cools: bool = True


def size(model: Model) -> int:
    return model.num_cities if isinstance(model, TSP) else model.num_sites


def default_replicas(model: Model, kernel: Kernel | None = None) -> int:
    if isinstance(model, TSP) and kernel is not None:
        return kernel.default_replicas
    return int(np.clip(_DEFAULT_SPINS // max(size(model), 1) // 16 * 16, 16, _REPLICAS))


def _as_run(result: AnnealResult) -> Run:
    states, energies, final_states = map(np.asarray, (result.states, result.energies, result.final_states))
    return Run(states, energies, len(result.trace.energy), final_states, result.trace)


def _annealing(model: Model, replicas: int | None, population: bool = False) -> Method:
    """Its runs also take `population`, and `heat`: the share of the range of ln T that they cool through."""
    kernel = as_search_kernel(model)
    (hot, cold), replicas = (
        map(float, ja.schedules.temperature_range(kernel)),
        replicas or default_replicas(model, kernel),
    )

    def run(key: jax.Array, sweeps: int, heat: float = 1, population: bool = population, **options: Any) -> Run:
        schedule = ja.schedules.geometric(hot * (cold / hot) ** (1 - heat), cold, steps=sweeps)
        driver: Any = functools.partial(ja.population_anneal, search=True) if population else ja.anneal
        return _as_run(driver(key, kernel, schedule, replicas=replicas, descend=True, **options))

    return Method(run, kernel.default_sweeps, replicas)


def _population(model: Model, replicas: int | None) -> Method:
    return _annealing(model, replicas, population=True)


def _tempering(model: Model, replicas: int | None) -> Method:
    from jaxanneal.drivers.tempering import default_rungs

    kernel = as_search_kernel(model)
    replicas = replicas or default_replicas(model, kernel)
    rungs = min(default_rungs(kernel), max(replicas, 2))
    ladders = max(replicas // rungs, 1)

    def run(key: jax.Array, sweeps: int, **options: Any) -> Run:
        burn_in = min(sweeps // 4, _TUNING)
        sizes: dict[str, Any] = {"sweeps": sweeps - burn_in, "burn_in": burn_in, "ladders": ladders, "rungs": rungs}
        result = ja.parallel_tempering(key, kernel, search=True, **sizes, **options)
        states, energies, final_states = map(
            np.asarray, (result.best_states, result.best_energies, result.final_states)
        )
        return Run(states, energies, int(result.sweeps), final_states)

    return Method(run, 4 * kernel.default_sweeps, ladders * rungs, cools=False)


def _mean_field(model: Model, replicas: int | None) -> Method:
    if isinstance(model, TSP):
        raise ValueError("--method mean-field is for cuts and QUBOs; use anneal for a tour")
    replicas = replicas or default_replicas(model)

    def run(key: jax.Array, sweeps: int, **options: Any) -> Run:
        return _as_run(ja.mean_field_anneal(key, model, sweeps=sweeps, replicas=replicas, **options))

    return Method(run, 1000, replicas)


METHODS = {"anneal": _annealing, "mean-field": _mean_field, "tempering": _tempering, "population": _population}
