"""When a search ends: its clock, and its reasons to stop.

In a job of several processes, each searches on its own devices, and at the end all take the best answer. Nothing is
exchanged during the search but a note that one process has a reason to stop.
"""

import contextlib
import dataclasses
import itertools
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator

import jax
import numpy as np

from jaxanneal._runtime import unstable
from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.compiling import seconds_compiling
from jaxanneal.solving.incumbent import FLOAT32, Incumbent

_CALLS = itertools.count()  # every process makes the same calls, so this names a call in all of them
_LOOK_EVERY = 0.05  # seconds between two looks for a note
_REASONS = "schedule", "time-limit", "target", "optimum", "interrupt"  # the later ones are the more important
_SHARED = _REASONS[2:]
_SLOW_CHUNK = 0.2  # seconds in a chunk, from which the search ends at the chunk that is nearest to the deadline


@dataclasses.dataclass
class ProcessGroup:
    """This process's link to the others, for one call of `solve`."""

    name: str = dataclasses.field(default_factory=lambda: f"jaxanneal/solve/{next(_CALLS)}")
    reason: str | None = None
    looked: float = 0.0

    def agreed_reason(self, own: str | None) -> str | None:
        """Tell the others of this process's `own` reason to stop or, if it has none, return one of theirs."""
        if self.reason is None and own in _SHARED:
            self.reason = own
            unstable.post(self.name, own)
        elif self.reason is None and time.perf_counter() > self.looked + _LOOK_EVERY:
            self.reason = unstable.posted(self.name)
            self.looked = time.perf_counter()
        return own or self.reason

    def gather(self, state: PyTree, energy: float, reason: str | None) -> tuple[list[tuple[PyTree, float]], str | None]:
        """Every process's best state and its energy, in the order of the processes, and the reason that they share."""
        summary = np.array([energy, _REASONS.index(reason or "schedule")], float)
        # JAX would narrow 64-bit numbers on the way, so all travel as bytes.
        sent = state, summary
        received = unstable.gather_from_processes(
            jax.tree.map(lambda leaf: np.frombuffer(np.asarray(leaf).tobytes(), np.uint8), sent)
        )
        states, summaries = jax.tree.map(
            lambda own, rows: rows.view(own.dtype).reshape(len(rows), *own.shape), sent, received
        )
        found = [
            (jax.tree.map(lambda leaf, row=row: leaf[row], states), float(energy))
            for row, energy in enumerate(summaries[:, 0])
        ]
        shared = _REASONS[int(summaries[:, 1].max())]
        return found, None if shared == "schedule" else shared


@dataclasses.dataclass
class Clock:
    """The `deadline` on the clock of `time.perf_counter`, and the `time_limit` that it came from. Both may be None."""

    deadline: float | None = None
    time_limit: float | None = None
    _margin: float = 0.0  # half the time of a slow chunk
    _last_chunk: float = math.inf

    @property
    def seconds_left(self) -> float:
        return math.inf if self.deadline is None else self.deadline - time.perf_counter()

    @property
    def has_run_out(self) -> bool:
        return self.seconds_left <= self._margin

    def part(self, share: float) -> "Clock":
        """A clock for this share of the time limit, from now on. It stands still during compilation."""
        if self.time_limit is None:
            return Clock()
        seconds = min(share * self.time_limit, self.seconds_left)
        return _Part(time.perf_counter() + seconds, seconds, whole=self)

    def begin_run(self) -> None:
        """The first chunk of a run is not timed, since it may include compilation."""
        self._last_chunk = math.inf

    def end_chunk(self) -> None:
        now = time.perf_counter()
        seconds = now - self._last_chunk
        self._last_chunk = now
        self._margin = seconds / 2 if seconds > _SLOW_CHUNK else 0.0


@dataclasses.dataclass(kw_only=True)
class _Part(Clock):
    whole: Clock
    compiled_before: float = dataclasses.field(default_factory=seconds_compiling)

    @property
    def seconds_left(self) -> float:
        return min(super().seconds_left + seconds_compiling() - self.compiled_before, self.whole.seconds_left)


@dataclasses.dataclass
class Stopping:
    """The reasons for which a search ends.

    Attributes:
        target: an energy that is good enough.
        outer: gives the reason of a search that this one is a part of.
        group: the other processes of the job, if they search too.
    """

    best: Incumbent
    clock: Clock
    target: float | None = None
    outer: Callable[[], str | None] = lambda: None
    group: ProcessGroup | None = None
    interrupted: bool = False
    _agreed: list[str | None] = dataclasses.field(default_factory=list)  # the processes' final reason
    _false_arrival: float = math.inf  # the lowest float32 energy that seemed to reach the target, and did not

    def reason(self) -> str | None:
        if self._agreed:
            return self._agreed[0]
        return self._own_reason() if self.group is None else self.group.agreed_reason(self._own_reason())

    def seems_to_arrive(self, energy: float) -> bool:
        """Whether a driver's energy in float32 may have reached the target or the model's floor."""
        arrives = self._reaches_target(energy, FLOAT32) or energy <= self.best.floor
        return arrives and energy < self._false_arrival - FLOAT32 * abs(energy)

    def note_false_arrival(self, energy: float) -> None:
        """In float64, that energy has not arrived. Only a lower one will stop a run again."""
        self._false_arrival = min(self._false_arrival, energy)

    def agree_with_the_group(self) -> None:
        """Take the best state that any process has found. Ties go to the first process, so all take the same."""
        if self.group is not None:
            found, reason = self.group.gather(self.best.state, self.best.energy, self.reason())
            self.best.on_improvement = self.best.state = None
            for state, energy in found:
                self.best.offer(state, energy)
            self._agreed.append(reason)

    @contextlib.contextmanager
    def on_ctrl_c(self, can_answer: Callable[[], bool]) -> Iterator[None]:
        """Let Ctrl-C end the search, once it `can_answer`. A second Ctrl-C goes to the usual handler."""

        def interrupt(*_: object) -> None:
            if not can_answer():
                raise KeyboardInterrupt
            self.interrupted = True
            signal.signal(signal.SIGINT, previous)

        with contextlib.ExitStack() as stack:
            previous = signal.getsignal(signal.SIGINT)
            if threading.current_thread() is threading.main_thread() and previous is not None:
                stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt))
            yield

    def _own_reason(self) -> str | None:
        if reason := self.outer():
            return reason
        if self.interrupted:
            return "interrupt"
        if self.best.feasible and self._reaches_target(self.best.energy, 1e-12):
            return "target"
        if self.best.is_optimal:
            return "optimum"
        return "time-limit" if self.clock.has_run_out else None

    def _reaches_target(self, energy: float, tolerance: float) -> bool:
        return self.target is not None and energy <= self.target + tolerance * abs(self.target)
