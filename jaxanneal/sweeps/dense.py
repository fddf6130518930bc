"""Matmul panels, for dense graphs.

One matmul gives a panel of sites their field from all the others. The site loop then adds the field from
inside the panel, which changes as it goes, so the result is that of strictly sequential updates.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import Array, pytree
from jaxanneal.sweeps.base import UNROLL, Sweep, Update, columns, empty_tally, random_sites, rows, walk, weighted_sum

_PANEL = 64


@pytree
class Panels(Sweep):
    """W as a matrix in visiting order or, before `load`, that order."""

    matrix: Array

    @property
    def work(self) -> int:
        return len(self.matrix) + self.matrix.size // 32

    def load(self, couplings: jax.Array) -> "Panels":
        return Panels(couplings[self.matrix][:, self.matrix])

    def fields(self, spins: jax.Array) -> jax.Array:
        return jnp.matmul(self.matrix, spins, precision="highest")

    def run(
        self, update: Update, spins: jax.Array, biases: Array, key: jax.Array | None
    ) -> tuple[jax.Array, jax.Array]:
        size = len(spins)
        panels = -(-size // _PANEL)
        chunks = -(-size // (panels * UNROLL))
        width = chunks * UNROLL
        order = None if key is None else random_sites(key, size)

        def visit_panel(panel: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            spins, total = carry
            begin = panel * width
            sites = jnp.minimum(begin + jnp.arange(width, dtype=jnp.uint32), size - 1)
            sites = sites if order is None else order[sites]
            couplings = rows(self.matrix, sites)
            elsewhere = jnp.ones(size, bool).at[sites].set(False)
            outer = jnp.matmul(couplings * elsewhere, spins, precision="highest") + columns(rows(biases, sites))
            repeated = jnp.tril(sites[:, None] == sites, -1).any(1)
            inner = (couplings[:, sites] * ~repeated).reshape(-1)
            neighbours = jnp.tile(sites, width)

            def field_at(spins: jax.Array, _: jax.Array, visit: jax.Array) -> jax.Array:
                row = visit - begin
                return rows(outer, row) + weighted_sum(spins, neighbours, inner, row * chunks, (row + 1) * chunks)

            spins, change = walk(update, field_at, spins, order, begin, jnp.minimum(begin + width, size))
            return spins, total + change

        start = (spins.astype(self.matrix.dtype), empty_tally(spins))
        moved, total = lax.fori_loop(np.uint32(0), np.uint32(panels), visit_panel, start)
        return moved.astype(spins.dtype), total
