"""Potts models and pairwise Markov random fields: sites that each take one of 2 to 256 labels."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, as_array, as_count, as_finite, chex, is_traced, namespace
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core.finite import SiteModel, as_sitewise, each_state, split_clamp, sum_into
from jaxanneal.core.graphs import Graph, is_network, unpack_network
from jaxanneal.core.model import in_float64, summed_in_float64
from jaxanneal.families.spins.encodings import as_offset, check_scale

MOST_LABELS = 256


@pytree
class Potts(SiteModel):
    """E(x) = offset - sum over edges (i, j) of w C[x_i, x_j] - sum over sites of b[i, x_i], as built by `potts`.

    Attributes:
        couplings: w, [edges], or a whole table w C for each edge, [edges, levels, levels].
        biases: b, [n, levels]. A label whose bias is -inf is forbidden.
        offset: a scalar.
        compatibility: C, [levels, levels], or None for the identity.
        graph: a graph with no loops.

    >>> import jaxanneal as ja
    >>> model = ja.potts(2.0, graph=[(0, 1), (1, 2)], levels=3)
    >>> model.couplings.tolist(), model.biases.shape
    ([2.0, 2.0], (3, 3))
    """

    couplings: Array
    biases: Array
    offset: Array
    compatibility: Array | None
    graph: Graph = static()

    @property
    def num_sites(self) -> int:
        return self.graph.num_sites

    @property
    def levels(self) -> int:
        """The number of labels."""
        return self.biases.shape[-1]

    @property
    def alphabet(self) -> np.ndarray:
        return np.arange(self.levels, dtype=label_type(self.levels))

    @property
    def batched(self) -> bool:
        return self.biases.ndim != 2

    def as_states(self, name: str, values: ArrayLike) -> Array:
        return as_labels(name, values, self.num_sites, self.levels)

    def as_clamp(self, clamp: Clamp) -> tuple[Array, Array]:
        mask, labels = split_clamp(clamp, self.num_sites, self.as_states)
        check_allowed("the clamp", labels, self.biases, mask)
        return mask, labels

    def features(self, states: jax.Array) -> jax.Array:
        return jax.nn.one_hot(states.astype(int), self.levels, dtype=float)

    def on_edges(self, first: Array, second: Array, edges: np.ndarray | slice = slice(None)) -> Array:
        """w C[first, second] for some edges, given the labels at their ends."""
        xp = namespace(self, first)
        if self.couplings.ndim == 3:
            return xp.asarray(self.couplings)[np.arange(self.graph.num_edges)[edges], first, second]
        table = self.compatibility
        return self.couplings[edges] * (first == second if table is None else xp.asarray(table)[first, second])

    def on_sites(self, labels: Array) -> Array:
        """b[i, x_i] for each site, in one state."""
        return namespace(self, labels).asarray(self.biases)[np.arange(self.num_sites), labels]

    def pull(self, means: jax.Array) -> jax.Array:
        """For each site and label, the mean sum of w C over its edges, given everyone's chances [n, levels]."""
        i, j = self.graph.edges.T
        if self.couplings.ndim == 3:
            ends = [
                jnp.einsum(form, self.couplings, means[k], precision="highest")
                for form, k in (("eab,eb->ea", j), ("eab,ea->eb", i))
            ]
        else:
            sides: list[Array] = [means, means]
            if self.compatibility is not None:
                sides = [
                    jnp.matmul(means, table, precision="highest")
                    for table in (self.compatibility.T, self.compatibility)
                ]
            ends = [jnp.multiply(self.couplings[:, None], side[k]) for side, k in zip(sides, (j, i), strict=True)]
        return jnp.asarray(sum_into(np.r_[i, j], jnp.concatenate(ends), self.num_sites))

    def energy(self, states: ArrayLike) -> jax.Array:
        return summed_in_float64(_energy, self, self.as_states("states", states))

    def host_energy(self, state: ArrayLike) -> float:
        model = in_float64(self)
        labels = np.asarray(self.as_states("state", state))
        return float(model.offset - model.on_edges(*labels[model.graph.edges.T]).sum() - model.on_sites(labels).sum())

    @functools.cached_property
    def rounding(self) -> float:
        model = in_float64(self)
        table = np.ones(1) if model.compatibility is None else model.compatibility
        edges = abs(model.couplings)
        biases = np.where(np.isinf(model.biases), 0, abs(model.biases))
        total = (edges.max((1, 2)) if edges.ndim == 3 else edges).sum() * abs(table).max() + biases.max(1).sum()
        total += abs(model.offset)
        exact = total < 2**21 and not any((term % 1).any() for term in (edges, biases, table, model.offset))
        return 0.0 if exact else float(total) * 2.0**-23

    def feasible(self, states: ArrayLike) -> Array:
        return (self.on_sites(self.as_states("states", states)) > -np.inf).all(-1)

    def matrix(self) -> Array:
        """w or, of an edge's own table, the norm of the part that no biases could stand in for."""
        values = self.couplings
        i, j = self.graph.edges.T
        size = self.num_sites
        if values.ndim == 3:
            values = values - values.mean(1, keepdims=True)
            values = ((values - values.mean(2, keepdims=True)) ** 2).sum((1, 2)) ** 0.5
        half = sum_into(i.astype(np.int64) * size + j, values, size**2).reshape(size, size)
        return half + half.T

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.num_sites} sites, {self.graph.num_edges} edges, {self.levels} labels)"


