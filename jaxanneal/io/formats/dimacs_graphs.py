"""DIMACS graphs, such as `.col` files."""

import re

import numpy as np

from jaxanneal.io.base import Problem, Request
from jaxanneal.io.lines import Lines, quote
from jaxanneal.io.meanings import from_entries
from jaxanneal.io.triplets import as_triplets, check_size, parse_counts, parse_rows
from jaxanneal.models.graphs import Graph, edge_codes

DIMACS_COMMENT = re.compile(r"#|%|//|^[cC]")


def read_dimacs(lines: Lines, request: Request) -> Problem:
    """`p edge n m`, then `e i j` with or without a weight. An edge counts once, however often it is listed."""
    lines.comment = DIMACS_COMMENT
    header = lines.expect("its header").split()
    if " ".join(header[:2]).lower() not in ("p edge", "p edges", "p col"):
        raise lines.error(f"expected 'p edge nodes edges', found {quote(' '.join(header))}")
    if request.kind is None and lines.suffix == ".clq":
        raise lines.error("this graph is meant for cliques; give --as maxcut or --as colouring")
    default = "colouring" if lines.suffix == ".col" else "maxcut"
    nodes, claimed = parse_counts(lines, header[2:], "nodes edges")
    check_size(lines, nodes, claimed)
    parts = [np.zeros((0, 3))]
    numbers = [np.zeros(0, int)]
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
    codes = edge_codes(listed.graph)
    values = listed.values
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
