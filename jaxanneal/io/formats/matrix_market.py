"""Matrix Market files, which SciPy parses once they have been checked."""

import io
import re

import numpy as np

from jaxanneal.io.base import Problem, Request
from jaxanneal.io.lines import Lines, quote
from jaxanneal.io.meanings import from_matrix, from_sparse
from jaxanneal.io.triplets import Triplets, check_size, load, parse_counts
from jaxanneal.models.graphs import Graph

_BANNER = re.compile(
    r"%%?matrixmarket matrix (coordinate|array) (real|double|integer|pattern) (general|symmetric|skew-symmetric)"
)


def read_market(lines: Lines, request: Request) -> Problem:
    import scipy.io  # slow to import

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
    body = _clean_body(lines, count, 1 if dense else 3 - pattern)
    head = f"%%MatrixMarket matrix {match[1]} {'pattern' if pattern else 'real'} {match[3]}\n"
    try:
        matrix = scipy.io.mmread(io.BytesIO(f"{head}{' '.join(map(str, sizes))}\n{body}".encode()), spmatrix=False)
    except (ValueError, OverflowError) as error:
        raise ValueError(re.sub(r"Line (\d+)", lambda line: f"entry {int(line[1]) - 2}", str(error))) from None
    if dense:
        return from_matrix(matrix, None, "mtx", request)
    entries = Triplets(Graph(np.column_stack(matrix.coords), size), np.asarray(matrix.data, float))
    return from_sparse(entries, "mtx", request._replace(kind=request.kind or ("maxcut" if pattern else None)))


def _clean_body(lines: Lines, count: int, width: int) -> str:
    """The `count` lines of entries, after checking that each has `width` plain numbers.

    SciPy would read 0,5 as 0, and would ignore a number too many.
    """
    parts = []
    done = 0
    while done <= count and (block := lines.take()):
        if (table := load(block, width)) is None:
            block = list(map(lines.meaning, block))
            if (table := load(block, width)) is None:
                row = next(row for row, text in enumerate(block) if load([text], width) is None)
                cause = f"expected {width} plain numbers, found {quote(block[row])}"
                raise lines.error(cause, lines.numbers_of(block)[row])
        parts.append("\n".join(block).replace(" +", " ") + "\n")
        done += len(table)
    if done != count:
        raise lines.error(f"the header counts {count:,} entries, not these {done:,}; is the file truncated?")
    return "".join(parts)
