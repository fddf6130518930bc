"""The four moves, each of which is reversible: a flip, an exchange, a new place for the 1 of an "exactly one" group,
and a swap of two lines of a permutation matrix.

A move returns the walker and its tally, [..., 3, R]: the change in energy, the sites moved and the change in violated
rows. The barriers keep XLA from reading an array again after it has been written, for which it would copy all of it.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import PyTree
from jaxanneal.core import noise
from jaxanneal.core.site_loop import negated_row, rows
from jaxanneal.families.rows.sweeps.layout import Penalty, RowLayout, Walker, energy_of, stacked

_NOWHERE = np.int32(-1)


class Conditions(NamedTuple):
    """What decides a move. A `strict` replica [R] makes none that adds to its violated rows."""

    temperature: jax.Array | float
    law: noise.Law
    stream: jax.Array
    held: jax.Array | None
    penalty: Penalty | None = None
    strict: jax.Array | None = None


class Mover(NamedTuple):
    """The moves of one batch, with its noise. `longest` is the size of its largest group."""

    layout: RowLayout
    conditions: Conditions
    source: noise.Source
    longest: int

    def flip(self, visits: jax.Array, sites: jax.Array, walker: Walker) -> tuple[Walker, jax.Array]:
        old, change = self.read(walker, sites)
        price = self.price(walker, sites, change)
        made = self._passes(visits, price, change)
        return self.layout.commit(walker, sites, old, jnp.where(made, change, 0)), _tally(made, price, 1)

    def exchange(self, visits: jax.Array, pair: jax.Array, walker: Walker) -> tuple[Walker, jax.Array]:
        """The first site flips on trial, so that the second is priced rightly in the rows that they share."""
        first, second, equal = pair
        old, change = self.read(walker, first)
        other, other_change = self.read(walker, second)
        change = jnp.where(change * other_change == 2 * equal[..., None].astype(jnp.int8) - 1, change, 0)
        price = self.price(walker, first, change)
        change = jnp.where(price[..., 2, :] < jnp.inf, change, 0)  # always so, but it makes the write wait for the read
        walker = self.layout.commit(walker, first, old, change)
        price += self.price(walker, second, other_change)
        made = self._passes(visits, price, change)
        walker = self.layout.commit(walker, first, old + change, jnp.where(made, 0, -change))
        return self.layout.commit(walker, second, other, jnp.where(made, other_change, 0)), _tally(made, price, 2)

    def redraw(self, visits: jax.Array, groups: jax.Array, walker: Walker) -> tuple[Walker, jax.Array]:
        """The heat bath: lift the 1, price it at every member, and put it where that less Gumbel noise is lowest."""
        layout = self.layout
        strict = self.conditions.strict
        shape = (*groups.shape, walker.values.shape[1])

        def lift(place: jax.Array, sites: jax.Array, carry: PyTree) -> PyTree:
            old, change = self.read(carry[0], sites)
            return layout.commit(carry[0], sites, old, jnp.minimum(change, 0)), jnp.where(change < 0, place, carry[1])

        def offer(place: jax.Array, sites: jax.Array, carry: PyTree) -> PyTree:
            lowest, choice, chosen, at_home = carry
            price = self.price(lifted, sites, jnp.ones(shape, jnp.int8))
            cost = price[..., 1, :] - self.conditions.temperature * self.source(sites)
            wins = energy_of(price - chosen) + cost < lowest
            if strict is not None:
                violated = price[..., 2, :]
                fewest = chosen[..., 2, :]
                wins = jnp.where(strict & (violated != fewest), violated < fewest, wins)
            wins = lax.optimization_barrier(wins & (self.read(lifted, sites)[1] > 0) & (home != _NOWHERE))
            chosen = _where(wins, price, chosen)
            at_home = _where(place == home, price, at_home)
            return jnp.where(wins, cost, lowest), jnp.where(wins, place, choice), chosen, at_home

        def put(place: jax.Array, sites: jax.Array, walker: Walker) -> Walker:
            return layout.commit(walker, sites, self.read(walker, sites)[0], (place == choice).astype(jnp.int8))

        lifted, home = self._each_member(groups, lift, (walker, jnp.full(shape, _NOWHERE)))
        none = jnp.full((*shape[:-1], 3 + (layout.remainder is not None), shape[-1]), jnp.inf, float)
        _, choice, chosen, at_home = self._each_member(groups, offer, (none[..., 0, :], home, none, none))
        return self._each_member(groups, put, lifted), _tally(choice != home, chosen - at_home, 2)

    def swap(self, visits: jax.Array, lines: jax.Array, walker: Walker) -> tuple[Walker, jax.Array]:
        """The two lines trade their values site by site on trial, and trade them back if the whole is refused."""
        layout = self.layout
        grids = layout.grids
        assert grids is not None
        first, second, length = lines
        shape = (*first.shape, walker.values.shape[1])

        def trade(wanted: jax.Array | None, place: jax.Array, carry: PyTree) -> PyTree:
            walker, total, blocked = carry
            pair = [lax.optimization_barrier(rows(grids.sites, line + place)) for line in (first, second)]
            (old, change), (other, other_change) = (self.read(walker, sites) for sites in pair)
            differ = (old != other) & (place < length)[..., None]
            moves = differ & (change != 0) & (other_change != 0)
            blocked |= differ & ~moves
            moves = lax.optimization_barrier(moves if wanted is None else moves & wanted)
            for sites, old_value, step in (pair[0], old, change), (pair[1], other, other_change):
                step = jnp.where(moves, step, 0)
                if wanted is None:
                    total += self.price(walker, sites, step)
                    step = jnp.where(total[..., 2, :] < jnp.inf, step, 0)  # always so; the write waits for the read
                walker = layout.commit(walker, sites, old_value, step)
            return walker, total, blocked

        def each_place(wanted: jax.Array | None, carry: PyTree) -> PyTree:
            count = np.uint32(self.longest) if first.ndim else length
            return lax.fori_loop(np.uint32(0), count, functools.partial(trade, wanted), carry)

        nothing = jnp.zeros((*shape[:-1], 3 + (layout.remainder is not None), shape[-1]))
        walker, price, blocked = each_place(None, (walker, nothing, jnp.zeros(shape, bool)))
        made = self._passes(visits, price, ~blocked)
        return each_place(~made, (walker, nothing, blocked))[0], _tally(made, price, 4)

    def read(self, walker: Walker, sites: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The values of some sites, and the change of a flip, which is 0 where they are held or padding."""
        old = -negated_row(walker.values, sites)
        held = self.conditions.held
        change = 1 - 2 * old if held is None else jnp.where(rows(held, sites), 0, 1 - 2 * old)
        return old, jnp.where(sites[:, None] < self.layout.num_sites, change, 0) if sites.ndim else change

    def price(self, walker: Walker, sites: jax.Array, change: jax.Array) -> jax.Array:
        return self.layout.price(walker, self.conditions.penalty, sites, change)

    def _passes(self, visits: jax.Array, price: jax.Array, change: jax.Array) -> jax.Array:
        made = (energy_of(price) + price[..., 1, :] < self.conditions.temperature * self.source(visits)) & (change != 0)
        if (strict := self.conditions.strict) is not None:
            made &= ~strict | (price[..., 2, :] <= 0)
        return lax.optimization_barrier(made)

    def _each_member(self, groups: jax.Array, body: Callable[..., PyTree], carry: PyTree) -> PyTree:
        table = self.layout.groups
        assert table is not None
        first = rows(table.starts, groups)
        last = rows(table.starts, groups + 1)

        def visit(place: jax.Array, carry: PyTree) -> PyTree:
            member = first + place.astype(jnp.uint32)
            sites = rows(table.members, member)
            sites = jnp.where(member < last, sites, self.layout.num_sites) if groups.ndim else sites
            return body(place.astype(jnp.int32), lax.optimization_barrier(sites), carry)

        return lax.fori_loop(np.uint32(0), np.uint32(self.longest) if groups.ndim else last - first, visit, carry)


def _where(flag: jax.Array, new: jax.Array, old: jax.Array | int) -> jax.Array:
    return jnp.where(flag[..., None, :], new, old)


def _tally(made: jax.Array, price: jax.Array, sites: int) -> jax.Array:
    return _where(made, stacked(energy_of(price), sites, price[..., 2, :]), 0)
