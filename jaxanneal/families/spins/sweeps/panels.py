"""Matmul panels, for dense graphs on a CPU.

One matmul gives a panel of sites their field from all the others. The site loop then adds the field from
inside the panel, which changes as it goes, so the result is that of strictly sequential updates.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core.site_loop import UNROLL, WIDE, empty_tally, rows, visiting
from jaxanneal.families.spins.sweeps.base import Sweep, Update, columns, walk, weighted_sum
from jaxanneal.families.spins.sweeps.bit_counts import BitRows, bit_rows

_PANEL = 64  # sites for each matmul; more would leave too much of the work to the site loop inside a panel
_BITS_FROM = 256  # sites from which counting bits is faster than a matmul


@pytree
class Panels(Sweep):
    """A dense coupling matrix for a CPU.

    Attributes:
        matrix: W in visiting order or, before `load`, that order.
        bits: a large W as bits, which are used if all its couplings have one size.
        signs: the signs of a large W, as int8.
        rough: whether fields may be inexact. If so, and the couplings have one size, means are rounded to bytes.
    """

    matrix: Array
    bits: BitRows | None = None
    signs: Array | None = None
    rough: Array | None = None

    @property
    def work(self) -> int:
        return len(self.matrix) + self.matrix.size // 32

    def load(self, couplings: jax.Array) -> "Panels":
        matrix = couplings[self.matrix][:, self.matrix]
        if len(matrix) < _BITS_FROM:
            return Panels(matrix)
        return Panels(matrix, bit_rows(matrix), jnp.sign(matrix).astype(jnp.int8))

    def fields(self, spins: jax.Array) -> jax.Array:
        product = functools.partial(jnp.matmul, self.matrix, precision="highest")
        if self.bits is None or spins.dtype != jnp.int8 or spins.shape[1] < WIDE:
            return product(spins)
        return lax.cond(self.bits.unit > 0, self.bits.fields, product, spins)

    def alignment(self, spins: jax.Array, biases: Array) -> jax.Array:
        return super().alignment(spins.astype(self.matrix.dtype), biases)  # too rare to be worth compiling the bits

    def run(
        self, update: Update, spins: jax.Array, biases: Array, key: jax.Array | None
    ) -> tuple[jax.Array, jax.Array]:
        size = len(spins)
        panels = -(-size // _PANEL)
        chunks = -(-size // (panels * UNROLL))
        width = chunks * UNROLL
        site_of = visiting(key, size)
        left = np.uint32(panels)
        total = empty_tally(spins)
        if self.bits is not None and spins.dtype == jnp.int8 and spins.shape[1] >= WIDE:
            # Both loops are compiled, and the unused one runs for zero iterations.
            spins, total = self.bits.run(update, spins, biases, site_of)
            left = jnp.where(self.bits.unit > 0, 0, left)  # type: ignore[assignment]

        def visit_panel(panel: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            spins, total = carry
            first = begin = panel * width
            if key is None and width <= size:  # a slice is far quicker than a gather; the last overlaps the one before
                first = jnp.minimum(begin, size - width)
                sites = first + jnp.arange(width, dtype=jnp.uint32)
                take = functools.partial(lax.dynamic_slice_in_dim, start_index=first, slice_size=width)
                inner = lax.dynamic_slice(self.matrix, (first, first), (width, width)).reshape(-1)
            else:
                sites = site_of(jnp.minimum(begin + jnp.arange(width, dtype=jnp.uint32), size - 1))
                take = functools.partial(rows, index=sites)
                inner = (take(self.matrix)[:, sites] * ~jnp.tril(sites[:, None] == sites, -1).any(1)).reshape(-1)
            elsewhere = jnp.ones((size, 1), bool).at[sites].set(False)
            outer = self._product(take, spins, elsewhere) + columns(rows(biases, sites))
            neighbours = jnp.tile(sites, width)

            def field_at(spins: jax.Array, _: jax.Array, visit: jax.Array) -> jax.Array:
                row = visit - first
                return rows(outer, row) + weighted_sum(spins, neighbours, inner, row * chunks, (row + 1) * chunks)

            spins, change = walk(update, field_at, spins, site_of, begin, jnp.minimum(begin + width, size))
            return spins, total + change

        moved, total = lax.fori_loop(np.uint32(0), left, visit_panel, (spins.astype(self.matrix.dtype), total))
        return moved.astype(spins.dtype), total

    def _product(self, take: Callable[[Array], jax.Array], spins: jax.Array, counted: jax.Array) -> jax.Array:
        """Some rows of W, times the `counted` spins."""

        def exactly() -> jax.Array:
            return jnp.matmul(take(self.matrix), jnp.where(counted, spins, 0), precision="highest")

        if self.rough is None or self.bits is None or self.signs is None:
            return exactly()

        def in_bytes(signs: Array = self.signs, unit: Array = self.bits.unit) -> jax.Array:
            rounded = jnp.where(counted, jnp.rint(127 * spins), 0).astype(jnp.int8)
            return jnp.matmul(take(signs), rounded, preferred_element_type=jnp.int32).astype(spins.dtype) / 127 * unit

        return lax.cond(self.rough & (self.bits.unit > 0), in_bytes, exactly)
