"""The few shapes that tables are padded to, so that problems of similar size share a compiled program.

Idle sites come after the real ones. No sweep visits them, so they change no result.
"""

from typing import NamedTuple

LEAST_SITES = 128
_SMALL_TABLE = 1024  # entries
_ENTRIES_OF_A_SITE = 8  # a padded graph has room for at least this many, so that sparse graphs share a shape


class Room(NamedTuple):
    """The shape of a padded graph: its sites, and the entries of all their rows."""

    sites: int
    entries: int


def room_for(sites: int, entries: int, wanted: Room | None = None) -> Room:
    """The smallest shape that holds a graph, and is no smaller than the `wanted` one."""
    wanted = wanted or Room(0, 0)
    sites = max(roomy(sites, LEAST_SITES), wanted.sites)
    return Room(sites, bucket(max(entries, wanted.entries, _ENTRIES_OF_A_SITE * sites)))


def bucket(size: int) -> int:
    """`size` rounded up to a power of two, so that graphs of similar size share one compilation."""
    return max(256, 1 << (size - 1).bit_length())


def round_up(size: int, in_a_doubling: int, least_step: int = 1) -> int:
    """The next of a few sizes: so many in each doubling, which must be a power of two, and `least_step` apart."""
    step = max((1 << (size - 1).bit_length()) // (2 * in_a_doubling), least_step)
    return max(size + -size % step, step)


def roomy(count: int, least: int) -> int:
    """The length of a table that holds `count` entries and whose padding costs little time.

    Small problems take longer to compile than to solve, so they get few lengths: the powers of two from `least`.
    Larger ones get four lengths in each doubling.
    """
    return max(least, 1 << (count - 1).bit_length()) if count <= _SMALL_TABLE else round_up(count, 4)
