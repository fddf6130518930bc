"""Deciding when training has converged."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxanneal._runtime.arrays import Array


class Motion(NamedTuple):
    """What the test of convergence remembers between records.

    Small updates during a learning-rate warm-up do not count as convergence, so the change must have fallen from its
    peak. An optimiser may also gather gradients for some steps between updates, so a pause must outlast the earlier
    ones.

    Attributes:
        peak: the largest change per step so far.
        pause: the steps since the last change.
        longest: the longest pause that has ended.
        settled: whether training has converged.
    """

    peak: Array
    pause: Array
    longest: Array
    settled: Array

    @staticmethod
    def start(settled_before: Array | bool) -> "Motion":
        return Motion(jnp.where(settled_before, jnp.inf, jnp.zeros(())), jnp.int32(0), jnp.int32(0), jnp.array(False))

    def after(self, change: jax.Array, steps: jax.Array, tolerance: Array) -> "Motion":
        moved = change > 0
        peak = jnp.maximum(self.peak, change)
        pause = jnp.where(moved, 0, self.pause + steps).astype(jnp.int32)
        longest = jnp.where(moved, jnp.maximum(self.longest, self.pause + steps), self.longest).astype(jnp.int32)
        slowed = (change < tolerance) & ((peak >= tolerance) | (2 * change < peak))
        return Motion(peak, pause, longest, self.settled | (slowed & (moved | (pause > 2 * longest))))
