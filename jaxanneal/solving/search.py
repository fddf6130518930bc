"""The state of one call of `solve`: the best state so far, the clock, and the reasons to stop."""

import contextlib
import dataclasses
import math
import operator
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.host import fold_in
from jaxanneal.drivers.loop import Paced, Stop
from jaxanneal.solving.hosts import Team
from jaxanneal.solving.methods import Method, Plan, Run
from jaxanneal.solving.task import Task

if TYPE_CHECKING:
    from tqdm import tqdm

_CHUNK_SECONDS = 0.1  # between two looks at the deadline
_SLOW_CHUNK = 0.2  # seconds in a chunk, from which the search ends at the chunk that is nearest to the deadline
_FLOAT32 = 1e-6  # the relative difference below which float32 cannot tell two energies apart


class Request(NamedTuple):
    """What the user asked `solve` for. `sweeps` and `replicas` are None where the choice is left to the strategy."""

    method: str
    sweeps: int | None
    replicas: int | None

    @property
    def anneals(self) -> bool:
        return self.method in ("auto", "anneal")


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

    >>> import jaxanneal as ja
    >>> class UntilGood(ja.solving.Strategy):
    ...     def plans(self, search):
    ...         while search.state is None or search.energy > -84:
    ...             yield ja.solving.Plan(sweeps=100)
    >>> ja.solve(0, ja.maxcut(1, graph=ja.graphs.lattice((7, 7))), strategy=UntilGood()).objective
    -84.0
    """

    task: Task
    request: Request
    key: jax.Array
    deadline: float | None
    target: float | None
    progress: bool
    sign: int = 1  # the energy for each unit of the objective, for the progress bar
    time_limit: float | None = None
    on_improvement: Callable[["Search"], None] | None = None
    archive: Callable[[Run], object] | None = None  # is given every run
    outer: "Search | None" = None  # the search that this one is a part of, and whose reasons to end it shares
    team: Team | None = None  # the other processes of the job, if they search too
    method: Method = dataclasses.field(init=False)
    interrupted: bool = False
    proven: bool = False  # whether `state` is known to be the optimum
    proof: str = "enumeration"  # how, if so
    start: PyTree = None
    state: PyTree = None
    energy: float = math.nan
    feasible: bool = False
    violated: tuple[int, ...] = ()
    runs: int = 0
    sweeps: int = 0
    rate: float = 0.0
    best_fresh_run: Run | None = None  # among those from random states
    last_run: Run | None = None
    _final_reason: list[str | None] = dataclasses.field(default_factory=list)  # once the processes have agreed on it
    _began: bool = False
    _false_arrival: float = math.inf  # the lowest float32 energy that seemed to reach the target, and did not
    _stopped_run: bool = False  # whether `_stop` ended the latest run
    _margin: float = 0.0  # half the time of a slow chunk
    _last_check: float = math.inf
    _bar: "tqdm | None" = None

    @property
    def seconds_left(self) -> float:
        """The time until the deadline, which is inf if there is no time limit."""
        return math.inf if self.deadline is None else self.deadline - time.perf_counter()

    def sweeps_in(self, seconds: float) -> float:
        """How many sweeps fit in so many seconds. Before the first run, the answer is inf."""
        return seconds * self.rate if self.rate else math.inf

    def seconds_for(self, sweeps: int) -> float:
        """How long so many sweeps take. Before the first run, the answer is 0."""
        return sweeps / self.rate if self.rate else 0.0

    def reason(self) -> str | None:
        """Why the search must end now, or None if it may go on."""
        if self._final_reason:
            return self._final_reason[0]
        return self._own_reason() if self.team is None else self.team.agreed_reason(self._own_reason())

    def join_the_team(self) -> None:
        """Take the best state that any process has found. Ties go to the first process, so all take the same."""
        if self.team is not None:
            found, reason = self.team.gather(self.state, self.energy, self.reason())
            self.on_improvement = None
            self.state = None
            for state, energy in found:
                self.offer(state, energy)
            self._final_reason.append(reason)

    def _own_reason(self) -> str | None:
        if self.outer is not None and (reason := self.outer.reason()):
            return reason
        if self.interrupted:
            return "interrupt"
        if self.feasible and self._reaches_target(self.energy, 1e-12):
            return "target"
        if self.feasible and (self.proven or self.energy <= self.task.floor) and self.task.can_prove:
            return "optimum"
        return "time-limit" if self.seconds_left <= self._margin else None

    def offer(self, state: PyTree, rough: float = math.nan) -> float:
        """Keep `state` if it is the best so far, and return its energy in float64.

        A feasible state is better than any other. Then fewer violated rows count, and then the energy.
        `rough` is the kernel's own figure for the energy, which is used only if there is no better.
        """
        energy = self.task.energy(state, rough)
        feasible = bool(self.task.feasible(state, np.array(float(energy))))
        violated = () if feasible else self.task.violated(state)
        rank = not feasible, len(violated), energy
        if self.state is None or rank < (not self.feasible, len(self.violated), self.energy):
            self.state = state
            self.energy = energy
            self.feasible = feasible
            self.violated = violated
            self._began = True
            if self.on_improvement is not None:
                self.on_improvement(self)
        return energy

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

    def begin(self, method: Method, start: PyTree) -> None:
        """Set the method, and offer the user's start. After this call, Ctrl-C returns the best state so far."""
        self.method = method
        self._began = True
        if self.time_limit is not None:
            method.fit_within(self.time_limit)
        if (first := method.first_states(start)) is not None:
            self._offer_best(*first)
            if start is not None and self.feasible and not self.reason():
                self.offer(self.task.polished(self.state), self.energy)
            if start is not None:
                self.start = jax.tree.map(lambda leaf: leaf[np.arange(method.replicas) % len(leaf)], first[0])

    def make_run(self, plan: Plan) -> Run:
        """Make the planned run and offer its best states. The run is cut short only if there is a `reason`."""
        while True:
            run = self._try_run(plan)
            if not self._stopped_run or run.sweeps == plan.sweeps or self.reason():
                return run
            # In float32 the run seemed to have reached the target or the floor. In float64 it has not.
            self._false_arrival = min(self._false_arrival, float(run.energies.min()))

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Show one bar for a time limit, and let Ctrl-C end the search. A second Ctrl-C goes to the usual handler."""

        def interrupt(*_: object) -> None:
            if not self._began:  # there is no answer to return yet
                raise KeyboardInterrupt
            self.interrupted = True
            signal.signal(signal.SIGINT, previous)

        with contextlib.ExitStack() as stack:
            previous = signal.getsignal(signal.SIGINT)
            if threading.current_thread() is threading.main_thread() and previous is not None:
                stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt))
            if self.deadline is not None and self.progress:
                from tqdm.auto import tqdm  # slow to import

                layout = "{l_bar}{bar}| {n:.1f}/{total:.1f} s{postfix}"
                self._bar = stack.enter_context(tqdm(total=max(self.seconds_left, 0.01), bar_format=layout))
            yield

    def _try_run(self, plan: Plan) -> Run:
        began = time.perf_counter()
        key = fold_in(self.key, self.runs) if self.runs else self.key
        self._last_check = math.inf  # the first chunk may include compilation
        self._stopped_run = False
        run = self.method.run(key, plan, self._paced_stop(), self.progress and self.deadline is None)
        self._offer_best(run.states, run.energies)
        if self.archive is not None:
            self.archive(run)
        self.runs += 1
        self.sweeps += run.sweeps
        self.rate = max(self.rate, run.sweeps / (time.perf_counter() - began))
        self.last_run = run
        best = self.best_fresh_run
        if plan.start is None and (best is None or run.energies.min() < best.energies.min()):
            self.best_fresh_run = run
        return run

    def _offer_best(self, states: PyTree, energies: np.ndarray) -> None:
        """Offer each distinct state that may be the best of `states`."""
        feasible = self.task.feasible(states, energies)
        if feasible.any():
            rows = leaders(np.where(feasible, energies, np.inf))
        else:
            rows = self._least_violating(states, energies)
        distinct = {b"".join(leaf[row].tobytes() for leaf in jax.tree.leaves(states)): row for row in rows}
        for row in distinct.values():
            state = jax.tree.map(lambda leaf, row=row: leaf[row].copy(), states)
            self.offer(state, float(energies[row]))
            if not feasible.any():
                self.offer(self.task.repaired(state, self.reason), float(energies[row]))

    def _least_violating(self, states: PyTree, energies: np.ndarray) -> np.ndarray:
        each = (jax.tree.map(operator.itemgetter(row), states) for row in range(len(energies)))
        counts = np.array([len(self.task.violated(state)) for state in each])
        return np.lexsort((energies, counts))[:1]

    def _reaches_target(self, energy: float, tolerance: float) -> bool:
        return self.target is not None and energy <= self.target + tolerance * abs(self.target)

    def _paced_stop(self) -> Stop:
        """Without a deadline the chunks have fixed lengths, so that the result does not depend on the clock."""
        return self._stop if self.deadline is None else Paced(self._stop, _CHUNK_SECONDS)

    def _stop(self, energy: float) -> bool:
        """Whether to end the run. A driver calls this after each chunk, with its best energy in float32."""
        now = time.perf_counter()
        chunk_seconds = now - self._last_check
        self._last_check = now
        self._margin = chunk_seconds / 2 if chunk_seconds > _SLOW_CHUNK else 0.0
        if self._bar is not None:
            self._bar.n = max(self._bar.total - max(self.seconds_left, 0), 0)
            self._bar.set_postfix_str(f"best {self.sign * np.fmin(energy, self.energy):.8g}")
        arrived = self._reaches_target(energy, _FLOAT32) or energy <= self.task.floor
        is_new = energy < self._false_arrival - _FLOAT32 * abs(energy)
        self._stopped_run = self.reason() is not None or (arrived and is_new)
        return self._stopped_run


def leaders(energies: np.ndarray) -> np.ndarray:
    """The replicas that float32 cannot tell from the best."""
    return np.flatnonzero(energies <= energies.min() + _FLOAT32 * abs(energies.min()))
