"""The order in which an epoch takes the rows."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal.core import noise
from jaxanneal.families.permutations.tour_loop import wrap

_ROUNDS = 24  # enough that tests cannot tell the permutations from uniform ones


def shuffled(key: jax.Array, places: jax.Array, count: int) -> jax.Array:
    """Some `places` of a random permutation of `range(count)`, without making the rest of it.

    This is the swap-or-not shuffle of Hoang, Morris and Rogaway (2012): each round pairs the rows, and a coin for
    each pair says whether they trade places.
    """
    rows = places.astype(jnp.uint32)
    draws = noise.independent(noise.raw, key, jnp.arange(_ROUNDS, dtype=jnp.uint32))
    for total, salt in zip(draws(jnp.uint32(0)) % count, draws(jnp.uint32(1)), strict=True):
        partners = wrap(total + count - rows, count)
        rows = jnp.where(noise.scramble(jnp.maximum(rows, partners), salt) >> 31, partners, rows)
    return lax.optimization_barrier(rows)  # or XLA shuffles again for each entry of a row
