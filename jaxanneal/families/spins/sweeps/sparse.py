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

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.host import extended, library
from jaxanneal._runtime.pytrees import dispensable, per_replica, pytree
from jaxanneal.core.graphs import Graph
from jaxanneal.core.joining import joining
from jaxanneal.core.ordering import ordering
from jaxanneal.core.padding import Room, bucket
from jaxanneal.core.site_loop import UNROLL, WIDE, Index, Reader, one_kernel, rows, visiting
from jaxanneal.families.spins.sweeps.base import Sweep, Update, walk, weighted_sum

_NARROW = (np.int8, np.int16)
_WORTH_COMPILING = 0.5  # the share of rows that must have whole numbers for the narrow sums to be compiled
_ONE_BLOCK = 1024  # sites whose terms float32 can sum in a row
_TINY = 64  # sites


@pytree
class SiteLoop(Sweep):
    """Sparse rows in CSR form, each padded to a whole number of chunks of `UNROLL` slots.

    Couplings that are multiples of the smallest one are summed in int8 as far as that is exact, then in int16, and then
    in floats. The limits are arrays, so traced couplings get this speed too, and new values need no compilation.

    Attributes:
        starts: the first chunk of each row, [n + 1].
        neighbours: the neighbour in each slot.
        weights: the coupling in each slot or, before `load`, the index of its edge.
        unit: the size of the smallest coupling.
        multiples: `weights / unit`, in int8 and in int16.
        ends: for each of those two types, the chunk of each row up to which it holds the sum exactly, [n].
        totals: the sum of the sizes of each row's multiples, [n]. It is huge if a multiple is not a whole number.
        used: how many sites a sweep visits, if the others only fill a shape.
    """

    starts: Array
    neighbours: Array
    weights: PyTree = per_replica(couplings=True)
    unit: Any = dispensable(default=None)
    multiples: tuple[Array, ...] = dispensable(default=())
    ends: tuple[Array, ...] = dispensable(default=())
    totals: Any = dispensable(default=None)
    used: Array | None = None

    @property
    def visits(self) -> Any:
        return np.uint32(len(self.starts) - 1) if self.used is None else self.used

    @property
    def work(self) -> int:
        return len(self.starts) + len(self.neighbours) // 16

    def load(self, couplings: Any) -> "SiteLoop":
        xp = library(couplings)
        weights = couplings[self.weights]
        unit = xp.min(abs(weights), where=weights != 0, initial=xp.finfo(weights.dtype).max)
        multiples = xp.round(weights / unit)
        sizes = xp.where(multiples * unit == weights, xp.minimum(abs(multiples), 2**15), 2**15)
        totals = self.row_sums(sizes)

        def ends(kind: type) -> Array:
            most = np.iinfo(kind).max
            safe_chunks = (most // xp.maximum(UNROLL * sizes.max(), 1)).astype(np.uint32)
            return xp.where(totals <= most, self.starts[1:], self.starts[:-1] + safe_chunks)

        narrow = tuple(multiples.astype(kind) for kind in _NARROW)
        return SiteLoop(
            self.starts, self.neighbours, weights, unit, narrow, tuple(map(ends, _NARROW)), totals, self.used
        )

    def row_sums(self, values: Array) -> Array:
        """The sum over each row of one value for each slot, [n]."""
        size = len(self.starts) - 1
        if not isinstance(values, np.ndarray):
            return dataclasses.replace(self, weights=values).fields(jnp.ones((size, 1)))[:, 0]
        owners = np.repeat(np.arange(size), UNROLL * np.diff(self.starts).astype(int))
        return np.bincount(owners, values[: len(owners)], size).astype(values.dtype)

    def only_floats(self) -> "SiteLoop":
        """This concrete loop without its sums in narrow types, if few rows would use them. They are slow to compile.

        A tiny loop keeps them, so that it never compiles again for other values.
        """
        if len(self.starts) <= _TINY + 1 or not self.ends:
            return self
        if np.sum(self.ends[-1] > self.starts[:-1]) > _WORTH_COMPILING * np.count_nonzero(np.diff(self.starts)):
            return self
        return dataclasses.replace(self, multiples=(), ends=())

    def padded(self, room: Room) -> "SiteLoop":
        """This concrete loop with empty rows added, which a sweep skips."""
        size, slots = room

        def by_slot(table: Array) -> np.ndarray:
            return extended(table, slots, 0)

        return SiteLoop(
            extended(self.starts, size + 1, self.starts[-1]),
            by_slot(self.neighbours),
            jax.tree.map(by_slot, self.weights),
            self.unit,
            tuple(map(by_slot, self.multiples)),
            tuple(extended(ends, size, self.starts[-1]) for ends in self.ends),
            None if self.totals is None else extended(self.totals, size, 0),
            np.asarray(self.visits),
        )

    def _sum(self, weights: Array, spins: jax.Array, site: jax.Array) -> jax.Array:
        return weighted_sum(spins, self.neighbours, weights, rows(self.starts, site), rows(self.starts, site + 1))

    def _field(self, spins: jax.Array, site: jax.Array) -> jax.Array:
        """The field on one site without its bias, summed in narrow types as far as they are exact."""
        if not self.multiples or spins.dtype != jnp.int8 or spins.shape[1] < WIDE:
            return self._sum(self.weights, spins, site)
        read = Reader()
        total = jnp.zeros(spins.shape[1], jnp.int8)
        begin = read(self.starts, site)
        last = read(self.starts, site + 1)
        ends = [read(ends, site) for ends in self.ends]
        begin += read.zero  # or the first sum could run beside the last read
        for multiples, end in zip(self.multiples, ends, strict=True):
            total = weighted_sum(spins, self.neighbours, multiples, begin, end, total.astype(multiples.dtype))
            begin = end
        total = total.astype(self.weights.dtype) * self.unit
        return weighted_sum(spins, self.neighbours, self.weights, begin, last, total)

    def fields(self, spins: jax.Array) -> jax.Array:
        return joining(lambda loop, _, spins, __: loop._fields(spins))(self, None, spins)

    def _fields(self, spins: jax.Array) -> jax.Array:
        spins = lax.optimization_barrier(spins)  # or XLA moves a constant array into the loop and refills it each time
        return lax.map(functools.partial(self._field, spins), jnp.arange(len(spins), dtype=jnp.uint32))

    def alignment(self, spins: jax.Array, biases: Array) -> jax.Array:
        def term(site: jax.Array) -> jax.Array:
            read = Reader()
            bias = read(biases, site) if biases.ndim == 1 else rows(biases, site)
            begin = read(self.starts, site)
            end = read(self.starts, site + 1)
            start = jnp.broadcast_to(bias, spins.shape[1:]).astype(self.weights.dtype)
            return rows(spins, site) * weighted_sum(spins, self.neighbours, self.weights, begin, end, start)

        return sum_sites(term, spins)

    def run(
        self, update: Update, spins: jax.Array, biases: Array, key: jax.Array | None
    ) -> tuple[jax.Array, jax.Array]:
        return self.visit(update, biases, visiting(key, len(spins), self.used), spins, np.uint32(0), self.visits)

    def visit(
        self, update: Update, biases: Array, site_of: Callable, spins: jax.Array, begin: Index, end: Index
    ) -> tuple[jax.Array, jax.Array]:
        def field_at(spins: jax.Array, site: jax.Array, _: jax.Array) -> jax.Array:
            return self._field(spins, site) + rows(biases, site)

        return walk(update, field_at, spins, site_of, begin, end)


def sum_sites(term: Callable[[jax.Array], jax.Array], values: jax.Array) -> jax.Array:
    """The sum of `term(site)` over all sites, [R], without storing the terms.

    Many sites are summed in blocks, which keeps float32 accurate over millions of them.
    """
    size = len(values)
    zero = jnp.zeros(values.shape[1])
    length = math.isqrt(size)

    def add_sites(first: Index, last: Index) -> jax.Array:
        return lax.fori_loop(first, last, lambda site, total: total + term(site), zero)

    def add_block(block: jax.Array, total: jax.Array) -> jax.Array:
        return total + add_sites(block * length, jnp.minimum((block + 1) * length, size))

    def add_blocks(_: jax.Array) -> jax.Array:
        return lax.fori_loop(np.uint32(0), np.uint32(-(-size // length)), add_block, zero)

    return one_kernel(
        (lambda _: add_sites(np.uint32(0), np.uint32(size))) if size <= _ONE_BLOCK else add_blocks, values
    )


@functools.lru_cache(maxsize=8)
def site_loop(graph: Graph) -> SiteLoop:
    """The index tables for `graph`, ready for `load`."""
    adjacency = ordering(graph).adjacency
    chunks = -(-adjacency.degrees // UNROLL)
    neighbours, edges = adjacency.padded(0, chunks * UNROLL, bucket(int(chunks.sum()) * UNROLL))
    return SiteLoop(np.append(0, np.cumsum(chunks)).astype(np.uint32), neighbours, edges)
