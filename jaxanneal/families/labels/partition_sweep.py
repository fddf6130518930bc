"""Sweeps over a graph that is split into parts, which keep a running size for each part.

Sites move one at a time on any device, since all of them share the sizes.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree, namespace
from jaxanneal._runtime.compiling import remembered_on_host
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.host import extended
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core import noise
from jaxanneal.core.entries import Entries
from jaxanneal.core.padding import Room
from jaxanneal.core.site_loop import in_sequence, in_turn, negated_row, random_sites, rows
from jaxanneal.families.spins.sweeps.sparse import sum_sites


@pytree
class PartLayout:
    """A weighted graph, which may be a coarse copy of the model's.

    Attributes:
        edges: each site's neighbours, with the weights as steps.
        sizes: how many of the model's sites each site stands for, [n]. An idle site has 0.
        capacity, least: the most and the least that a part may hold.
        used: how many sites move. Any others only fill a shape.
    """

    edges: Entries
    sizes: Array
    capacity: Array
    least: Array
    used: Array
    parts: int = static()

    @property
    def num_sites(self) -> int:
        return len(self.sizes)

    @remembered_on_host
    def padded(self, room: Room) -> "PartLayout":
        """This concrete layout with idle sites."""
        sites, entries = room
        edges = self.edges
        starts = extended(edges.starts, sites + 1, edges.starts[-1])
        edges = Entries(starts, extended(edges.rows, entries, 0), extended(edges.steps, entries, 0), (), edges.width)
        return dataclasses.replace(self, edges=edges, sizes=extended(self.sizes, sites, 0))

    def loads(self, labels: Any) -> Any:
        """The size of each part, [parts, R]."""
        return lax.map(lambda part: jnp.sum(jnp.where(labels == part, self.sizes[:, None], 0), 0), self._parts)

    def excess(self, loads: Any) -> Any:
        """How far each load is over the capacity or, as a negative number, under the least."""
        return loads - jnp.clip(loads, self.least, self.capacity)

    def cut(self, labels: jax.Array) -> jax.Array:
        """The weight of the edges between parts, [R]."""
        edges = self.edges
        if not hardware().cpu:
            return jnp.sum(edges.steps[:, None] * (labels[edges.rows] != labels[edges.sites()]), 0) / 2

        def at(site: jax.Array) -> jax.Array:
            own = rows(labels, site)
            zero = jnp.zeros(len(own))
            return edges.total(site, lambda other, weight: jnp.where(rows(labels, other) != own, weight, 0), zero)

        return sum_sites(in_sequence(at), labels) / 2

    def price(self, labels: jax.Array, site: jax.Array, old: jax.Array, new: jax.Array) -> jax.Array:
        """What moving one site from its `old` label to a `new` one adds to the cut, [R]."""

        def term(other: jax.Array, weight: jax.Array) -> jax.Array:
            theirs = rows(labels, other)
            return jnp.where(theirs == old, weight, 0) - jnp.where(theirs == new, weight, 0)

        zero = jnp.zeros(len(old))
        return self.edges.total(site, term, zero) if hardware().cpu else self.edges.total(site[None], term, zero)[0]

    def entry_of(self, table: jax.Array, labels: jax.Array) -> jax.Array:
        """Each replica's entry of a table [parts, R]. A gather would be slow inside the loop."""
        if self.parts == 2:
            return jnp.where(labels == 0, table[0], table[1])
        if not hardware().cpu:
            return jnp.take_along_axis(table, labels[None], 0)[0]

        def take(part: jax.Array, found: jax.Array) -> jax.Array:
            return jnp.where(labels == part.astype(labels.dtype), rows(table, part), found)

        return lax.fori_loop(np.uint32(0), np.uint32(self.parts), take, jnp.zeros(len(labels), table.dtype))

    def moved(self, loads: jax.Array, old: jax.Array, new: jax.Array, size: Any) -> jax.Array:
        parts = lax.broadcasted_iota(old.dtype, loads.shape, 0)
        return loads + jnp.where(parts == new, size, 0) - jnp.where(parts == old, size, 0)

    @property
    def _parts(self) -> jax.Array:
        return jnp.arange(self.parts, dtype=np.uint8)

    @property
    def turns(self) -> Any:
        return jnp.asarray(self.used) if hardware().cpu else self.num_sites