@bounded_jit()
def _energy(model: Potts, states: jax.Array) -> jax.Array:
    chex.assert_shape(model.biases, (model.num_sites, None))

    def gain(labels: jax.Array) -> jax.Array:  # a traced label out of range would read its neighbour's terms
        known = jnp.all((labels >= 0) & (labels < model.levels))
        return jnp.where(
            known, model.on_edges(*labels[model.graph.edges.T]).sum() + model.on_sites(labels).sum(), jnp.nan
        )

    return -each_state(gain, model.graph, states) + model.offset


def label_type(levels: int) -> type:
    return np.int8 if levels <= 128 else np.int16


def as_levels(name: str, levels: int) -> int:
    if not 2 <= as_count(name, levels, 0) <= MOST_LABELS:
        raise ValueError(f"{name} must be from 2 to {MOST_LABELS}, not {levels}")
    return int(levels)


def as_labels(name: str, values: ArrayLike, num_sites: int, levels: int) -> Array:
    """`values` as states [..., n] of whole numbers below `levels`."""
    labels = as_sitewise(name, values, num_sites)
    if not is_traced(labels):
        for *_, site in (stray := np.argwhere(~((labels >= 0) & (labels < levels) & (labels == np.floor(labels))))[:1]):
            raise ValueError(
                f"{name} has the label {labels[tuple(stray[0])]} at site {site}, but labels run from 0 to {levels - 1}"
            )
    return labels.astype(np.int32)


def check_allowed(name: str, labels: Array, biases: Array, mask: Array | bool = True) -> None:
    if not is_traced(labels, biases, mask):
        for where in np.argwhere(mask & np.isinf(np.asarray(biases)[np.arange(len(biases)), labels]))[:1]:
            raise ValueError(
                f"{name} has the label {labels[tuple(where)]} at site {where[-1]}, where its bias of -inf forbids it"
            )


