"""The site loop, for a CPU: a loop over sites around a loop over neighbours, each step on a vector of replicas.

XLA compiles the nest into one vectorised kernel as long as it holds only dynamic slices and elementwise arithmetic.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import Array, PyTree, pytree, static
from jaxanneal.models.graphs import Graph
from jaxanneal.sweeps.base import (
    UNROLL,
    WIDE,
    Index,
    Reader,
    Sweep,
    Update,
    one_kernel,
    rows,
    visiting,
    walk,
    weighted_sum,
)
from jaxanneal.sweeps.noise import POOLED_FROM
from jaxanneal.sweeps.ordering import Adjacency, bucket, ordering

_NARROW = (np.int8, np.int16)


@pytree
class SiteLoop(Sweep):
    """CSR rows padded to a multiple of `UNROLL` slots.

    Attributes:
        starts: the first chunk of each row, [n + 1].
        neighbours: the neighbour in each slot.
        weights: the coupling in each slot or, before `load`, the index of its edge.
        unit: the smallest coupling.
        multiples: `weights / unit` in each narrow type.
        ends: for each of those, the chunk of each row up to which it holds the sum exactly, [n]. Floats do the rest.
            Being data, they let traced couplings be narrow too, and new values compile nothing.
        totals: the sum of the sizes of each row's multiples, which is huge if one is no whole number, [n].
        used: how many sites a sweep in order visits, if the rest only fill a shape.
        degree: 4 or 6 if no site has more neighbours, and otherwise 0.
    """

    starts: Array
    neighbours: Array
    weights: PyTree
    unit: Array | float = 0.0
    multiples: tuple[Array, ...] = ()
    ends: tuple[Array, ...] = ()
    totals: Array | float = 0.0
    used: Array | None = None
    degree: int = static(default=0)

    @property
    def visits(self) -> Any:
        return np.uint32(len(self.starts) - 1) if self.used is None else self.used

    @property
    def work(self) -> int:
        return len(self.starts) + len(self.neighbours) // 16

    def load(self, couplings: jax.Array) -> "SiteLoop":
        weights = couplings[self.weights]
        sizes = jnp.abs(weights)
        unit = jnp.min(sizes, where=sizes > 0, initial=jnp.finfo(sizes.dtype).max)
        multiples = jnp.round(weights / unit)
        sizes = jnp.where(multiples * unit == weights, jnp.minimum(jnp.abs(multiples), 2**15), 2**15)
        totals = dataclasses.replace(self, weights=sizes).fields(jnp.ones((len(self.starts) - 1, 1)))[:, 0]

        def ends(most: int) -> jax.Array:
            safe = (most // jnp.maximum(UNROLL * sizes.max(), 1)).astype(jnp.uint32)
            return jnp.where(totals <= most, self.starts[1:], self.starts[:-1] + safe)

        narrow = tuple(multiples.astype(kind) for kind in _NARROW), tuple(ends(jnp.iinfo(kind).max) for kind in _NARROW)
        return SiteLoop(self.starts, self.neighbours, weights, unit, *narrow, totals, self.used, self.degree)

    def _sum(self, weights: Array, spins: jax.Array, site: jax.Array) -> jax.Array:
        return weighted_sum(spins, self.neighbours, weights, rows(self.starts, site), rows(self.starts, site + 1))

    def _field(self, spins: jax.Array, site: jax.Array) -> jax.Array:
        """As `_sum` of the weights, but in narrow types as far as they are exact."""
        if spins.dtype != jnp.int8 or spins.shape[1] < WIDE:
            return self._sum(self.weights, spins, site)
        read, total = Reader(), jnp.zeros(spins.shape[1], jnp.int8)
        begin, last = read(self.starts, site), read(self.starts, site + 1)
        ends = [read(ends, site) for ends in self.ends]
        begin += read.zero  # or the first sum could run beside the last read
        for multiples, end in zip(self.multiples, ends, strict=True):
            total = weighted_sum(spins, self.neighbours, multiples, begin, end, total.astype(multiples.dtype))
            begin = end
        total = total.astype(self.weights.dtype) * self.unit
        return weighted_sum(spins, self.neighbours, self.weights, begin, last, total)

    def fields(self, spins: jax.Array) -> jax.Array:
        spins = lax.optimization_barrier(spins)  # or XLA moves a constant array into the loop and refills it each time
        return lax.map(functools.partial(self._field, spins), jnp.arange(len(spins), dtype=jnp.uint32))

    def alignment(self, spins: jax.Array, biases: Array) -> jax.Array:
        def term(site: jax.Array) -> jax.Array:
            read = Reader()
            bias = read(biases, site) if biases.ndim == 1 else rows(biases, site)
            begin, end = read(self.starts, site), read(self.starts, site + 1)
            start = jnp.broadcast_to(bias, spins.shape[1:]).astype(self.weights.dtype)
            return rows(spins, site) * weighted_sum(spins, self.neighbours, self.weights, begin, end, start)

        return sum_sites(term, spins)

    def run(
        self, update: Update, spins: jax.Array, biases: Array, key: jax.Array | None
    ) -> tuple[jax.Array, jax.Array]:
        end = self.visits if key is None else np.uint32(len(spins))
        return self.visit(update, biases, visiting(key, len(spins)), spins, np.uint32(0), end)

    def visit(
        self, update: Update, biases: Array, site_of: Callable, spins: jax.Array, begin: Index, end: Index
    ) -> tuple[jax.Array, jax.Array]:
        def field_at(spins: jax.Array, site: jax.Array, _: jax.Array) -> jax.Array:
            return self._field(spins, site) + rows(biases, site)

        return walk(update, field_at, spins, site_of, begin, end)


def sum_sites(term: Callable[[jax.Array], jax.Array], values: jax.Array) -> jax.Array:
    """The sum of `term(site)`, [R], with no array [n, R]. Two levels keep float32 accurate over millions of sites."""
    size, zero = len(values), jnp.zeros(values.shape[1])
    length = math.isqrt(size)

    def add_block(block: jax.Array, total: jax.Array) -> jax.Array:
        last = jnp.minimum((block + 1) * length, size)
        return total + lax.fori_loop(block * length, last, lambda site, total: total + term(site), zero)

    return one_kernel(lambda _: lax.fori_loop(np.uint32(0), np.uint32(-(-size // length)), add_block, zero), values)


@functools.lru_cache(maxsize=8)
def site_loop(graph: Graph, slots: int = 0) -> SiteLoop:
    """The index tables for `graph`, with at least `slots` slots, ready for `load`."""
    adjacency = ordering(graph).adjacency
    most = adjacency.degrees.max(initial=0) if graph.num_sites >= POOLED_FROM else np.inf
    return dataclasses.replace(rows_of(adjacency, slots), degree=4 if most <= 4 else 6 if most <= 6 else 0)


def rows_of(adjacency: Adjacency, slots: int) -> SiteLoop:
    chunks = -(-adjacency.degrees // UNROLL)
    neighbours, edges = adjacency.padded(0, chunks * UNROLL, bucket(max(int(chunks.sum()) * UNROLL, slots)))
    return SiteLoop(np.append(0, np.cumsum(chunks)).astype(np.uint32), neighbours, edges)
