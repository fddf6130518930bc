"""The site loop, for a CPU: a loop over sites around a loop over neighbours, each step on a vector of replicas.

XLA compiles the nest into one vectorised kernel as long as it holds only dynamic slices and elementwise arithmetic.
"""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import Array, pytree
from jaxanneal.models.graphs import Graph
from jaxanneal.sweeps.base import UNROLL, WIDE, Sweep, Update, one_kernel, rows, visiting, walk, weighted_sum
from jaxanneal.sweeps.ordering import bucket, ordering, padded_rows


@pytree
class SiteLoop(Sweep):
    """CSR rows padded to a multiple of `UNROLL` slots.

    Attributes:
        starts: the first chunk of each row, [n + 1].
        neighbours: the neighbour in each slot.
        weights: the coupling in each slot or, before `load`, the index of its edge.
        multiples: `weights / unit` as int8.
        unit: the smallest coupling if int8 holds every field exactly in that unit, else 0.
    """

    starts: Array
    neighbours: Array
    weights: Array
    multiples: Array
    unit: Array

    @property
    def work(self) -> int:
        return len(self.starts) + len(self.neighbours) // 16

    def load(self, couplings: jax.Array) -> "SiteLoop":
        weights = couplings[self.weights]
        sizes = jnp.abs(weights)
        unit = jnp.min(sizes, where=sizes > 0, initial=jnp.finfo(sizes.dtype).max)
        multiples = jnp.round(weights / unit)
        largest = dataclasses.replace(self, weights=jnp.abs(multiples)).fields(jnp.ones((len(self.starts) - 1, 1)))
        fits = jnp.all(multiples * unit == weights) & jnp.all(largest <= 127)
        return SiteLoop(self.starts, self.neighbours, weights, multiples.astype(jnp.int8), jnp.where(fits, unit, 0))

    def _sum(self, weights: Array, spins: jax.Array, site: jax.Array) -> jax.Array:
        return weighted_sum(spins, self.neighbours, weights, rows(self.starts, site), rows(self.starts, site + 1))

    def fields(self, spins: jax.Array) -> jax.Array:
        spins = lax.optimization_barrier(spins)  # or XLA moves a constant array into the loop and refills it each time
        return lax.map(lambda site: self._sum(self.weights, spins, site), jnp.arange(len(spins), dtype=jnp.uint32))

    def alignment(self, spins: jax.Array, biases: Array) -> jax.Array:
        # No [n, R] array of fields is made. Summing in two levels keeps float32 accurate over millions of sites.
        size, zero = len(spins), jnp.zeros(spins.shape[1], biases.dtype)
        length = math.isqrt(size)

        def add_site(site: jax.Array, total: jax.Array) -> jax.Array:
            return total + rows(spins, site) * (self._sum(self.weights, spins, site) + rows(biases, site))

        def add_block(block: jax.Array, total: jax.Array) -> jax.Array:
            return total + lax.fori_loop(block * length, jnp.minimum((block + 1) * length, size), add_site, zero)

        return one_kernel(lambda _: lax.fori_loop(np.uint32(0), np.uint32(-(-size // length)), add_block, zero), spins)

    def run(
        self, update: Update, spins: jax.Array, biases: Array, key: jax.Array | None
    ) -> tuple[jax.Array, jax.Array]:
        site_of = visiting(key, len(spins))

        def run_with(spins: jax.Array, weights: Array, unit: Any, visits: Any) -> tuple[jax.Array, jax.Array]:
            def field_at(spins: jax.Array, site: jax.Array, _: jax.Array) -> jax.Array:
                return self._sum(weights, spins, site).astype(biases.dtype) * unit + rows(biases, site)

            return walk(update, field_at, spins, site_of, np.uint32(0), jnp.uint32(visits))

        if spins.dtype != jnp.int8 or spins.shape[1] < WIDE:
            return run_with(spins, self.weights, 1, len(spins))
        # The type is chosen at run time, so traced couplings get int8 too and new values compile nothing.
        # One of these loops makes no visits. Inside a `lax.cond`, XLA would copy all the spins at every visit.
        spins, narrow = run_with(spins, self.multiples, self.unit, len(spins) * (self.unit > 0))
        spins, wide = run_with(spins, self.weights, 1, len(spins) * (self.unit == 0))
        return spins, narrow + wide


@functools.lru_cache(maxsize=8)
def site_loop(graph: Graph, slots: int = 0) -> SiteLoop:
    """The index tables for `graph`, with at least `slots` slots, ready for `load`."""
    adjacency = ordering(graph).adjacency
    chunks = -(-np.diff(adjacency.indptr) // UNROLL)
    neighbours, edges = padded_rows(adjacency, chunks * UNROLL, bucket(max(int(chunks.sum()) * UNROLL, slots)))
    return SiteLoop(
        np.r_[0, np.cumsum(chunks)].astype(np.uint32), neighbours, edges, np.zeros(0, np.int8), np.zeros((), np.float32)
    )
