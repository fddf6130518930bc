"""What `method=` chooses. Each prepares a task once, for any number of runs."""

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

import jaxanneal as ja  # its names load when used, so a method pays only for its own imports
from jaxanneal._arrays import PyTree
from jaxanneal.devices import hardware
from jaxanneal.drivers.anneal import AnnealResult, Trace
from jaxanneal.drivers.progress import open_bar
from jaxanneal.kernels import Kernel
from jaxanneal.meanfield.bifurcation import beats_annealing, bifurcation
from jaxanneal.models.ising import check_model
from jaxanneal.models.sites import check_sites
from jaxanneal.solving.task import Task

if TYPE_CHECKING:
    from jaxanneal.drivers.tempering import TemperingResult

_REPLICAS, _DEFAULT_VARIABLES, _USUAL_REPLICAS = 256, 2**26, 64
_FIRST_SWEEPS, _FIRST_WORK = 64, 2**32  # the first run under a deadline, at most
_SEGMENT, _TRACED = 2**18, 2**16  # sweeps in one call of a driver, and in the trace of a longer run
_HEAVY = 2**28  # work in a sweep from which a descent, which cannot be interrupted, would take seconds
_BALLISTIC = 256  # steps, beyond which annealing catches up
_TUNING = 2000  # sweeps at most, in which a ladder settles


class Run(NamedTuple):
    """Each replica's best state and energy, the number of sweeps made and, for a run that cools, its course.

    `method` is the one that "auto" chose.
    """

    states: PyTree
    energies: np.ndarray
    sweeps: int
    final_states: PyTree
    trace: Trace | None = None
    method: str = "anneal"


class Method(NamedTuple):
    """`run(key, sweeps, start=, stop=, progress=)` and its sizes. A run that `cools` needs all its sweeps."""

    run: Callable[..., Run]
    sweeps: int
    replicas: int
    cools: bool = True
    shortest: int = _FIRST_SWEEPS


def default_replicas(kernel: Kernel) -> int:
    """More than a driver's default, as far as memory allows, unless the kernel asks for few."""
    if kernel.default_replicas < _USUAL_REPLICAS:
        return kernel.default_replicas if kernel.work < _HEAVY // 2 else 2
    return _fitting(kernel.size)


