"""Descent on the site loop's tables in NumPy. It visits the sites in the same order, a block at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxanneal.core.site_loop import UNROLL
from jaxanneal.families.spins.sweeps.sparse import SiteLoop


class Block(NamedTuple):
    """Consecutive sites of which no two are neighbours, so that they can move at once.

    Attributes:
        sites, slots: their rows, and the slots in those rows.
        firsts: where each row starts among those slots.
        empty: which rows have no slot, or None if all have some.
    """

    sites: slice
    slots: slice
    firsts: np.ndarray
    empty: np.ndarray | None

    def row_sums(self, terms: np.ndarray) -> np.ndarray:
        """The sum of `terms` [slots, ...] over each row."""
        if self.empty is None:
            return np.add.reduceat(terms, self.firsts)
        sums = np.zeros((len(self.firsts), *terms.shape[1:]), terms.dtype)
        if len(terms):
            sums[~self.empty] = np.add.reduceat(terms, self.firsts[~self.empty])
        return sums


def block_of(loop: SiteLoop, begin: int, end: int) -> Block:
    starts = UNROLL * np.asarray(loop.starts[begin : end + 1], int)
    empty = starts[1:] == starts[:-1]
    return Block(
        slice(begin, end), slice(starts[0], starts[-1]), starts[:-1] - starts[0], empty if empty.any() else None
    )


def independent_blocks(loop: SiteLoop, coupled: np.ndarray) -> list[Block]:
    """All the sites in order, in blocks that are as long as they can be. `coupled` marks the slots that count."""
    size = len(loop.starts) - 1
    owners = np.repeat(np.arange(size), UNROLL * np.diff(loop.starts).astype(int))
    others = np.asarray(loop.neighbours[: len(owners)], int)
    earlier = coupled[: len(owners)] & (others < owners)
    latest = np.full(size, -1)  # each site's last neighbour among the sites before it
    np.maximum.at(latest, owners[earlier], others[earlier])
    reach = np.maximum.accumulate(latest)
    blocks = []
    begin = 0
    while begin < size:
        end = int(reach.searchsorted(begin))
        blocks.append(block_of(loop, begin, end))
        begin = end
    return blocks


def descend(blocks: list[Block], move: Callable[[Block], bool], limit: int) -> None:
    """Call `move` on each block, which says whether anything moved, until a sweep moves nothing."""
    for _ in range(limit):
        if not any([move(block) for block in blocks]):  # noqa: C419  (every block must be visited)
            return
