"""Spending a budget on runs."""

import contextlib
import dataclasses
import itertools
import math
import signal
import sys
import time
from collections.abc import Iterator

import jax
import numpy as np
from tqdm import tqdm

from jaxanneal._arrays import as_key
from jaxanneal.cli.methods import Method
from jaxanneal.io import Problem

_FIRST_SWEEPS, _GROWTH, _LONGEST_RUN, _ENDLESS = 64, 4, 2**22, 10**8


@dataclasses.dataclass
class Search:
    """The best solution so far, and the reasons to stop. `deadline` is on the `time.perf_counter` clock."""

    problem: Problem
    deadline: float | None
    target: float | None
    state: np.ndarray | None = None
    objective: float = math.nan
    sweeps: int = 0
    runs: int = 0
    interrupted: bool = False

    @property
    def sign(self) -> int:
        """Energy per unit of objective."""
        return 1 if self.problem.sense == "min" else -1

    def reaches(self, energy: float, tolerance: float) -> bool:
        return self.target is not None and energy <= self.sign * self.target + tolerance * abs(self.target)

    def reason(self) -> str | None:
        """Why the search must end, if it must."""
        if self.interrupted:
            return "interrupt"
        if self.reaches(self.sign * self.objective, 1e-12):
            return "target"
        return "time-limit" if self.deadline is not None and time.perf_counter() >= self.deadline else None

    def offer(self, states: np.ndarray, energies: np.ndarray) -> None:
        """Keep the best of a run. Where float32 cannot tell the leaders apart, float64 decides."""
        leaders = states[energies <= energies.min() + 1e-6 * abs(energies.min())]
        for state in {state.tobytes(): state for state in leaders}.values():
            objective = self.problem.objective(state)
            if self.state is None or self.sign * objective < self.sign * self.objective:
                self.state, self.objective = state, objective

    def run(self, method: Method, seed: int, sweeps: int | None, start: np.ndarray | None) -> None:
        """One run or, with a deadline, as many as fit."""
        key = as_key(seed)
        if start is not None:
            self.offer(start[None], np.zeros(1))
        length = sweeps or (method.sweeps if self.deadline is None else _FIRST_SWEEPS if method.cools else _ENDLESS)
        misled = math.inf  # the lowest float32 energy that seemed to reach the target and did not

        def stop(energy: float) -> bool:
            if clock is not None:
                clock.n = min(time.perf_counter() - began, clock.total)
                clock.set_postfix_str(f"best {self.sign * np.fmin(energy, self.sign * self.objective):.8g}")
            return self.reason() is not None or (energy < misled - 1e-6 * abs(energy) and self.reaches(energy, 1e-6))

        began = time.perf_counter()
        with self._catching_interrupts(), _clock(self.deadline) as clock:
            for index in itertools.count():
                run_began = time.perf_counter()
                result = method.run(
                    jax.random.fold_in(key, index) if index else key,
                    length,
                    start=start,
                    stop=stop,
                    progress=self.deadline is None and sys.stderr.isatty(),
                )
                self.offer(result.states, result.energies)
                made = result.sweeps
                self.runs, self.sweeps = self.runs + 1, self.sweeps + made
                if self.reason() or (self.deadline is None and made == length):
                    return
                if made < length:
                    misled = float(result.energies.min())
                elif method.cools and sweeps is None and self.deadline is not None:
                    now = time.perf_counter()
                    length = _next_length(length, (self.deadline - now) / (now - run_began), compiled=index > 0)

    @contextlib.contextmanager
    def _catching_interrupts(self) -> Iterator[None]:
        """The first Ctrl-C asks the search to end; a second one ends the program."""

        def interrupt(*_: object) -> None:
            self.interrupted = True
            signal.signal(signal.SIGINT, previous)

        previous = signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)


def _next_length(length: int, repeats_left: float, compiled: bool) -> int:
    """A longer run, but one that can finish cooling in the time that `repeats_left` more of the last would take."""
    if not compiled:  # the time of the first run is mostly compilation
        return length * _GROWTH if repeats_left > 0.5 else length
    room = 0.9 * repeats_left
    return int(np.clip(length * (_GROWTH if room > _GROWTH**2 else room), _FIRST_SWEEPS, _LONGEST_RUN))


def _clock(deadline: float | None) -> contextlib.AbstractContextManager[tqdm | None]:
    """On a terminal, one bar for all the runs before a deadline."""
    if deadline is None or not sys.stderr.isatty():
        return contextlib.nullcontext()
    return tqdm(
        total=max(deadline - time.perf_counter(), 0.01), bar_format="{l_bar}{bar}| {n:.1f}/{total:.1f} s{postfix}"
    )
