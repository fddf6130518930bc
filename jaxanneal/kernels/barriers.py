"""Robust summaries of the costs of moves, from which kernels choose their temperatures."""

import jax
import jax.numpy as jnp

_OUTLIERS, _LOW_SHARE = 0.05, 0.2


def typical_and_low(costs: jax.Array, inflated: int = 0) -> tuple[jax.Array, jax.Array]:
    """Two means of the positive `costs`: of all, with the top 5% (at least `inflated`) capped, and of the lowest 20%.

    A unit cost stands in where there is none.
    """
    costs = jnp.sort(jnp.append(costs, jnp.where(jnp.any(costs > 0), 0, 1)))[::-1]
    count, rank = jnp.sum(costs > 0), jnp.arange(len(costs))
    outliers = jnp.minimum(jnp.maximum(inflated, (_OUTLIERS * count).astype(int)), count // 2)
    typical = jnp.mean(jnp.minimum(costs, costs[outliers]), where=rank < count)
    return typical, jnp.mean(costs, where=(rank < count) & (rank + 1 >= (1 - _LOW_SHARE) * count))
