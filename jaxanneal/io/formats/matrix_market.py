"""Matrix Market files. SciPy's reader is not used, because it takes `0,5` for 0 and `1 2.0 3` for a zero entry."""

import re

import numpy as np

from jaxanneal.core.graphs import Graph
from jaxanneal.io.base import Problem, Request
from jaxanneal.io.lines import Lines, quote
from jaxanneal.io.meanings import from_matrix, from_sparse
from jaxanneal.io.triplets import Triplets, as_triplets, check_size, load, parse_counts

_BANNER = re.compile(
    r"%%?matrixmarket matrix (coordinate|array) (real|double|integer|pattern) (general|symmetric|skew-symmetric)"
)


def read_market(lines: Lines, request: Request) -> Problem:
    banner = " ".join(next(filter(str.strip, lines.verbatim()), "").lower().split())
    if not (match := _BANNER.fullmatch(banner)) or match.group(1, 2) == ("array", "pattern"):
        raise lines.error(f"expected the Matrix Market banner of a real matrix or a pattern, found {quote(banner)}")
    dense = match[1] == "array"
    pattern = match[2] == "pattern"
    sizes = parse_counts(lines, lines.expect("its size").split(), "rows columns" + " entries" * (not dense))
    check_size(lines, sizes[0], sizes[0] ** 2 if dense else sizes[2])
    if sizes[0] != sizes[1] or not sizes[0]:
        raise lines.error(f"the matrix must be square with a row or more, not {sizes[0]} by {sizes[1]}")
    size = sizes[0]
    side = {"symmetric": 1, "skew-symmetric": -1}.get(match[3])
    count = sizes[2] if not dense else size * (size + side) // 2 if side else size**2
    table, numbers = _read_entries(lines, count, 1 if dense else 3 - pattern)
    if dense:
        return from_matrix(_by_columns(table[:, 0], size, side), None, "mtx", request)
    entries = as_triplets(lines, np.pad(table, ((0, 0), (0, int(pattern))), constant_values=1), numbers, size, 1)
    edges = entries.graph.edges
    mirrored = (edges[:, 0] != edges[:, 1]) & (side is not None)
    values = np.r_[entries.values, (side or 0) * entries.values[mirrored]]
    entries = Triplets(Graph(np.r_[edges, edges[mirrored, ::-1]], size), values)
    return from_sparse(entries, "mtx", request._replace(kind=request.kind or ("maxcut" if pattern else None)))


def _by_columns(values: np.ndarray, size: int, side: int | None) -> np.ndarray:
    """The matrix whose columns list `values`: whole, or from the diagonal down, or from below it for a `side` of -1."""
    if side is None:
        return values.reshape(size, size).T
    matrix = np.zeros((size, size))
    columns, rows = np.triu_indices(size, int(side < 0))
    matrix[columns, rows] = side * values
    matrix[rows, columns] = values
    return matrix


def _read_entries(lines: Lines, count: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` entries, each of `width` plain numbers, and their line numbers."""
    parts = [np.zeros((0, width))]
    numbers = [np.zeros(0, int)]
    done = 0
    while done <= count and (block := lines.take()):
        places = lines.numbers_of(block)
        if (table := load(block, width)) is None or len(table) < len(block):
            block, places = lines.meant_in(block)
            if (table := load(block, width)) is None:
                row = next(row for row, text in enumerate(block) if load([text], width) is None)
                raise lines.error(f"expected {width} plain numbers, found {quote(block[row])}", places[row])
        parts.append(table)
        numbers.append(places)
        done += len(table)
    if done != count:
        raise lines.error(f"the header counts {count:,} entries, not these {done:,}; is the file truncated?")
    return np.concatenate(parts), np.concatenate(numbers)
