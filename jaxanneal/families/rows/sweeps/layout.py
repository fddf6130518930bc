"""A model as tables by site, and what a flip does to its running loads."""

import dataclasses
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core.entries import Entries
from jaxanneal.core.site_loop import in_sequence, rows
from jaxanneal.families.rows.limits import Bounds
from jaxanneal.families.rows.sweeps.conflicts import Conflicts
from jaxanneal.families.rows.sweeps.plan import Batch, Grids, Groups, Pools
from jaxanneal.families.spins.sweeps.sparse import sum_sites


class Walker(NamedTuple):
    """Replicas with their loads, which are whole numbers and so never drift.

    Attributes:
        values: 0 or 1, also for spins, [n, R].
        zeros: how many factors of each product are 0 (or -1), [products, R].
        excess: by how much each weighted row's load is over its upper bound, [rows, R].
    """

    values: jax.Array
    zeros: PyTree = None
    excess: PyTree = None


class Penalty(NamedTuple):
    """A row that is over a bound by d costs its weight times max(d, leak d).

    Attributes:
        weights: for the upper bounds and, if there are any, the lower ones, [rows, R] each.
        leak: from 0 to below 1, [R]. It rewards slack, which lowers the barrier between two states that fill a row.
    """

    weights: tuple[jax.Array, ...]
    leak: jax.Array | None = None

    def of(self, side: int, row: jax.Array, over: jax.Array, moved: jax.Array) -> jax.Array:
        """The cost of moving a load toward that side's bound, by which it goes further `over` it."""
        return rows(self.weights[side], row) * (over if self.leak is None else over + self.leak * (moved - over))


class Check(NamedTuple):
    """All the rows, to their full precision."""

    coarse: Entries | None
    fine: Entries | None
    bounds: Bounds


