"""The methods that `method=` chooses from. A method prepares a task once, and then makes any number of runs."""

import abc
import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

import jaxanneal as ja  # its names load when used, so a method pays only for its own imports
from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.host import fold_in
from jaxanneal._runtime.messages import open_bar
from jaxanneal.core.model import Model
from jaxanneal.drivers.anneal import AnnealResult, Trace
from jaxanneal.drivers.loop import Paced, Stop, paced_like
from jaxanneal.drivers.precision import rescored
from jaxanneal.families.spins.ising import Ising, check_model
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.binding import unbound
from jaxanneal.kernels.temperatures import range_of
from jaxanneal.meanfield.bifurcation import bifurcation
from jaxanneal.solving.replica_counts import HEAVY_SWEEP, WORK_PER_SECOND, default_replicas, replicas_that_fit
from jaxanneal.solving.task import Task

if TYPE_CHECKING:
    from jaxanneal.drivers.tempering import TemperingResult

_FIRST_SWEEPS = 64  # the length of the first run under a time limit
_FIRST_WORK = 2**32  # spin updates in that run, which make it shorter on a huge problem
_FIRST_SHARE = 0.5  # the most of a time limit that it should take
_SEGMENT = 2**18  # the most sweeps in one call of a driver
_TRACED = 2**16  # the most sweeps in the trace of a longer run
_FROZEN_SWEEPS = 8  # sweeps near T = 0 that replace the descent on such a problem
_BALLISTIC = 256  # steps up to which bifurcation beats annealing on a dense glass
_TUNING = 2000  # the most sweeps spent in tuning a ladder


@dataclasses.dataclass(frozen=True)
class Plan:
    """A run that a strategy asks for. Only annealing heeds the fields after `start`.

    Attributes:
        sweeps: its length.
        start: states [n] or [R, n], or None for random ones.
        heat: where to start, as a share of the automatic range of ln T: 1 is its hot end, and 0 its cold end.
        temperatures: the first and the last temperature, in place of `heat`.
        population: whether to resample the replicas, as `population_anneal` does.
        descend: whether to end with a descent. By default it does, unless that would take seconds. The last few
            sweeps are then near T = 0.
        frozen: how many of the sweeps are near T = 0, if there is no descent.
        problem: another kernel of the same model, in place of the usual one.

    >>> import jaxanneal as ja
    >>> class CoolThenReheat(ja.solving.Strategy):
    ...     def plans(self, search):
    ...         yield ja.solving.Plan(sweeps=100, temperatures=(2.0, 0.1))
    ...         yield ja.solving.Plan(sweeps=50, start=search.state, heat=0.5)
    >>> ja.solve(0, ja.maxcut(1, graph=ja.graphs.lattice((7, 7))), strategy=CoolThenReheat()).objective
    -84.0
    """

    sweeps: int
    start: PyTree = None
    heat: float = 1.0
    temperatures: tuple[float, float] | None = None
    population: bool = False
    descend: bool | None = None
    frozen: int = 0
    problem: Kernel | Model | None = None


class Run(NamedTuple):
    """The outcome of a `Plan`, in NumPy.

    The states are those of `search.task.model`. That is the user's model after presolve, which may remove some sites.

    Attributes:
        states, energies: each replica's best state and its energy, [R, n] and [R].
        sweeps: how many were made.
        final_states: where the replicas ended, [R, n].
        trace: the course of a run that cools, or None.
        method: "bifurcate" if the run was one of simulated bifurcation, and otherwise "anneal".

    >>> import jaxanneal as ja
    >>> class Report(ja.solving.Strategy):
    ...     def plans(self, search):
    ...         run = yield ja.solving.Plan(sweeps=100)
    ...         print(run.sweeps, run.energies.min())
    >>> found = ja.solve(0, ja.maxcut(1, graph=ja.graphs.lattice((7, 7))), strategy=Report())
    100 -84.0
    """

    states: PyTree
    energies: np.ndarray
    sweeps: int
    final_states: PyTree
    trace: Trace | None = None
    method: str = "anneal"

    @property
    def best_first(self) -> np.ndarray:
        """The `states` in the order of their energies."""
        return self.states[np.argsort(self.energies, kind="stable")]


