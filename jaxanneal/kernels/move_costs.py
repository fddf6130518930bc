"""Robust summaries of the costs of moves, from which kernels choose their temperatures."""

import jax
import jax.numpy as jnp

from jaxanneal._runtime.arrays import Array, PyTree, namespace

SCORCHING = 1e18  # as good as infinite, but leaves the user's arithmetic finite
_OUTLIERS = 0.05  # the share of the highest costs that is capped, so that a few penalties do not set the hot end
_LOW_SHARE = 0.2  # the share of the lowest costs whose mean sets the cold end


def typical_and_low(costs: Array, inflated: int = 0) -> tuple[jax.Array, jax.Array]:
    """A typical cost and a low cost, among the positive `costs`. If there are none, both are 1.

    The typical cost is the mean after capping the highest 5%, or at least the highest `inflated`. The low cost is the
    mean of the lowest 20%.
    """
    xp = namespace(costs)
    costs = xp.sort(xp.append(costs, xp.where(xp.any(costs > 0), 0, 1)))[::-1]
    count = xp.sum(costs > 0)
    rank = xp.arange(len(costs))
    outliers = xp.minimum(xp.maximum(inflated, (_OUTLIERS * count).astype(int)), count // 2)
    typical = xp.mean(xp.minimum(costs, costs[outliers]), where=rank < count)
    return typical, xp.mean(costs, where=(rank < count) & (rank + 1 >= (1 - _LOW_SHARE) * count))


def costs_per_entry(energy: jax.Array, position: PyTree) -> jax.Array:
    """The typical cost of changing one entry of a state, estimated from each pair of neighbouring replicas.

    If two replicas differ in k entries, those changes add up with random signs, to about sqrt(k) times one change.
    """
    differing = count_changes(position, jax.tree.map(lambda leaf: jnp.roll(leaf, 1, -1), position))
    return without_runaways(abs(energy - jnp.roll(energy, 1)) / jnp.sqrt(differing))


def count_changes(new: PyTree, old: PyTree) -> jax.Array:
    """The number of entries in which each replica's two positions differ, [R]."""
    counts = jax.tree.map(lambda a, b: (a != b).reshape(-1, a.shape[-1]).sum(0), new, old)
    return jnp.stack(jax.tree.leaves(counts)).sum(0)


def without_runaways(costs: jax.Array) -> jax.Array:
    """`costs`, with zeros for those that grew with the `SCORCHING` temperature. They say nothing about the energy."""
    costs = jnp.where(jnp.isfinite(costs), costs, 0)
    return jnp.where((costs.max() > SCORCHING / 1e3) & (costs > SCORCHING / 1e14), 0, costs)
