"""Models from the forms in which problems are written: Ising, QUBO and max-cut.

Concrete values stay on the host in float64, so building a model starts no backend and loses no digits.
"""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Matrix, as_finite, as_label, is_traced, namespace
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal.core.finite import SiteModel, sum_into
from jaxanneal.core.graphs import Graph, is_network, simplify, unpack_network
from jaxanneal.families.spins.ising import Ising

# A concrete array with more rows and a smaller share of non-zeros than this is stored as a graph.
_ALWAYS_DENSE = 128
_SPARSE_SHARE = 0.2
_Model = TypeVar("_Model", bound=SiteModel)
_MOST_NUMBERED = 10**7  # sites that the keys of a dictionary may name
_SMALLEST = 1e-32  # a model whose terms are all smaller would underflow in float32
_ASYMMETRY = 1e-5  # what rounding can leave in a computed matrix, relative to its largest entry


@with_default_promotion
def ising(
    couplings: Matrix, biases: ArrayLike = 0.0, *, graph: Graph | ArrayLike | None = None, offset: ArrayLike = 0.0
) -> Ising:
    """The model E(s) = offset - s'Ws/2 - b's on spins -1/+1. Positive couplings are ferromagnetic.

    Args:
        couplings: W, a symmetric array or SciPy sparse matrix. With `graph`, one value per edge or a scalar.
        biases: b, one value per site or a scalar.
        graph: a `Graph` or a list of edges, whose repeats are summed; or a NetworkX graph, whose weights
            a scalar multiplies.
        offset: a constant. Loops and the diagonal of W, being constant too, are folded into it.

    >>> import jaxanneal as ja
    >>> ring = ja.ising(1.0, graph=ja.graphs.lattice(6))
    >>> float(ja.energy(ring, [1, 1, 1, 1, 1, 1]))
    -6.0
    """
    biases = as_finite("biases", biases)
    if graph is not None and not isinstance(graph, Graph) and not is_network(graph):
        graph = Graph(graph, biases.size if biases.ndim == 1 else None)
    pairs, loops, simple = _split("couplings", couplings, graph, symmetric=True)
    if biases.shape not in ((), loops.shape):
        raise ValueError(
            f"biases has shape {list(biases.shape)}; give a scalar or one for each of the {len(loops)} sites"
        )
    return check_scale(Ising(pairs, biases + np.zeros(loops.shape), _scalar(as_offset(offset) - loops.sum()), simple))


@with_default_promotion
def qubo(Q: Matrix, *, offset: ArrayLike = 0.0, graph: Graph | ArrayLike | None = None) -> Ising:
    """The model E(x) = x'Qx + offset on states 0/1, for any square Q as written.

    With `graph`, Q has one value per edge (i, j), the coefficient of x_i x_j; a loop is a linear term.

    Q may also be a dictionary {(u, v): coefficient}. If all its labels are whole numbers from 0, they are the sites.
    Otherwise the sites are numbered in the order in which the labels first appear. The model keeps them as `labels`.

    >>> import jaxanneal as ja
    >>> ja.energy(ja.qubo([[-1, 3], [0, -2]]), [[0, 1], [1, 1]]).tolist()
    [-2.0, 0.0]
    >>> ja.solve(0, ja.qubo({("a", "a"): -1, ("a", "b"): 3, ("b", "b"): -2})).sample
    {'a': 0, 'b': 1}
    """
    labels = None
    if isinstance(Q, Mapping) and not hasattr(Q, "tocoo"):
        if graph is not None:
            raise ValueError("the keys of a dictionary are its edges; leave graph out")
        graph, labels = _graph_of_keys(list(Q))
        Q = list(Q.values())
    pairs, linear, simple = _split("Q", Q, graph, symmetric=False)
    return check_scale(Ising(-pairs, -linear, as_offset(offset), simple, binary=True, labels=labels))


def _graph_of_keys(keys: list[Any]) -> tuple[Graph, tuple[Hashable, ...]]:
    for key in keys:
        if not isinstance(key, tuple) or len(key) != 2:
            raise ValueError(f"each key of Q must be a pair of labels, not {key!r}; write a linear term as (u, u)")
    ends = [*itertools.chain(*keys)]
    labels: Sequence[Hashable] = [*map(as_label, dict.fromkeys(ends))]
    if all(isinstance(label, int) and label >= 0 for label in labels):
        if (size := max(ends, default=-1) + 1) > _MOST_NUMBERED:
            raise ValueError(f"Q names site {size - 1}, over the limit of {_MOST_NUMBERED:,}; give such labels as text")
        labels = range(size)
    site = {label: place for place, label in enumerate(labels)}
    return Graph(np.array([site[end] for end in ends], int).reshape(-1, 2), len(labels)), tuple(labels)


