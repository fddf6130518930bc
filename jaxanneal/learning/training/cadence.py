"""When a run makes its records, if they can change it: with `validation`, or under the default optimiser.

They depend only on the number of steps so far. So a run that is resumed scores the same machines as an unbroken one.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxanneal._runtime.arrays import namespace

FIRST_GAP = 10  # steps between the first records
COSTLY_GAP = 4 * FIRST_GAP  # the same where a record costs as much as tens of steps, and nothing is validated
_DOUBLINGS = 16 * FIRST_GAP * 2 ** np.arange(24)  # the steps at which the gap doubles, so 8 records for each doubling


class Cadence(NamedTuple):
    """A record `every` so many steps or, for None, at gaps that grow with the run, and are at least `least`."""

    every: int | None
    least: int = FIRST_GAP

    def gap(self, step: Any) -> Any:
        """The steps between two records, from `step` on."""
        xp = namespace(step)
        return self.every or xp.maximum(
            FIRST_GAP << xp.sum(xp.asarray(step) >= _DOUBLINGS.astype(np.int32)), self.least
        )

    def is_due(self, step: Any) -> Any:
        return step % self.gap(step) == 0

    def after(self, step: Any) -> Any:
        """The first record after `step`."""
        return step - step % self.gap(step) + self.gap(step)

    def count(self, steps: int) -> int:
        """The records in a fresh run of so many `steps`, with one at its end. A resumed run has at most one more."""
        if self.every is not None:
            return -(-steps // self.every)
        step = count = 0
        while step < steps:
            step = int(self.after(step))
            count += 1
        return count
