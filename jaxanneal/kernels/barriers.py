"""Robust summaries of the costs of moves, from which kernels choose their temperatures."""

import jax
import jax.numpy as jnp

from jaxanneal._arrays import Array, PyTree, namespace

SCORCHING = 1e18  # as good as infinite, but leaves the user's arithmetic finite
_OUTLIERS, _LOW_SHARE = 0.05, 0.2


def typical_and_low(costs: Array, inflated: int = 0) -> tuple[jax.Array, jax.Array]:
    """Two means of the positive `costs`: of all, with the top 5% (at least `inflated`) capped, and of the lowest 20%.

    A unit cost stands in where there is none.
    """
    xp = namespace(costs)
    costs = xp.sort(xp.append(costs, xp.where(xp.any(costs > 0), 0, 1)))[::-1]
    count, rank = xp.sum(costs > 0), xp.arange(len(costs))
    outliers = xp.minimum(xp.maximum(inflated, (_OUTLIERS * count).astype(int)), count // 2)
    typical = xp.mean(xp.minimum(costs, costs[outliers]), where=rank < count)
    return typical, xp.mean(costs, where=(rank < count) & (rank + 1 >= (1 - _LOW_SHARE) * count))


def costs_per_entry(energy: jax.Array, position: PyTree) -> jax.Array:
    """How much each replica's energy differs from the next one's, for one of the entries in which they differ.

    The k entries add up with random signs, so their total is about sqrt(k) times one.
    """
    differing = count_changes(position, jax.tree.map(lambda leaf: jnp.roll(leaf, 1, -1), position))
    return without_runaways(abs(energy - jnp.roll(energy, 1)) / jnp.sqrt(differing))


def count_changes(new: PyTree, old: PyTree) -> jax.Array:
    """The number of entries in which each replica's two positions differ, [R]."""
    counts = jax.tree.map(lambda a, b: (a != b).reshape(-1, a.shape[-1]).sum(0), new, old)
    return jnp.stack(jax.tree.leaves(counts)).sum(0)


def without_runaways(costs: jax.Array) -> jax.Array:
    """Costs that grow with a `SCORCHING` temperature say nothing about the energy's own scale, and become 0."""
    costs = jnp.where(jnp.isfinite(costs), costs, 0)
    return jnp.where((costs.max() > SCORCHING / 1e3) & (costs > SCORCHING / 1e14), 0, costs)
