"""The states of a model, numbered from 0, so that enumeration can visit them in chunks."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal.core.finite import FiniteModel
from jaxanneal.families.permutations.assignment import QuadraticAssignment

Enumerable = FiniteModel | QuadraticAssignment

MAX_SITES = 30
MAX_ITEMS = 12  # the most whose permutations number under 2^30
_CHUNK_BITS = 14  # a chunk has up to 2^14 states, which fit in the processor's cache
_CHUNK_ITEMS = 7


class Space(NamedTuple):
    """`total` states in chunks of `chunk`. `states(numbers)` gives those with these numbers, [len(numbers), n]."""

    total: int
    chunk: int
    states: Callable[[jax.Array], jax.Array]


def most_sites(model: Enumerable) -> int:
    """The most sites that a model of this kind may have, to be enumerated."""
    return MAX_ITEMS if isinstance(model, QuadraticAssignment) else _sites_within(model, MAX_SITES)


def space_of(model: Enumerable) -> Space:
    size = model.size
    if isinstance(model, QuadraticAssignment):
        return Space(math.factorial(size), math.factorial(min(size, _CHUNK_ITEMS)), lambda k: _permutations(k, size))
    alphabet = model.alphabet
    base = len(alphabet)

    def states(numbers: jax.Array) -> jax.Array:
        numbers = numbers[:, None]
        digits = numbers >> np.arange(size) & 1 if base == 2 else numbers // base ** np.arange(size) % base
        return (int(alphabet[0]) + digits * int(alphabet[1] - alphabet[0])).astype(float)

    return Space(base**size, base ** min(size, _sites_within(model, _CHUNK_BITS)), states)


def _sites_within(model: FiniteModel, bits: int) -> int:
    """The most sites of this model that have up to 2^bits states."""
    return int(bits / math.log2(len(model.alphabet)))


def _permutations(numbers: jax.Array, size: int) -> jax.Array:
    """Decode Lehmer codes. Each new item takes one of the places so far or one more, and pushes the later ones up."""
    places = jnp.zeros((len(numbers), 0), jnp.int32)
    for item in range(size):
        own = (numbers // math.factorial(item) % (item + 1)).astype(jnp.int32)[:, None]
        places = jnp.concatenate([places + (places >= own), own], 1)
    return places
