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
from jaxanneal.core.graphs import Graph
from jaxanneal.core.site_loop import WIDE

_Result = TypeVar("_Result")


class Adjacency(NamedTuple):
    """CSR rows, without SciPy, whose import would double the start-up of the command.

    Attributes:
        starts: the first entry of each row, [n + 1].
        neighbours: the site at the other end of each entry.
        edges: the index of its edge, plus one.
    """

    starts: np.ndarray
    neighbours: np.ndarray
    edges: np.ndarray

    @property
    def degrees(self) -> np.ndarray:
        return np.diff(self.starts)

    def padded(self, first: int, widths: np.ndarray, size: int) -> np.ndarray:
        """Neighbours and edges, [2, size], of the rows from `first` on, each padded to its width with edge 0."""
        starts = self.starts[first : first + len(widths) + 1]
        entries = slice(starts[0], starts[-1])
        slots = np.repeat(np.cumsum(widths) - widths - starts[:-1], np.diff(starts)) + np.arange(starts[0], starts[-1])
        tables = np.zeros((2, size), np.uint32)
        tables[0, slots], tables[1, slots] = self.neighbours[entries], self.edges[entries]
        return tables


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
    colours = np.zeros(graph.num_sites, np.int32) if simultaneous else _colour(adjacency)
    # Equal degrees in a row make the site loop's branches predictable and the blocks' padding small.
    sites = np.lexsort((adjacency.degrees, colours)).astype(np.int32)
    ranks = np.argsort(sites).astype(np.int32)
    return Ordering(sites, colours[sites], adjacency_of(ranks[graph.edges], graph.num_sites))


def is_well_connected(graph: Graph) -> bool:
    """Whether the sites' own order will do. Along a chain, domain walls would all run with the sweep and never meet."""
    return bool(np.bincount(graph.edges.ravel(), minlength=graph.num_sites).min(initial=5) > 4)


def adjacency_of(edges: np.ndarray, size: int) -> Adjacency:
    owners = edges.ravel()
    others = edges[:, ::-1].ravel()
    order = np.argsort(owners.astype(np.int64) * size + others).astype(np.int32)
    return Adjacency(np.r_[0, np.cumsum(np.bincount(owners, minlength=size))], others[order], order // 2 + 1)


def _colour(adjacency: Adjacency) -> np.ndarray:
    """Greedy colouring, highest degree first."""
    starts = adjacency.starts.tolist()
    neighbours = adjacency.neighbours.data
    colours = [-1] * (len(starts) - 1)
    for site in np.argsort(-adjacency.degrees, kind="stable").tolist():
        taken = {colours[other] for other in neighbours[starts[site] : starts[site + 1]]}
        colour = 0
        while colour in taken:
            colour += 1
        colours[site] = colour
    return np.array(colours, np.int32)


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
