"""Graphs in GML and GraphML, which NetworkX parses."""

import re
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np

from jaxanneal._runtime.messages import needs
from jaxanneal.core.graphs import Graph
from jaxanneal.io.base import Problem, Request
from jaxanneal.io.lines import Lines, quote
from jaxanneal.io.meanings import CUTS, WEIGHS_NODES, from_entries, one_way
from jaxanneal.io.triplets import LARGEST_VALUE, Triplets, check_size

with needs("networkx"):
    import networkx

_WEIGHTS = ("weight", "value")  # the attributes of an edge that may hold its weight, in any case


def read_network(lines: Lines, format: str, request: Request) -> Problem:
    network = _parse(lines, format)
    check_size(lines, len(network), network.number_of_edges(), "the file has")
    if not len(network):
        raise ValueError("the graph has no nodes; the file is empty or truncated")
    names = [str(attributes.get("label", node)) for node, attributes in network.nodes(data=True)]
    site = {node: number for number, node in enumerate(network)}
    edges = [(site[first], site[second]) for first, second in network.edges()]
    weights, notes = _weights(network)
    kind = request.kind or "maxcut"
    entries = Triplets(Graph(edges, len(site)), weights, None, names)
    if kind in WEIGHS_NODES:
        entries = entries._replace(node_weights=_node_weights(network))
    if network.is_directed() and kind in CUTS:
        entries = one_way(entries) or entries
    return from_entries(entries, format, request._replace(kind=kind), *notes)


def _parse(lines: Lines, format: str) -> Any:
    text = "\n".join(lines.verbatim()).strip()
    lines.check_text(text, 1)
    if format == "graphml" and "<!ENTITY" in text:
        raise ValueError("the XML declares entities, which GraphML has no use for")
    if format == "graphml" and len(re.findall(r"<graph[\s>]", text)) > 1:
        raise ValueError("the file holds several graphs, or nested ones; give one flat graph")
    try:
        if format == "gml":
            return networkx.parse_gml(text.encode("ascii", "xmlcharrefreplace").decode(), label=None)
        return networkx.parse_graphml(text)
    except (
        networkx.NetworkXError,
        ParseError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        cause = ascii(str(error).partition("\n")[0][:200])[1:-1]
        raise ValueError(f"not a readable {'GML' if format == 'gml' else 'GraphML'} file: {cause}") from None


def _weights(network: Any) -> tuple[np.ndarray, list[str]]:
    """The weight of each edge, and a note on where they came from."""
    rows = [network.graph.get("edge_default", {}) | attributes for *_, attributes in network.edges(data=True)]
    present = sorted({name for row in rows for name in row})
    chosen = next((name for wanted in _WEIGHTS for name in present if name.lower() == wanted), None)
    if chosen is None:
        ignored = [
            name for name in present if name != "id" and any(type(row.get(name)) in (int, float) for row in rows)
        ]
        return np.ones(len(rows)), [f"the attribute {quote(name)} ignored" for name in ignored[:3]]
    return _numbers(rows, chosen, "edge"), [f"weights from {quote(chosen)}"]


def _node_weights(network: Any) -> np.ndarray | None:
    """The nodes' attribute `weight`, if any has it. The others weigh 1."""
    rows = [network.graph.get("node_default", {}) | attributes for _, attributes in network.nodes(data=True)]
    chosen = next((name for row in rows for name in row if name.lower() == "weight"), None)
    return None if chosen is None else _numbers(rows, chosen, "node")


def _numbers(rows: list[dict[str, Any]], attribute: str, owner: str) -> np.ndarray:
    try:
        numbers = np.array([float(row.get(attribute, 1)) for row in rows])
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if not (abs(numbers) <= LARGEST_VALUE).all():
        raise ValueError(f"the attribute {quote(attribute)} of some {owner} is not a number within {LARGEST_VALUE:g}")
    return numbers
