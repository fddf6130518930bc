"""A factor graph laid out for sweeps. All its tables are one flat array, which each site reads through its slots."""

import functools
from typing import NamedTuple

import jax
import numpy as np

from jaxanneal._runtime.arrays import Array
from jaxanneal.core.graphs import Graph
from jaxanneal.core.ordering import ordering
from jaxanneal.families.factors.factor_graph import Scopes

_MOST_SLOTS = 2048  # in a block on a CPU, so that its entries stay in the cache


class Blocks(NamedTuple):
    """Blocks of sites that share no factor, with a slot for each factor of a site that has other variables too.

    Site n and entry 0 are padding, and hold 0.

    Attributes:
        sites: [blocks, sites].
        firsts, strides: where each slot's table starts, and the stride of the site's label, [blocks, sites, slots].
        others, other_strides: the factor's other variables, and their strides, [blocks, sites, slots, variables].
    """

    sites: Array
    firsts: Array
    strides: Array
    others: Array
    other_strides: Array

    def entries(self, flat: jax.Array, labels: jax.Array, levels: Array) -> jax.Array:
        """For one block, each slot's entry for each of the site's labels, [sites, slots, labels, R].

        `levels` [sites, labels] numbers the labels, with 0 for those that a site does not have.
        """
        places = self.firsts[..., None] + sum(
            self.other_strides[..., axis, None] * labels[self.others[..., axis]]
            for axis in range(self.others.shape[-1])
        )
        shifts = self.strides[..., None] * levels[:, None]
        return flat.at[places[:, :, None] + shifts[..., None]].get(mode="promise_in_bounds")


@functools.lru_cache(maxsize=8)
def blocks_of(scopes: Scopes, one_site: bool, cpu: bool) -> tuple[Blocks, ...]:
    """The blocks of each tier of sites with like numbers of slots. With `one_site`, each block has only one."""
    size = len(scopes.levels)
    owners, *columns = _slots(scopes)
    degrees = np.bincount(owners, minlength=size)
    starts = np.cumsum(degrees) - degrees
    colours = colours_of(scopes)
    tiers = np.ceil(np.log2(np.maximum(degrees, 4)))
    found = []
    for tier in np.unique(tiers):
        own = np.flatnonzero(tiers == tier)
        slots = int(degrees[own].max(initial=1))
        by_colour = [own[colours[own] == colour] for colour in np.unique(colours[own])]
        width = -(-len(own) // len(by_colour))
        width = 1 if one_site else max(min(-(-width // 2), _MOST_SLOTS // slots), 1) if cpu else width
        sites = np.concatenate([np.pad(each, (0, -len(each) % width), constant_values=size) for each in by_colour])
        sites = sites.reshape(-1, width)
        is_real = np.arange(slots) < np.append(degrees, 0)[sites, None]
        rows = np.where(is_real, np.append(starts, 0)[sites, None] + np.arange(slots), len(owners))
        tables = (np.concatenate([column, np.zeros((1, *column.shape[1:]))])[rows] for column in columns)
        found.append(Blocks._make(np.asarray(table, np.uint32) for table in (sites, *tables)))
    return tuple(found)


@functools.lru_cache(maxsize=8)
def colours_of(scopes: Scopes) -> np.ndarray:
    """A colour for each site, [n]. Sites of one colour share no factor."""
    order = ordering(Graph(scopes.edges(), len(scopes.levels)))
    return order.colours[np.argsort(order.sites)]


def _slots(scopes: Scopes) -> list[np.ndarray]:
    """The site of each slot, in rising order, and then the fields of `Blocks` for each."""
    most = max([2, *(group.shape[1] for group in scopes.groups)]) - 1
    parts = [[np.zeros(0, int)] * 3 + [np.zeros((0, most), int)] * 2]
    first = 1
    for group in scopes.groups:
        if (width := group.shape[1]) == 1:
            continue
        shape = scopes.levels[group[0]]
        strides = np.broadcast_to(shape.prod() // shape.cumprod(), group.shape)
        firsts = first + shape.prod() * np.arange(len(group))
        first += shape.prod() * len(group)
        for axis in range(width):
            others = (np.pad(np.delete(each, axis, 1), ((0, 0), (0, most + 1 - width))) for each in (group, strides))
            parts.append([group[:, axis], firsts, strides[:, axis], *others])
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    return [column[np.argsort(columns[0], stable=True)] for column in columns]
