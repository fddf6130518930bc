"""Matmul panels for dense graphs on an accelerator, with no loop inside a panel.

One matmul gives a panel of sites their fields. Each site then adds what the earlier ones of its panel have changed,
in straight-line code, so the result is that of strictly sequential updates.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core.padding import Room
from jaxanneal.core.site_loop import empty_tally, rows, visiting
from jaxanneal.families.spins.sweeps.base import Update, columns, tally
from jaxanneal.families.spins.sweeps.panels import Panels

_PANEL = 16  # sites for each matmul; the length of the unrolled code grows as the square of this


@pytree
class UnrolledPanels(Panels):
    """W as a matrix in visiting order or, before `load`, that order. Any sites after the `used` ones are idle."""

    used: Array | None = None

    @property
    def visits(self) -> Any:
        return len(self.matrix) if self.used is None else self.used

    def padded(self, room: Room) -> "UnrolledPanels":
        idle = room.sites - len(self.matrix)
        return UnrolledPanels(np.pad(self.matrix, (0, idle)), used=np.array(self.visits, np.uint32))

    def load(self, couplings: jax.Array) -> "UnrolledPanels":
        return UnrolledPanels(couplings[self.matrix][:, self.matrix])

    def run(
        self, update: Update, spins: jax.Array, biases: Array, key: jax.Array | None
    ) -> tuple[jax.Array, jax.Array]:
        size = len(spins)
        panels = -(-size // _PANEL)
        width = -(-size // panels)
        site_of = visiting(key, size, self.used)

        def visit_panel(panel: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            spins, total = carry
            visits = panel * width + jnp.arange(width, dtype=jnp.uint32)
            real = visits < self.visits
            visits = jnp.minimum(visits, size - 1)
            sites = site_of(visits)
            couplings = rows(self.matrix, sites)
            same = (sites[:, None] == sites) & real
            fields = list(jnp.matmul(couplings, spins, precision="highest") + columns(rows(biases, sites)))
            inner = couplings[:, sites]
            olds = list(spins[sites])
            news = []
            for k in range(width):
                news.append(jnp.where(real[k], update(sites[k], visits[k], olds[k], fields[k]), olds[k]))
                for later in range(k + 1, width):
                    fields[later] += inner[later, k] * (news[k] - olds[k])
                    if key is not None:
                        olds[later] = jnp.where(same[later, k], news[k], olds[later])
            old, new, field = map(jnp.stack, lax.optimization_barrier((olds, news, fields)))  # or each is made anew
            # Only a site's last visit is written, since a scatter with repeats could write them in any order.
            places = jnp.where(real & ~jnp.triu(same, 1).any(1), sites, size + np.arange(width))
            return spins.at[places].set(new, mode="drop", unique_indices=True), total + tally(old, new, field).sum(1)

        start = spins.astype(self.matrix.dtype), empty_tally(spins)
        moved, total = lax.fori_loop(np.uint32(0), np.uint32(panels), visit_panel, start)
        return moved.astype(spins.dtype), total
