"""The best state so far, and the reasons to stop."""

import contextlib
import dataclasses
import math
import operator
import signal
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxanneal._arrays import PyTree
from jaxanneal.solving.methods import Method, Run
from jaxanneal.solving.task import Task

if TYPE_CHECKING:
    from tqdm import tqdm

_SLOW_CHUNK = 0.5  # seconds


@dataclasses.dataclass
class Search:
    """One call of `solve`, in energies.

    `deadline` is on the `time.perf_counter` clock. `sign` is the energy per unit of objective. `shown` is the
    best run from random starts.
    """

    task: Task
    key: jax.Array
    deadline: float | None
    target: float | None
    progress: bool
    sign: int = 1
    state: PyTree = None
    energy: float = math.nan
    feasible: bool = False
    shown: Run | None = None
    sweeps: int = 0
    runs: int = 0
    prepared: bool = False
    interrupted: bool = False
    violated: tuple[int, ...] = ()
    _misled: float = math.inf  # the lowest float32 energy that seemed to reach the target and did not
    _margin: float = 0.0  # half of a slow chunk, so that the search ends at the one nearest to the deadline
    _checked: float = math.inf
    _clock: "tqdm | None" = None

    @property
    def seconds_left(self) -> float:
        return math.inf if self.deadline is None else self.deadline - time.perf_counter()

    def reason(self) -> str | None:
        """Why the search must end, if it must."""
        if self.interrupted:
            return "interrupt"
        if self.feasible and self._reaches(self.energy, 1e-12):
            return "target"
        if self.feasible and self.energy <= self.task.floor:
            return "optimum"
        return "time-limit" if self.seconds_left <= self._margin else None

    def offer(self, state: PyTree, rough: float = math.nan) -> float:
        """Keep `state` if it is the best, by feasibility, violated rows and energy. Returns its energy in float64."""
        energy = self.task.energy(state, rough)
        feasible = bool(self.task.feasible(state, np.array(energy)))
        violated = () if feasible else self.task.violated(state)
        if self.state is None or (not feasible, len(violated), energy) < (
            not self.feasible,
            len(self.violated),
            self.energy,
        ):
            self.state, self.energy, self.feasible, self.violated = state, energy, feasible, violated
        return energy

    def offer_best(self, states: PyTree, energies: np.ndarray) -> None:
        """Offer those of some states that may be the best."""
        feasible = self.task.feasible(states, energies)
        rows = (
            leaders(np.where(feasible, energies, np.inf)) if feasible.any() else self._least_violating(states, energies)
        )
        distinct = {b"".join(leaf[row].tobytes() for leaf in jax.tree.leaves(states)): row for row in rows}
        for row in distinct.values():
            self.offer(jax.tree.map(lambda leaf, row=row: leaf[row].copy(), states), float(energies[row]))

    def begin(self, start: PyTree, replicas: int) -> PyTree:
        """From now on there is something to lose. Offers the user's start, and returns it for each replica."""
        self.prepared = True
        if start is None:
            return None
        states, energies = self.task.place(start)
        self.offer_best(states, energies)
        return jax.tree.map(lambda leaf: leaf[np.arange(replicas) % len(leaf)], states)

    def attempt(self, method: Method, sweeps: int, **options: Any) -> Run:
        """One run, which is cut short only for a `reason`."""
        while True:
            run = self.make_run(method, sweeps, **options)
            if self.reason() or run.sweeps == sweeps:
                return run
            self._misled = min(self._misled, float(run.energies.min()))

    def make_run(self, method: Method, sweeps: int, **options: Any) -> Run:
        key = jax.random.fold_in(self.key, self.runs) if self.runs else self.key
        self._checked = math.inf  # the first chunk may include compilation
        run = method.run(key, sweeps, stop=self._stop, progress=self.progress and self.deadline is None, **options)
        self.runs, self.sweeps = self.runs + 1, self.sweeps + run.sweeps
        self.offer_best(run.states, run.energies)
        if options.get("start") is None and (self.shown is None or run.energies.min() < self.shown.energies.min()):
            self.shown = run
        return run

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """A deadline gets one bar. The first Ctrl-C ends the search, and a second goes to the usual handler."""

        def interrupt(*_: object) -> None:
            if not self.prepared:  # there is nothing to lose yet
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
                self._clock = stack.enter_context(tqdm(total=max(self.seconds_left, 0.01), bar_format=layout))
            yield

    def _least_violating(self, states: PyTree, energies: np.ndarray) -> np.ndarray:
        counts = [
            len(self.task.violated(jax.tree.map(operator.itemgetter(row), states))) for row in range(len(energies))
        ]
        return np.lexsort((energies, np.array(counts)))[:1]

    def _reaches(self, energy: float, tolerance: float) -> bool:
        return self.target is not None and energy <= self.target + tolerance * abs(self.target)

    def _stop(self, energy: float) -> bool:
        took, self._checked = time.perf_counter() - self._checked, time.perf_counter()
        self._margin = took / 2 if took > _SLOW_CHUNK else 0.0
        if self._clock is not None:
            self._clock.n = max(self._clock.total - max(self.seconds_left, 0), 0)
            self._clock.set_postfix_str(f"best {self.sign * np.fmin(energy, self.energy):.8g}")
        arrived = self._reaches(energy, 1e-6) or energy <= self.task.floor
        return self.reason() is not None or (arrived and energy < self._misled - 1e-6 * abs(energy))


def leaders(energies: np.ndarray) -> np.ndarray:
    """The replicas that float32 cannot tell from the best."""
    return np.flatnonzero(energies <= energies.min() + 1e-6 * abs(energies.min()))
