"""The order in which every sweep visits a graph, worked out once on the host."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.unstable import looped
from jaxanneal.core.adjacency import Adjacency, adjacency_of, greedy_colours
from jaxanneal.core.graphs import Graph
from jaxanneal.core.site_loop import WIDE

_Result = TypeVar("_Result")


class Ordering(NamedTuple):
    """A graph renumbered by colour and, within a colour, by degree.

    Attributes:
        sites: the original number of each site.
        colours: the colour of each site. Neighbours differ in colour.
        adjacency: the rows in the new numbering.
    """

    sites: np.ndarray
    colours: np.ndarray
    adjacency: Adjacency


@functools.lru_cache(maxsize=8)
def ordering(graph: Graph, simultaneous: bool = False) -> Ordering:
    """Sites that all move at once, `simultaneous`, have one colour."""
    adjacency = adjacency_of(graph.edges, graph.num_sites)
    colours = np.zeros(graph.num_sites, np.int32) if simultaneous else greedy_colours(adjacency)
    # Equal degrees in a row make the site loop's branches predictable and the blocks' padding small.
    sites = np.lexsort((adjacency.degrees, colours)).astype(np.int32)
    ranks = np.argsort(sites).astype(np.int32)
    return Ordering(sites, colours[sites], adjacency_of(ranks[graph.edges], graph.num_sites))


def is_well_connected(graph: Graph) -> bool:
    """Whether the sites' own order will do. Along a chain, domain walls would all run with the sweep and never meet."""
    return bool(np.bincount(graph.edges.ravel(), minlength=graph.num_sites).min(initial=5) > 4)


class Numbering:
    """A model whose sites are in visiting order.

    Attributes:
        sites: the model's number of the site at each place in the order.
        ranks: the place of each of the model's sites, which is the inverse of `sites`.
    """

    sites: Array
    ranks: Array

    @property
    def num_sites(self) -> int:
        return self.sites.shape[-1]

    def padded_numbering(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """`sites` and `ranks` with idle sites added, up to `size`."""
        idle = np.arange(self.num_sites, size, dtype=np.int32)
        return np.append(self.sites, idle), np.append(self.ranks, idle)

    def inward(self, values: Array, replicas: int) -> jax.Array:
        """[n] or [R, n] in the model's numbering to [n, R] in visiting order."""
        return jnp.broadcast_to(values, (replicas, self.num_sites)).T[self.sites]

    def unbatched(
        self, function: Callable[..., _Result], replicas: int, random: bool = False
    ) -> Callable[..., _Result]:
        """`function`, which `vmap` runs as a loop if a batch axis would slow it down.

        A batch axis is slow on a CPU once the replicas fill a vector. It is also slow for a `random` order of sites,
        which would need scatters.
        """
        return looped(function) if random or (replicas >= WIDE and hardware().cpu) else function
