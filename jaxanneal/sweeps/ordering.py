"""The order in which every sweep visits a graph, worked out once on the host."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse

from jaxanneal.models.graphs import Graph


class Ordering(NamedTuple):
    """A graph renumbered by colour and, within a colour, by degree.

    Attributes:
        sites: the original number of each site.
        colours: the colour of each site. Neighbours differ in colour.
        adjacency: CSR rows in the new numbering. An entry is the index of its edge plus one.
    """

    sites: np.ndarray
    colours: np.ndarray
    adjacency: scipy.sparse.csr_array


@functools.lru_cache(maxsize=8)
def ordering(graph: Graph) -> Ordering:
    shape = (graph.num_sites, graph.num_sites)
    half = scipy.sparse.csr_array((np.arange(1, graph.num_edges + 1, dtype=np.int32), graph.edges.T), shape)
    adjacency = half + half.T
    colours = _colour(adjacency)
    # Equal degrees in a row make the site loop's branches predictable and the blocks' padding small.
    sites = np.lexsort((np.diff(adjacency.indptr), colours))
    adjacency = adjacency[sites][:, sites]
    adjacency.sort_indices()
    return Ordering(sites.astype(np.int32), colours[sites], adjacency)


def _colour(adjacency: scipy.sparse.csr_array) -> np.ndarray:
    """Greedy colouring, highest degree first."""
    starts, neighbours = adjacency.indptr.tolist(), adjacency.indices.data
    colours = [-1] * adjacency.shape[0]
    for site in np.argsort(-np.diff(adjacency.indptr), kind="stable").tolist():
        taken = {colours[other] for other in neighbours[starts[site] : starts[site + 1]]}
        colour = 0
        while colour in taken:
            colour += 1
        colours[site] = colour
    return np.array(colours, np.int32)


def padded_rows(adjacency: scipy.sparse.csr_array, widths: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each slot's neighbour and edge, with row i padded to `widths[i]` and all to `size`. Padding has edge 0."""
    shifts = np.cumsum(widths) - widths - adjacency.indptr[:-1]
    slots = np.repeat(shifts, np.diff(adjacency.indptr)) + np.arange(adjacency.nnz)
    neighbours, edges = np.zeros((2, size), np.uint32)
    neighbours[slots], edges[slots] = adjacency.indices, adjacency.data
    return neighbours, edges


def bucket(size: int) -> int:
    """`size` rounded up to a power of two, so that graphs of similar size share one compilation."""
    return max(256, 1 << (size - 1).bit_length())
