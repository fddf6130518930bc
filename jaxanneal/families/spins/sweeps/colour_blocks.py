"""Colour blocks, for accelerators: unconnected sites move together, in one gather per block."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.pytrees import per_replica, pytree
from jaxanneal.core.adjacency import Adjacency
from jaxanneal.core.graphs import Graph
from jaxanneal.core.joining import beside_replicas
from jaxanneal.core.noise import sweep_key
from jaxanneal.core.ordering import ordering
from jaxanneal.core.site_loop import empty_tally, random_sites, rows
from jaxanneal.families.spins.sweeps.base import Sweep, Update, columns

_Carry = tuple[jax.Array, jax.Array]
_TIER_WASTE = 2.0  # the most slots for each coupling, when sites of different degrees are padded into one tier
_BAND_WASTE = 2.5  # the same when colours of different sizes are padded to share one compiled shape
_WRITTEN_OUT = 48  # slots up to which a row's sum is written out term by term
_GROUP = 16  # the most slots in each group of a wider row
_FREE = 256  # further slots that a block may waste, because they cost less than another launch


@pytree
class Stack:
    """One tier of degrees in consecutive colours: blocks padded to one shape, so that they compile once.

    Attributes:
        neighbours, weights: [blocks, sites, slots].
        firsts: where each block's window on the sites starts.
        active: which sites of that window belong to the block, [blocks, sites].
    """

    neighbours: Array
    weights: PyTree = per_replica(couplings=True)
    firsts: Array
    active: Array

    def fields(self, spins: jax.Array, block: jax.Array) -> jax.Array:
        return neighbours_sum(rows(self.weights, block), rows(self.neighbours, block), spins)

    def window(
        self, block: jax.Array, draws: Array | None
    ) -> tuple[jax.Array, jax.Array, Callable[[Array], jax.Array]]:
        """A block's sites, the numbers of its visits, and a function that reads its rows from an array.

        The visits count on from `draws`. If that is None, they are numbered as the sites are.
        """
        first = rows(self.firsts, block)
        size = self.active.shape[1]
        places = jnp.arange(size, dtype=jnp.uint32)
        return (
            first + places,
            places + (first if draws is None else draws),
            lambda array: lax.dynamic_slice_in_dim(array, first, size),
        )

    def write(self, block: jax.Array, values: jax.Array, old: jax.Array, new: jax.Array) -> _Carry:
        """`values` with the block's own sites set to `new`, and what its window then holds."""
        new = jnp.where(jnp.expand_dims(rows(self.active, block), range(1, new.ndim)), new, old)
        return lax.dynamic_update_slice_in_dim(values, new, rows(self.firsts, block), 0), new

    def visit(self, update: Update, biases: Array, draws: Array | None, block: jax.Array, carry: _Carry) -> _Carry:
        spins, total = carry
        sites, visits, read = self.window(block, draws)
        old = read(spins)
        field = self.fields(spins, block) + columns(read(biases))
        spins, new = self.write(block, spins, old, update(sites, visits, old, field))
        return spins, total + jnp.stack([((old - new) * field).sum(0), abs(old - new).sum(0, field.dtype)])


@pytree
class ColourBlocks(Sweep):
    """Blocks of sites that have one colour and similar degrees, so that a hub pads only its own block.

    A tier is a range of degrees, and a band is a run of colours of similar size. A random scan takes the bands in turn,
    and in each band draws as many whole colours as the band has.

    Attributes:
        bands: for each band, one stack for each tier.
        homes: the row of each site among the rows of all the stacks.
    """

    bands: tuple[tuple[Stack, ...], ...]
    homes: Array

    @property
    def stacks(self) -> list[Stack]:
        return list(itertools.chain(*self.bands))

    @property
    def work(self) -> int:
        return len(self.homes) + sum(stack.neighbours.size for stack in self.stacks) // 16

    def load(self, couplings: jax.Array) -> "ColourBlocks":
        bands = (tuple(dataclasses.replace(s, weights=couplings[s.weights]) for s in band) for band in self.bands)
        return ColourBlocks(tuple(bands), self.homes)

    def fields(self, spins: jax.Array) -> jax.Array:
        parts = (neighbours_sum(stack.weights, stack.neighbours, spins) for stack in self.stacks)
        return jnp.concatenate([part.reshape(-1, spins.shape[1]) for part in parts])[self.homes]

    def run(self, update: Update, spins: jax.Array, biases: Array, key: jax.Array | None) -> _Carry:
        def visit(stack: Stack, block: jax.Array, draws: jax.Array | None, carry: _Carry) -> _Carry:
            return stack.visit(update, biases, draws, block, carry)

        return self.each_block(visit, (spins, empty_tally(spins)), key)

    def each_block(self, visit: Callable[..., _Carry], carry: _Carry, key: jax.Array | None) -> _Carry:
        """Call `carry = visit(stack, block, draws, carry)` for each block, in turn or, with a key, at random.

        In a random scan, `draws` is the number of the block's first visit. Otherwise it is None.
        """
        first = 0
        for number, band in enumerate(self.bands):
            count = len(band[0].firsts)
            starts = first + np.cumsum([0, *(stack.active.size for stack in band)])
            drawn = None if key is None else random_sites(sweep_key(key, np.array(number)), count)

            def visit_colour(
                turn: jax.Array, carry: _Carry, band: Any = band, starts: Any = starts, drawn: Any = drawn
            ) -> _Carry:
                for stack, start in zip(band, starts.tolist(), strict=False):
                    if drawn is None:
                        carry = visit(stack, turn, None, carry)
                    else:  # a block that is drawn twice needs new noise, so visits are numbered by turn
                        carry = visit(stack, rows(drawn, turn), start + turn * stack.active.shape[1], carry)
                return carry

            carry = lax.fori_loop(np.uint32(0), np.uint32(count), visit_colour, carry, unroll=count <= 2)
            first = starts[-1]
        return carry


