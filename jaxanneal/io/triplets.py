"""Blocks of `i j value` lines, the body of every graph and QUBO format."""

import itertools
from typing import NamedTuple

import numpy as np

from jaxanneal.io.lines import Lines, quote
from jaxanneal.models.graphs import Graph

MAX_VARIABLES = 10_000_000
MAX_ENTRIES = 100_000_000
_LARGEST_VALUE = 1e29
_BATCH = 2**16


class Triplets(NamedTuple):
    """The entries as edges numbered from 0, and the line of the first with i = j, if any."""

    graph: Graph
    values: np.ndarray
    diagonal_line: int | None


def parse_counts(lines: Lines, words: list[str], layout: str) -> list[int]:
    """The whole numbers of a header, one for each word of `layout`."""
    if len(words) != len(layout.split()) or not all(word.isascii() and word.isdigit() for word in words):
        raise lines.error(f"expected the whole numbers '{layout}' in the header, found {quote(' '.join(words))}")
    if any(len(word) > 18 for word in words):
        raise lines.error(
            f"the header claims more than the limit of {MAX_VARIABLES:,} variables or {MAX_ENTRIES:,} entries"
        )
    return [int(word) for word in words]


def read_triplets(lines: Lines, variables: int, entries: int, first: int) -> Triplets:
    """Read `entries` lines whose indices count from `first`. Memory follows the file, not the header's claim."""
    for count, limit, what in ((variables, MAX_VARIABLES, "variables"), (entries, MAX_ENTRIES, "entries")):
        if count > limit:
            raise lines.error(f"the header claims {count:,} {what}, more than the limit of {limit:,}")
    parts, done, diagonal_line = [np.zeros((0, 3))], 0, None
    while done < entries:
        batch = [(text, lines.number) for text in itertools.islice(lines, min(_BATCH, entries - done))]
        if not batch:
            raise lines.error(f"the file ends after {done} of the {entries} entries in its header; it is truncated")
        table = _parse(lines, batch)
        indices = table[:, :2]
        stray = ~((indices >= first) & (indices < first + variables) & (indices == np.floor(indices)))
        for row, column in np.argwhere(stray)[:1]:
            allowed = f"the header allows {first} to {first + variables - 1}"
            raise lines.error(f"index {indices[row, column]:.15g} is out of range: {allowed}", batch[row][1])
        for row in np.flatnonzero(~(np.abs(table[:, 2]) <= _LARGEST_VALUE))[:1]:
            raise lines.error(
                f"the value {table[row, 2]} is not a finite number within {_LARGEST_VALUE:g}", batch[row][1]
            )
        for row in np.flatnonzero(indices[:, 0] == indices[:, 1])[:1]:
            diagonal_line = diagonal_line or batch[row][1]
        parts.append(table)
        done += len(batch)
    table = np.concatenate(parts)
    return Triplets(Graph(table[:, :2] - first, variables), table[:, 2], diagonal_line)


def _parse(lines: Lines, batch: list[tuple[str, int]]) -> np.ndarray:
    """The numbers [len(batch), 3]. A batch that fails is halved until the line at fault is found."""
    try:
        table = np.loadtxt([text for text, _ in batch], ndmin=2, comments=None)
        if table.shape == (len(batch), 3):
            return table
    except ValueError:
        pass
    if len(batch) == 1:
        text, number = batch[0]
        hint = "; separate them with spaces and write decimals with a point" if set(text) & set(",;") else ""
        raise lines.error(f"expected three numbers 'i j value', found {quote(text)}{hint}", number)
    middle = len(batch) // 2
    return np.concatenate([_parse(lines, batch[:middle]), _parse(lines, batch[middle:])])