@pytree
class RowLayout:
    """A term of one factor is a bias, one of two is read from the other site, and any other keeps a load.

    Attributes:
        pairs: the other site of each pair, with the coefficient as the step.
        products: the other terms, whose extra is the coefficient, negated for a factor 1 - x.
            `coefficients` and `zeros` are by term.
        limits: the rows that need weights, which are all but the groups. The extra is the row's floor.
        excess: their excess in the state that is all 0.
        conflicts: the rows that keep no load, if any. The first n weighted rows then belong to the sites, and each
            holds how many conflicts its site was in after the last sweep.
        floors: the lowest excess that each allows, or None if no row has a lower bound.
        flips, redraws, exchanges, swaps: the moves of one site, of an "exactly one" group, of two sites, and of two
            lines of one of the `grids`.
        remainder: where coefficients differ hugely in size, the objective above is rounded so that its sums are
            exact, and this is the rest of it. Large terms that cancel then leave the small ones whole.
    """

    biases: Array
    offset: Array
    pairs: Entries | None
    products: Entries | None
    coefficients: Array
    zeros: Array
    binary: bool = static()
    limits: Entries | None = None
    excess: PyTree = None
    floors: Array | None = None
    check: Check | None = None
    groups: Groups | None = None
    pools: Pools | None = None
    flips: tuple[Batch, ...] = ()
    redraws: tuple[Batch, ...] = ()
    exchanges: tuple[Batch, ...] = ()
    remainder: "RowLayout | None" = None
    conflicts: Conflicts | None = None
    grids: Grids | None = None
    swaps: tuple[Batch, ...] = ()

    @property
    def num_sites(self) -> int:
        return self.biases.shape[-1]

    @property
    def tables(self) -> tuple[Entries | None, ...]:
        return self.pairs, self.products, self.limits, self.conflicts and self.conflicts.table

    def within(self, batch: Batch) -> Self:
        """With tables as wide as the sites of that batch need."""
        if not batch.widths:
            return self
        pairs, products, limits, table = (
            table and dataclasses.replace(table, width=width)
            for table, width in zip(self.tables, batch.widths, strict=True)
        )
        remainder = self.remainder and self.remainder.within(batch)
        conflicts = None if self.conflicts is None or table is None else self.conflicts._replace(table=table)
        return dataclasses.replace(
            self, pairs=pairs, products=products, limits=limits, remainder=remainder, conflicts=conflicts
        )

    def encode(self, values: jax.Array) -> jax.Array:
        return values if self.binary else 2 * values - 1

    def _product(self, coefficient: jax.Array, zeros: jax.Array) -> jax.Array:
        return jnp.where(zeros == 0, coefficient, 0) if self.binary else jnp.where(zeros & 1, -coefficient, coefficient)

    def walker(self, values: jax.Array) -> Walker:
        zeros = self.products and self.products.loads(self.zeros, values)
        if self.limits is None and self.conflicts is not None:
            return Walker(values, zeros, jnp.zeros((len(self.excess), values.shape[1]), np.int32))
        return Walker(values, zeros, self.limits and self.limits.loads(self.excess, values))

    def recounted(self, walker: Walker) -> Walker:
        """With each site's count of conflicts brought up to date."""
        if self.conflicts is None:
            return walker
        return walker._replace(excess=self.conflicts.counted_into(walker.excess, walker.values))

    def energy(self, values: jax.Array, zeros: PyTree) -> jax.Array:
        """Without the offset, [R]."""
        return self._energy(values, zeros) + (0 if self.remainder is None else self.remainder._energy(values, zeros))

    def _energy(self, values: jax.Array, zeros: PyTree) -> jax.Array:
        def of_site(site: jax.Array) -> jax.Array:
            return self.encode(rows(values, site)) * self._field(values, site, 0.5)

        def of_term(term: jax.Array) -> jax.Array:
            return self._product(rows(self.coefficients, term)[..., None], rows(zeros, term))

        if not self.num_sites:
            return jnp.zeros(values.shape[1])
        if hardware().cpu:
            return sum_sites(in_sequence(of_site), values) + (
                0 if zeros is None else sum_sites(in_sequence(of_term), zeros)
            )
        total = jnp.sum(self.biases[:, None] * self.encode(values), 0)
        if self.pairs is not None:
            ends = self.encode(values[self.pairs.rows]) * self.encode(values[self.pairs.sites()])
            total += jnp.sum(self.pairs.steps[:, None] * ends, 0) / 2
        return total + (0 if zeros is None else of_term(jnp.arange(len(zeros))).sum(0))

    def violations(self, values: jax.Array) -> jax.Array:
        """How many of all the rows each replica violates, [R]."""
        if self.check is None:
            return jnp.zeros(values.shape[1])
        *tables, bounds = self.check
        empty = jnp.zeros(len(bounds.upper), jnp.int32)
        coarse, fine = (empty[:, None] if table is None else table.loads(empty, values) for table in tables)
        count = Bounds(*(each[:, None] for each in bounds)).broken(coarse, fine).sum(0) + jnp.zeros(values.shape[1])
        return count if self.conflicts is None else count + self.conflicts.violations(values)

    def sides(self, excess: jax.Array | None) -> tuple[jax.Array, ...]:
        """Which weighted rows are over and, if any can be, which are under, [rows, R] each."""
        if excess is None:
            return ()
        return (excess > 0,) if self.floors is None else (excess > 0, excess < self.floors[:, None])

    def price(self, walker: Walker, penalty: Penalty | None, sites: jax.Array, change: jax.Array) -> jax.Array:
        """What changing sites by -1, 0 or 1 adds to the energy, the penalty and the violated rows, [..., 3, R].

        With a `remainder`, the energy's is a fourth row. `energy_of` adds the two.
        """
        rest = [] if self.remainder is None else [self.remainder._rise(walker, sites, change)]

        def of_limit(row: jax.Array, step: jax.Array, floor: jax.Array | None = None) -> PyTree:
            assert penalty is not None
            old = rows(walker.excess, row)
            moved = step * change
            new = old + moved
            cost = penalty.of(0, row, jnp.maximum(new, 0) - jnp.maximum(old, 0), moved)
            count = (new > 0).astype(jnp.int32) - (old > 0)
            if floor is not None:
                cost += penalty.of(1, row, jnp.minimum(old, floor) - jnp.minimum(new, floor), -moved)
                count += (new < floor).astype(jnp.int32) - (old < floor)
            return cost, count

        violations = jnp.zeros(change.shape), jnp.zeros(change.shape, jnp.int32)
        if self.conflicts is not None:
            assert penalty is not None
            violations = self.conflicts.price(walker.values, penalty.weights[0], sites, change)
        if self.limits is not None:
            violations = self.limits.total(sites, of_limit, violations)
        return stacked(self._rise(walker, sites, change), *violations, *rest)

    def _rise(self, walker: Walker, sites: jax.Array, change: jax.Array) -> jax.Array:
        """The energy is linear in each site. A product's slope is its coefficient times its other factors."""
        one = (change < 0).astype(self.zeros.dtype)

        def slope(row: jax.Array, step: jax.Array, signed: jax.Array) -> jax.Array:
            return self._product(signed, rows(walker.zeros, row) - (one ^ (step < 0)))

        field = self._field(walker.values, sites, 1)
        field = field if self.products is None else self.products.total(sites, slope, field)
        return (1 if self.binary else 2) * change * field

    def _field(self, values: jax.Array, sites: jax.Array, share: float) -> jax.Array:
        """The bias, plus a `share` of the sum over pairs."""
        field = rows(self.biases, sites)[..., None] + jnp.zeros(values.shape[1])
        if self.pairs is None:
            return field
        return self.pairs.total(sites, lambda other, step: share * step * self.encode(rows(values, other)), field)

    def commit(self, walker: Walker, sites: jax.Array, old: jax.Array, change: jax.Array) -> Walker:
        values, zeros, excess = walker
        if sites.ndim:
            values = values.at[sites].set(old + change, mode="drop")
        else:
            values = lax.dynamic_update_index_in_dim(values, old + change, sites, 0)
        zeros = self.products and self.products.moved(zeros, sites, change)
        return Walker(values, zeros, excess if self.limits is None else self.limits.moved(excess, sites, change))


def energy_of(price: jax.Array) -> jax.Array:
    return price[..., 0, :] + price[..., 3, :] if price.shape[-2] > 3 else price[..., 0, :]


def stacked(*parts: jax.Array | int) -> jax.Array:
    """Values [..., R] as floats [..., parts, R], by selects: kernels side by side would split the loop."""
    *shape, replicas = jnp.broadcast_shapes(*map(jnp.shape, parts))
    index = lax.broadcasted_iota(jnp.int32, (*shape, len(parts), replicas), len(shape))
    total = jnp.zeros(index.shape)
    for place, part in enumerate(parts):
        total = jnp.where(index == place, jnp.expand_dims(part, -2) if jnp.ndim(part) else part, total)
    return total