def lay_out_parts(
    edges: np.ndarray, weights: Array, sizes: np.ndarray, parts: int, capacity: int, least: int
) -> PartLayout:
    sites, others = np.r_[edges, edges[:, ::-1]].T
    order = np.argsort(sites, stable=True)
    degrees = np.bincount(sites, minlength=len(sizes))
    # One spare entry keeps the tables from being empty.
    steps = namespace(weights).append(namespace(weights).tile(weights, 2)[order], 0)
    width = 0 if hardware().cpu else max(int(degrees.max(initial=0)), 1)
    table = Entries(np.r_[0, degrees.cumsum()].astype(np.uint32), np.r_[others[order], 0].astype(np.uint32), steps)
    counts = np.array(capacity, np.int32), np.array(least, np.int32), np.array(len(sizes), np.uint32)
    return PartLayout(dataclasses.replace(table, width=width), sizes.astype(np.int32), *counts, parts)


class Walker(NamedTuple):
    """Replicas [n, R], with the size of each part [parts, R] and the cut [R]."""

    labels: jax.Array
    loads: jax.Array
    cut: jax.Array


class Record(NamedTuple):
    """The running totals of a sweep, and its best feasible state: the `cut` there, and the `turn` that followed it."""

    overflow: jax.Array
    moves: jax.Array
    cut: jax.Array
    turn: jax.Array


def search_sweep(
    layout: PartLayout,
    key: jax.Array,
    walker: Walker,
    stream: jax.Array,
    held: jax.Array | None,
    temperature: jax.Array,
    stiffness: jax.Array,
    shifts: jax.Array,
) -> tuple[Walker, jax.Array, Record]:
    """Offer each site one move. Returns the walker, the best feasible labels that it passed, and their record.

    A part whose load plus its shift [parts, R] is d outside its limits costs `stiffness` [R] times d^2.
    """
    draws = noise.independent(noise.raw, key, stream)

    def penalty(load: jax.Array, shift: jax.Array) -> jax.Array:
        return layout.excess(load.astype(shift.dtype) + shift) ** 2

    def visit(site: jax.Array, carry: PyTree) -> PyTree:
        walker, record = carry
        old = -negated_row(walker.labels, site)
        bits = draws(site)
        new = lax.optimization_barrier(_proposal(layout, walker.labels, site, old, bits))
        size = rows(layout.sizes, site)
        rise = layout.price(walker.labels, site, old, new)
        leaving, joining = (layout.entry_of(walker.loads, label) for label in (old, new))
        shift_left, shift_joined = (layout.entry_of(shifts, label) for label in (old, new))
        strain = penalty(leaving - size, shift_left) - penalty(leaving, shift_left)
        strain += penalty(joining + size, shift_joined) - penalty(joining, shift_joined)
        made = (rise + stiffness * strain < temperature * noise.exponential(bits)) & (new != old) & (size > 0)
        made = lax.optimization_barrier(made if held is None else made & ~rows(held, site))
        spilled = abs(layout.excess(joining + size)) - abs(layout.excess(joining))
        spilled += abs(layout.excess(leaving - size)) - abs(layout.excess(leaving))
        new = jnp.where(made, new, old)
        walker = Walker(
            lax.dynamic_update_index_in_dim(walker.labels, new, site, 0),
            layout.moved(walker.loads, old, new, size),
            walker.cut + jnp.where(made, rise, 0),
        )
        overflow = record.overflow + jnp.where(made, spilled, 0)
        better = (overflow == 0) & (walker.cut <= record.cut)
        best = jnp.where(better, walker.cut, record.cut), jnp.where(better, site + 1, record.turn)
        return walker, Record(overflow, record.moves + made, *best)

    zero = jnp.zeros(len(stream), jnp.uint32)
    first = Record(abs(layout.excess(walker.loads)).sum(0, dtype=jnp.int32), zero, walker.cut + jnp.inf, zero)
    after, record = in_turn(layout.turns, visit, (walker, first), walker.labels)
    is_earlier = lax.iota(jnp.uint32, layout.num_sites)[:, None] < record.turn
    return after, jnp.where(is_earlier, after.labels, walker.labels), record


