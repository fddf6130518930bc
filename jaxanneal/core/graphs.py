"""Graphs: the static structure of a model."""

import functools
import hashlib
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, cast

import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, as_array, as_count, as_finite, is_traced
from jaxanneal.core.adjacency import adjacency_of, greedy_colours

_MOST_COMPLEMENT_EDGES = 20_000_000
_MOST_TABLE_ENTRIES = 2**28


class Graph:
    """Sites numbered from 0 and the undirected `edges[num_edges, 2]` between them.

    Graphs are immutable and compared by content. `num_sites` defaults to the largest index plus one.

    >>> import jaxanneal as ja
    >>> ja.Graph([(0, 1), (1, 2)], num_sites=4)
    Graph(num_sites=4, num_edges=2)
    """

    def __init__(self, edges: ArrayLike, num_sites: int | None = None) -> None:
        if is_network(edges):
            edges, _, labels = unpack_network(edges, None)
            num_sites = len(labels) if num_sites is None else num_sites
        pairs = as_array("edges", edges)
        if is_traced(pairs):
            raise TypeError("edges cannot be traced; build the graph outside jit and vmap, and trace its couplings")
        if pairs.size == 0:
            pairs = np.zeros((0, 2), int)
        if pairs.ndim != 2 or pairs.shape[1] != 2:
            raise ValueError(f"edges must be pairs of sites, of shape [num_edges, 2], not {list(pairs.shape)}")
        if (pairs.dtype.kind == "f" and (not np.isfinite(pairs).all() or (pairs % 1).any())) or pairs.min(
            initial=0
        ) < 0:
            raise ValueError("edges must number their sites with whole numbers from 0")
        needed = int(pairs.max()) + 1 if pairs.size else 0
        self.num_sites = as_count("num_sites", needed if num_sites is None else num_sites, 0)
        if needed > self.num_sites:
            raise ValueError(f"an edge names site {needed - 1}, but sites run from 0 to {self.num_sites - 1}")
        self.edges = np.array(pairs, np.int32, order="C")
        self.edges.setflags(write=False)
        self._content = (self.num_sites, hashlib.sha256(self.edges.data).digest())

    @property
    def num_edges(self) -> int:
        return len(self.edges)

    def colours(self) -> np.ndarray:
        """A colour from 0 on for each site, [n]. Sites of one colour are not joined, so a sweep may move them at once.

        The colouring is greedy, and is the one that the library's own sweeps use.

        >>> import jaxanneal as ja
        >>> ja.graphs.lattice(6).colours().tolist()
        [0, 1, 0, 1, 0, 1]
        """
        return greedy_colours(adjacency_of(self.edges, self.num_sites))

    def neighbours(self) -> np.ndarray:
        """Each site's neighbours in rising order, [n, the largest degree]. Shorter rows are filled with -1.

        The table may have up to 2^28 entries.

        >>> import jaxanneal as ja
        >>> ja.Graph([(0, 1), (1, 2)]).neighbours().tolist()
        [[1, -1], [0, 2], [1, -1]]
        """
        return self._by_site("neighbours")

    def incident_edges(self) -> np.ndarray:
        """The index in `edges` of the edge to each of `neighbours()`, filled in the same way.

        So `np.append(couplings, 0)[graph.incident_edges()]` has the coupling to each neighbour, and 0 elsewhere.

        >>> import jaxanneal as ja
        >>> ja.Graph([(1, 2), (0, 1)]).incident_edges().tolist()
        [[1, -1], [1, 0], [0, -1]]
        """
        return self._by_site("edges")

    def _by_site(self, what: str) -> np.ndarray:
        adjacency = adjacency_of(self.edges, self.num_sites)
        width = int(adjacency.degrees.max(initial=0))
        if width * self.num_sites > _MOST_TABLE_ENTRIES:
            raise ValueError(f"a site has {width:,} neighbours, so the table would have over 2^28 entries; use .edges")
        table = np.full((self.num_sites, width), -1, np.int32)
        entries = adjacency.neighbours if what == "neighbours" else adjacency.edges - 1
        table[np.arange(width) < adjacency.degrees[:, None]] = entries
        return table

    def __hash__(self) -> int:
        return hash(self._content)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._content == other._content

    def __repr__(self) -> str:
        return f"Graph(num_sites={self.num_sites}, num_edges={self.num_edges})"


def is_network(graph: object) -> bool:
    return hasattr(graph, "is_directed")


