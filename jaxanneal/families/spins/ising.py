"""The pairwise binary model, its energy and its local fields."""

import dataclasses
import functools
from collections.abc import Hashable

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, chex, is_traced
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core.finite import SiteModel, as_sitewise, check_sites, each_state, split_clamp, sum_into
from jaxanneal.core.graphs import Graph
from jaxanneal.core.model import in_float64, summed_in_float64


@pytree
class Ising(SiteModel):
    """E(s) = offset - s'Ws/2 - b's, as built by `ising`, `qubo` or `maxcut`.

    Attributes:
        couplings: one value per edge of `graph`, or W itself, [n, n], where `graph` is None.
        biases: b, [n].
        offset: a scalar.
        graph: a graph with no loops or repeated edges, or None for a dense model.
        binary: whether states are 0/1 and not -1/+1. The formula is the same for both.
        labels: the label of each site, if the model was built from a dictionary.

    >>> import jaxanneal as ja
    >>> model = ja.ising([1.0, -2.0], graph=[(0, 1), (1, 2)])
    >>> model.couplings.tolist(), model.matrix()[1].tolist()
    ([1.0, -2.0], [1.0, 0.0, -2.0])
    """

    couplings: Array
    biases: Array
    offset: Array
    graph: Graph | None = static()
    binary: bool = static(default=False)
    labels: tuple[Hashable, ...] | None = static(default=None, kw_only=True)

    @property
    def num_sites(self) -> int:
        return self.biases.shape[-1]

    @property
    def levels(self) -> tuple[int, int]:
        """The two values of a site: off, then on."""
        return (0, 1) if self.binary else (-1, 1)

    @property
    def alphabet(self) -> np.ndarray:
        return np.array(self.levels, np.int8)

    @property
    def batched(self) -> bool:
        return self.biases.ndim != 1

    def as_states(self, name: str, values: ArrayLike) -> Array:
        return as_states(name, values, self.num_sites, self.binary)

    def for_enumeration(self) -> "Ising":
        return Ising(self.matrix(), self.biases, self.offset, None, self.binary)

    def energy(self, states: ArrayLike) -> jax.Array:
        return energy(self, states)

    def host_energy(self, state: ArrayLike) -> float:
        model = in_float64(self)
        s = np.asarray(as_states("state", state, self.num_sites, self.binary), float)
        if self.graph is None:
            return float(model.offset - s @ model.couplings @ s / 2 - model.biases @ s)
        i, j = self.graph.edges.T
        return float(model.offset - model.couplings @ (s[i] * s[j]) - model.biases @ s)

    @functools.cached_property
    def rounding(self) -> float:
        return rounding_of(self.couplings, self.biases, self.offset)

    def feasible(self, states: ArrayLike) -> Array:
        return super().feasible(as_states("states", states, self.num_sites, self.binary))

    def matrix(self) -> Array:
        """W as a dense symmetric [n, n] array with a zero diagonal."""
        if self.graph is None:
            # The matrix is symmetric already; this keeps its gradient symmetric with a zero diagonal too.
            half = self.couplings * (1 - np.eye(self.num_sites, dtype=np.int8)) / 2
        else:
            i, j = self.graph.edges.T
            half = sum_into(i.astype(np.int64) * self.num_sites + j, self.couplings, self.num_sites**2)
            half = half.reshape(self.num_sites, self.num_sites)
        return half + half.T

    def __repr__(self) -> str:
        edges = "dense" if self.graph is None else f"{self.graph.num_edges} edges"
        return f"Ising({self.num_sites} sites, {edges}, states {'0/1' if self.binary else '-1/+1'})"


def rounding_of(*leaves: Array) -> float:
    """How far float32 may move a sum of some of these numbers."""
    terms = [np.abs(np.asarray(leaf, float)) for leaf in leaves]
    total = float(sum(term.sum() for term in terms))
    exact = total < 2**21 and all((2 * term == np.rint(2 * term)).all() for term in terms)
    return 0.0 if exact else total * 2.0**-23


