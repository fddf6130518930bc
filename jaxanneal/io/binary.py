"""Graphs and QUBOs whose header counts their entries: Gset, Biq Mac, OR-Library, qbsolv and DIMACS."""

import re

import numpy as np

from jaxanneal.io.base import Problem, Request
from jaxanneal.io.lines import Lines, quote
from jaxanneal.io.meanings import BinaryProblem as BinaryProblem
from jaxanneal.io.meanings import from_entries
from jaxanneal.io.triplets import Triplets, as_triplets, check_size, parse_counts, parse_rows, read_triplets
from jaxanneal.models.graphs import Graph, edge_codes

_DIMACS_COMMENT = re.compile(r"#|%|//|^[cC]")


def read_binary(lines: Lines, format: str | None, request: Request) -> Problem:
    """`format` is None for a header `n m` under a name that does not tell "gset" from "sparse"."""
    if format == "qubo":
        lines.comment = _DIMACS_COMMENT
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


def read_dimacs(lines: Lines, request: Request) -> Problem:
    """`p edge n m`, then `e i j` with or without a weight. An edge counts once, however often it is listed."""
    lines.comment = _DIMACS_COMMENT
    header = lines.expect("its header").split()
    if " ".join(header[:2]).lower() not in ("p edge", "p edges", "p col"):
        raise lines.error(f"expected 'p edge nodes edges', found {quote(' '.join(header))}")
    if request.kind is None and lines.suffix == ".clq":
        raise lines.error("this graph is meant for cliques; give --as maxcut or --as colouring")
    default = "colouring" if lines.suffix == ".col" else "maxcut"
    nodes, claimed = parse_counts(lines, header[2:], "nodes edges")
    check_size(lines, nodes, claimed)
    parts, numbers = [np.zeros((0, 3))], [np.zeros(0, int)]
    while block := lines.take():
        numbers.append(lines.numbers_of(block))
        if (table := _load_edges(block)) is None:
            block, numbers[-1] = lines.meant_in(block)
            for text, number in zip(block, numbers[-1], strict=True):
                if not re.match(r"[eE]\s", text):
                    raise lines.error(f"expected an edge 'e i j', found {quote(text)}", number)
            table = parse_rows(lines, [text[2:] + " 1" * (len(text.split()) == 3) for text in block], numbers[-1])
        parts.append(table)
        if sum(map(len, parts)) > 2 * claimed:
            break
    listed = as_triplets(lines, np.concatenate(parts), lined := np.concatenate(numbers), nodes, None)
    codes, values = edge_codes(listed.graph), listed.values
    if not np.diff(np.sort(codes)).all():
        _, kept, same = np.unique(codes, return_index=True, return_inverse=True)
        for row in np.flatnonzero(values != values[kept][same])[:1]:
            raise lines.error("this edge was listed before with another weight", lined[row])
        listed = listed._replace(graph=Graph(listed.graph.edges[np.sort(kept)], nodes), values=values[np.sort(kept)])
    if claimed not in (len(values), len(listed.values)):
        raise lines.error(f"the header counts {claimed:,} edges, not these {len(values):,}; is the file truncated?")
    return from_entries(listed, "dimacs", request._replace(kind=request.kind or default))


def _load_edges(block: list[str]) -> np.ndarray | None:
    """The rows [i, j, weight] of lines that are all edges of one form, or None."""
    if not 3 <= (width := len(block[0].split())) <= 4:
        return None
    try:
        table = np.loadtxt(block, [("mark", "U2"), ("numbers", float, width - 1)], None, ndmin=1)
    except ValueError:
        return None
    if len(table) < len(block) or (table["mark"] != "e").any():
        return None
    return np.pad(table["numbers"], ((0, 0), (0, 4 - width)), constant_values=1)