def unpack_network(network: Any, weight: str | None) -> tuple[np.ndarray, Array, list[Hashable]]:
    """The edges, the weights and the nodes of a NetworkX graph."""
    if network.is_directed():
        raise ValueError("couplings have no direction; pass network.to_undirected(), or a MultiGraph to sum both ways")
    site = {label: index for index, label in enumerate(network)}
    edges = list(network.edges(data=True))
    if edges and weight not in ("weight", None) and not any(weight in attributes for *_, attributes in edges):
        raise ValueError(f"no edge has the attribute {weight!r}; name another, or pass weight=None")
    weights = as_finite(f"the edge attribute {weight!r}", [attributes.get(weight, 1) for *_, attributes in edges])
    return np.array([(site[u], site[v]) for u, v, _ in edges], int).reshape(-1, 2), weights, list(site)


def lattice(shape: int | Sequence[int], periodic: bool | Sequence[bool] = True) -> Graph:
    """A square lattice in any dimension, numbered so that `state.reshape(shape)` is its picture.

    `periodic` is one flag, or one per axis. An axis shorter than 3 has no extra edge to wrap.

    >>> import jaxanneal as ja
    >>> ja.graphs.lattice((4, 4)), ja.graphs.lattice((4, 4), periodic=False)
    (Graph(num_sites=16, num_edges=32), Graph(num_sites=16, num_edges=24))
    """
    lengths = [as_count("each length in shape", length) for length in np.atleast_1d(shape).tolist()]
    if np.shape(periodic) not in ((), (len(lengths),)):
        raise ValueError(f"periodic must be one flag or one for each of the {len(lengths)} axes")
    count = as_count("the number of sites", np.prod(lengths, dtype=float))
    sites = np.arange(count, dtype=np.int32).reshape(lengths)
    edges = [np.zeros((0, 2), np.int32)]
    for axis, (length, wraps) in enumerate(zip(lengths, np.broadcast_to(periodic, len(lengths)), strict=True)):
        first = np.arange(length if wraps and length > 2 else length - 1)
        edges.append(np.stack([sites.take(first, axis), sites.take((first + 1) % length, axis)], -1).reshape(-1, 2))
    return Graph(np.concatenate(edges), count)


def complete(num_sites: int) -> Graph:
    """Every pair i < j, row by row.

    >>> import jaxanneal as ja
    >>> ja.graphs.complete(3).edges.tolist()
    [[0, 1], [0, 2], [1, 2]]
    """
    return Graph(np.column_stack(np.triu_indices(as_count("num_sites", num_sites, 0), 1)), num_sites)


def complement(graph: Graph | ArrayLike) -> Graph:
    """The graph of the pairs that `graph` does not join. Its independent sets are the cliques of `graph`.

    It may have up to 20,000,000 edges.

    >>> import jaxanneal as ja
    >>> ja.graphs.complement([(0, 1), (1, 2)]).edges.tolist()
    [[0, 2]]
    """
    graph = simplify(graph if isinstance(graph, Graph) else Graph(graph))[0]
    size = graph.num_sites
    if (count := size * (size - 1) // 2 - graph.num_edges) > _MOST_COMPLEMENT_EDGES:
        raise ValueError(f"the complement would have {count:,} edges, over the limit of {_MOST_COMPLEMENT_EDGES:,}")
    apart = ~np.tri(size, dtype=bool)
    apart.flat[edge_codes(graph)] = False
    return Graph(np.argwhere(apart), size)


def without_loops(graph: Graph | ArrayLike, reason: str) -> Graph:
    """`graph` as a `Graph`. A self-loop is an error, which gives the `reason`."""
    names = list(cast(Iterable, graph)) if is_network(graph) else None
    graph = graph if isinstance(graph, Graph) else Graph(graph)
    for node in graph.edges[np.equal(*graph.edges.T), 0][:1].tolist():
        name = node if names is None else names[node]
        raise ValueError(f"node {name!r} has a self-loop, {reason}; remove it")
    return graph


def edge_codes(graph: Graph) -> np.ndarray:
    """One number for each edge, the same in both directions: lower site * num_sites + higher site."""
    i, j = graph.edges.T
    return np.minimum(i, j).astype(np.int64) * graph.num_sites + np.maximum(i, j)


@functools.lru_cache(maxsize=8)
def simplify(graph: Graph) -> tuple[Graph, np.ndarray | None]:
    """`graph` without loops or repeated edges, and the index there of each old edge (one past the end for a loop).

    A graph that is already simple comes back as it is, with `None`.
    """
    loop = graph.num_sites**2
    codes = np.where(np.equal(*graph.edges.T), loop, edge_codes(graph))
    if np.diff(np.sort(codes), append=loop).all():
        return graph, None
    codes, target = np.unique(codes, return_inverse=True)
    codes = codes[codes < loop]
    return Graph(np.column_stack(np.divmod(codes, graph.num_sites)), graph.num_sites), target
