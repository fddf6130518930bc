"""Counter-based noise: a hash of (key, visit, replica), so it is the same for every sweep and device count.

A uniform has 30 bits and sits in the centre of its bin. No draw exceeds 31 ln 2 = 21.5, the largest dE/T
that can pass. The two bits left over make the lazy Metropolis coin.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array
from jaxanneal._runtime.host import key_words

Law = Callable[[jax.Array], jax.Array]
"""Turns 32 random bits into a draw."""

Source = Callable[[jax.Array], jax.Array]
"""Gives the noise of visits [...] for every replica, [..., R]."""

# The golden ratio, and the multipliers of Chris Wellons's lowbias32 hash.
_GOLDEN, _FIRST, _SECOND = map(np.uint32, (0x9E3779B9, 0x7FEB352D, 0x846CA68B))
POOLED_FROM = 129  # visits; fewer would make replicas share much of their noise, and padding never crosses this size
_SHUFFLED = 2048  # windows on a pool are shuffled within groups of this many, which stay in the processor's cache
_SQRT_HALF_BITS = 0x3F3504F3
_LOG1P_OVER_X = (0.99999994, -0.50000363, 0.33335115, -0.24970067, 0.19898545, -0.17247051, 0.16234381, -0.10134179)


def scramble(counter: jax.Array, salt: Array | np.uint32) -> jax.Array:
    x = (counter ^ (counter >> 16)) * _FIRST ^ salt
    x = (x ^ (x >> 15)) * _SECOND
    return x ^ (x >> 16)


def _words(key: Any) -> jax.Array:
    """Four words that each depend on the whole key. `jax.random.bits` would take far longer to compile.

    Keys [R], one for each replica, give words [4, R].

    The words end in a sum, which XLA computes once. It would repeat purely elementwise hashing for every draw.
    """
    parts = key_words(key).T[:, None]
    salts = np.arange(1, 4 * len(parts) + 1, dtype=np.uint32).reshape(-1, 4, *[1] * (parts.ndim - 2)) * _GOLDEN
    return scramble(cast(jax.Array, parts + salts), salts).sum(0, dtype=np.uint32)


def sweep_key(key: jax.Array, index: Array) -> jax.Array:
    """A different key for each index. `jax.random.fold_in` would cost as much as a small sweep, and compile slowly."""
    words = jax.random.key_data(key)
    return jax.random.wrap_key_data(
        scramble(words + index.astype(jnp.uint32), words[..., ::-1]), impl=jax.random.key_impl(key)
    )


def split(key: jax.Array, count: int = 2) -> list[jax.Array]:
    """Like `jax.random.split`, but quick to compile. The keys differ from those of any sweep."""
    return [sweep_key(key, np.array(2**31 + index, np.uint32)) for index in range(count)]


def _log(x: jax.Array) -> jax.Array:
    """ln x for positive normal float32, to a relative 1e-6, at a fraction of the cost of `jnp.log`."""
    bits = lax.bitcast_convert_type(x, jnp.int32)
    exponent = (bits - _SQRT_HALF_BITS) >> 23
    excess = lax.bitcast_convert_type(bits - (exponent << 23), jnp.float32) - 1
    series = jnp.float32(_LOG1P_OVER_X[-1])
    for coefficient in _LOG1P_OVER_X[-2::-1]:
        series = series * excess + coefficient
    return exponent.astype(jnp.float32) * 0.6931471805599453 + excess * series


def _centred(bits: jax.Array) -> jax.Array:
    return (bits >> 2).astype(jnp.int32).astype(jnp.float32) + 0.5


def raw(bits: jax.Array) -> jax.Array:
    return bits


def exponential(bits: jax.Array) -> jax.Array:
    """P(noise > x) = exp(-x). It stays above 0 where rounding takes the uniform to 1."""
    return 1e-9 - _log(_centred(bits) * 2.0**-30)


def lazy_exponential(bits: jax.Array) -> jax.Array:
    """`exponential` three times in four, and otherwise -inf, which refuses any move."""
    return jnp.where(bits & 3, exponential(bits), -jnp.inf)


def slightly_lazy_exponential(bits: jax.Array, eager: Array | bool = False) -> jax.Array:
    """`exponential` fifteen times in sixteen, and otherwise -inf. If `eager`, which may be traced, it is never -inf."""
    return jnp.where(eager | (bits & 15 != 0), exponential(bits), -jnp.inf)


def logistic(bits: jax.Array) -> jax.Array:
    """P(noise > x) = sigmoid(-x)."""
    return _log(_centred(~bits) / _centred(bits))


def gumbel(bits: jax.Array) -> jax.Array:
    """The largest of a + noise falls on each a with probability softmax(a)."""
    return -_log(exponential(bits))


def fraction(bits: jax.Array) -> jax.Array:
    """Above 0, and at most 1."""
    return _centred(bits) * 2.0**-30


def lazy_fraction(bits: jax.Array) -> jax.Array:
    """`fraction` three times in four, and otherwise NaN, which is below no chance."""
    return jnp.where(bits & 3, fraction(bits), jnp.nan)


def uniform(bits: jax.Array) -> jax.Array:
    """Between -1 and 1."""
    return _centred(bits) * 2.0**-29 - 1


def normal(bits: jax.Array) -> jax.Array:
    """By Box and Muller, with a series for the sine. Exactly symmetric about 0, and within 6.6 of it."""
    angle = _centred(scramble(bits >> 1, _GOLDEN)) * (np.pi * 2.0**-31)
    sine = jnp.float32(1)
    for power in range(11, 1, -2):
        sine = 1 - angle**2 * (1 / power / (power - 1)) * sine
    size = jnp.sqrt(2 * exponential(bits)) * angle * sine
    return jnp.where(bits & 1, size, -size)


def coin(bits: jax.Array) -> jax.Array:
    """-1 or +1."""
    return (bits >> 31).astype(np.int8) * np.int8(2) - np.int8(1)


def independent(law: Law, key: Any, streams: jax.Array) -> Source:
    """A separate draw for each visit and stream. Each stream has its own 64-bit key."""
    source = by_replica(law, key, streams)
    return lambda visits: source(visits[..., None])


def by_replica(law: Law, key: Any, streams: jax.Array) -> Source:
    """`independent`, for visits [..., R] that may differ by replica."""
    words = _words(key)
    origins = scramble(streams + words[0], words[1])
    salts = scramble(streams + words[2], words[3])
    return lambda visits: law(scramble(origins + visits.astype(jnp.uint32) * _GOLDEN, salts))


def keys(key: jax.Array, stream: jax.Array, turn: Array | int = 0) -> jax.Array:
    """A key for each stream, from its draws 3 turn and 3 turn + 1. Draw 3 turn + 2 is left for the caller."""
    words = independent(raw, key, stream)(3 * turn + jnp.arange(2, dtype=jnp.uint32))
    return jax.random.wrap_key_data(words.T, impl="threefry2x32")


def pooled(law: Law, key: Any, streams: jax.Array, count: int) -> Source:
    """Noise for visits below `count` from a pool of about `count + R` draws, in place of `count * R`.

    Consecutive streams read a window of the pool, which starts somewhere else for every visit. No replica meets
    a draw twice, so each is an exact Markov chain; but others meet it at other sites, so this is for annealing only.

    Replicas that each have their own key have no pool in common. They compute the same draws afresh.
    """
    words = _words(key)
    mask = np.uint32(min(1 << (count - 1).bit_length(), _SHUFFLED) - 1)

    def draw(places: jax.Array) -> jax.Array:
        return law(scramble(places * _GOLDEN + words[0], words[1]))

    def first(visits: jax.Array) -> jax.Array:
        return visits & ~mask | visits * (words[2] | 1) & mask

    if words.ndim > 1:
        return lambda visits: draw(first(visits[..., None]) + streams)
    values = draw(jnp.arange(((count - 1) | int(mask)) + len(streams), dtype=jnp.uint32) + streams[0])
    return cast(Source, Pool(values, first, lambda places: draw(places + streams[0]), len(streams)))


class Pool(NamedTuple):
    """A `Source` that gives each visit the `width` values from `first(visit)` on. `draw` computes any afresh."""

    values: jax.Array
    first: Source
    draw: Source
    width: int

    def __call__(self, visits: jax.Array, /) -> jax.Array:
        if visits.ndim:
            return self.draw(self.first(visits)[..., None] + jnp.arange(self.width, dtype=jnp.uint32))
        return lax.dynamic_slice_in_dim(self.values, self.first(visits), self.width)
