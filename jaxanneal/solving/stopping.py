"""When a search ends: its clock, and its reasons to stop."""

import contextlib
import dataclasses
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator

from jaxanneal.solving.hosts import ProcessGroup
from jaxanneal.solving.incumbent import FLOAT32, Incumbent

_SLOW_CHUNK = 0.2  # seconds in a chunk, from which the search ends at the chunk that is nearest to the deadline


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

    def begin_run(self) -> None:
        """The first chunk of a run is not timed, since it may include compilation."""
        self._last_chunk = math.inf

    def end_chunk(self) -> None:
        now = time.perf_counter()
        seconds = now - self._last_chunk
        self._last_chunk = now
        self._margin = seconds / 2 if seconds > _SLOW_CHUNK else 0.0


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
        arrives = self._reaches_target(energy, FLOAT32) or energy <= self.best.task.floor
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
