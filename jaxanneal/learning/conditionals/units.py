"""The two kinds of unit under a field f: a spin, with weight exp(f s), and a real one, with exp(f u - u^2 / 2 var).

A `variance` of None means spins. Where both kinds stand side by side, a spin's variance is 0.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array


def log_sum(fields: Array, variance: Array | None = None) -> jax.Array:
    """ln of the sum, or the integral, of a unit's weights."""
    spin = jnp.abs(fields) + jnp.log(1 + jnp.exp(-2 * jnp.abs(fields)))
    if variance is None:
        return spin
    real = (variance * fields**2 + jnp.log(2 * np.pi * jnp.where(variance > 0, variance, 1))) / 2
    return jnp.where(variance > 0, real, spin)


def mean(fields: Array, variance: Array | None = None) -> jax.Array:
    return jnp.tanh(fields) if variance is None else jnp.where(variance > 0, variance * fields, jnp.tanh(fields))


def round_at_random(means: jax.Array, uniform: jax.Array) -> jax.Array:
    """Spins with these means, given noise that is uniform between -1 and 1."""
    return jnp.where((means > uniform) | (means == 1), 1, -1).astype(means.dtype)
