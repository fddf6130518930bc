"""`solve` in a job of several processes. Each searches on its own devices, and at the end all take the best answer.

Nothing is exchanged during the search but a note that one process has a reason to stop.
"""

import dataclasses
import itertools
import time

import jax
import numpy as np

from jaxanneal._runtime import unstable
from jaxanneal._runtime.arrays import PyTree

_CALLS = itertools.count()  # every process makes the same calls, so this names a call in all of them
_LOOK_EVERY = 0.05  # seconds between two looks for a note
_REASONS = "schedule", "time-limit", "target", "optimum", "interrupt"  # the later ones are the more important
_SHARED = _REASONS[2:]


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
