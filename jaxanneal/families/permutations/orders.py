"""Permutations whose idle items stay at the end."""

from typing import Any

import jax
import numpy as np

from jaxanneal._runtime.host import library
from jaxanneal.core import noise


def shuffled(key: Any, streams: Any, size: int, used: Any) -> jax.Array:
    """For each stream, a random order of the items that are `used`, and then the others, [size, R]."""
    xp = library(streams)
    items = xp.arange(size, dtype=np.uint32)
    draws = xp.where(items[:, None] < used, noise.independent(noise.raw, key, streams)(items), np.uint32(2**32 - 1))
    return xp.argsort(draws.T, stable=True).T.astype(np.uint32)


def with_idle_items(orders: np.ndarray, size: int) -> np.ndarray:
    """Permutations [..., n] as those of `size` items."""
    idle = np.arange(orders.shape[-1], size, dtype=orders.dtype)
    return np.concatenate([orders, np.broadcast_to(idle, (*orders.shape[:-1], len(idle)))], -1)
