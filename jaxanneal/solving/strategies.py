"""How `solve` spends its runs: the protocol, the strategies that suit any model, and the choice among them."""

import abc
import dataclasses
import functools
import itertools
import time
from collections.abc import Generator

import numpy as np

from jaxanneal.core.model import Model
from jaxanneal.solving.incumbent import leaders
from jaxanneal.solving.methods import METHODS, Method, Plan, Run
from jaxanneal.solving.recombination import Recombination
from jaxanneal.solving.replica_counts import replicas_for_long_runs, replicas_within
from jaxanneal.solving.search import Search

Plans = Generator[Plan, Run, None]
_ENDLESS = 10**8  # sweeps that outlast any time limit
_LARGE = 4096  # variables
_LEAST_PATIENCE = 0.05  # seconds that reheating always waits for a gain


class Strategy(abc.ABC):
    """How `solve` spends its runs. A subclass defines `plans`.

    The ready strategies are frozen dataclasses whose fields are their settings. Pass one to `solve` as `strategy=`,
    or register it for a kind of model with `default_strategy`. The other members are `replicas` and `method`, which
    have defaults.

    >>> import jaxanneal as ja
    >>> class Twice(ja.solving.Strategy):
    ...     def plans(self, search):
    ...         yield ja.solving.Plan(sweeps=10)
    ...         yield ja.solving.Plan(sweeps=100)
    >>> found = ja.solve(0, ja.maxcut(1, graph=ja.graphs.lattice((7, 7))), strategy=Twice())
    >>> found.runs, found.sweeps
    (2, 110)
    """

    @abc.abstractmethod
    def plans(self, search: Search) -> Plans:
        """A generator that yields a `Plan` for each run, and is sent the outcome: `run = yield Plan(sweeps=100)`.

        `solve` keeps the best state of every run, and closes the generator at the time limit, the target or Ctrl-C.
        If `search.deadline` is None, the generator must end by itself.
        """

    def replicas(self, search: Search) -> int | None:
        """The replicas in each run, unless the user has chosen. None leaves the number to the method."""
        return None

    def method(self, search: Search) -> Method:
        """What makes the runs. By default it is the method that the user named."""
        request = search.request
        replicas = request.replicas or self.replicas(search)
        if request.replicas is None and request.anneals and search.time_limit is not None:
            replicas = replicas_within(search.task, search.time_limit, replicas)
        return METHODS[request.method](search.task, replicas)


def require_deadline(strategy: Strategy, search: Search) -> None:
    if search.deadline is None:
        raise ValueError(f"the strategy {type(strategy).__name__} never ends by itself; give a time_limit")


