"""The rows that each site is in. A CPU walks one site's entries; an accelerator gathers those of a block of sites."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core.site_loop import in_turn, negated_row, rows


@pytree
class Entries:
    """A sparse matrix by columns. `sites` below is one site, or a block [k] in which a site past the last is padding.

    Attributes:
        starts: the first entry of each site, [n + 1].
        rows: each entry's row.
        steps: what it adds to that row's load when its site goes from 0 to 1.
        extras: whatever else its price needs.
        width: the most entries of a site in the block at hand.
    """

    starts: Array
    rows: Array
    steps: Array
    extras: tuple[Array, ...] = ()
    width: int = static(default=0)

    def total(self, sites: jax.Array, term: Callable[..., PyTree], zero: PyTree) -> PyTree:
        """`zero` plus the sum of `term(row, step, *extras)` over the entries of the sites."""
        columns = self.steps, *self.extras
        if sites.ndim:
            entries, real = self._block(sites)
            terms = term(rows(self.rows, entries), *(rows(column, entries)[..., None] for column in columns))
            return jax.tree.map(lambda zero, each: zero + jnp.where(real[..., None], each, 0).sum(0), zero, terms)

        def add(entry: jax.Array, total: PyTree) -> PyTree:
            terms = term(rows(self.rows, entry), *(rows(column, entry) for column in columns))
            return jax.tree.map(jnp.add, total, terms)

        return lax.fori_loop(*self._span(sites), add, zero)

    def moved(self, loads: jax.Array, sites: jax.Array, change: jax.Array, skips: bool = True) -> jax.Array:
        """`loads` [rows, R] after sites that share no row have changed by -1, 0 or 1."""
        change = change.astype(loads.dtype)
        if sites.ndim:
            entries, real = self._block(sites)
            own = jnp.where(real, rows(self.rows, entries), len(loads))
            return loads.at[own].add(rows(self.steps, entries)[..., None] * change, mode="drop")

        def add(entry: jax.Array, loads: jax.Array) -> jax.Array:
            row = rows(self.rows, entry)
            step = rows(self.steps, entry)
            # Only products have loads in bytes, which a processor cannot multiply, and their steps are -1 or 1.
            moved = jnp.where(step > 0, change, -change) if loads.dtype == jnp.int8 else step * change
            return lax.dynamic_update_index_in_dim(loads, moved - negated_row(loads, row), row, 0)

        begin, end = self._span(sites)
        return lax.fori_loop(begin, jnp.where(change.any(), end, begin) if skips else end, add, loads)

    def loads(self, empty: Array, values: jax.Array) -> jax.Array:
        """The loads [rows, R] of values [n, R], given those of the state that is all 0."""
        loads = lax.optimization_barrier(jnp.broadcast_to(empty[:, None], (len(empty), values.shape[1])))
        if not hardware().cpu:
            return loads.at[self.rows].add(self.steps[:, None] * values[self.sites()].astype(loads.dtype))

        def add(site: jax.Array, loads: jax.Array) -> jax.Array:
            return self.moved(loads, site, rows(values, site), skips=False)  # or devices would confer at each site

        return in_turn(len(values), add, loads, values)

    def sites(self) -> jax.Array:
        """The site of each entry."""
        return jnp.cumsum(jnp.zeros(len(self.rows), jnp.int32).at[self.starts[1:]].add(1, mode="drop"))

    def _span(self, site: jax.Array) -> tuple[jax.Array, jax.Array]:
        return rows(self.starts, site), rows(self.starts, site + 1)

    def _block(self, sites: jax.Array) -> tuple[jax.Array, jax.Array]:
        entries = rows(self.starts, sites) + jnp.arange(self.width, dtype=jnp.uint32)[:, None]
        return entries, entries < rows(self.starts, sites + 1)


def by_site(owners: np.ndarray, sites: np.ndarray, size: int, steps: Array, *extras: Array) -> Entries | None:
    """Entries in any order, or None if there are none."""
    order = np.argsort(sites, kind="stable")
    starts = np.r_[0, np.cumsum(np.bincount(sites, minlength=size))]
    columns = owners[order].astype(np.uint32), steps[order], tuple(column[order] for column in extras)
    return Entries(starts.astype(np.uint32), *columns) if len(sites) else None
