"""Blocks of `i j value` lines, the body of every graph and QUBO format."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxanneal.core.graphs import Graph
from jaxanneal.io.lines import Lines, quote

MAX_VARIABLES = 10_000_000
MAX_ENTRIES = 100_000_000
LARGEST_VALUE = 1e29


class Triplets(NamedTuple):
    """The entries as edges numbered from 0 and, where known, the first line with i = j and the nodes' own data.

    `offset` is a constant that the file adds to a QUBO or an Ising model.
    """

    graph: Graph
    values: np.ndarray
    diagonal_line: int | None = None
    names: Sequence[object] | np.ndarray | None = None
    node_weights: np.ndarray | None = None
    offset: float = 0.0


def parse_counts(lines: Lines, words: list[str], layout: str) -> list[int]:
    """The whole numbers of a header, one for each word of `layout`."""
    if len(words) != len(layout.split()) or not all(word.isascii() and word.isdigit() for word in words):
        raise lines.error(f"expected the whole numbers '{layout}' in the header, found {quote(' '.join(words))}")
    if any(len(word) > 18 for word in words):
        raise lines.error(
            f"the header claims more than the limit of {MAX_VARIABLES:,} variables or {MAX_ENTRIES:,} entries"
        )
    return [int(word) for word in words]


def check_size(lines: Lines, variables: int, entries: int, subject: str = "the header claims") -> None:
    for count, limit, what in ((variables, MAX_VARIABLES, "variables"), (entries, MAX_ENTRIES, "entries")):
        if count > limit:
            raise lines.error(f"{subject} {count:,} {what}, more than the limit of {limit:,}")


def read_triplets(lines: Lines, variables: int, entries: int, first: int | None) -> Triplets:
    """Read `entries` lines whose indices count from `first`, or for None from 0 or 1, whichever they show.

    Memory follows the file, not the header's claim.
    """
    check_size(lines, variables, entries)
    parts = [np.zeros((0, 3))]
    numbers = [np.zeros(0, int)]
    done = 0
    while done < entries:
        if not (block := lines.take(entries - done)):
            raise lines.error(f"the file ends after {done} of the {entries} entries in its header; it is truncated")
        numbers.append(lines.numbers_of(block))
        if (table := load(block, 3)) is None or len(table) < len(block):
            block, numbers[-1] = lines.meant_in(block)
            table = parse_rows(lines, block, numbers[-1])
        parts.append(table)
        done += len(table)
    return as_triplets(lines, np.concatenate(parts), np.concatenate(numbers), variables, first)


def as_triplets(lines: Lines, table: np.ndarray, numbers: np.ndarray, variables: int, first: int | None) -> Triplets:
    """Check the rows `i j value` that were on the lines `numbers`."""
    indices = np.ascontiguousarray(table[:, :2])
    values = table[:, 2].copy()
    if first is None:
        first = int(indices.min(initial=1) != 0 or indices.max() >= variables)
    stray = ~((indices >= first) & (indices < first + variables) & (indices == np.floor(indices)))
    for place in np.flatnonzero(stray)[:1]:
        allowed = f"the header allows {first} to {first + variables - 1}"
        raise lines.error(f"index {indices.flat[place]:.15g} is out of range: {allowed}", numbers[place // 2])
    for row in np.flatnonzero(~(np.abs(values) <= LARGEST_VALUE))[:1]:
        raise lines.error(f"the value {values[row]} is not a finite number within {LARGEST_VALUE:g}", numbers[row])
    diagonal = numbers[indices[:, 0] == indices[:, 1]]
    return Triplets(Graph(indices.astype(np.int32) - first, variables), values, diagonal[0] if len(diagonal) else None)


def load(block: list[str], width: int) -> np.ndarray | None:
    """The numbers [rows, width] of lines that hold nothing else, or None."""
    if not any(map(str.strip, block)):
        return np.zeros((0, width))
    try:
        table = np.loadtxt(block, ndmin=2, comments=None)
    except ValueError:
        return None
    return table if table.shape[1] == width else None


def parse_rows(lines: Lines, block: list[str], numbers: np.ndarray) -> np.ndarray:
    """The numbers [len(block), 3]. A block that fails is halved until the line at fault is found."""
    if (table := load(block, 3)) is not None:
        return table
    if len(block) == 1:
        hint = "; separate them with spaces and write decimals with a point" if set(block[0]) & set(",;") else ""
        raise lines.error(f"expected three numbers 'i j value', found {quote(block[0])}{hint}", numbers[0])
    half = len(block) // 2
    return np.r_[parse_rows(lines, block[:half], numbers[:half]), parse_rows(lines, block[half:], numbers[half:])]
