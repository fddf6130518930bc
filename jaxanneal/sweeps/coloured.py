"""Colour blocks, for accelerators: unconnected sites move together, in one gather per block."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import Array, pytree
from jaxanneal.models.graphs import Graph
from jaxanneal.sweeps.base import Sweep, Update, columns, empty_tally, random_sites, rows, tally
from jaxanneal.sweeps.ordering import ordering, padded_rows

_Carry = tuple[jax.Array, jax.Array]
_WASTE, _FREE = 2, 256  # a block may have this many slots for each coupling, and this many more


@pytree
class Stack:
    """Consecutive blocks padded to one shape, so that they compile once.

    Attributes:
        neighbours, weights: [blocks, sites, slots].
        firsts: where each block's window on the sites starts.
        active: which sites of that window belong to the block, [blocks, sites].
    """

    neighbours: Array
    weights: Array
    firsts: Array
    active: Array

    def fields(self, spins: jax.Array, block: jax.Array) -> jax.Array:
        return jnp.sum(rows(self.weights, block)[..., None] * spins[rows(self.neighbours, block)], axis=1)

    def visit(self, update: Update, biases: Array, draws: Array | None, block: jax.Array, carry: _Carry) -> _Carry:
        """Update one block. Its visits are numbered from `draws`, or else as its sites are."""
        (spins, total), first, size = carry, rows(self.firsts, block), self.active.shape[1]
        places = jnp.arange(size, dtype=jnp.uint32)
        old = lax.dynamic_slice_in_dim(spins, first, size)
        field = self.fields(spins, block) + columns(lax.dynamic_slice_in_dim(biases, first, size))
        new = update(first + places, places + (first if draws is None else draws), old, field)
        new = jnp.where(rows(self.active, block)[:, None], new, old)
        return lax.dynamic_update_slice_in_dim(spins, new, first, 0), total + tally(old, new, field).sum(1)


@pytree
class ColourBlocks(Sweep):
    """Blocks of sites with one colour and like degrees, so that a hub pads only itself.

    A random scan draws whole blocks, as many times as there are blocks.

    Attributes:
        homes: the row of each site among those of all the stacks.
    """

    stacks: tuple[Stack, ...]
    homes: Array

    @property
    def work(self) -> int:
        return len(self.homes) + sum(stack.weights.size for stack in self.stacks) // 16

    def load(self, couplings: jax.Array) -> "ColourBlocks":
        stacks = (Stack(s.neighbours, couplings[s.weights], s.firsts, s.active) for s in self.stacks)
        return ColourBlocks(tuple(stacks), self.homes)

    def fields(self, spins: jax.Array) -> jax.Array:
        parts = (lax.map(functools.partial(s.fields, spins), jnp.arange(len(s.weights))) for s in self.stacks)
        return jnp.concatenate([part.reshape(-1, spins.shape[1]) for part in parts])[self.homes]

    def run(self, update: Update, spins: jax.Array, biases: Array, key: jax.Array | None) -> _Carry:
        carry = (spins, empty_tally(spins))
        counts = [len(stack.weights) for stack in self.stacks]
        if key is None:
            for stack, count in zip(self.stacks, counts, strict=True):
                visit = functools.partial(stack.visit, update, biases, None)
                carry = lax.fori_loop(np.uint32(0), np.uint32(count), visit, carry)
            return carry

        stack_of = np.repeat(np.arange(len(counts)), counts)
        block_of = np.concatenate([np.arange(count, dtype=np.uint32) for count in counts])
        widest = max(stack.weights.shape[1] for stack in self.stacks)
        drawn = random_sites(key, sum(counts))

        def draw(turn: jax.Array, carry: _Carry) -> _Carry:
            # A block that is drawn twice needs new noise, so visits are numbered by turn and not by site.
            branches = [functools.partial(stack.visit, update, biases, turn * widest) for stack in self.stacks]
            return lax.switch(rows(stack_of, drawn[turn]), branches, rows(block_of, drawn[turn]), carry)

        return lax.fori_loop(np.uint32(0), np.uint32(len(drawn)), draw, carry)


@functools.lru_cache(maxsize=8)
def colour_blocks(graph: Graph) -> ColourBlocks:
    """The index tables for `graph`, ready for `load`."""
    _, colours, adjacency = ordering(graph)
    degrees = np.maximum(np.diff(adjacency.indptr), 1)
    totals = np.r_[0, np.cumsum(degrees)]

    def fit(blocks: list[range]) -> bool:
        shape = len(blocks), max(map(len, blocks)), max(int(degrees[block[-1]]) for block in blocks)
        return np.prod(shape) <= _WASTE * (totals[blocks[-1].stop] - totals[blocks[0].start]) + _FREE * len(blocks)

    def join(runs: list[range]) -> range:
        return range(runs[0].start, runs[-1].stop)

    cuts = 1 + np.flatnonzero(np.diff(colours, append=-1) | np.diff(degrees, append=0))
    alike = [range(*ends) for ends in itertools.pairwise([0, *cuts.tolist()])]
    grouped = _group(alike, lambda runs: colours[runs[0].start] == colours[runs[-1].start] and fit([join(runs)]))

    stacks, homes, row = [], [], 0
    for blocks in _group([join(runs) for runs in grouped], fit):
        starts, stops = np.array([(block.start, block.stop) for block in blocks]).T[..., None]
        size, width = (stops - starts).max(), degrees[stops - 1].max()
        sites = np.minimum(starts, graph.num_sites - size) + np.arange(size)
        active = (starts <= sites) & (sites < stops)
        tables = np.zeros((2, *sites.shape, width), np.uint32)
        own = padded_rows(adjacency[sites[active]], np.full(active.sum(), width), active.sum() * width)
        tables[:, active] = np.reshape(own, (2, -1, width))
        stacks.append(Stack(tables[0], tables[1], sites[:, 0].astype(np.uint32), active))
        homes.append(row + np.flatnonzero(active))
        row += active.size
    return ColourBlocks(tuple(stacks), np.concatenate(homes).astype(np.uint32))


def _group(items: list[range], fits: Callable[[list[range]], Any]) -> list[list[range]]:
    """Consecutive items, in groups that grow for as long as they fit."""
    groups = [items[:1]]
    for item in items[1:]:
        if fits([*groups[-1], item]):
            groups[-1].append(item)
        else:
            groups.append([item])
    return groups
