"""Rows that forbid one combination of two sites, where there are many of them.

A load and a weight for each such row would not fit in the processor's cache, and each flip would have to update all its
loads. So these rows keep neither. Each is read from its other site, and weighs the sum of two weights that belong to
its sites.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.devices import hardware
from jaxanneal.core.entries import Entries, by_site
from jaxanneal.core.site_loop import in_turn, rows
from jaxanneal.families.rows.matrix import Rows


class Conflicts(NamedTuple):
    """The rows, by site, and the number of sites that are not padding.

    An entry's row is the other site. Its step is its own site's forbidden value, and its extra the other's.
    """

    table: Entries
    used: Array

    @staticmethod
    def of(pairs: Rows) -> "Conflicts":
        """From rows with two entries each, which are +1 where the value 1 is the forbidden one."""
        forbidden = (pairs.values > 0).astype(np.int8)
        others, theirs = (column.reshape(-1, 2)[:, ::-1].ravel() for column in (pairs.sites, forbidden))
        table = by_site(others, pairs.sites, pairs.num_sites, forbidden, theirs)
        assert table is not None
        return Conflicts(table, np.array(pairs.num_sites, np.uint32))

    def price(self, values: jax.Array, weights: jax.Array, sites: jax.Array, change: jax.Array) -> PyTree:
        """What changing sites by -1, 0 or 1 adds to the penalty, and to the number of violated rows."""

        def term(other: jax.Array, own: jax.Array, theirs: jax.Array) -> jax.Array:
            return jnp.where(rows(values, other) == theirs, 2 * own - 1, 0)

        def weighted(other: jax.Array, own: jax.Array, theirs: jax.Array) -> jax.Array:
            return jnp.where(rows(values, other) == theirs, (2 * own - 1) * rows(weights, other), 0)

        count = self.table.total(sites, term, jnp.zeros(change.shape, jnp.int32))
        cost = self.table.total(sites, weighted, count * rows(weights, sites))
        return change * cost, change * count

    def counted_into(self, counts: jax.Array, values: jax.Array) -> jax.Array:
        """`counts` [rows, R], whose first rows become the number of violated rows at each site."""
        table = self.table
        if not hardware().cpu:
            sites = table.sites()
            violated = (values[sites] == table.steps[:, None]) & (values[table.rows] == table.extras[0][:, None])
            return counts.at[: len(values)].set(0).at[sites].add(violated.astype(counts.dtype))

        def count(site: jax.Array, counts: jax.Array) -> jax.Array:
            value = rows(values, site)

            def term(other: jax.Array, own: jax.Array, theirs: jax.Array) -> jax.Array:
                return (value == own) & (rows(values, other) == theirs)

            total = table.total(site, term, jnp.zeros(len(value), counts.dtype))
            return lax.dynamic_update_index_in_dim(counts, total, site, 0)

        return in_turn(jnp.asarray(self.used), count, counts, values)

    def violations(self, values: jax.Array) -> jax.Array:
        """How many of these rows each replica violates, [R]."""
        return self.counted_into(lax.optimization_barrier(jnp.zeros(values.shape, jnp.int32)), values).sum(0) // 2