@jax.custom_jvp
def neighbours_sum(weights: Array, neighbours: Array, values: jax.Array) -> jax.Array:
    """The weighted sum of `values` [n, ..., R] over the slots of some sites."""
    return sum_slots(functools.partial(_weighted, values), neighbours, weights)


@functools.partial(neighbours_sum.defjvp, symbolic_zeros=True)
def _slope_of_sum(primals: PyTree, tangents: PyTree) -> tuple[jax.Array, jax.Array]:
    """With one gather. A gradient of the written-out sum would fill an array of all the sites for each slot."""
    weights, neighbours, values = primals
    pairs = (tangents[0], values), (weights, tangents[2])
    moving = [pair for pair in pairs if not any(isinstance(each, SymbolicZero) for each in pair)]
    terms = functools.reduce(jnp.add, (_weighted(values, neighbours, weights) for weights, values in moving))
    return neighbours_sum(*primals), terms.sum(neighbours.ndim - 1)


def _weighted(values: jax.Array, neighbours: Array, weights: Array) -> jax.Array:
    inner = range(neighbours.ndim, neighbours.ndim + values.ndim - 2)
    return jnp.expand_dims(beside_replicas(weights, neighbours.ndim), inner) * values[neighbours]


def sum_slots(term: Callable[..., jax.Array], neighbours: Array, weights: PyTree) -> jax.Array:
    """The sum of `term(neighbour, weight)` over the slots, which are the last axis of `neighbours`.

    The sum is written out, because XLA's GPU compiler would store every term of a reduction.
    """
    *shape, width = neighbours.shape
    groups = _groups(width)

    def in_slot(slot: int, table: Array) -> Array:
        grouped = table.reshape(*shape, groups, width // groups, *table.shape[neighbours.ndim :])
        return lax.index_in_dim(grouped, slot, neighbours.ndim, keepdims=False)

    slots = (jax.tree.map(functools.partial(in_slot, slot), (neighbours, weights)) for slot in range(width // groups))
    return functools.reduce(jnp.add, itertools.starmap(term, slots)).sum(len(shape))


def _groups(width: int) -> int:
    return 1 if width <= _WRITTEN_OUT else -(-width // _GROUP)


@functools.lru_cache(maxsize=8)
def colour_blocks(graph: Graph, simultaneous: bool = False) -> ColourBlocks:
    """The index tables for `graph`, ready for `load`."""
    _, colours, adjacency = ordering(graph, True) if simultaneous else ordering(graph)
    degrees = np.maximum(adjacency.degrees, 1)
    levels, counts = np.unique(degrees, return_counts=True)
    tiers = _group(len(levels), lambda s: counts[s].sum() * levels[s][-1] <= _TIER_WASTE * counts[s] @ levels[s])

    # Sites are sorted by colour and degree, so each colour and tier is a run of them.
    shape = (colours.max() + 1, len(tiers))
    cells = colours * len(tiers) + np.searchsorted([levels[tier][-1] for tier in tiers], degrees)
    sizes, slots = (
        np.bincount(cells, weights, np.prod(shape)).astype(int).reshape(shape) for weights in (None, degrees)
    )
    stops = sizes.cumsum().reshape(shape)
    widths = np.where(sizes, degrees[stops - 1], 0)

    def fits(band: slice) -> bool:
        padded = len(sizes[band]) * sizes[band].max(0) @ widths[band].max(0)
        return padded <= _BAND_WASTE * slots[band].sum() + _FREE * np.count_nonzero(sizes[band])

    bands = []
    homes = np.zeros(graph.num_sites, np.uint32)
    row = 0
    for band in _group(shape[0], fits):
        used = np.flatnonzero(sizes[band].any(0))
        bands.append(tuple(_stack(adjacency, stops[band, k], sizes[band, k], widths[band, k].max()) for k in used))
        for stack in bands[-1]:
            blocks, places = np.nonzero(stack.active)
            homes[stack.firsts[blocks] + places] = row + np.flatnonzero(stack.active)
            row = row + stack.active.size
    return ColourBlocks(tuple(bands), homes)


def _stack(adjacency: Adjacency, stops: np.ndarray, sizes: np.ndarray, width: int) -> Stack:
    starts = stops - sizes
    size = sizes.max()
    width = width + -width % _groups(width)
    sites = np.minimum(starts, len(adjacency.starts) - 1 - size)[:, None] + np.arange(size)
    active = (starts[:, None] <= sites) & (sites < stops[:, None])
    blocks = [
        adjacency.padded(start, np.full(count, width), count * width)
        for start, count in zip(starts, sizes, strict=True)
    ]
    tables = np.zeros((2, *sites.shape, width), np.uint32)
    tables[:, active] = np.concatenate(blocks, 1).reshape(2, -1, width)
    return Stack(tables[0], tables[1], sites[:, 0].astype(np.uint32), active)


def _group(count: int, fits: Callable[[slice], Any]) -> list[slice]:
    """`range(count)` in slices that grow for as long as they fit."""
    starts = [0]
    for index in range(1, count):
        if not fits(slice(starts[-1], index + 1)):
            starts.append(index)
    return [slice(*ends) for ends in itertools.pairwise([*starts, count])]
