"""Replicas packed 32 to a word, for couplings of one size and no biases on a graph of degree up to six.

A site with d couplings, of which u are unsatisfied, flips if d - 2u is below its noise k, in whole units. That is a
sum of bits, which a few logical operations work out for every replica at once. Each replica has its own bit of noise
from the pool, so the decisions are those of the other sweeps.
"""

import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import Array, pytree
from jaxanneal.sweeps.base import UNROLL
from jaxanneal.sweeps.noise import Pool
from jaxanneal.sweeps.sites import apart, in_turn, rows
from jaxanneal.sweeps.sparse import SiteLoop

_WORD, _VECTOR, _FOLDED = 32, 4, 240  # bits in a word, words in a vector, and rows that `count_bits` takes at once
_BYTE_ONES, _NIBBLE_ONES = np.uint32(0x01010101), np.uint32(0x11111111)
stored = apart(lambda values: values)  # a pad, a gather or a reshape that XLA fuses with the rest makes it scalar


@pytree
class PackedRows:
    """Rows of equal length. A spare slot names the site itself, and so is always satisfied.

    Attributes:
        neighbours: [n, degree].
        masks: -1 for each negative coupling, for the two bits of 3 - d // 2 and for an even d, [n, degree + 3].
        edges: for each edge, its two ends and its mask, [3, edges].
        fits: whether the couplings and biases are such. It is data, so new ones compile nothing.
    """

    neighbours: Array
    masks: Array
    edges: Array
    fits: Array

    def run(self, visits: Array, limits: Pool, held: jax.Array | None, words: jax.Array) -> jax.Array:
        """A sweep in order, for noise in whole units, which must not be negative."""

        def lanes(words: jax.Array) -> jax.Array:
            """LLVM would unroll a loop over four words into scalar code, but makes one over their bytes a vector."""
            return words if width == 1 else lax.bitcast_convert_type(words, jnp.uint8).reshape(*words.shape[:-1], -1)

        def moved(values: jax.Array, site: jax.Array) -> jax.Array:
            old, first, near = rows(values, site), limits.first(site), rows(self.neighbours, site)
            *signs, low, high, even = rows(self.masks, site).astype(old.dtype)
            corner = first % lane, np.uint32(0), first // lane
            odd, half, quarter = lax.dynamic_slice(planes, corner, (1, 3, len(old)))[0]
            ones = [rows(values, other) ^ old ^ sign for other, sign in zip(near, signs, strict=True)]
            # d - 2u < k if u + k // 2 + (k odd and d even) + 3 - d // 2 is 4 or more.
            flip = _reaches_four([*ones, half, odd & even, low], [quarter, high])
            return old ^ (flip if held is None else flip & ~rows(held, site))

        def visit(site: jax.Array, values: jax.Array) -> jax.Array:
            return lax.dynamic_update_index_in_dim(values, apart(moved)(values, site), site, 0)

        width, lane = words.shape[1], _WORD if words.shape[1] == 1 else 8
        noise = stored(jnp.clip(limits.values, 0, 7))
        noise = stored(jnp.pad(noise, (0, (_VECTOR + 1) * _WORD)))
        aligned, shifts = (
            stored(jnp.stack([pack(noise, bit) for bit in range(3)])),
            np.arange(lane, dtype=np.uint32)[:, None, None],
        )
        planes = lanes(aligned[:, :-1] >> shifts | aligned[:, 1:] << 1 << 31 - shifts)  # from each bit of a lane on
        held = None if held is None else lanes(held)
        values = in_turn(visits, visit, lanes(words), None)
        return values if width == 1 else lax.bitcast_convert_type(values.reshape(-1, width, 4), jnp.uint32)

    def unsatisfied(self, words: jax.Array) -> jax.Array:
        """The number of such edges in each replica, [32 W]."""
        first, second = (words.at[ends].get(mode="promise_in_bounds") for ends in self.edges[:2])
        return count_bits(first ^ second ^ self.edges[2][:, None])


