"""Colour blocks, for accelerators: unconnected sites move together, in one gather per block."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import Array, pytree, static
from jaxanneal.models.graphs import Graph
from jaxanneal.sweeps.base import Sweep, Update, columns, empty_tally, random_sites, rows, tally
from jaxanneal.sweeps.ordering import ordering, padded_rows

_Carry = tuple[jax.Array, jax.Array]


@pytree
class Stack:
    """Consecutive blocks of one shape, [blocks, sites, slots], from site `first` on. They compile once."""

    neighbours: Array
    weights: Array
    first: int = static()

    def fields(self, spins: jax.Array, block: jax.Array) -> jax.Array:
        return jnp.sum(rows(self.weights, block)[..., None] * spins[rows(self.neighbours, block)], axis=1)

    def visit(self, update: Update, biases: Array, shift: Array | int, block: jax.Array, carry: _Carry) -> _Carry:
        spins, total = carry
        size = self.weights.shape[1]
        first = self.first + block * size
        sites = first + jnp.arange(size, dtype=jnp.uint32)
        old = lax.dynamic_slice_in_dim(spins, first, size)
        field = self.fields(spins, block) + columns(lax.dynamic_slice_in_dim(biases, first, size))
        new = update(sites, sites + shift, old, field)
        return lax.dynamic_update_slice_in_dim(spins, new, first, 0), total + tally(old, new, field).sum(1)


@pytree
class ColourBlocks(Sweep):
    """Blocks of sites with one colour and degrees within a factor of two, so that a hub pads only itself.

    A random scan draws whole blocks, as many times as there are blocks.
    """

    stacks: tuple[Stack, ...]

    @property
    def work(self) -> int:
        return sum(stack.weights.size for stack in self.stacks)

    def load(self, couplings: jax.Array) -> "ColourBlocks":
        return ColourBlocks(tuple(Stack(s.neighbours, couplings[s.weights], s.first) for s in self.stacks))

    def fields(self, spins: jax.Array) -> jax.Array:
        parts = (lax.map(functools.partial(s.fields, spins), jnp.arange(len(s.weights))) for s in self.stacks)
        return jnp.concatenate([part.reshape(-1, spins.shape[1]) for part in parts])

    def run(self, update: Update, spins: jax.Array, biases: Array, key: jax.Array | None) -> _Carry:
        carry = (spins, empty_tally(spins))
        counts = [len(stack.weights) for stack in self.stacks]
        if key is None:
            for stack, count in zip(self.stacks, counts, strict=True):
                visit = functools.partial(stack.visit, update, biases, 0)
                carry = lax.fori_loop(np.uint32(0), np.uint32(count), visit, carry)
            return carry

        stack_of = np.repeat(np.arange(len(counts)), counts)
        block_of = np.concatenate([np.arange(count, dtype=np.uint32) for count in counts])
        widest = max(stack.weights.shape[1] for stack in self.stacks)
        drawn = random_sites(key, sum(counts))

        def draw(turn: jax.Array, carry: _Carry) -> _Carry:
            def visit(stack: Stack, block: jax.Array) -> _Carry:
                # A block that is drawn twice needs new noise, so visits are numbered by turn and not by site.
                shift = turn * widest - stack.first - block * stack.weights.shape[1]
                return stack.visit(update, biases, shift, block, carry)

            branches = [functools.partial(visit, stack) for stack in self.stacks]
            return lax.switch(rows(stack_of, drawn[turn]), branches, rows(block_of, drawn[turn]))

        return lax.fori_loop(np.uint32(0), np.uint32(len(drawn)), draw, carry)


@functools.lru_cache(maxsize=8)
def colour_blocks(graph: Graph) -> ColourBlocks:
    """The index tables for `graph`, ready for `load`."""
    _, colours, adjacency = ordering(graph)
    degrees = np.maximum(np.diff(adjacency.indptr), 1)
    ends = 1 + np.flatnonzero(np.diff(colours, append=-1) | np.diff(np.ceil(np.log2(degrees)).astype(int), append=-1))
    sizes, widths = np.diff(ends, prepend=0), degrees[ends - 1]
    tables = padded_rows(adjacency, np.repeat(widths, sizes), int(sizes @ widths))
    stacks, site, slot = [], 0, 0
    for (size, width), run in itertools.groupby(zip(sizes.tolist(), widths.tolist(), strict=True)):
        count = len(list(run))
        neighbours, edges = (table[slot : slot + count * size * width].reshape(count, size, width) for table in tables)
        stacks.append(Stack(neighbours, edges, site))
        site, slot = site + count * size, slot + edges.size
    return ColourBlocks(tuple(stacks))
