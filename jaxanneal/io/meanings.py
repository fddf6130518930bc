"""What a graph or a matrix means, as each kind of problem."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from jaxanneal._runtime.arrays import ArrayLike
from jaxanneal.core.graphs import Graph, edge_codes
from jaxanneal.families.permutations.tsp import tsp
from jaxanneal.families.spins.encodings import ising, maxcut, qubo
from jaxanneal.families.spins.ising import Ising, as_states
from jaxanneal.io.base import MAX_TABLED_CITIES, Problem, Request, TourProblem, counted
from jaxanneal.io.graph_problems import as_colouring, as_partition, as_set, named
from jaxanneal.io.triplets import Triplets

ANY_KIND = "--as maxcut, qubo, ising, tsp, colouring, independent-set, clique or partition (in Python, kind=)"
CUTS = ("maxcut", "partition")  # the kinds in which an edge that is listed both ways would count twice
WEIGHS_NODES = ("independent-set", "clique", "partition")  # the kinds that look at the weights of nodes
_OF_GRAPHS = {"colouring": as_colouring, "independent-set": as_set, "clique": as_set, "partition": as_partition}
_MANY_ZEROS = 0.25


@dataclasses.dataclass(frozen=True)
class BinaryProblem(Problem):
    model: Ising
    _entries: Triplets = dataclasses.field(repr=False)

    def objective(self, state: ArrayLike) -> float:
        values = np.asarray(as_states("state", state, self.model.num_sites, self.model.binary))
        i, j = self._entries.graph.edges.T
        if self.kind == "maxcut":
            return float(self._entries.values @ (values[i] != values[j]))
        return float(self._entries.values @ (values[i] * np.where(i == j, 1, values[j]))) + self._entries.offset

    def describe(self, state: ArrayLike) -> dict[str, Any]:
        return super().describe(state) | named(self._entries.names)

    @property
    def labels(self) -> Sequence[Hashable] | None:
        return named(self._entries.names).get("names")


def from_entries(entries: Triplets, format: str, request: Request, *notes: str) -> Problem:
    """The problem whose terms are `entries`, each as written. For a tour they are roads."""
    graph, values = entries[:2]
    sign = -1 if request.maximize else 1
    i, j = graph.edges.T
    size = graph.num_sites
    if request.kind == "tsp":
        _check_cities(size)
        matrix = np.full((size, size), np.inf)
        np.minimum.at(matrix, (i, j), values)
        return _tour(np.where(np.isinf(matrix), matrix.T, matrix), entries.names, format)
    if entries.node_weights is not None and request.kind not in WEIGHS_NODES:
        notes = ("node weights ignored", *notes)
    if entries.offset:
        notes = (f"the constant {entries.offset:.15g}" + " ignored" * (request.kind not in ("qubo", "ising")), *notes)
    if request.kind in _OF_GRAPHS:
        return _OF_GRAPHS[request.kind](entries, format, request, *notes)
    if request.kind == "maxcut":
        model = maxcut(values, graph=graph)
        sign = -1
        parts = [counted(size, "node"), counted(len(values), "edge"), *notes, "as max-cut"]
    elif request.kind == "qubo":
        model = qubo(sign * values, graph=graph, offset=sign * entries.offset)
        parts = [counted(size, "variable"), counted(len(values), "term"), *notes, "as a QUBO"]
    elif request.kind == "ising":
        pairs = i != j
        fields = np.bincount(i[i == j], values[i == j], size)
        coupled = Graph(graph.edges[pairs], size)
        model = ising(-sign * values[pairs], -sign * fields, graph=coupled, offset=sign * entries.offset)
        terms = counted(pairs.sum(), "coupling"), counted((~pairs).sum(), "field")
        parts = [counted(size, "spin"), *terms, *notes, "as an Ising model"]
    else:
        raise ValueError(f"this could be a graph to cut, or the terms of a QUBO or an Ising model; give {ANY_KIND}")
    sense = "max" if sign < 0 else "min"
    return BinaryProblem(model, sense, format, entries, kind=request.kind, summary=", ".join(parts))


def from_matrix(matrix: np.ndarray, names: Sequence[str] | None, format: str, request: Request) -> Problem:
    """The problem of a square matrix, in which NaN stands for an empty cell."""
    if request.kind == "tsp":
        return _tour(_as_distances(matrix, stated=request.format == "matrix"), names, format)
    if _is_triangle(empty := np.isnan(matrix)) and len(set(empty.diagonal())) == 1:
        matrix = np.where(empty, 0, matrix)
    if request.kind is not None and not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0] + 1
        raise ValueError(f"row {row}, column {column} of the matrix is empty or infinite; write 0 for no term")
    edges = np.argwhere(matrix)
    return from_sparse(Triplets(Graph(edges, len(matrix)), matrix[tuple(edges.T)], None, names), format, request)


def from_sparse(entries: Triplets, format: str, request: Request) -> Problem:
    """The problem of the stored entries of a matrix. That of a graph is symmetric, or one triangle."""
    if request.kind is None:
        raise ValueError(f"a square matrix could be distances, a QUBO, couplings or a graph; give {ANY_KIND}")
    i, j = entries.graph.edges.T
    if request.kind in CUTS and (i < j).any() and (i > j).any():
        if (half := one_way(entries)) is None:
            raise ValueError("a graph's matrix must be symmetric, or one triangle; for a QUBO give --as qubo")
        entries = half
    return from_entries(entries, format, request)


def one_way(entries: Triplets) -> Triplets | None:
    """Half of the edges, if each is listed both ways with the same weight."""
    i, j = entries.graph.edges.T
    values = entries.values
    if (i < j).sum() != (i > j).sum() or (i == j).all():
        return None
    codes = edge_codes(entries.graph)
    up, down = (np.flatnonzero(side)[np.lexsort((values[side], codes[side]))] for side in (i < j, i > j))
    if (codes[up] != codes[down]).any() or not np.allclose(values[up], values[down], 1e-7, 0):
        return None
    return entries._replace(graph=Graph(entries.graph.edges[i <= j], entries.graph.num_sites), values=values[i <= j])


def _is_triangle(empty: np.ndarray) -> bool:
    """Whether the `empty` cells off the diagonal are none, or exactly those on one side of it."""
    below = np.tri(len(empty), k=-1, dtype=bool)
    empty = empty & ~np.eye(len(empty), dtype=bool)
    return not empty.any() or (empty == below).all() or (empty == below.T).all()


def _as_distances(matrix: np.ndarray, stated: bool) -> np.ndarray:
    _check_cities(len(matrix))
    for empty in np.isnan(matrix), matrix == 0:
        if len(matrix) > 2 and _is_triangle(empty):
            matrix = np.where(empty, matrix.T, matrix)
    for city in np.flatnonzero((np.isnan(matrix) | np.eye(len(matrix), dtype=bool)).all(0) & (len(matrix) > 2))[:1]:
        raise ValueError(f"column {city + 1} of the distances is empty, so no road leads to that city; fill it in")
    roads = matrix[~np.eye(len(matrix), dtype=bool)]
    if not stated and ((roads < 0).any() or (roads == 0).sum() > _MANY_ZEROS * len(roads)):
        raise ValueError(
            "the zeros or negative numbers in this matrix could be distances or missing roads; "
            "write inf for a missing road, or give --format matrix to take them as distances"
        )
    return np.where(np.isnan(matrix), np.inf, matrix)


def _check_cities(count: int) -> None:
    if count > MAX_TABLED_CITIES:
        raise ValueError(f"there are more than the limit of {MAX_TABLED_CITIES:,} cities with listed distances")


def _tour(matrix: np.ndarray, names: Sequence[object] | np.ndarray | None, format: str) -> TourProblem:
    model = tsp(distances=matrix)
    missing = int(np.isinf(model.matrix()).sum()) // (1 + model.symmetric)
    roads = "distances" + " that differ each way" * (not model.symmetric) + f", {missing:,} missing" * (missing > 0)
    summary = f"{counted(len(matrix), 'city', 'cities')}, {roads}, as a tour"
    return TourProblem(model, "min", format, names=None if names is None else tuple(map(str, names)), summary=summary)
