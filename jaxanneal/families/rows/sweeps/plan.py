"""Which moves a model's rows allow, worked out once on the host."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core import noise
from jaxanneal.core.entries import Entries
from jaxanneal.families.rows.limits import WholeRows
from jaxanneal.families.rows.matrix import Rows


class Groups(NamedTuple):
    """Rows "exactly k of these" that share no site. The moves keep them true.

    Attributes:
        members: their sites, group after group.
        owners: the group of each member.
        starts: the first member of each group, [groups + 1].
        counts: each group's k.
    """

    members: Array
    owners: Array
    starts: Array
    counts: Array

    def room(self, held: Array, values: Array) -> tuple[Array, Array]:
        """For each group, its free sites and how many of them must be 1, given `held` and `values` [n, ...]."""
        held, ones = (jnp.asarray(each)[self.members].astype(jnp.int32) for each in (held, values))
        free, taken = (jax.ops.segment_sum(each, self.owners, len(self.counts)) for each in (1 - held, held * ones))
        return free, (self.counts - taken.T).T

    def mended(self, key: jax.Array, stream: jax.Array, values: jax.Array, held: jax.Array | None) -> jax.Array:
        """`values` [n, R], with the free sites of each group that has a wrong count drawn evenly among the right."""
        held = jnp.zeros(values.shape, bool) if held is None else held
        rooms = self.room(held, values)
        wrong = self.room(jnp.ones_like(held), values)[1] != 0
        draws = noise.independent(noise.fraction, key, stream)(jnp.asarray(self.members))

        def draw(left: PyTree, member: PyTree) -> PyTree:
            group, opens, held, draw = member
            free, needed = (jnp.where(opens, room[group], count) for room, count in zip(rooms, left, strict=True))
            one = ~held & (draw * free <= needed)
            return (free - ~held, needed - one), one

        opens = jnp.diff(self.owners, prepend=-1) != 0
        drawn = lax.scan(draw, (rooms[0][0], rooms[1][0]), (self.owners, opens, held[self.members], draws))[1]
        redrawn = wrong[self.owners] & ~held[self.members]
        return values.at[self.members].set(jnp.where(redrawn, drawn, values[self.members]), unique_indices=True)


def find_groups(whole: WholeRows) -> tuple[np.ndarray, Groups | None]:
    """Which rows are kept, and their groups. Where such rows overlap, "exactly one" wins, and then the earlier."""
    rows = whole.coarse
    counts = whole.bounds.upper
    fits = (whole.bounds.lower == counts) & (rows.total(rows.values != 1) == 0) & (whole.margin == 0)
    fits &= (rows.lengths > 0) & (counts >= 0) & (counts <= rows.lengths)
    taken = np.zeros(rows.num_sites, bool)
    kept = np.zeros(rows.count, bool)
    ends = np.cumsum(rows.lengths)
    for row in np.r_[np.flatnonzero(fits & (counts == 1)), np.flatnonzero(fits & (counts != 1))].tolist():
        if not taken[sites := rows.sites[ends[row] - rows.lengths[row] : ends[row]]].any():
            taken[sites] = kept[row] = True
    rows = rows.take(kept)
    starts = np.r_[0, np.cumsum(rows.lengths)].astype(np.uint32)
    return kept, Groups(rows.sites.astype(np.uint32), rows.owners, starts, counts[kept]) if kept.any() else None


class Pools(NamedTuple):
    """Sets of sites in which two may flip together, in the directions that offset each other in their row.

    Attributes:
        sites, signs: each entry's, pool after pool.
        firsts, sizes: the first entry, and the number of entries, of each entry's pool.
        by_site: the entries in the order of their sites.
        starts: where in `by_site` each site that has some begins, and their end.
        movable: the number of those sites.
    """

    sites: Array
    signs: Array
    firsts: Array
    sizes: Array
    by_site: Array
    starts: Array
    movable: Array

    def among(self, wanted: np.ndarray) -> "Pools":
        """Of the `wanted` sites [n] alone, if they make any pair. The shapes stay, so nothing is compiled again."""
        entries = int(np.asarray(self.starts)[self.movable])  # the rest is padding
        sites, signs, firsts = (np.asarray(table)[:entries] for table in self[:3])
        own = wanted[sites]
        if (found := _pools(firsts[own], sites[own], signs[own])) is None:
            return self
        padded = (np.pad(new, (0, len(old) - len(new))) for new, old in zip(found[:-1], self, strict=False))
        return Pools._make([*padded, found.movable])

    def draw(self, key: jax.Array, count: int) -> jax.Array:
        """Pairs of sites, and whether they must be equal (1) or differ (0) to flip, [count, 3]. Replicas share them."""
        streams = ~jnp.arange(3, dtype=jnp.uint32)
        turns = jnp.arange(count, dtype=jnp.uint32)
        sites, signs, firsts, sizes, by_site, starts, movable = map(jnp.asarray, self)
        site, pool, partner = noise.independent(noise.raw, key, streams)(turns).T
        site %= movable
        own = by_site[starts[site] + pool % (starts[site + 1] - starts[site])]
        other = firsts[own] + partner % (sizes[own] - 1)
        other += other >= own
        return jnp.stack([sites[own], sites[other], signs[own] != signs[other]], 1)


def find_pools(rows: Rows, kept: np.ndarray, counts: Array) -> Pools | None:
    """The groups other than "exactly one", and what each other row has of the sites that are in no group."""
    grouped = np.bincount(rows.sites[kept[rows.owners]], minlength=rows.num_sites) > 0
    own = np.where(kept[rows.owners], counts[rows.owners] != 1, ~grouped[rows.sites] & (rows.values != 0))
    return _pools(rows.owners[own], rows.sites[own], rows.values[own] > 0)


def _pools(owners: np.ndarray, sites: np.ndarray, signs: np.ndarray) -> Pools | None:
    shared = np.bincount(owners)[owners] > 1
    owners = owners[shared]
    sites = sites[shared]
    signs = signs[shared]
    starts = np.r_[0, np.cumsum(np.unique(sites, return_counts=True)[1])]
    tables = (
        sites,
        signs,
        np.searchsorted(owners, owners),
        np.bincount(owners)[owners],
        np.argsort(sites, kind="stable"),
    )
    return (
        Pools(*(np.asarray(table, np.uint32) for table in (*tables, starts, len(starts) - 1))) if len(sites) else None
    )


class Grids(NamedTuple):
    """The permutation matrices among the sites. Swapping two lines of one keeps both its sets of equations.

    Attributes:
        sites: theirs, grid after grid and line after line.
        firsts, sizes, numbers: for each line, its grid's first entry in `sites`, its length, and its number there.
        lines: how many there are, without any padding.
    """

    sites: Array
    firsts: Array
    sizes: Array
    numbers: Array
    lines: Array

    @staticmethod
    def of(grids: list[np.ndarray]) -> "Grids":
        sizes = np.array([*map(len, grids)])
        firsts = np.cumsum(sizes**2) - sizes**2
        numbers = np.concatenate([*map(np.arange, sizes)])
        tables = np.concatenate(grids, None), firsts.repeat(sizes), sizes.repeat(sizes), numbers, sizes.sum()
        return Grids._make(np.asarray(table, np.uint32) for table in tables)

    def draw(self, key: jax.Array, count: int) -> jax.Array:
        """The first entries of two lines of one grid, and their length, [count, 3]. Replicas share them."""
        streams = ~jnp.arange(2, dtype=jnp.uint32)
        line, partner = noise.independent(noise.raw, key, streams)(jnp.arange(count, dtype=jnp.uint32)).T
        first, size, own = (jnp.asarray(table)[line % self.lines] for table in self[1:4])
        other = (own + 1 + partner % (size - 1)) % size
        return jnp.stack([first + own * size, first + other * size, size], 1)


@pytree
class Batch:
    """Moves of one kind: one in each turn on a CPU, and on an accelerator a block of those that share no row.

    Attributes:
        items: the sites or the groups, [turns] or [turns, k]. A number past the last is padding.
        widths: the most entries that one of their sites has in each table.
        longest: the most sites in one of the groups.
        used: how many turns are made, if the other items only fill a shape.
    """

    items: Array
    widths: tuple[int, ...] = static(default=())
    longest: int = static(default=1)
    used: Array | None = None

    @property
    def turns(self) -> Any:
        return len(self.items) if self.used is None else self.used


def widths_of(sites: Array, tables: Sequence[Entries | None]) -> tuple[int, ...]:
    return tuple(0 if table is None else int(np.diff(table.starts)[sites].max()) for table in tables)


def blocks(
    items: np.ndarray,
    members: Sequence[Array],
    touched: Entries | None,
    tables: Sequence[Entries | None],
    padding: int,
) -> tuple[Batch, ...]:
    """Items, with their sites, coloured by the rows that those have `touched`. Those of like size form a batch."""
    shared: list[list[int]] = [[] for _ in members]
    degrees = np.ones(len(members))
    if touched is not None:
        starts = touched.starts.tolist()
        rows = touched.rows.tolist()
        counts = np.diff(touched.starts)
        shared = [[row for site in own.tolist() for row in rows[starts[site] : starts[site + 1]]] for own in members]
        degrees += [counts[own].max() for own in members]
    lengths = np.array([*map(len, members)])
    batches = []
    tiers = 64 * np.ceil(np.log2(np.maximum(degrees, 32)) / 2) + np.ceil(np.log2(lengths) / 2)
    for tier in np.unique(tiers):
        own = np.flatnonzero(tiers == tier)
        colours = _colour([shared[item] for item in own])
        sizes = np.bincount(colours)
        width = min(int(sizes.max()), 2 * -(-len(own) // len(sizes)))
        turns = -(-sizes // width)
        order = np.argsort(colours, kind="stable")
        table = np.full(turns.sum() * width, padding, np.uint32)
        shifts = (np.cumsum(turns) - turns) * width - (np.cumsum(sizes) - sizes)
        table[np.arange(len(own)) + shifts[colours[order]]] = items[own[order]]
        widths = widths_of(np.concatenate([members[item] for item in own.tolist()]), tables)
        batches.append(Batch(table.reshape(-1, width), widths, int(lengths[own].max())))
    return tuple(batches)


def _colour(shared: list[list[int]]) -> np.ndarray:
    """The first colour that none of an item's rows has yet. Each row keeps its colours as the bits of a number."""
    used = dict[int, int]()
    colours = []
    for rows in shared:
        taken = functools.reduce(operator.or_, (used.get(row, 0) for row in rows), 0)
        colours.append((bit := ~taken & (taken + 1)).bit_length() - 1)
        used.update({row: used.get(row, 0) | bit for row in rows})
    return np.array(colours)
