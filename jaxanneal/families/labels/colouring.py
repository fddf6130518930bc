"""Graph colouring: with a given number of colours, or with as few as will do."""

import functools

import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, namespace
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core.graphs import Graph, simplify, without_loops
from jaxanneal.core.model import Model
from jaxanneal.families.labels.potts import Potts, as_labels, as_levels

# These bound the time spent in looking for a clique.
_SEEDS = 64  # nodes to grow one from
_MOST_NEAR = 1024  # neighbours of each that are considered


@pytree
class Colouring(Potts):
    """A `Potts` model whose energy is the number of edges with both ends in one colour."""

    @property
    def floor(self) -> float:
        plain = self.compatibility is None and np.max(self.couplings, initial=0) <= 0 and not np.any(self.biases)
        return float(self.offset) if plain else -np.inf


@pytree
class FewestColours(Model):
    """The number of colours used, plus n for each edge with both ends in one. Only `solve` takes it."""

    graph: Graph = static()

    @property
    def size(self) -> int:
        return self.graph.num_sites

    def _conflicts(self, colours: Array) -> Array:
        i, j = self.graph.edges.T
        return (colours[..., i] == colours[..., j]).sum(-1)

    def energy(self, states: ArrayLike) -> Array:
        colours = as_labels("states", states, self.size, max(self.size, 2))
        xp = namespace(colours)
        used = (xp.diff(xp.sort(colours), prepend=-1) > 0).sum(-1)
        return used + float(self.size) * self._conflicts(colours)

    def feasible(self, states: ArrayLike) -> Array:
        return self._conflicts(as_labels("states", states, self.size, max(self.size, 2))) == 0

    @functools.cached_property
    def floor(self) -> float:
        """The size of the largest clique that grows greedily from one of the best connected nodes."""
        from scipy.sparse import csr_array  # slow to import

        half = csr_array((np.ones(self.graph.num_edges, bool), self.graph.edges.T), (self.size, self.size))
        joined = half + half.T
        largest = 0
        for seed in np.argsort(-np.diff(joined.indptr), kind="stable")[:_SEEDS]:
            near = joined[[seed]].indices[:_MOST_NEAR]
            if len(near) >= largest:
                largest = max(largest, 1 + _greedy_clique(joined[near][:, near].toarray()))
        return float(largest)

    def __repr__(self) -> str:
        return f"FewestColours({self.size} nodes, {self.graph.num_edges} edges)"


def _greedy_clique(joined: np.ndarray) -> int:
    """Take the node with the most neighbours left, drop the others, and repeat."""
    left = np.ones(len(joined), bool)
    degrees = joined.sum(0)
    count = 0
    while left.any():
        kept = joined[np.where(left, degrees, -1).argmax()]
        degrees = degrees - joined[left & ~kept].sum(0)
        left = left & kept
        count = count + 1
    return count


@with_default_promotion
def colouring(graph: Graph | ArrayLike, colours: int | None = None) -> Colouring | FewestColours:
    """The model E(x) = the number of edges whose ends share a colour. An edge counts once, however often it is listed.

    Args:
        graph: a `Graph`, a list of edges or a NetworkX graph, with no loops.
        colours: from 2 to 256. Without it, `solve` looks for the fewest that leave no such edge.

    >>> import jaxanneal as ja
    >>> pentagon = ja.graphs.lattice(5)
    >>> ja.energy(ja.colouring(pentagon, 2), [0, 1, 0, 1, 0]).item(), ja.solve(0, ja.colouring(pentagon)).objective
    (1.0, 3.0)
    """
    graph = simplify(without_loops(graph, "which no colouring can satisfy"))[0]
    if colours is None:
        return FewestColours(graph)
    biases = np.zeros((graph.num_sites, as_levels("colours", colours)))
    return Colouring(-np.ones(graph.num_edges), biases, np.zeros(()), None, graph)
