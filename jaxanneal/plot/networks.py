"""States on graphs, and assignments."""

import numpy as np
import scipy.sparse
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.sparse.csgraph import shortest_path

from jaxanneal._runtime.arrays import ArrayLike, as_array, as_finite
from jaxanneal.core.graphs import Graph
from jaxanneal.core.model import Model
from jaxanneal.families.factors.factor_graph import FactorGraph
from jaxanneal.families.permutations.assignment import QuadraticAssignment
from jaxanneal.plot.canvas import canvas

_PIVOTS = 50  # the nodes from which distances are measured for a layout
_FLOWS_PER_ITEM = 4
_MOST_NAMES = 100


def graph(
    model: Model | Graph | ArrayLike, state: ArrayLike, *, positions: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """A graph whose nodes are coloured by a state: a partition, an independent set, a cut or a colouring.

    Args:
        model: a model that has a graph, or a graph.
        state: one state, [n].
        positions: of the nodes, [n, 2]. By default nodes are placed so that their distances follow the graph's.

    >>> import jaxanneal as ja
    >>> ring = ja.independent_set(ja.graphs.lattice(6))
    >>> ja.plot.graph(ring, [1, 0, 1, 0, 1, 0]).collections[-1].get_offsets().shape
    (6, 2)
    """
    network = _graph_of(model)
    size = network.num_sites
    state = np.asarray(as_array("state", state))
    if state.shape != (size,):
        raise ValueError(f"state must have shape [{size}], one value for each node, not {list(state.shape)}")
    points = _layout(network) if positions is None else np.asarray(as_finite("positions", positions))
    if points.shape != (size, 2):
        raise ValueError(f"positions must have shape [{size}, 2], not {list(points.shape)}")
    values, ranks = np.unique(state, return_inverse=True)
    scale = min(1, 10 / max(size, 1) ** 0.5)
    ax = canvas(ax)
    ax.add_collection(LineCollection(list(points[network.edges]), colors="0.7", linewidths=max(scale, 0.2), zorder=1))
    colours = ("tab10", 9) if len(values) <= 10 else ("turbo", len(values) - 1)
    ax.scatter(
        points[:, 0], points[:, 1], s=max(60 * scale**2, 2), c=ranks, cmap=colours[0], vmin=0, vmax=colours[1], zorder=2
    )
    ax.set(xticks=[], yticks=[], aspect="equal")
    return ax


def assignment(model: QuadraticAssignment, state: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """The items at their places, joined by their heaviest flows. The map is made from the distances.

    >>> import jaxanneal as ja
    >>> model = ja.quadratic_assignment([[0, 2], [2, 0]], [[0, 3], [3, 0]])
    >>> ja.plot.assignment(model, [1, 0]).get_title()
    'cost 12'
    """
    if not isinstance(model, QuadraticAssignment):
        raise TypeError(f"expected a model from quadratic_assignment, not {type(model).__name__}")
    places = np.asarray(model.as_states("state", state))
    if places.ndim != 1:
        raise ValueError("state must be one assignment, such as result.best_state")
    distances = np.asarray(model.distances, float)
    points = _embedding((distances + distances.T) / 2)[places]
    flows = np.triu(abs(np.asarray(model.flows)) + abs(np.asarray(model.flows).T), 1)
    pairs = np.argwhere(flows)
    pairs = pairs[np.argsort(flows[tuple(pairs.T)])[-_FLOWS_PER_ITEM * model.size :]]
    widths = 3 * flows[tuple(pairs.T)] / flows.max(initial=1e-300)
    ax = canvas(ax)
    ax.add_collection(LineCollection(list(points[pairs]), linewidths=widths, alpha=0.5, zorder=1))
    ax.scatter(points[:, 0], points[:, 1], c="black", s=12, zorder=2)
    if model.size <= _MOST_NAMES:
        for item, point in enumerate(points):
            ax.annotate(str(item), point, (3, 3), textcoords="offset points", fontsize=7)
    ax.set(xticks=[], yticks=[], aspect="equal", title=f"cost {model.host_energy(places):.10g}")
    return ax


def _graph_of(model: Model | Graph | ArrayLike) -> Graph:
    if not isinstance(model, Model):
        return model if isinstance(model, Graph) else Graph(model)
    if isinstance(model, FactorGraph):
        return Graph(model.scopes.edges(), model.size)
    if not isinstance(network := getattr(model, "graph", None), Graph):
        raise ValueError(f"{model!r} has no graph; pass the graph to draw it on")
    return network


def _layout(network: Graph) -> np.ndarray:
    """Positions [n, 2] from the distances to a few nodes that are far apart (Brandes and Pich, 2006)."""
    size = network.num_sites
    if not size:
        return np.zeros((0, 2))
    joined = scipy.sparse.csr_array((np.ones(network.num_edges), tuple(network.edges.T)), (size, size))
    columns = []
    nearest = np.full(size, np.inf)
    for _ in range(min(size, _PIVOTS)):
        columns.append(shortest_path(joined, directed=False, unweighted=True, indices=int(nearest.argmax())))
        nearest = np.minimum(nearest, columns[-1])
    distances = np.column_stack(columns)
    distances[np.isinf(distances)] = distances[np.isfinite(distances)].max() + 1
    points = _embedding(distances)
    return points + np.random.default_rng(0).normal(0, 0.1 * points.std() / size**0.5, points.shape)  # twins part


def _embedding(distances: np.ndarray) -> np.ndarray:
    """Classical multidimensional scaling of distances [n, k], from each point to k of them, into the plane."""
    squares = distances**2
    centred = squares - squares.mean(0) - squares.mean(1, keepdims=True) + squares.mean()
    axes, spreads, _ = np.linalg.svd(centred, full_matrices=False)
    points = axes[:, :2] * np.sqrt(spreads[:2] / 2)
    return np.pad(points, ((0, 0), (0, 2 - points.shape[1])))