@with_default_promotion
def maxcut(weights: Matrix, *, graph: Graph | ArrayLike | None = None) -> Ising:
    """The model E(s) = -cut(s), where the cut is the weight of the edges whose ends differ in sign.

    `weights` is a symmetric adjacency matrix or, with `graph`, one value per edge or a scalar. A loop is never cut.

    >>> import jaxanneal as ja
    >>> float(ja.energy(ja.maxcut(1, graph=[(0, 1), (1, 2), (2, 0)]), [1, -1, 1]))
    -2.0
    """
    pairs, loops, simple = _split("weights", weights, graph, symmetric=True)
    total = pairs.sum() / (2 if simple is None else 1)
    return check_scale(Ising(-pairs / 2, np.zeros(loops.shape), _scalar(-total / 2), simple))


def check_scale(model: _Model) -> _Model:
    if not is_traced(model) and not jax.config.read("jax_enable_x64"):
        largest = max(np.abs(terms).max(initial=0) for terms in (model.couplings, model.biases))
        if 0 < largest < _SMALLEST:
            raise ValueError(f"every term is below {_SMALLEST:g}, which float32 would lose; scale the problem up")
    return model


def _scalar(value: ArrayLike) -> Array:
    return namespace(value).asarray(value)


def as_offset(offset: ArrayLike) -> Array:
    offset = as_finite("offset", offset)
    if offset.ndim:
        raise ValueError(f"offset must be a scalar, not of shape {list(offset.shape)}")
    return offset


def _split(
    name: str, values: Matrix, graph: Graph | ArrayLike | None, *, symmetric: bool
) -> tuple[Array, Array, Graph | None]:
    """The coefficients of the products s_i s_j (i < j) and s_i s_i, and the graph of the former.

    A matrix M stands for s'Ms/2 if it has to be symmetric, and for s'Ms otherwise.
    """
    if is_network(graph):
        edges, weights, labels = unpack_network(graph, "weight")
        values = as_finite(name, values)
        values = values if values.ndim else values * weights
        pairs, loops, simple = _split_edges(name, values, Graph(edges, len(labels)))
        return pairs, loops / (1 + symmetric), simple  # a loop is an entry on the diagonal of NetworkX's matrix
    if graph is not None:
        return _split_edges(name, as_finite(name, values), graph if isinstance(graph, Graph) else Graph(graph))
    sparse = hasattr(values, "tocoo")
    matrix: Any = values if sparse else as_finite(name, values)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"{name} must be a square matrix, not of shape {list(matrix.shape)}; for values on edges, pass graph="
        )
    size = matrix.shape[0]
    sparse = sparse or (
        not is_traced(matrix) and size > _ALWAYS_DENSE and np.count_nonzero(matrix) < _SPARSE_SHARE * size**2
    )
    if sparse:
        import scipy.sparse  # slow to import

        entries = scipy.sparse.coo_array(matrix)
        matrix = scipy.sparse.csr_array((as_finite(name, entries.data), entries.coords), entries.shape)
    if symmetric:
        _check_symmetric(name, matrix)
        matrix = matrix / 2
    if sparse:
        # Stored zeros stay edges, so that matrices with one pattern give models of one structure.
        entries = matrix.tocoo()
        return _split_edges(name, entries.data, Graph(np.column_stack(entries.coords), size))
    return (matrix + matrix.T) * (1 - np.eye(size)), matrix.diagonal(), None


def _split_edges(name: str, values: Array, graph: Graph) -> tuple[Array, Array, Graph]:
    if values.shape not in ((), (graph.num_edges,)):
        raise ValueError(
            f"{name} has shape {list(values.shape)}; give a scalar or one for each of the {graph.num_edges} edges"
        )
    values = values + np.zeros(graph.num_edges)
    simple, target = simplify(graph)
    if target is None:
        return values, np.zeros(graph.num_sites), simple
    loops = np.flatnonzero(target == simple.num_edges)
    pairs = sum_into(target, values, simple.num_edges + 1)[:-1]
    return pairs, sum_into(graph.edges[loops, 0], values[loops], graph.num_sites), simple


def _check_symmetric(name: str, matrix: Any) -> None:
    if is_traced(matrix) or not matrix.shape[0]:
        return
    gap = abs(matrix - matrix.T)
    if gap.max() > _ASYMMETRY * abs(matrix).max():
        i, j = divmod(int(gap.argmax()), matrix.shape[0])
        raise ValueError(
            f"{name} must be symmetric, but [{i}, {j}] is {matrix[i, j]:g} and [{j}, {i}] is {matrix[j, i]:g}; "
            "pass M + M.T if each pair is stored once, or (M + M.T) / 2 to average"
        )
