"""One call of `solve`, as a strategy sees it."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.host import fold_in
from jaxanneal._runtime.pytrees import alias
from jaxanneal.drivers.loop import Paced
from jaxanneal.solving.methods import Method, Plan, Run
from jaxanneal.solving.stopping import Clock, Stopping

_CHUNK_SECONDS = 0.1  # between two looks at the deadline


class Request(NamedTuple):
    """What the user asked `solve` for. `sweeps` and `replicas` are None where the choice is left to the strategy."""

    method: str
    sweeps: int | None
    replicas: int | None

    @property
    def anneals(self) -> bool:
        return self.method in ("auto", "anneal")


@dataclasses.dataclass
class RunLog:
    """The runs so far. `archive` is given each one."""

    archive: Callable[[Run], object] | None = None
    runs: int = 0
    sweeps: int = 0
    rate: float = 0.0
    best_fresh: Run | None = None  # among those from random states
    last: Run | None = None

    def add(self, run: Run, is_fresh: bool, began: float) -> None:
        if self.archive is not None:
            self.archive(run)
        self.runs += 1
        self.sweeps += run.sweeps
        self.rate = max(self.rate, run.sweeps / (time.perf_counter() - began))
        self.last = run
        if is_fresh and (self.best_fresh is None or run.energies.min() < self.best_fresh.energies.min()):
            self.best_fresh = run


@contextlib.contextmanager
def time_bar(clock: Clock, sign: int) -> Iterator[Callable[[float], None]]:
    """One bar for a whole time limit. Gives `show(best energy)`; `sign` turns that into the objective."""
    from tqdm.auto import tqdm  # slow to import

    def show(energy: float) -> None:
        bar.n = max(bar.total - max(clock.seconds_left, 0), 0)
        bar.set_postfix_str(f"best {sign * energy:.8g}")

    with tqdm(total=max(clock.seconds_left, 0.01), bar_format="{l_bar}{bar}| {n:.1f}/{total:.1f} s{postfix}") as bar:
        yield show


@dataclasses.dataclass
class Search:
    """One call of `solve`, as its strategy sees it. All values are energies, so lower is better.

    A strategy reads these attributes, and may call the members below.

    Attributes:
        task: the problem after presolve, with its `model`, `kernel`, `clamp` and `recombination`.
        request: the `method`, `sweeps` and `replicas` that the user gave.
        deadline: when to stop, on the clock of `time.perf_counter`. None if there is no time limit.
        time_limit: the user's, in seconds, or None.
        method: what makes the runs, with its `replicas`, `default_sweeps` and `shortest` run.
        start: the user's start for each replica, or None.
        state, energy, feasible: the best state so far. `state` is None until there is one.
        runs, sweeps: how many have been made.
        rate: the most sweeps per second that any run has made. So it leaves out compilation once there are two runs.
        key: the call's, from which each run takes its own.
        stopping, log: the best state, the clock and the reasons to stop; and the record of the runs.
        progress: True for a bar in each run, or a function that shows the best energy.
        penalties: the rows that were found in a QUBO, in words, or None.

    >>> import jaxanneal as ja
    >>> class UntilGood(ja.solving.Strategy):
    ...     def plans(self, search):
    ...         while search.state is None or search.energy > -84:
    ...             yield ja.solving.Plan(sweeps=100)
    >>> ja.solve(0, ja.maxcut(1, graph=ja.graphs.lattice((7, 7))), strategy=UntilGood()).objective
    -84.0
    """

    request: Request
    key: jax.Array
    stopping: Stopping
    log: RunLog = dataclasses.field(default_factory=RunLog)
    progress: bool | Callable[[float], None] = False
    method: Method = dataclasses.field(init=False)
    start: PyTree = None
    penalties: str | None = None

    best = alias("stopping.best")
    clock = alias("stopping.clock")
    task = alias("best.task")
    state = alias("best.state")
    energy = alias("best.energy")
    feasible = alias("best.feasible")
    violated = alias("best.violated")
    deadline = alias("clock.deadline")
    time_limit = alias("clock.time_limit")
    runs = alias("log.runs")
    sweeps = alias("log.sweeps")
    rate = alias("log.rate")

    @property
    def seconds_left(self) -> float:
        """The time until the deadline, which is inf if there is no time limit."""
        return self.clock.seconds_left

    def sweeps_in(self, seconds: float) -> float:
        """How many sweeps fit in so many seconds. Before the first run, the answer is inf."""
        return seconds * self.rate if self.rate else math.inf

    def seconds_for(self, sweeps: int) -> float:
        """How long so many sweeps take. Before the first run, the answer is 0."""
        return sweeps / self.rate if self.rate else 0.0

    def reason(self) -> str | None:
        """Why the search must end now, or None if it may go on."""
        return self.stopping.reason()

    def offer(self, state: PyTree, rough: float = math.nan) -> float:
        """Keep `state` if it is the best so far, and return its energy in float64.

        A feasible state is better than any other. Then fewer violated rows count, and then the energy.
        `rough` is the kernel's own figure for the energy, which is used only if there is no better.
        """
        return self.best.offer(state, rough)

    def recombine(self, states: np.ndarray) -> np.ndarray:
        """Merge `states` [k, n] by the model's recombination. The result is offered and returned."""
        if self.task.recombination is None:
            raise TypeError(f"{self.task.model!r} has no recombination; see ja.solving.default_recombination")
        merged = self.task.recombination.merge_all(states, self.reason)
        self.offer(merged)
        return merged

    def offer_first_answers(self, start: PyTree) -> None:
        """Offer states that cost little to build, unless the user has given a start, a method or a kernel."""
        if start is None and self.request.method == "auto":
            for state in self.task.first_answers(self.reason):
                self.offer(state)

    def can_answer(self) -> bool:
        """Whether an interrupted search would have a state to return, now or after one chunk."""
        return self.state is not None or hasattr(self, "method")

    def begin(self, method: Method, start: PyTree) -> None:
        """Set the method, and offer the user's start."""
        self.method = method
        if self.time_limit is not None:
            method.fit_within(self.time_limit)
        if (first := method.first_states(start)) is not None:
            self.best.offer_best_of(*first, self.reason)
            if start is not None and self.feasible and not self.reason():
                self.offer(self.task.polished(self.state), self.energy)
            if start is not None:
                self.start = jax.tree.map(lambda leaf: leaf[np.arange(method.replicas) % len(leaf)], first[0])

    def make_run(self, plan: Plan) -> Run:
        """Make the planned run and offer its best states. The run is cut short only if there is a `reason`."""
        while True:
            run, was_stopped = self._try_run(plan)
            if not was_stopped or run.sweeps == plan.sweeps or self.reason():
                return run
            self.stopping.note_false_arrival(float(run.energies.min()))

    def _try_run(self, plan: Plan) -> tuple[Run, bool]:
        was_stopped = False

        def stop(energy: float) -> bool:
            nonlocal was_stopped
            was_stopped = self._stop(energy)
            return was_stopped

        began = time.perf_counter()
        key = fold_in(self.key, self.runs) if self.runs else self.key
        self.clock.begin_run()
        # Without a deadline the chunks have fixed lengths, so that the result does not depend on the clock.
        paced = stop if self.deadline is None else Paced(stop, _CHUNK_SECONDS, lambda: self.seconds_left)
        run = self.method.run(key, plan, paced, self.progress is True)
        self.best.offer_best_of(run.states, run.energies, self.reason)
        self.log.add(run, plan.start is None, began)
        return run, was_stopped

    def _stop(self, energy: float) -> bool:
        """Whether to end the run. A driver calls this after each chunk, with its best energy in float32."""
        self.clock.end_chunk()
        if callable(self.progress):
            self.progress(np.fmin(energy, self.energy))
        return self.reason() is not None or self.stopping.seems_to_arrive(energy)
