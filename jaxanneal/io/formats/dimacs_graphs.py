"""DIMACS graphs, such as `.col` files."""

import re

import numpy as np

from jaxanneal.core.graphs import Graph, edge_codes
from jaxanneal.io.base import Problem, Request
from jaxanneal.io.lines import Lines, quote
from jaxanneal.io.meanings import WEIGHS_NODES, from_entries
from jaxanneal.io.triplets import MAX_ENTRIES, as_triplets, check_size, parse_counts, parse_rows

DIMACS_COMMENT = re.compile(r"#|%|//|^[cC]")
_KINDS = {".col": "colouring", ".clq": "clique"}


def read_dimacs(lines: Lines, request: Request) -> Problem:
    """`p edge n m`, then `e i j` with or without a weight. An edge counts once, however often it is listed.

    Without the header, the nodes are those up to the highest that is named. A line `n i w` gives a node's weight.
    """
    lines.comment = DIMACS_COMMENT
    nodes, claimed = _header(lines)
    table, numbers, weighed = _read_body(lines, MAX_ENTRIES if claimed is None else 2 * claimed)
    if nodes is None:
        ends = np.nan_to_num(np.r_[table[:, :2].ravel(), weighed[:, 0]], posinf=0)
        nodes = int(ends.max(initial=0)) + int(ends.min(initial=1) == 0)
        check_size(lines, nodes, len(table), "the file has")
    mentioned = np.r_[table[:, :2].ravel(), weighed[:, 0]]
    first = int(mentioned.min(initial=1) != 0 or mentioned.max() >= nodes)
    listed = as_triplets(lines, table, numbers, nodes, first)
    codes = edge_codes(listed.graph)
    values = listed.values
    if not np.diff(np.sort(codes)).all():
        _, kept, same = np.unique(codes, return_index=True, return_inverse=True)
        for row in np.flatnonzero(values != values[kept][same])[:1]:
            raise lines.error("this edge was listed before with another weight", numbers[row])
        listed = listed._replace(graph=Graph(listed.graph.edges[np.sort(kept)], nodes), values=values[np.sort(kept)])
    kind = request.kind or _KINDS.get(lines.suffix, "maxcut")
    is_used = kind in WEIGHS_NODES
    notes = ["node weights ignored"] * (len(weighed) > 0 and not is_used)
    if len(weighed) and is_used:
        listed = listed._replace(node_weights=_node_weights(lines, weighed, nodes, first))
    if claimed not in (None, len(values), len(listed.values)):
        if claimed != 2 * len(listed.values):
            raise lines.error(f"the header counts {claimed:,} edges, not these {len(values):,}; is the file truncated?")
        notes.append("each counted twice by the header, unless half are missing")
    return from_entries(listed, "dimacs", request._replace(kind=kind), *notes)


def _node_weights(lines: Lines, weighed: np.ndarray, nodes: int, first: int) -> np.ndarray:
    """A weight for each node, from rows [i, weight, line]. A node without a row weighs 1."""
    numbers = weighed[:, 2].astype(int)
    listed = as_triplets(lines, weighed[:, [0, 0, 1]], numbers, nodes, first)
    sites = listed.graph.edges[:, 0]
    weights = np.ones(nodes)
    weights[sites] = listed.values
    for row in np.flatnonzero(weights[sites] != listed.values)[:1]:
        raise lines.error("this node is listed again with another weight", numbers[row])
    return weights


def _header(lines: Lines) -> tuple[int | None, int | None]:
    """The numbers of nodes and of edges, or None for both if the file starts with an edge or a node."""
    opening = next(filter(None, map(lines.meaning, lines.peek())), "")
    if re.match(r"[enEN]\s", opening):
        return None, None
    header = lines.expect("its header").split()
    if " ".join(header[:2]).lower() not in ("p edge", "p edges", "p col"):
        raise lines.error(f"expected 'p edge nodes edges', found {quote(' '.join(header))}")
    nodes, claimed = parse_counts(lines, header[2:], "nodes edges")
    check_size(lines, nodes, claimed)
    return nodes, claimed


def _read_body(lines: Lines, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The edges [i, j, weight], their line numbers, and the nodes [i, weight, line]. It stops past `most` edges."""
    edges = [np.zeros((0, 3))]
    numbers = [np.zeros(0, int)]
    nodes = [np.zeros((0, 3))]
    while sum(map(len, edges)) <= most and (block := lines.take()):
        places = lines.numbers_of(block)
        if (table := _load_edges(block)) is None:
            block, places = lines.meant_in(block)
            for text, number in zip(block, places, strict=True):
                if not re.match(r"[eE]\s|[nN]\s+\S+\s+\S+$", text):
                    raise lines.error(f"expected an edge 'e i j', found {quote(text)}", number)
            table = parse_rows(lines, [text[2:] + " 1" * (len(text.split()) == 3) for text in block], places)
            is_edge = np.array([text[0] in "eE" for text in block], bool)
            nodes.append(np.c_[table[~is_edge, :2], places[~is_edge]])
            table = table[is_edge]
            places = places[is_edge]
        edges.append(table)
        numbers.append(places)
    return np.concatenate(edges), np.concatenate(numbers), np.concatenate(nodes)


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