class Method(abc.ABC):
    """A way to make runs on one task.

    Attributes:
        replicas: how many each run has.
        default_sweeps: the length of a run if there is no time limit.
        shortest: the length of the first run under a time limit.
        cools: whether a run must be finished to be of use. If not, one run can fill any time limit.
    """

    default_sweeps = 1000
    shortest = _FIRST_SWEEPS
    cools = True

    def __init__(self, task: Task, replicas: int) -> None:
        self.task = task
        self.replicas = replicas

    @abc.abstractmethod
    def run(self, key: jax.Array, plan: Plan, stop: Stop, progress: bool) -> Run:
        """Make a run. It ends early once `stop(best energy)` is true."""

    def first_states(self, start: PyTree) -> tuple[PyTree, np.ndarray] | None:
        """The states that are known before any run, and their energies. By default they are the user's `start`."""
        return None if start is None else self.task.place(start)

    def fit_within(self, seconds: float) -> None:  # noqa: B027
        """Shorten the `shortest` run, if it is unlikely to finish well within a time limit of so many `seconds`."""

    def _cool(
        self,
        driver: Callable[..., AnnealResult],
        schedule: Callable[[np.ndarray], np.ndarray],
        key: jax.Array,
        plan: Plan,
        stop: Stop,
        progress: bool,
    ) -> Run:
        """Call `driver` on the temperatures `schedule(sweep numbers)`, in segments so that the memory stays flat."""
        stopped = False

        def watch(energy: float) -> bool:
            nonlocal stopped
            stopped = stop(energy)
            return stopped

        stride = 1 if plan.sweeps <= _SEGMENT else -(-plan.sweeps // _TRACED)
        options: dict[str, Any] = {"replicas": self.replicas, "clamp": self.task.clamp}
        latest = plan.start
        traces = []
        made = 0
        with open_bar(plan.sweeps) if progress else contextlib.nullcontext(False) as bar:
            for first in range(0, plan.sweeps, _SEGMENT):
                temperatures = schedule(np.arange(first, min(first + _SEGMENT, plan.sweeps)))
                segment_key = fold_in(key, first) if first else key
                options["stop"] = paced_like(stop, watch, len(temperatures) / (plan.sweeps - first))
                latest = driver(segment_key, schedule=temperatures, start=latest, progress=bar, **options)
                traces.append(jax.tree.map(lambda leaf: np.array(np.asarray(leaf)[::stride]), latest.trace))
                made += len(latest.trace.energy)
                if stopped:
                    break
        return self._as_run(latest, made, jax.tree.map(lambda *leaves: np.concatenate(leaves), *traces))

    def _as_run(self, result: "AnnealResult | TemperingResult", sweeps: int, trace: Trace | None = None) -> Run:
        if self.task.model is not None:
            result = rescored(self.task.model, result)
        states, energies, final_states = jax.device_get((result.best_states, result.best_energies, result.final_states))
        return Run(states, energies, sweeps, final_states, trace)


class _Annealing(Method):
    always_resamples = False

    def __init__(self, task: Task, replicas: int | None) -> None:
        super().__init__(task, replicas or default_replicas(task.kernel))
        self.hot, self.cold = map(float, range_of(task.kernel))
        self.work = max(task.kernel.work * self.replicas, 1)
        self.default_sweeps = task.kernel.default_sweeps
        self.shortest = int(np.clip(_FIRST_WORK // self.work, 4, _FIRST_SWEEPS))

    def fit_within(self, seconds: float) -> None:
        self.shortest = int(np.clip(_FIRST_SHARE * seconds * WORK_PER_SECOND // self.work, 4, self.shortest))

    def run(self, key: jax.Array, plan: Plan, stop: Stop, progress: bool) -> Run:
        hot, cold = plan.temperatures or (self.hot * (self.cold / self.hot) ** (1 - plan.heat), self.cold)
        # A descent cannot be interrupted, so under a time limit it must fit in about one paced chunk.
        heavy = self.work >= (
            min(HEAVY_SWEEP, stop.seconds * WORK_PER_SECOND) if isinstance(stop, Paced) else HEAVY_SWEEP
        )
        frozen = min(plan.sweeps // 3, _FROZEN_SWEEPS if heavy else plan.frozen)
        driver: Any = ja.anneal
        if plan.population or self.always_resamples:
            driver = functools.partial(ja.population_anneal, search=True)
        driver = functools.partial(
            driver,
            problem=self.task.kernel if plan.problem is None else plan.problem,
            descend=not heavy if plan.descend is None else plan.descend,
        )
        return self._cool(driver, _geometric(hot, cold, plan.sweeps - frozen), key, plan, stop, progress)


class _Population(_Annealing):
    always_resamples = True


class _Tempering(Method):
    cools = False

    def __init__(self, task: Task, replicas: int | None) -> None:
        from jaxanneal.drivers.tempering import default_rungs

        replicas = replicas or default_replicas(task.kernel)
        self.rungs = min(default_rungs(task.kernel), max(replicas, 2))
        super().__init__(task, max(replicas // self.rungs, 1) * self.rungs)
        self.default_sweeps = 4 * task.kernel.default_sweeps

    def run(self, key: jax.Array, plan: Plan, stop: Stop, progress: bool) -> Run:
        burn_in = min(plan.sweeps // 4, _TUNING)
        result = ja.parallel_tempering(
            key,
            self.task.kernel,
            sweeps=plan.sweeps - burn_in,
            burn_in=burn_in,
            rungs=self.rungs,
            replicas=self.replicas,
            search=True,
            start=plan.start,
            clamp=self.task.clamp,
            progress=progress,
            stop=stop,
        )
        return self._as_run(result, int(result.sweeps))


class _MeanField(Method):
    def __init__(self, task: Task, replicas: int | None) -> None:
        from jaxanneal.meanfield.annealing import mean_field_kernel
        from jaxanneal.meanfield.fixed_point import check_has_means

        refusal = ValueError("the method mean-field is for cuts, QUBOs, Ising models and labels; use anneal")
        self.model = check_has_means(task.model, refusal)
        labels = 1 if isinstance(self.model, Ising) else len(self.model.alphabet)
        super().__init__(task, replicas or replicas_that_fit(self.model.size * labels))
        self.hot, self.cold = map(float, mean_field_kernel(self.model).cooling_range())

    def run(self, key: jax.Array, plan: Plan, stop: Stop, progress: bool) -> Run:
        driver = functools.partial(ja.mean_field_anneal, model=self.model)
        return self._cool(driver, _geometric(self.hot, self.cold, plan.sweeps), key, plan, stop, progress)


class _Bifurcation(Method):
    def __init__(self, task: Task, replicas: int | None, discrete: bool | None = None) -> None:
        refusal = ValueError("the method bifurcate is for cuts, QUBOs and Ising models; use anneal")
        model = check_model(task.model, refusal)
        super().__init__(task, replicas or replicas_that_fit(model.size))
        self.kernel = unbound(bifurcation(model, discrete))

    def run(self, key: jax.Array, plan: Plan, stop: Stop, progress: bool) -> Run:
        driver = functools.partial(ja.anneal, problem=self.kernel, descend=True)
        run = self._cool(driver, lambda steps: 1 - (steps + 1) / plan.sweeps, key, plan, stop, progress)
        return run._replace(method="bifurcate")


class _DenseGlass(Method):
    """Ballistic bifurcation for short runs from random states, where it does better, and annealing for the others."""

    @functools.cached_property
    def short(self) -> Method:
        return _Bifurcation(self.task, self.replicas, discrete=False)

    @functools.cached_property
    def long(self) -> Method:
        return _Annealing(self.task, self.replicas)

    def run(self, key: jax.Array, plan: Plan, stop: Stop, progress: bool) -> Run:
        method = self.short if plan.start is None and plan.sweeps <= _BALLISTIC else self.long
        return method.run(key, plan, stop, progress)


def _automatic(task: Task, replicas: int | None) -> Method:
    if task.model is not None and task.is_dense_glass:
        return _DenseGlass(task, replicas or replicas_that_fit(task.model.size))
    return _Annealing(task, replicas)


METHODS: dict[str, Callable[[Task, int | None], Method]] = {
    "auto": _automatic,
    "anneal": _Annealing,
    "bifurcate": _Bifurcation,
    "bifurcation": _Bifurcation,
    "mean-field": _MeanField,
    "tempering": _Tempering,
    "population": _Population,
}


def _geometric(hot: float, cold: float, sweeps: int) -> Callable[[np.ndarray], np.ndarray]:
    """The temperature of each sweep, from `hot` to `cold`. Any sweeps after the first `sweeps` are far colder."""
    return lambda steps: hot * (cold / hot) ** np.where(steps < sweeps, steps / max(sweeps - 1, 1), 9)
