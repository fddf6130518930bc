"""Padding a layout of rows to one of a few shapes, so that a new problem seldom has to be compiled.

Idle sites, terms and rows are added after the real ones. No move visits them, so the search makes the same moves.
It is only for a systematic search on a CPU, whose loops read the tables up to a given end.
"""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.compiling import remembered_on_host
from jaxanneal._runtime.host import extended
from jaxanneal.core.entries import Entries
from jaxanneal.core.padding import LEAST_SITES, bucket, roomy
from jaxanneal.families.rows.limits import Bounds
from jaxanneal.families.rows.sweeps.layout import Check, RowLayout
from jaxanneal.families.rows.sweeps.plan import Batch, Grids, Groups, Pools

_LEAST_ROWS = 16
_LEAST_TERMS = 1024
_ENTRIES_OF_A_SITE = 16  # every table has room for at least this many, on average


@remembered_on_host
def pad_rows(layout: RowLayout) -> RowLayout:
    """A concrete layout with idle sites, terms and rows."""
    size = roomy(layout.num_sites, LEAST_SITES)
    terms = roomy(len(layout.zeros), _LEAST_TERMS) if len(layout.zeros) else 0

    def by_row(table: PyTree) -> PyTree:
        return None if table is None else extended(table, roomy(len(table), _LEAST_ROWS), 0)

    def entries(table: Entries | None) -> Any:
        if table is None:
            return None
        rows, steps, extras = _by_entry((table.rows, table.steps, table.extras), size)
        return Entries(extended(table.starts, size + 1, table.starts[-1]), rows, steps, extras)

    def batches(batches: tuple[Batch, ...]) -> tuple[Batch, ...]:
        return tuple(
            Batch(extended(batch.items.astype(np.uint32), size, size), used=np.array(len(batch.items), np.uint32))
            for batch in batches
        )

    check = layout.check
    return dataclasses.replace(
        layout,
        biases=extended(layout.biases, size, 0),
        pairs=entries(layout.pairs),
        products=entries(layout.products),
        coefficients=extended(layout.coefficients, terms, 0),
        zeros=extended(layout.zeros, terms, 0),
        limits=entries(layout.limits),
        excess=by_row(layout.excess),
        floors=by_row(layout.floors),
        check=check and Check(entries(check.coarse), entries(check.fine), Bounds._make(map(by_row, check.bounds))),
        groups=layout.groups and _padded_groups(layout.groups, size),
        pools=layout.pools and _padded_pools(layout.pools, size),
        flips=batches(layout.flips),
        redraws=batches(layout.redraws),
        exchanges=batches(layout.exchanges),
        remainder=layout.remainder and pad_rows(layout.remainder),
        conflicts=layout.conflicts and layout.conflicts._replace(table=entries(layout.conflicts.table)),
        grids=layout.grids and _padded_grids(layout.grids),
        swaps=batches(layout.swaps),
    )


def _by_entry(tables: PyTree, size: int) -> PyTree:
    """Tables of one length, extended by zeros that are never read."""
    length = bucket(max(len(jax.tree.leaves(tables)[0]), _ENTRIES_OF_A_SITE * size))
    return jax.tree.map(lambda table: extended(table, length, 0), tables)


def _padded_groups(groups: Groups, size: int) -> Groups:
    """The added members are past the last site, so writes to them are dropped. They form one idle group."""
    count = roomy(len(groups.counts) + 1, size // 2)
    return Groups(
        members=extended(groups.members, size, size),
        owners=extended(groups.owners, size, count - 1),
        starts=extended(groups.starts, count + 1, groups.starts[-1]),
        counts=extended(groups.counts, count, 0),
    )


def _padded_pools(pools: Pools, size: int) -> Pools:
    return Pools._make([*_by_entry(pools[:-2], size), extended(pools.starts, size + 1, 0), pools.movable])


def _padded_grids(grids: Grids) -> Grids:
    return Grids._make([*(extended(table, bucket(len(table)), 0) for table in grids[:-1]), grids.lines])
