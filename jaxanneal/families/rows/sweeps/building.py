"""From a model to its layout. The index tables are made once for each structure."""

import dataclasses
import functools

import numpy as np

from jaxanneal._runtime.arrays import Array, is_traced
from jaxanneal._runtime.devices import CPU, Hardware, hardware
from jaxanneal.core.entries import Entries, by_site
from jaxanneal.core.finite import sum_into
from jaxanneal.core.model import is_wide
from jaxanneal.families.rows.grids import find_grids
from jaxanneal.families.rows.limits import Bounds, Limits
from jaxanneal.families.rows.matrix import Rows
from jaxanneal.families.rows.polynomials import Polynomial
from jaxanneal.families.rows.sweeps.conflicts import Conflicts
from jaxanneal.families.rows.sweeps.layout import Check, RowLayout
from jaxanneal.families.rows.sweeps.plan import Batch, Grids, blocks, find_groups, find_pools, widths_of

_NO_FLOOR = -(2**31) + 1
# Small rows are many if there are this many in all, and this many for each site.
_MANY_ROWS = 1024
_MANY_FOR_A_SITE = 2


def lay_out_rows(objective: Polynomial, limits: Limits | None) -> RowLayout:
    terms = objective.terms
    values = objective.coefficients
    empty = _tables(terms, limits, objective.binary, hardware())
    singles, _, longer = _by_degree(terms)

    def filled(layout: RowLayout, values: Array) -> RowLayout:
        pairs = layout.pairs
        products = layout.products
        return dataclasses.replace(
            layout,
            biases=sum_into(terms.sites[singles[terms.owners]], values[singles], terms.num_sites),
            offset=objective.offset + objective.coefficients[terms.lengths == 0].sum(),
            pairs=pairs and dataclasses.replace(pairs, steps=values[pairs.steps]),
            products=products and dataclasses.replace(products, extras=(-products.steps * values[products.extras[0]],)),
            coefficients=values[longer],
        )

    if is_traced(values) or not is_wide(values := np.asarray(values, float)):
        return filled(empty, values)
    unit = np.ldexp(1.0, np.frexp(np.abs(values).sum())[1] - 22)
    rounded = unit * np.trunc(values / unit)
    bare = _tables(terms, None, objective.binary, CPU)
    return dataclasses.replace(
        filled(empty, rounded), remainder=filled(dataclasses.replace(bare, flips=()), values - rounded)
    )


def _by_degree(terms: Rows) -> tuple[np.ndarray, ...]:
    plain = terms.total(terms.values < 0) == 0
    singles = plain & (terms.lengths == 1)
    pairs = plain & (terms.lengths == 2)
    return singles, pairs, ~singles & ~pairs & (terms.lengths > 0)