def _fitting(size: int) -> int:
    return hardware().replicas(int(np.clip(_DEFAULT_VARIABLES // max(size, 1) // 16 * 16, 16, _REPLICAS)), size)


def _as_run(result: "AnnealResult | TemperingResult", sweeps: int, trace: Trace | None = None) -> Run:
    states, energies, final_states = jax.device_get((result.best_states, result.best_energies, result.final_states))
    return Run(states, energies, sweeps, final_states, trace)


def _geometric(hot: float, cold: float, sweeps: int) -> Callable[[np.ndarray], np.ndarray]:
    """Any steps after `sweeps` are far colder."""
    return lambda steps: hot * (cold / hot) ** np.where(steps < sweeps, steps / max(sweeps - 1, 1), 9)


def _cool(
    driver: Callable[..., AnnealResult],
    key: jax.Array,
    schedule: Callable[[np.ndarray], np.ndarray],
    sweeps: int,
    **options: Any,
) -> Run:
    """Cool along `schedule(steps)`, in segments that keep memory flat."""
    stop, stopped = options.pop("stop"), [False]
    stride, traces, made = 1 if sweeps <= _SEGMENT else -(-sweeps // _TRACED), [], 0

    def watch(energy: float) -> bool:
        stopped[0] = stop(energy)
        return stopped[0]

    with open_bar(sweeps) if options["progress"] else contextlib.nullcontext(False) as options["progress"]:
        while made < sweeps and not stopped[0]:
            steps = np.arange(made, min(made + _SEGMENT, sweeps))
            own = jax.random.fold_in(key, made) if made else key
            result = options["start"] = driver(own, schedule=schedule(steps), stop=watch, **options)
            traces.append(jax.tree.map(lambda leaf: np.array(np.asarray(leaf)[::stride]), result.trace))
            made += len(result.trace.energy)
    return _as_run(result, made, jax.tree.map(lambda *leaves: np.concatenate(leaves), *traces))


def _annealing(task: Task, replicas: int | None, population: bool = False) -> Method:
    """Its runs also take `population`, another `problem` of the same shape, and where to cool: through `ends`, or
    through the share `heat` of the range of ln T.
    """
    kernel, replicas = task.kernel, replicas or default_replicas(task.kernel)
    hot, cold = map(float, ja.schedules.temperature_range(kernel))
    work = max(kernel.work * replicas, 1)

    def run(key: jax.Array, sweeps: int, heat: float = 1, population: bool = population, **options: Any) -> Run:
        first, last = options.pop("ends", None) or (hot * (cold / hot) ** (1 - heat), cold)
        driver: Any = functools.partial(ja.population_anneal, search=True) if population else ja.anneal
        options = {"problem": kernel, "replicas": replicas, "clamp": task.clamp, "descend": work < _HEAVY} | options
        frozen = 0 if work < _HEAVY else min(sweeps // 3, 8)
        return _cool(driver, key, _geometric(first, last, sweeps - frozen), sweeps, **options)

    return Method(run, kernel.default_sweeps, replicas, shortest=int(np.clip(_FIRST_WORK // work, 4, _FIRST_SWEEPS)))


def _tempering(task: Task, replicas: int | None) -> Method:
    from jaxanneal.drivers.tempering import default_rungs

    kernel, replicas = task.kernel, replicas or default_replicas(task.kernel)
    rungs = min(default_rungs(kernel), max(replicas, 2))
    ladders = max(replicas // rungs, 1)

    def run(key: jax.Array, sweeps: int, **options: Any) -> Run:
        burn_in = min(sweeps // 4, _TUNING)
        options |= {"sweeps": sweeps - burn_in, "burn_in": burn_in, "ladders": ladders, "rungs": rungs}
        result = ja.parallel_tempering(key, kernel, search=True, clamp=task.clamp, **options)
        return _as_run(result, int(result.sweeps))

    return Method(run, 4 * kernel.default_sweeps, ladders * rungs, cools=False)


def _mean_field(task: Task, replicas: int | None) -> Method:
    from jaxanneal.meanfield.annealing import mean_field_kernel

    model = check_sites(
        task.model, ValueError("the method mean-field is for cuts, QUBOs, Ising models and labels; use anneal")
    )
    replicas, (hot, cold) = (
        replicas or _fitting(model.biases.size),
        map(float, mean_field_kernel(model).cooling_range()),
    )

    def run(key: jax.Array, sweeps: int, **options: Any) -> Run:
        return _cool(
            ja.mean_field_anneal,
            key,
            _geometric(hot, cold, sweeps),
            sweeps,
            model=model,
            replicas=replicas,
            clamp=task.clamp,
            **options,
        )

    return Method(run, 1000, replicas)


def _bifurcation(task: Task, replicas: int | None, discrete: bool | None = None) -> Method:
    model = check_model(task.model, ValueError("the method bifurcate is for cuts, QUBOs and Ising models; use anneal"))
    kernel, replicas = bifurcation(model, discrete), replicas or _fitting(model.size)

    def run(key: jax.Array, sweeps: int, **options: Any) -> Run:
        options |= {"problem": kernel, "replicas": replicas, "clamp": task.clamp, "descend": True}
        return _cool(ja.anneal, key, lambda steps: 1 - (steps + 1) / sweeps, sweeps, **options)._replace(
            method="bifurcate"
        )

    return Method(run, 1000, replicas)


def _automatic(task: Task, replicas: int | None) -> Method:
    """Annealing, but for the short runs from random states in which ballistic bifurcation does better."""
    if task.model is None or task.given is not task.model or task.clamp is not None or not beats_annealing(task.model):
        return _annealing(task, replicas)
    replicas = replicas or _fitting(task.model.size)
    short = functools.cache(lambda: _bifurcation(task, replicas, discrete=False))
    long = functools.cache(lambda: _annealing(task, replicas))

    def run(key: jax.Array, sweeps: int, heat: float = 1, population: bool = False, **options: Any) -> Run:
        if options["start"] is None and sweeps <= _BALLISTIC:
            return short().run(key, sweeps, **options)
        return long().run(key, sweeps, heat=heat, population=population, **options)

    return Method(run, 1000, replicas)


METHODS: dict[str, Callable[[Task, int | None], Method]] = {
    "auto": _automatic,
    "anneal": _annealing,
    "bifurcate": _bifurcation,
    "bifurcation": _bifurcation,
    "mean-field": _mean_field,
    "tempering": _tempering,
    "population": functools.partial(_annealing, population=True),
}
