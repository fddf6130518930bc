"""NetworkX graphs."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from jaxanneal._arrays import Array, as_finite
from jaxanneal.models.graphs import Graph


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
    >>> graph, weights, labels = from_networkx(nx.path_graph("abc"))
    >>> side = dict(zip(labels, ja.exact.ground_state(ja.maxcut(weights, graph=graph)).tolist()))
    >>> side["a"] == side["c"] != side["b"]
    True
    """
    if not hasattr(network, "is_directed"):
        raise TypeError(f"expected a NetworkX graph, not {type(network).__name__}")
    if network.is_directed():
        raise ValueError("couplings have no direction; pass network.to_undirected(), or a MultiGraph to sum both ways")
    site = {label: index for index, label in enumerate(network)}
    edges = list(network.edges(data=True))
    given = [attributes[weight] for *_, attributes in edges if weight in attributes]
    if edges and not given and weight not in ("weight", None):
        raise ValueError(f"no edge has the attribute {weight!r}; name another, or pass weight=None")
    weights = as_finite(f"the edge attribute {weight!r}", [attributes.get(weight, 1) for *_, attributes in edges])
    return LabelledGraph(Graph(np.array([(site[u], site[v]) for u, v, _ in edges]), len(site)), weights, list(site))
