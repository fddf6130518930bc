"""A sweep for dense couplings that all have one size.

The spins and the signs of the couplings are stored as bits. A field is then a count of the bits that agree.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core.site_loop import rows
from jaxanneal.families.spins.sweeps.base import Update, tally, walk

_BYTES = 16  # bytes summed at a time; their 128 bits can be counted in one byte
_BITS = 1 << np.arange(8, dtype=np.uint8)


@pytree
class BitRows:
    """W in units of its largest entry, eight sites to a byte.

    Attributes:
        positive, present: the bits of W > 0 and of W != 0, row after row.
        degrees: the number of couplings in each row.
        unit: the size of every non-zero coupling, or 0 if they differ.
    """

    positive: Array
    present: Array
    degrees: Array
    unit: Array

    def _field(self, packed: jax.Array, site: jax.Array) -> jax.Array:
        def add(chunk: jax.Array, total: jax.Array) -> jax.Array:
            count = jnp.uint8(0)
            for k in range(_BYTES):
                slot = chunk * _BYTES + k
                differ = rows(packed, slot - site * len(packed)) ^ rows(self.positive, slot)
                count += lax.population_count(differ & rows(self.present, slot))
            return total + count

        chunks = len(packed) // _BYTES
        opposed = lax.fori_loop(site * chunks, (site + 1) * chunks, add, jnp.zeros(packed.shape[1], jnp.int32))
        return (rows(self.degrees, site) - 2 * opposed) * self.unit

    def fields(self, spins: jax.Array) -> jax.Array:
        """W @ spins, for int8 spins, where `unit` is not 0."""
        packed = _pack(spins > 0)
        return lax.map(lambda site: self._field(packed, site), jnp.arange(len(spins), dtype=jnp.uint32))

    def run(
        self, update: Update, spins: jax.Array, biases: Array, site_of: Callable[[jax.Array], jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        """Make a sweep as `Sweep.run` does, for int8 spins. If the couplings differ in size, it makes no visits."""
        size = len(spins)
        packed = _pack(spins > 0)

        def field_at(packed: jax.Array, _: jax.Array, visit: jax.Array) -> jax.Array:
            site = site_of(visit)
            return self._field(packed, site) + rows(biases, site)

        def update_bit(_: jax.Array, visit: jax.Array, byte: jax.Array, field: jax.Array) -> jax.Array:
            site = site_of(visit)
            bit = (1 << (site & 7)).astype(jnp.uint8)
            return jnp.where(update(site, visit, _signs(byte & bit), field) > 0, byte | bit, byte & ~bit)

        def tally_bit(old: jax.Array, new: jax.Array, field: jax.Array) -> jax.Array:
            return tally(_signs(old & ~new), _signs(new & ~old), field)

        visits = jnp.uint32(size * (self.unit > 0))
        packed, total = walk(
            update_bit, field_at, packed, lambda visit: site_of(visit) >> 3, np.uint32(0), visits, tally_bit
        )
        return _signs(packed[:, None] & _BITS[:, None]).reshape(-1, spins.shape[1])[:size], total


def bit_rows(matrix: jax.Array) -> BitRows:
    present = matrix != 0
    unit = jnp.abs(matrix).max()
    fits = jnp.all(jnp.abs(matrix) == unit, where=present)
    # W is symmetric, so its packed columns are its packed rows.
    return BitRows(_pack(matrix > 0).T.ravel(), _pack(present).T.ravel(), present.sum(1), jnp.where(fits, unit, 0))


def _pack(flags: jax.Array) -> jax.Array:
    padded = jnp.pad(flags.astype(jnp.uint8), ((0, -len(flags) % (8 * _BYTES)), (0, 0))).reshape(-1, 8, flags.shape[1])
    return sum((padded[:, bit] << bit for bit in range(1, 8)), padded[:, 0])


def _signs(bits: jax.Array) -> jax.Array:
    return jnp.where(bits != 0, jnp.int8(1), jnp.int8(-1))
