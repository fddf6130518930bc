"""NetworkX graphs."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from jaxanneal._runtime.arrays import Array
from jaxanneal.core.graphs import Graph, is_network, unpack_network


class LabelledGraph(NamedTuple):
    """A graph, one weight per edge, and the label of each site."""

    graph: Graph
    weights: Array
    labels: list[Hashable]


def from_networkx(network: Any, weight: str | None = "weight") -> LabelledGraph:
    """The structure of a NetworkX graph, for `ising`, `qubo` or `maxcut`. Sites are numbered in the order of its nodes.

    `weight` names the edge attribute. An edge without it weighs 1, and with None all do. Parallel edges are kept,
    and a model sums them.

    >>> import networkx as nx, jaxanneal as ja
    >>> from jaxanneal.interop.networkx import from_networkx
    >>> graph, weights, labels = from_networkx(nx.path_graph("abc"))
    >>> side = dict(zip(labels, ja.exact.ground_state(ja.maxcut(weights, graph=graph)).tolist()))
    >>> side["a"] == side["c"] != side["b"]
    True
    """
    if not is_network(network):
        raise TypeError(f"expected a NetworkX graph, not {type(network).__name__}")
    edges, weights, labels = unpack_network(network, weight)
    return LabelledGraph(Graph(edges, len(labels)), weights, labels)
