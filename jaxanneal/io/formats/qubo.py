"""Graphs and QUBOs as lines `i j value` under a header that counts them: Gset, Biq Mac, OR-Library and qbsolv."""

import re

import numpy as np

from jaxanneal.io.base import Problem, Request
from jaxanneal.io.formats.dimacs_graphs import DIMACS_COMMENT
from jaxanneal.io.lines import Lines, quote
from jaxanneal.io.meanings import from_entries, one_way
from jaxanneal.io.triplets import LARGEST_VALUE, Triplets, load, parse_counts, read_triplets

_OFFSET = re.compile(r"\s*#\s*ObjectiveOffset\s+(\S+)\s*")  # in the `sparse` files of Zimpl and QOBLIB


def read_binary(lines: Lines, format: str | None, request: Request) -> Problem:
    """Read a file of that `format`. None means that the header is `n m`, which both "gset" and "sparse" have."""
    offset = _offset(lines)
    if format is None and offset is not None and request.kind in (None, "qubo"):
        format = "sparse"
    if format == "qubo":
        lines.comment = DIMACS_COMMENT
    header = lines.expect("its header").split()
    count = parse_counts(lines, header, "problems")[0] if format == "bqp" else 1
    if request.problem > count:
        raise lines.error(f"there is no problem {request.problem}: the file holds {count}")
    for index in range(1, count + 1):
        if format == "bqp":
            header = lines.expect(f"problem {index} of {count}").split()
        block = _read_qbsolv(lines, header) if format == "qubo" else _read_block(lines, header, format)
        if index == request.problem:
            entries = block
    for extra in lines:
        raise lines.error(f"found {quote(extra)} after the last entry that the header counts; correct the header")
    if format is None and (request.kind == "qubo" or (request.kind is None and entries.diagonal_line)):
        raise lines.error(_AMBIGUOUS[request.kind], entries.diagonal_line or 1)
    entries = entries._replace(offset=offset or 0.0)
    if request.kind == "partition":
        entries = one_way(entries) or entries
    if format in (None, "gset"):
        return from_entries(entries, "gset", request._replace(kind=request.kind or "maxcut"))
    if format != "qubo":  # these store half of a symmetric matrix
        entries = entries._replace(values=entries.values * np.where(np.equal(*entries.graph.edges.T), 1, 2))
    return from_entries(entries, format, request._replace(kind="qubo", maximize=request.maximize or format == "bqp"))


_AMBIGUOUS = {
    None: "this diagonal entry could be a loop in a graph or a linear term of a QUBO, or a field; "
    "give --as maxcut, --as ising, or --format sparse for a Biq Mac QUBO",
    "qubo": "an entry off the diagonal could count twice, as in Biq Mac's QUBOs, or once; "
    "give --format sparse for twice, or --format gset for once",
}


def _offset(lines: Lines) -> float | None:
    """The objective's constant, if a comment above the header gives one."""
    for number, line in enumerate(lines.peek(), 1):
        if lines.meaning(line):
            break
        if found := _OFFSET.fullmatch(line):
            table = load([found[1]], 1)
            if table is None or not abs(table.item()) <= LARGEST_VALUE:
                raise lines.error(f"expected a finite number after ObjectiveOffset, found {quote(found[1])}", number)
            return table.item()
    return None


def _read_block(lines: Lines, header: list[str], format: str | None) -> Triplets:
    if len(header) == 3 and header[2] != "0":
        raise lines.error(f"expected 'variables entries' in the header; remove the third number, {quote(header[2])}")
    variables, entries = parse_counts(lines, header[:2] if len(header) == 3 else header, "variables entries")
    return read_triplets(lines, variables, entries, first=1 if format in ("sparse", "bqp") else None)


def _read_qbsolv(lines: Lines, header: list[str]) -> Triplets:
    if [word.lower() for word in header[:2]] != ["p", "qubo"] or len(header) != 6:
        raise lines.error(f"expected 'p qubo 0 variables diagonals couplers', found {quote(' '.join(header))}")
    variables, diagonals, couplers = parse_counts(lines, header[3:], "variables diagonals couplers")
    return read_triplets(lines, variables, diagonals + couplers, first=0)
