"""The best solution so far, the reasons to stop, and what the terminal shows meanwhile."""

import contextlib
import dataclasses
import math
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxanneal._arrays import as_key
from jaxanneal.cli.methods import Method, Run
from jaxanneal.io import Problem


@dataclasses.dataclass
class Search:
    """`deadline` is on the `time.perf_counter` clock. `shown` is the run for a picture: the best from random starts."""

    problem: Problem
    seed: int
    deadline: float | None
    target: float | None
    state: np.ndarray | None = None
    objective: float = math.nan
    shown: Run | None = None
    sweeps: int = 0
    runs: int = 0
    interrupted: bool = False
    _misled: float = math.inf  # the lowest float32 energy that seemed to reach the target and did not
    _clock: Any = None

    @property
    def sign(self) -> int:
        """Energy per unit of objective."""
        return 1 if self.problem.sense == "min" else -1

    @property
    def seconds_left(self) -> float:
        return math.inf if self.deadline is None else self.deadline - time.perf_counter()

    def reason(self) -> str | None:
        """Why the search must end, if it must."""
        if self.interrupted:
            return "interrupt"
        if self._reaches(self.sign * self.objective, 1e-12):
            return "target"
        return "time-limit" if self.seconds_left <= 0 else None

    def offer(self, state: np.ndarray) -> float:
        """Keep `state` if it is the best. Returns its energy in float64."""
        objective = self.problem.objective(state)
        if self.state is None or self.sign * objective < self.sign * self.objective:
            self.state, self.objective = state, objective
        return self.sign * objective

    def attempt(self, method: Method, sweeps: int, **options: Any) -> Run:
        """One run, which is cut short only for a `reason`."""
        while True:
            key = jax.random.fold_in(as_key(self.seed), self.runs) if self.runs else as_key(self.seed)
            progress = self.deadline is None and sys.stderr.isatty()
            run = method.run(key, sweeps, stop=self._stop, progress=progress, **options)
            self.runs, self.sweeps = self.runs + 1, self.sweeps + run.sweeps
            for state in {state.tobytes(): state for state in run.states[leaders(run)]}.values():
                self.offer(state)
            if options.get("start") is None and (self.shown is None or run.energies.min() < self.shown.energies.min()):
                self.shown = run
            if self.reason() or run.sweeps == sweeps:
                return run
            self._misled = min(self._misled, float(run.energies.min()))

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Before a deadline, a terminal gets one bar. The first Ctrl-C ends the search, and a second the program."""

        def interrupt(*_: object) -> None:
            self.interrupted = True
            signal.signal(signal.SIGINT, previous)

        with contextlib.ExitStack() as stack:
            previous = signal.signal(signal.SIGINT, interrupt)
            stack.callback(signal.signal, signal.SIGINT, previous)
            if self.deadline is not None and sys.stderr.isatty():
                from tqdm import tqdm  # slow to import

                layout = "{l_bar}{bar}| {n:.1f}/{total:.1f} s{postfix}"
                self._clock = stack.enter_context(tqdm(total=max(self.seconds_left, 0.01), bar_format=layout))
            yield

    def _reaches(self, energy: float, tolerance: float) -> bool:
        return self.target is not None and energy <= self.sign * self.target + tolerance * abs(self.target)

    def _stop(self, energy: float) -> bool:
        if self._clock is not None:
            self._clock.n = max(self._clock.total - max(self.seconds_left, 0), 0)
            self._clock.set_postfix_str(f"best {self.sign * np.fmin(energy, self.sign * self.objective):.8g}")
        return self.reason() is not None or (energy < self._misled - 1e-6 * abs(energy) and self._reaches(energy, 1e-6))


def leaders(run: Run) -> np.ndarray:
    """The replicas that float32 cannot tell from the best."""
    return np.flatnonzero(run.energies <= run.energies.min() + 1e-6 * abs(run.energies.min()))