@dataclasses.dataclass(frozen=True)
class SingleRun(Strategy):
    """One run, whose best states are then recombined. It reads no clock, so a key always gives the same answer.

    Attributes:
        agreeing: if this many replicas share the lowest energy, it is probably the optimum, and nothing is merged.
        most_merged: the most states to merge. Worse ones add little.
        most_merged_sites: the most sites in all those states, which keeps the merging shorter than the run.

    >>> import jaxanneal as ja
    >>> torus = ja.maxcut(1, graph=ja.graphs.lattice((7, 7)))
    >>> ja.solve(0, torus, strategy=ja.solving.SingleRun(agreeing=8)).runs
    1
    """

    agreeing: int = 4
    most_merged: int = 128
    most_merged_sites: int = 2**22

    def plans(self, search: Search) -> Plans:
        run = yield Plan(search.request.sweeps or search.method.default_sweeps, search.start)
        recombination = search.task.recombination
        if recombination is not None and recombination.gains_from_many and len(leaders(run.energies)) < self.agreeing:
            count = np.clip(self.most_merged_sites // max(run.states.shape[1], 1), 2, self.most_merged)
            search.recombine(run.best_first[:count])


@dataclasses.dataclass(frozen=True)
class IndependentRuns(Strategy):
    """Independent runs until the deadline. Unless the user has fixed `sweeps`, each is longer than the last.

    Attributes:
        growth: how many times longer each run is. When two more such runs would not fit, one run takes all the time.
        share_of_time: the share of the time left that this last run may take, so that it finishes cooling.
        longest: the most sweeps in a run.

    >>> import jaxanneal as ja
    >>> torus = ja.maxcut(1, graph=ja.graphs.lattice((7, 7)))
    >>> ja.solve(0, torus, time_limit=60, target=-84, strategy=ja.solving.IndependentRuns(growth=2)).stopped
    'target'
    """

    growth: float = 4
    share_of_time: float = 0.9
    longest: int = 2**22

    def replicas(self, search: Search) -> int | None:
        """A large problem's replicas all end at much the same energy, so it gains more from longer runs."""
        kernel = search.task.kernel
        return replicas_for_long_runs(kernel) if search.request.anneals and kernel.size > _LARGE else None

    def plans(self, search: Search) -> Plans:
        require_deadline(self, search)
        method = search.method
        sweeps = search.request.sweeps or (method.shortest if method.cools else _ENDLESS)
        while True:
            yield Plan(sweeps, search.start)
            if method.cools and search.request.sweeps is None:
                sweeps = int(np.clip(self._next_length(search, sweeps), method.shortest, self.longest))

    def _next_length(self, search: Search, sweeps: int) -> float:
        fitting = search.sweeps_in(self.share_of_time * search.seconds_left)
        if search.runs == 1:  # its time was mostly compilation, so far more fits than the rate says
            return sweeps * self.growth if fitting > sweeps / 2 else sweeps
        return sweeps * self.growth if fitting > sweeps * self.growth**2 else fitting


@dataclasses.dataclass(frozen=True)
class RunLengths:
    """How `Reheating` and `Renormalisation` size their runs from random states.

    Attributes:
        growth: how many times longer each run is than the last.
        share_of_time: the most of the time left that a run may take. The rest is for improving its answer.
        longest: the most sweeps in a run.
        population_from: the seconds in a run from which it is a population annealing. That finds lower states, but
            has to be compiled.
        population_heat: where such a run starts, as for `Plan.heat`. A long run soon forgets its random start.

    >>> import jaxanneal as ja
    >>> doubling = ja.solving.Reheating(lengths=ja.solving.RunLengths(growth=2))
    >>> ja.solve(0, ja.maxcut(1, graph=ja.graphs.lattice((7, 7))), time_limit=60, target=-84, strategy=doubling).stopped
    'target'
    """

    growth: float = 4
    share_of_time: float = 0.6
    longest: int = 2**22
    population_from: float = 8
    population_heat: float = 0.85

    def plan_after(self, search: Search, run: Run, growth: float) -> Plan:
        """The next run from random states: `growth` times as long as `run`, if that fits in the time left."""
        wanted = min(run.sweeps * growth, search.sweeps_in(self.share_of_time * search.seconds_left))
        sweeps = int(np.clip(wanted, search.method.shortest, self.longest))
        if search.runs > 1 and search.seconds_for(sweeps) > self.population_from:
            return Plan(sweeps, heat=self.population_heat, population=True)
        return Plan(sweeps)


@dataclasses.dataclass(frozen=True)
class Reheating(Strategy):
    """Anneal for ever longer until the deadline, and improve the answer of each run while that gains.

    To improve a state, copies of it are reheated part of the way and cooled, and their better patches are merged back.
    The model needs a recombination.

    Attributes:
        lengths: how the runs from random states grow.
        reheats: the `Plan.heat` and the sweeps of each reheat. They are used in turn, since no one suits all models.
        patience: reheating ends after this share of the run's time passes without a gain. It goes on for longer if
            the gains so far took longer.
        reheat_from: where merging all the replicas is cheap, runs of fewer sweeps are not reheated. Merging fresh
            replicas gains more there.
        short_growth: how many times longer each of those short runs is than the last.

    >>> import jaxanneal as ja
    >>> torus = ja.maxcut(1, graph=ja.graphs.lattice((7, 7)))
    >>> ja.solve(0, torus, time_limit=60, target=-84, strategy=ja.solving.Reheating(patience=2)).stopped
    'target'
    """

    lengths: RunLengths = RunLengths()
    reheats: tuple[tuple[float, int], ...] = ((0.7, 250), (0.55, 250), (1.0, 300), (0.7, 1000))
    patience: float = 0.5
    reheat_from: int = 1000
    short_growth: float = 1.5

    def replicas(self, search: Search) -> int:
        return replicas_for_long_runs(search.task.kernel)

    def plans(self, search: Search) -> Plans:
        require_deadline(self, search)
        merges_all = _recombination(search).is_cheap(search.method.replicas)
        run = yield Plan(search.method.shortest * (2 if merges_all else 1), search.start)
        yield from self.plans_after(search, run)

    def plans_after(self, search: Search, run: Run) -> Plans:
        """The rest of the search, given its first run."""
        recombination = _recombination(search)
        earlier = None if search.start is None else search.start[0]
        while True:
            is_short = recombination.is_cheap(search.method.replicas) and run.sweeps < self.reheat_from
            state = _merge_into(search, run.best_first[0], run.states, run)
            search.offer(state)
            if not is_short:
                state = yield from self._reheat(search, state, self.patience * search.seconds_for(run.sweeps))
            if earlier is not None:
                search.offer(recombination.merge(earlier, state))
            earlier = search.state
            run = yield self.lengths.plan_after(search, run, self.short_growth if is_short else self.lengths.growth)

    def _reheat(self, search: Search, state: np.ndarray, patience: float) -> Generator[Plan, Run, np.ndarray]:
        """Improve `state` until `patience` seconds pass without a gain, and return it."""
        energy = search.offer(state)
        began = last_gain = time.perf_counter()
        for heat, sweeps in itertools.cycle(self.reheats):
            if search.reason() or time.perf_counter() - last_gain > max(patience, last_gain - began, _LEAST_PATIENCE):
                break
            run = yield Plan(sweeps, state, heat=heat)
            state = _merge_into(search, state, run.final_states, run)
            state = _recombination(search).merge(state, run.states[run.energies.argmin()])
            if (found := search.offer(state)) < energy:
                energy = found
                last_gain = time.perf_counter()
        return state


def _recombination(search: Search) -> Recombination:
    if search.task.recombination is None:
        raise TypeError("the strategy Reheating needs a model with a recombination; use IndependentRuns")
    return search.task.recombination


def _merge_into(search: Search, state: np.ndarray, others: np.ndarray, run: Run) -> np.ndarray:
    """Merge states of `run` into `state`: all if that is cheap, or else the best first, for as long as the run took."""
    recombination = _recombination(search)
    if recombination.is_cheap(len(others)):
        return recombination.merge_all(np.r_[others, state[None]])
    until = time.perf_counter() + (search.seconds_for(run.sweeps) if recombination.gains_from_many else 0)
    for other in others[np.argsort(run.energies)]:
        state = recombination.merge(state, other)
        if time.perf_counter() > until or search.reason():
            break
    return state


@functools.singledispatch
def default_strategy(model: Model | None, search: Search) -> Strategy:
    """The strategy that `solve` uses for a model, looked up by the model's type.

    Add yours with `default_strategy.register(YourModel, lambda model, search: YourStrategy())`.
    A model that has none gets a `SingleRun`. Under a time limit it gets `Reheating` if it has a recombination, and
    otherwise `IndependentRuns`.

    >>> import jaxanneal as ja
    >>> class Grid(ja.Ising):
    ...     pass
    >>> _ = ja.solving.default_strategy.register(Grid, lambda model, search: ja.solving.SingleRun(agreeing=2))
    >>> Grid in ja.solving.default_strategy.registry
    True
    """
    return general_strategy(search)


def general_strategy(search: Search) -> Strategy:
    if search.deadline is None:
        return SingleRun()
    if search.request.anneals and search.request.sweeps is None and search.task.recombination is not None:
        return Reheating()
    return IndependentRuns()
