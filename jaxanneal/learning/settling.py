"""When training has come to rest."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxanneal._arrays import Array


class Motion(NamedTuple):
    """The largest change so far, the steps since the last one, and the longest pause that has ended.

    A small change is not enough to stop on: an optimiser may be warming up, or gathering gradients between updates.
    """

    peak: Array
    pause: Array
    longest: Array
    settled: Array

    @staticmethod
    def start(settled_before: Array | bool) -> "Motion":
        return Motion(jnp.where(settled_before, jnp.inf, jnp.zeros(())), jnp.int32(0), jnp.int32(0), jnp.array(False))

    def after(self, change: jax.Array, steps: jax.Array, tolerance: Array) -> "Motion":
        moved, peak = change > 0, jnp.maximum(self.peak, change)
        pause = jnp.where(moved, 0, self.pause + steps).astype(jnp.int32)
        longest = jnp.where(moved, jnp.maximum(self.longest, self.pause + steps), self.longest).astype(jnp.int32)
        slowed = (change < tolerance) & ((peak >= tolerance) | (2 * change < peak))
        return Motion(peak, pause, longest, self.settled | (slowed & (moved | (pause > 2 * longest))))
