"""What a graph means as a colouring, an independent set, a clique or a partition."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxanneal._runtime.arrays import ArrayLike
from jaxanneal.core.graphs import Graph, complement, simplify
from jaxanneal.families.labels.colouring import colouring
from jaxanneal.families.labels.partition import partition
from jaxanneal.families.rows.independent_sets import independent_set
from jaxanneal.io.base import Problem, Request, counted
from jaxanneal.io.lines import quote
from jaxanneal.io.triplets import Triplets

Names = Sequence[object] | np.ndarray | None


@dataclasses.dataclass(frozen=True)
class ColouringProblem(Problem):
    """The objective is the number of conflicts where `colours` is given, and else the number of colours."""

    colours: int | None
    names: Names = dataclasses.field(repr=False)
    kind: str = dataclasses.field(default="colouring", kw_only=True)

    def objective(self, state: ArrayLike) -> float:
        return self.model.host_energy(state)

    def describe(self, state: ArrayLike) -> dict[str, Any]:
        return super().describe(state) | named(self.names) | ({"colours": self.colours} if self.colours else {})


@dataclasses.dataclass(frozen=True)
class GraphProblem(Problem):
    """An independent set or a clique, whose objective is its weight, or a partition, whose objective is its cut."""

    graph: Graph = dataclasses.field(repr=False)
    names: Names = dataclasses.field(repr=False)

    def objective(self, state: ArrayLike) -> float:
        return self.model.host_energy(state) * (-1 if self.sense == "max" else 1) + 0.0

    def describe(self, state: ArrayLike) -> dict[str, Any]:
        return super().describe(state) | named(self.names)


def named(names: Names) -> dict[str, list[str]]:
    return {} if names is None else {"names": list(map(str, names))}


def as_colouring(entries: Triplets, format: str, request: Request, *notes: str) -> ColouringProblem:
    _refuse_loops(entries, "which no colouring can satisfy")
    ignored = _ignored_weights(entries, "colour this graph")
    colours = request.colours
    model = colouring(entries.graph, colours)
    goal = f"as a colouring with {colours} colours" if colours else "as a colouring with the fewest colours"
    summary = _summary(model.graph, *notes, *ignored, goal)
    return ColouringProblem(model, "min", format, colours, entries.names, summary=summary)


def as_set(entries: Triplets, format: str, request: Request, *notes: str) -> GraphProblem:
    """An independent set or a clique."""
    is_clique = request.kind == "clique"
    if not is_clique:
        _refuse_loops(entries, "so it could be a node that is barred, or nothing")
    ignored = _ignored_weights(entries, "choose among its nodes")
    graph = simplify(entries.graph)[0]
    model = independent_set(complement(graph) if is_clique else graph, entries.node_weights)
    weighed = ["weights on the nodes"] * (entries.node_weights is not None)
    summary = _summary(graph, *notes, *ignored, *weighed, "as a clique" if is_clique else "as an independent set")
    return GraphProblem(model, "max", format, graph, entries.names, kind=str(request.kind), summary=summary)


def as_partition(entries: Triplets, format: str, request: Request, *notes: str) -> GraphProblem:
    if entries.node_weights is not None and np.ptp(entries.node_weights):
        raise ValueError("the nodes have weights, but a partition balances their number; remove the nodes' weights")
    parts = request.parts or 2
    model = partition(entries.graph, parts, weights=entries.values, imbalance=request.imbalance or 0.0)
    summary = _summary(model.graph, *notes, f"as a partition into {parts} parts of up to {model.capacity:,}")
    return GraphProblem(model, "min", format, model.graph, entries.names, kind="partition", summary=summary)


def _summary(graph: Graph, *notes: str) -> str:
    return ", ".join([counted(graph.num_sites, "node"), counted(graph.num_edges, "edge"), *notes])


def _refuse_loops(entries: Triplets, reason: str) -> None:
    edges = entries.graph.edges
    for node in edges[np.equal(*edges.T), 0][:1].tolist():
        name = f"{node + 1} (counting from 1)" if entries.names is None else quote(str(entries.names[node]))
        line = f"line {entries.diagonal_line}: " if entries.diagonal_line else ""
        raise ValueError(f"{line}node {name} has a self-loop, {reason}; remove it")


def _ignored_weights(entries: Triplets, purpose: str) -> list[str]:
    """A note for the summary, if the edges have weights that this problem has no use for."""
    if not entries.values.all():
        raise ValueError(
            f"an edge of weight 0 could be an edge or none; to {purpose}, remove such lines or all weights"
        )
    return ["weights ignored"] if (entries.values != 1).any() else []
