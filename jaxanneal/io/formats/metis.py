"""METIS and Chaco graphs: a header `n m [fmt [ncon]]`, then a line of neighbours for each node."""

import re
from typing import NamedTuple

import numpy as np

from jaxanneal.io.base import Problem, Request
from jaxanneal.io.lines import COMMENT_MARKS, Lines, quote
from jaxanneal.io.meanings import from_entries, one_way
from jaxanneal.io.triplets import as_triplets, check_size

_HEADER = re.compile(r"([0-9]{1,18})\s+([0-9]{1,18})(?:\s+([01]{1,3})(?:\s+([0-9]{1,3}))?)?")
_PEEKED_NODES = 5000


class _Header(NamedTuple):
    """The counts, and the layout of a node's line.

    Attributes:
        sizes: whether the line starts with the node's size, which only communication volumes use.
        weights: how many weights of the node follow.
        stride: 2 if each neighbour is followed by the edge's weight, and else 1.
    """

    nodes: int
    edges: int
    sizes: bool
    weights: int
    stride: int

    @property
    def skipped(self) -> int:
        return self.sizes + self.weights


def is_metis(lines: Lines, ahead: list[str]) -> bool:
    """Whether the first nodes' lines name each other, as only lists of neighbours do."""
    texts = [lines.meaning(line) for line in ahead[:_PEEKED_NODES] if not _is_comment(line)]
    start = next((index for index, text in enumerate(texts) if text), 0)
    if not texts or (header := _parse_header(texts[start])) is None:
        return False
    if any(texts[start + 1 + header.nodes :]):
        return False
    rows = [text.split()[header.skipped :: header.stride] for text in texts[start + 1 :]]
    if not any(_name_each_other(rows, first) for first in (1, 0)):
        return False
    could_be_edges = header.nodes == header.edges and all(len(text.split()) == 2 for text in texts if text)
    if could_be_edges and lines.suffix != ".graph":
        if header.nodes > 3:
            raise ValueError("each line could be an edge or a node's two neighbours; give --format csv or metis")
        return False
    return True


def _name_each_other(rows: list[list[str]], first: int) -> bool:
    """Whether each node in these lists lists the other in turn, if the nodes are numbered from `first`."""
    names = {str(node) for node in range(first, first + len(rows))}
    pairs = {(str(node), other) for node, row in enumerate(rows, first) for other in row if other in names}
    return bool(pairs) and all(node != other and (other, node) in pairs for node, other in pairs)


def read_metis(lines: Lines, request: Request) -> Problem:
    text = lines.expect("its header")
    if (header := _parse_header(text)) is None:
        raise lines.error(f"expected the header 'nodes edges', with or without a code such as 011, found {quote(text)}")
    check_size(lines, header.nodes, header.edges)
    rows, numbers = _read_nodes(lines, header)
    listed = [row[header.skipped :] for row in rows]
    degrees = [len(row) // header.stride for row in listed]
    body = np.concatenate([[], *listed]).reshape(-1, header.stride)
    weights = body[:, 1] if header.stride == 2 else np.ones(len(body))
    table = np.c_[np.repeat(np.arange(header.nodes) + 1, degrees), body[:, 0], weights]
    for row in np.flatnonzero(body[:, 0] == 0)[:1]:
        cause = "the nodes are numbered from 0, but METIS numbers them from 1; add 1 to every neighbour"
        raise lines.error(cause, np.repeat(numbers, degrees)[row])
    entries = as_triplets(lines, table, np.repeat(numbers, degrees), header.nodes, 1)
    if entries.diagonal_line:
        raise lines.error("this node lists itself as a neighbour", entries.diagonal_line)
    if len(table) != 2 * header.edges:
        raise lines.error(f"the header counts {header.edges:,} edges, but the lines list {len(table) / 2:,g}")
    if len(table) and (entries := one_way(entries)) is None:  # type: ignore[assignment]
        raise lines.error("each edge must be listed at both of its ends, with the same weight")
    if header.weights > 1:
        raise lines.error(f"each node has {header.weights} weights, and only one can be used; remove the others", 1)
    if header.weights:
        entries = entries._replace(node_weights=np.array([row[int(header.sizes)] for row in rows]))
    return from_entries(entries, "metis", request._replace(kind=request.kind or "partition"))


def _parse_header(text: str) -> _Header | None:
    if not (match := _HEADER.fullmatch(text)):
        return None
    sizes, weights, edge_weights = map(int, (match[3] or "").zfill(3))
    return _Header(int(match[1]), int(match[2]), bool(sizes), weights * max(int(match[4] or 1), 1), 1 + edge_weights)


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(COMMENT_MARKS)


def _read_nodes(lines: Lines, header: _Header) -> tuple[list[np.ndarray], list[int]]:
    """The numbers on each node's line, and that line's number.

    A blank line is a node with no neighbours, unless the file has a line with numbers for every node.
    """
    rows = []
    numbers = []
    for line in lines.verbatim():
        if _is_comment(line):
            continue
        words = lines.meaning(line).split()
        try:
            rows.append(np.array(words, float))
        except ValueError:
            raise lines.error(f"expected the numbers of a node's neighbours, found {quote(line)}") from None
        if words and (len(words) < header.skipped or (len(words) - header.skipped) % header.stride):
            raise lines.error("a weight is missing, of those that the header's third number asks for")
        numbers.append(lines.number)
    kept = [index for index, row in enumerate(rows) if len(row)]
    if len(kept) != header.nodes:
        if kept and kept[-1] >= header.nodes:
            raise lines.error(f"the header counts only {header.nodes:,} nodes", numbers[kept[-1]])
        if len(rows) < header.nodes - 1 or header.skipped:
            raise lines.error(f"the file ends after {len(rows):,} of its {header.nodes:,} nodes; it is truncated")
        rows.append(np.zeros(0))  # an editor may have dropped the last blank line
        numbers.append(lines.number)
        kept = list(range(header.nodes))
    return [rows[index] for index in kept], [numbers[index] for index in kept]
