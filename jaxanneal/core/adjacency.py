"""The neighbours of each site of a graph, and a colouring of it."""

from typing import NamedTuple

import numpy as np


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

    @property
    def owners(self) -> np.ndarray:
        """The site whose row holds each entry."""
        return np.arange(len(self.starts) - 1).repeat(self.degrees)

    def padded(self, first: int, widths: np.ndarray, size: int) -> np.ndarray:
        """Neighbours and edges, [2, size], of the rows from `first` on, each padded to its width with edge 0."""
        starts = self.starts[first : first + len(widths) + 1]
        entries = slice(starts[0], starts[-1])
        slots = np.repeat(np.cumsum(widths) - widths - starts[:-1], np.diff(starts)) + np.arange(starts[0], starts[-1])
        tables = np.zeros((2, size), np.uint32)
        tables[0, slots], tables[1, slots] = self.neighbours[entries], self.edges[entries]
        return tables


def adjacency_of(edges: np.ndarray, size: int) -> Adjacency:
    owners = edges.ravel()
    others = edges[:, ::-1].ravel()
    order = np.argsort(owners.astype(np.int64) * size + others).astype(np.int32)
    return Adjacency(np.r_[0, np.cumsum(np.bincount(owners, minlength=size))], others[order], order // 2 + 1)


def greedy_colours(adjacency: Adjacency) -> np.ndarray:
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