def packed_rows(loop: SiteLoop, biases: jax.Array) -> PackedRows:
    sites = jnp.arange(len(biases), dtype=jnp.uint32)[:, None]
    slots = UNROLL * loop.starts[:-1, None] + jnp.arange(loop.degree, dtype=jnp.uint32)
    weights = jnp.where(slots < UNROLL * loop.starts[1:, None], loop.weights[slots], 0)
    neighbours, degrees = (
        jnp.where(weights == 0, sites, loop.neighbours[slots]),
        jnp.sum(weights != 0, 1, keepdims=True),
    )
    flags = jnp.concatenate([weights < 0, ~degrees & 2 != 0, ~degrees & 4 != 0, ~degrees & 1 != 0], 1)
    masks, count = -flags.astype(jnp.int8), len(biases) * loop.degree // 2
    own, slot = jnp.nonzero(neighbours < sites, size=count + -count % _FOLDED, fill_value=0)
    edges = jnp.stack([part.astype(jnp.uint32) for part in (own, neighbours[own, slot], masks[own, slot])])
    fits = jnp.all((weights == 0) | (jnp.abs(weights) == loop.unit)) & jnp.all(biases == 0) & jnp.any(weights != 0)
    return PackedRows(neighbours, masks, jnp.where(edges[1] < edges[0], edges, 0), fits)


def as_words(values: jax.Array, bit: int = 0) -> jax.Array:
    """`pack` of [n, R] or [R], with spare rows and words that make the other functions' shapes."""
    words = stored(pack(values, bit))
    spare = (0, -len(words) % _FOLDED), (0, 0 if words.shape[-1] == 1 else -words.shape[-1] % _VECTOR)
    return jnp.pad(words, spare[-words.ndim :])


def pack(values: jax.Array, bit: int = 0) -> jax.Array:
    """One bit of each of the bytes [..., R], as words [..., R/32 rounded up]."""
    values = jnp.pad(values.astype(jnp.uint8), [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % _WORD)])
    fours = lax.bitcast_convert_type(values.reshape(*values.shape[:-1], -1, 8, 4), jnp.uint32)
    nibbles = (fours >> bit & _BYTE_ONES) * np.uint32(0x01020408) >> 24  # the product brings the four together
    return functools.reduce(operator.or_, (nibbles[..., place] << 4 * place for place in range(8)))


def unpack(words: jax.Array, count: int) -> jax.Array:
    """Flags [n, count]."""
    nibbles = words[..., None] >> np.arange(0, _WORD, 4, dtype=np.uint32) & 15
    return (
        lax.bitcast_convert_type(nibbles * np.uint32(0x00204081) & _BYTE_ONES, jnp.uint8).reshape(len(words), -1)[
            :, :count
        ]
        != 0
    )


def count_bits(words: jax.Array) -> jax.Array:
    """How often each bit is set down the columns of [n, W], as [32 W]. It adds in nibbles, then bytes, then words."""

    def folded(values: jax.Array, parts: int, shifts: range, mask: np.uint32) -> jax.Array:
        pieces = jnp.split(values, parts, -1)
        amounts = np.array(shifts, np.uint32).reshape(-1, *[1] * values.ndim)
        return stored(functools.reduce(operator.add, (piece >> amounts & mask for piece in pieces)))

    width = words.shape[1]
    flat = stored(stored(words).ravel())
    counts = folded(folded(flat, 15, range(4), _NIBBLE_ONES), 16, range(0, 8, 4), np.uint32(0x0F0F0F0F))
    counts = lax.bitcast_convert_type(counts.reshape(8, -1, width), jnp.uint8).sum(1, dtype=jnp.int32)  # [bit, W, byte]
    return counts.transpose(1, 2, 0).ravel()


def _reaches_four(ones: list[jax.Array], twos: list[jax.Array]) -> jax.Array:
    """For each bit, whether an odd number of flags that count 1, and some that count 2, add up to 4 or more."""
    total, twos = ones[0], list(twos)
    for first, second in zip(ones[1::2], ones[2::2], strict=True):
        twos.append(total & first | (total ^ first) & second)
        total ^= first ^ second
    one, two = twos[0], 0 * twos[0]
    for flag in twos[1:]:
        one, two = one | flag, two | one & flag
    return two