def check_model(model: object, refusal: Exception | None = None) -> Ising:
    if not isinstance(model, Ising):
        raise refusal or TypeError(f"expected a model from ising, qubo or maxcut, not {type(model).__name__}")
    check_sites(model)
    return model


def as_states(name: str, values: ArrayLike, num_sites: int, binary: bool) -> Array:
    """`values` as states [..., n] that hold only the model's two levels."""
    states = as_sitewise(name, values, num_sites)
    if not is_traced(states):
        stray = (states != 1) & (states != (0 if binary else -1))
        if stray.any():
            levels, cure = ("0 or 1", "spins with (s + 1) // 2") if binary else ("-1 or +1", "0/1 with 2 * x - 1")
            raise ValueError(
                f"{name} contains {states[stray][0]}, but this model's states are {levels}; convert {cure}"
            )
    return states


def as_clamp(clamp: Clamp, num_sites: int, binary: bool) -> tuple[Array, Array]:
    return split_clamp(clamp, num_sites, lambda name, values: as_states(name, values, num_sites, binary))


def in_spins(model: Ising) -> Ising:
    """The same energies on states -1/+1, with x = (s + 1)/2."""
    if not model.binary:
        return model
    if model.graph is None:
        totals = model.matrix().sum(1)
    else:
        i, j = model.graph.edges.T
        totals = sum_into(i, model.couplings, model.num_sites) + sum_into(j, model.couplings, model.num_sites)
    offset = model.offset - model.biases.sum() / 2 - totals.sum() / 8
    return Ising(model.couplings / 4, model.biases / 2 + totals / 4, offset, model.graph)


def on_a_graph(model: Ising) -> Ising:
    """A concrete model in float64. If it has a matrix, the non-zero entries become edges."""
    model = in_float64(model)
    if model.graph is not None:
        return model
    matrix = np.asarray(model.matrix())
    pairs = np.argwhere(np.triu(matrix) != 0)
    return dataclasses.replace(model, couplings=matrix[*pairs.T], graph=Graph(pairs, model.size))


@with_default_promotion
def local_fields(model: Ising, states: ArrayLike) -> jax.Array:
    """f = Ws + b for states [..., n]. Raising site i by d changes the energy by -d f_i.

    >>> import jaxanneal as ja
    >>> ja.local_fields(ja.ising([[0, 2], [2, 0]], [0.5, 0]), [1, -1]).tolist()
    [-1.5, 2.0]
    """
    check_model(model)
    return summed_in_float64(_local_fields, model, as_sitewise("states", states, model.num_sites))


def energy(model: Ising, states: ArrayLike) -> jax.Array:
    check_model(model)
    states = as_sitewise("states", states, model.num_sites)
    if not jnp.issubdtype(states.dtype, jnp.floating):
        as_states("states", states, model.num_sites, model.binary)
    return summed_in_float64(_energy, model, states)


@bounded_jit()
def _local_fields(model: Ising, states: jax.Array) -> jax.Array:
    chex.assert_shape(model.couplings, (model.size, model.size) if model.graph is None else (model.graph.num_edges,))
    if model.graph is None:
        return jnp.matmul(states, model.matrix(), precision="highest") + model.biases
    i, j = model.graph.edges.T
    ends = np.r_[i, j]
    others = np.r_[j, i]
    couplings = jnp.tile(model.couplings, 2)
    return each_state(lambda s: model.biases + sum_into(ends, couplings * s[others], model.size), model.graph, states)


@bounded_jit()
def _energy(model: Ising, states: jax.Array) -> jax.Array:
    chex.assert_shape(model.couplings, (model.size, model.size) if model.graph is None else (model.graph.num_edges,))
    if model.graph is None:
        return jnp.asarray(model.offset) - jnp.sum(states * (_local_fields(model, states) + model.biases), -1) / 2
    i, j = model.graph.edges.T
    gain = each_state(lambda s: jnp.sum(model.couplings * s[i] * s[j]) + jnp.sum(model.biases * s), model.graph, states)
    return -gain + model.offset