@with_default_promotion
def potts(
    couplings: ArrayLike,
    biases: ArrayLike = 0.0,
    *,
    graph: Graph | ArrayLike,
    levels: int,
    compatibility: ArrayLike | None = None,
    offset: ArrayLike = 0.0,
) -> Potts:
    """The model E(x) = offset - sum over edges (i, j) of w C[x_i, x_j] - sum over sites of b[i, x_i].

    States are labels from 0 to `levels` - 1. With the default C, a positive w rewards equal neighbours.

    An entry of -inf in a table or in C forbids that pair of labels. The model is then a `FactorGraph`. For traced
    tables with such entries, call `factor_graph` itself.

    Args:
        couplings: w, a scalar or one for each edge; or a table w C for each edge, [edges, levels, levels].
        biases: b, [n, levels], which for a lattice may be [rows, columns, levels]; or [levels] for all sites alike.
            -inf forbids a label.
        graph: a `Graph` or a list of edges; or a NetworkX graph, whose weights a scalar multiplies. Repeated edges
            add up, and a loop adds to its site's biases.
        levels: the number of labels, from 2 to 256.
        compatibility: C, [levels, levels], the identity by default. An edge's first site picks the row.
        offset: a constant.

    >>> import jaxanneal as ja
    >>> chain = ja.potts(2.0, [0, 0, 0.5], graph=[(0, 1), (1, 2)], levels=3)
    >>> ja.energy(chain, [[0, 1, 0], [2, 2, 1]]).tolist()
    [0.0, -3.0]
    """
    levels = as_levels("levels", levels)
    given = (
        as_array("couplings", couplings),
        None if compatibility is None else as_array("compatibility", compatibility),
    )
    if any(
        table is not None and table.ndim > 1 and not is_traced(table) and np.isneginf(table).any() for table in given
    ):
        return _with_forbidden_pairs(*given, biases, graph, levels, offset)
    couplings = as_finite("couplings", couplings)
    biases = _as_biases(biases, levels)
    if is_network(graph):
        edges, weights, nodes = unpack_network(graph, "weight")
        graph = Graph(edges, len(nodes))
        couplings = couplings if couplings.ndim else couplings * weights
    elif not isinstance(graph, Graph):
        graph = Graph(graph, len(biases) if biases.ndim == 2 else None)
    size = graph.num_sites
    count = graph.num_edges
    if biases.ndim == 2 and len(biases) != size:
        raise ValueError(f"biases has rows for {len(biases)} sites, but the graph has {size}")
    if couplings.shape not in ((), (count,), (count, levels, levels)):
        raise ValueError(
            f"couplings has shape {list(couplings.shape)}; give a scalar, one for each of the {count} edges, or tables "
            f"of shape {[count, levels, levels]}. One table for all edges goes in compatibility="
        )
    table = None if compatibility is None else as_finite("compatibility", compatibility)
    if table is not None and table.shape != (levels, levels):
        raise ValueError(f"compatibility has shape {list(table.shape)}, but {levels} labels need {[levels, levels]}")
    if table is not None and couplings.ndim == 3:
        raise ValueError("couplings has a table for each edge already; leave compatibility out")
    couplings = couplings if couplings.ndim else couplings + np.zeros(count)
    biases = biases + np.zeros((size, levels))
    if (loops := np.equal(*graph.edges.T)).any():
        own = couplings[loops]
        diagonals = (
            own.diagonal(0, 1, 2)
            if own.ndim == 3
            else own[:, None] * (np.ones(levels) if table is None else table.diagonal())
        )
        places = graph.edges[loops, :1].astype(np.int64) * levels + np.arange(levels)
        biases = biases + sum_into(places.ravel(), diagonals.ravel(), size * levels).reshape(size, levels)
        couplings = couplings[~loops]
        graph = Graph(graph.edges[~loops], size)
    return check_scale(Potts(couplings, biases, as_offset(offset), table, graph))


def _with_forbidden_pairs(
    couplings: Array, table: Array | None, biases: ArrayLike, graph: Graph | ArrayLike, levels: int, offset: ArrayLike
) -> Any:
    from jaxanneal.families.factors.factor_graph import factor_graph  # it imports this module

    def finite(values: Any) -> Any:
        return (
            values if values is None or values.ndim < 2 or is_traced(values) else np.where(values == -np.inf, 0, values)
        )

    model = potts(finite(couplings), biases, graph=graph, levels=levels, compatibility=finite(table), offset=offset)
    edges = graph.edges if isinstance(graph, Graph) else Graph(graph).edges
    if len(edges) != model.graph.num_edges:
        raise ValueError("with -inf in a table, the graph may have no loops; forbid a site's label in its biases")
    if table is not None and not is_traced(model.couplings) and (model.couplings <= 0).any():
        raise ValueError("with -inf in compatibility, the couplings that multiply it must be positive")
    tables = (
        couplings
        if table is None
        else model.couplings[:, None, None] * finite(table) + np.where(table == -np.inf, table, 0)
    )
    factors: Any = [(np.arange(model.size)[:, None], model.biases), (edges, tables), ((), -model.offset)]
    return factor_graph(np.full(model.size, levels), factors)


def _as_biases(values: ArrayLike, levels: int) -> Array:
    """A scalar, [levels] or [n, levels]."""
    biases = as_array("biases", values).astype(float)
    if biases.ndim and biases.shape[-1] != levels:
        raise ValueError(
            f"biases has shape {list(biases.shape)}, but its last axis must have one for each of the {levels} labels"
        )
    biases = biases.reshape(math.prod(biases.shape[:-1]), levels) if biases.ndim > 2 else biases
    if not is_traced(biases):
        as_finite("biases", np.where(forbidden := np.isneginf(biases), 0, biases))
        for site in np.flatnonzero(np.atleast_2d(forbidden).all(1))[:1]:
            raise ValueError(f"every label of site {site} has a bias of -inf; allow at least one")
    return biases
