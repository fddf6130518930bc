"""Independent sets, which also serve for cliques and vertex covers."""

import functools

import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, as_finite
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core.graphs import Graph, simplify, without_loops
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.limits import Limits
from jaxanneal.families.rows.matrix import Rows
from jaxanneal.families.rows.polynomials import from_products


@pytree
class IndependentSet(Constrained):
    """A `Constrained` model with one row x_i + x_j <= 1 for each edge, as built by `independent_set`.

    >>> import jaxanneal as ja
    >>> path = ja.independent_set([(0, 1), (1, 2)], weights=[1, 5, 3])
    >>> path.graph, path.weights.tolist()
    (Graph(num_sites=3, num_edges=2), [1.0, 5.0, 3.0])
    """

    @property
    def graph(self) -> Graph:
        """Its edges are in the order of the rows, so `violated` numbers them."""
        return Graph(self.limits.rows.sites.reshape(-1, 2), self.size)

    @property
    def weights(self) -> Array:
        return -self.objective.coefficients

    def __repr__(self) -> str:
        return f"IndependentSet({self.size} nodes, {self.limits.rows.count} edges)"


@with_default_promotion
def independent_set(graph: Graph | ArrayLike, weights: ArrayLike | None = None) -> IndependentSet:
    """The heaviest set of nodes with no edge between them. States are 0/1, and E(x) is minus the weight of the set.

    A state is feasible if no edge has both ends on. At a temperature T this is the hard-core model, in which a node has
    the fugacity exp(weight / T).

    For a clique, pass `graphs.complement(graph)`. The nodes that a best state leaves off are a lightest vertex cover.

    Args:
        graph: a `Graph`, a list of edges or a NetworkX graph, with no loops.
        weights: one for each node, or one for all. By default 1. They may be traced.

    >>> import jaxanneal as ja
    >>> path = ja.independent_set([(0, 1), (1, 2), (2, 3)], weights=[1, 5, 3, 1])
    >>> found = ja.solve(0, path)
    >>> found.best_state.tolist(), found.best_energy
    ([0, 1, 0, 1], -6.0)
    """
    weights = as_finite("weights", 1.0 if weights is None else weights)
    if weights.ndim == 1 and isinstance(graph, list | tuple | Array):
        graph = Graph(graph, len(weights))
    graph = simplify(without_loops(graph, "so it could mean a node that is barred, or nothing"))[0]
    size = graph.num_sites
    if weights.shape not in ((), (size,)):
        raise ValueError(f"weights has shape {list(weights.shape)}; give a scalar or one for each of the {size} nodes")
    nodes = np.arange(size)
    return IndependentSet(from_products(nodes, nodes, np.zeros(size) - weights, size, True), _limits_of(graph))


@functools.lru_cache(maxsize=8)
def _limits_of(graph: Graph) -> Limits:
    count = graph.num_edges
    rows = Rows(np.arange(2 * count) // 2, np.sort(graph.edges).ravel(), np.ones(2 * count), count, graph.num_sites)
    return Limits(rows, np.full(count, -np.inf), np.ones(count))
