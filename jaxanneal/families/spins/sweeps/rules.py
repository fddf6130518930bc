"""Rules that decide a spin's move from its field. Any of them runs on any sweep."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxanneal.core.reading import rows
from jaxanneal.core.site_loop import Rule

Threshold = Callable[[jax.Array, jax.Array], jax.Array | float]


def flip_below(threshold: Threshold, held: jax.Array | None) -> Rule:
    """Flip each free spin whose dE = 2 s f is below `threshold(sites, visits)`."""

    def rule(sites: jax.Array, visits: jax.Array, old: jax.Array, field: jax.Array) -> jax.Array:
        flip = 2 * old * field < threshold(sites, visits)
        return jnp.where(flip if held is None else flip & ~rows(held, sites), -old, old)

    return rule