def _proposal(layout: PartLayout, labels: jax.Array, site: jax.Array, old: jax.Array, bits: jax.Array) -> jax.Array:
    """The other label of two. Among more, that of some neighbour in another part or, failing that, any label."""
    if layout.parts == 2:
        return 1 - old
    edges = layout.edges
    choice = noise.scramble(bits, np.uint32(1))
    anywhere = ((choice >> 16) * np.uint32(layout.parts) >> 16).astype(old.dtype)
    begin = rows(edges.starts, site)
    degree = rows(edges.starts, site + 1) - begin
    if not hardware().cpu:
        nearby = jnp.take_along_axis(labels, edges.rows[begin + choice % jnp.maximum(degree, 1)][None], 0)[0]
        return jnp.where((nearby == old) | (degree == 0), anywhere, nearby)
    last = (choice & 0xFFFF) * jnp.minimum(degree, 0xFFFF) >> 16

    def look(place: jax.Array, found: jax.Array) -> jax.Array:
        theirs = rows(labels, rows(edges.rows, begin + place))
        return jnp.where((theirs != old) & ((place <= last) | (found == old)), theirs, found)

    nearby = lax.fori_loop(np.uint32(0), degree, look, old)
    return jnp.where(nearby == old, anywhere, nearby)


def exact_sweep(
    layout: PartLayout,
    key: jax.Array,
    walker: Walker,
    stream: jax.Array,
    held: jax.Array | None,
    temperature: jax.Array,
) -> tuple[Walker, jax.Array]:
    """Offer each site a label that keeps the sizes in their limits, and then an exchange with a random site.

    Each move is reversible. Returns the walker and the number of moves made.
    """
    partners = random_sites(noise.sweep_key(key, np.array(0)), layout.num_sites)
    draws = noise.independent(noise.raw, key, stream)

    def passes(rise: jax.Array, bits: jax.Array, *sites: jax.Array) -> jax.Array:
        made = rise < temperature * noise.lazy_exponential(bits)
        if held is not None:
            for site in sites:
                made &= ~rows(held, site)
        return made

    def put(labels: jax.Array, site: jax.Array, values: jax.Array) -> jax.Array:
        return lax.dynamic_update_index_in_dim(labels, values, site, 0)

    def visit(site: jax.Array, carry: PyTree) -> PyTree:
        (labels, loads, cut), moves = carry
        old = -negated_row(labels, site)
        new = (draws(3 * site) % np.uint32(layout.parts)).astype(old.dtype)
        rise = layout.price(labels, site, old, new)
        made = passes(rise, draws(3 * site + 1), site) & (new != old)
        leaving, joining = (layout.entry_of(loads, label) for label in (old, new))
        made = lax.optimization_barrier(made & (joining < layout.capacity) & (leaving > layout.least))
        own = jnp.where(made, new, old)
        labels = put(labels, site, own)
        loads = layout.moved(loads, old, own, 1)
        cut += jnp.where(made, rise, 0)
        moves += made

        # The site takes its partner's label on trial, so that an edge between the two is priced rightly.
        partner = rows(partners, site)
        theirs = -negated_row(labels, partner)
        rise = lax.optimization_barrier(layout.price(labels, site, own, theirs))
        labels = put(labels, site, jnp.where(rise < jnp.inf, theirs, own))  # always so; the write waits for the read
        rise += layout.price(labels, partner, theirs, own)
        made = lax.optimization_barrier(passes(rise, draws(3 * site + 2), site, partner) & (own != theirs))
        labels = put(put(labels, site, jnp.where(made, theirs, own)), partner, jnp.where(made, own, theirs))
        return Walker(labels, loads, cut + jnp.where(made, rise, 0)), moves + made

    return in_turn(layout.num_sites, visit, (walker, jnp.zeros(len(stream), jnp.uint32)), walker.labels)