@functools.lru_cache(maxsize=8)
def _tables(terms: Rows, limits: Limits | None, binary: bool, devices: Hardware) -> RowLayout:
    """The layout, with the number of a term in place of each coefficient."""
    size = terms.num_sites
    _, twos, longer = _by_degree(terms)
    two = terms.take(twos)
    many = terms.take(longer)
    kind = np.int8 if many.lengths.max(initial=0) < 256 else np.int32  # counts may wrap, but not onto 0
    pairs = by_site(two.sites.reshape(-1, 2)[:, ::-1].ravel(), two.sites, size, np.flatnonzero(twos)[two.owners])
    products = by_site(many.owners, many.sites, size, (-many.values).astype(kind), np.flatnonzero(longer)[many.owners])
    zeros = many.total(many.values > 0).astype(int).astype(kind)
    none = np.zeros(0)
    layout = RowLayout(none, none, pairs, products, none, zeros, binary)
    touching = [two, many]
    if limits is not None and limits.rows.count:
        layout, weighted = _with_limits(layout, limits)
        touching.append(weighted)
    groups = layout.groups
    pools = layout.pools
    free = np.setdiff1d(np.arange(size), [] if groups is None else groups.members).astype(np.uint32)
    single = np.zeros(0, np.uint32) if groups is None else np.flatnonzero(groups.counts == 1).astype(np.uint32)
    if devices.cpu:
        flips, redraws = ((Batch(items),) * bool(len(items)) for items in (free, single))
    else:
        firsts = np.cumsum([0, *(each.count for each in touching)])
        owners = np.concatenate([each.owners + first for each, first in zip(touching, firsts, strict=False)])
        touched = by_site(owners, np.concatenate([each.sites for each in touching]), size, owners)
        members = [] if groups is None else np.split(groups.members, groups.starts[1:-1])
        flips = blocks(free, list(free[:, None]), touched, layout.tables, size)
        redraws = blocks(single, [members[group] for group in single], touched, layout.tables, len(members))
    exchanges: tuple[Batch, ...] = ()
    if pools is not None:
        turns = np.zeros(len(pools.starts) - 1, np.uint8)  # only their number matters
        exchanges = (Batch(turns, () if devices.cpu else widths_of(pools.sites, layout.tables)),)
    swaps: tuple[Batch, ...] = ()
    if (grids := layout.grids) is not None:
        turns = np.zeros(-(-len(np.unique(grids.sites)) // int(4 * grids.sizes.max())), np.uint8)
        swaps = (Batch(turns, () if devices.cpu else widths_of(grids.sites, layout.tables), int(grids.sizes.max())),)
    return dataclasses.replace(layout, flips=flips, redraws=redraws, exchanges=exchanges, swaps=swaps)


def _with_limits(layout: RowLayout, limits: Limits) -> tuple[RowLayout, Rows]:
    """The layout with its rows, and those of them that tie two moves together."""
    whole = limits.whole
    size = whole.coarse.num_sites
    kept, groups = find_groups(whole)
    binding = ~kept & (whole.sides > 0) & (whole.coarse.lengths > 0)
    clauses = binding & whole.clauses
    pairs = _if_many(clauses & (whole.coarse.lengths == 2), size)
    conflicts = Conflicts.of(whole.coarse.take(pairs)) if pairs.any() else None
    first = 0 if conflicts is None else size  # the rows before it belong to the sites

    own = binding & ~pairs
    weighted = whole.coarse.take(own)
    upper = (whole.bounds.upper + whole.margin)[own]
    floors = np.where(whole.sides[own] == 2, (whole.bounds.lower - whole.margin)[own] - upper, _NO_FLOOR)
    floors = np.r_[np.full(first, _NO_FLOOR), floors].astype(np.int32)
    two_sided = bool((floors > _NO_FLOOR).any())

    def table(rows: Rows, first: int = 0, *extras: np.ndarray) -> Entries | None:
        return by_site(first + rows.owners, rows.sites, rows.num_sites, rows.values.astype(np.int32), *extras)

    checked = (None if rows is None else table(rows.take(~pairs)) for rows in (whole.coarse, whole.fine))
    # Among many long clauses, exchanges take most of the time and gain little.
    pooled = kept | binding & ~_if_many(clauses & (whole.coarse.lengths > 2), size)
    grids = find_grids(whole, kept)
    return dataclasses.replace(
        layout,
        limits=table(weighted, first, *[floors[first + weighted.owners]] * two_sided),
        excess=np.r_[np.zeros(first), -upper].astype(np.int32),
        floors=floors if two_sided else None,
        conflicts=conflicts,
        check=Check(next(checked), next(checked), Bounds._make(each[~pairs] for each in whole.bounds)),
        groups=groups,
        pools=find_pools(whole.coarse.take(pooled), kept[pooled], whole.bounds.upper[pooled]),
        grids=Grids.of(grids) if grids else None,
    ), whole.coarse.take(binding)


def _if_many(rows: np.ndarray, size: int) -> np.ndarray:
    """A mask of rows, or an empty mask if they are few."""
    return rows & (rows.sum() >= max(_MANY_FOR_A_SITE * size, _MANY_ROWS))
