"""The pairwise binary model, its energy and its local fields."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import Array, ArrayLike, Clamp, PyTree, as_array, chex, is_traced, namespace, pytree, static
from jaxanneal._jit import bounded_jit
from jaxanneal.devices import hardware
from jaxanneal.models.base import Model, in_float64
from jaxanneal.models.graphs import Graph

_GATHERED_AT_ONCE = 2**22  # bounds the [states, edges] scratch of `energy` and `local_fields`
_SPARSE_DEGREE = 16


@pytree
class Ising(Model):
    """E(s) = offset - s'Ws/2 - b's, as built by `ising`, `qubo` or `maxcut`.

    Attributes:
        couplings: one value per edge of `graph`, or W itself, [n, n], where `graph` is None.
        biases: b, [n].
        offset: a scalar.
        graph: a graph with no loops or repeated edges, or None for a dense model.
        binary: whether states are 0/1 and not -1/+1. The formula is the same for both.
    """

    couplings: Array
    biases: Array
    offset: Array
    graph: Graph | None = static()
    binary: bool = static(default=False)

    @property
    def num_sites(self) -> int:
        return self.biases.shape[-1]

    @property
    def levels(self) -> tuple[int, int]:
        """The two values of a site: off, then on."""
        return (0, 1) if self.binary else (-1, 1)

    @property
    def size(self) -> int:
        return self.num_sites

    @property
    def sparse(self) -> bool:
        return self.graph is not None and 2 * self.graph.num_edges <= _SPARSE_DEGREE * self.num_sites

    def energy(self, states: ArrayLike) -> jax.Array:
        return energy(self, states)

    def host_energy(self, state: ArrayLike) -> float:
        model, s = in_float64(self), np.asarray(as_states("state", state, self.num_sites, self.binary), float)
        if self.graph is None:
            return float(model.offset - s @ model.couplings @ s / 2 - model.biases @ s)
        i, j = self.graph.edges.T
        return float(model.offset - model.couplings @ (s[i] * s[j]) - model.biases @ s)

    @functools.cached_property
    def rounding(self) -> float:
        terms = [np.abs(np.asarray(leaf, float)) for leaf in (self.couplings, self.biases, self.offset)]
        total = float(sum(term.sum() for term in terms))
        exact = total < 2**21 and all((2 * term == np.rint(2 * term)).all() for term in terms)
        return 0.0 if exact else total * 2.0**-23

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


def sum_into(slots: np.ndarray, values: Array, size: int) -> Array:
    """The total of `values` [k] in each of `size` slots. JAX's may have further axes."""
    if not is_traced(values) and values.ndim == 1:
        return np.bincount(slots, values, size).astype(float)
    if hardware().cpu:
        return jax.ops.segment_sum(values, slots, size)
    # A GPU would add in an order that changes from run to run. So slots with like counts gather their values.
    order, (used, counts) = np.argsort(slots, kind="stable"), np.unique(slots, return_counts=True)
    starts, tiers = np.cumsum(counts) - counts, np.ceil(np.log2(counts)).astype(int)
    totals = jnp.zeros((size, *values.shape[1:]), values.dtype)
    for tier in np.unique(tiers):
        own, places = tiers == tier, np.arange(2**tier)
        entries = np.where(places < counts[own, None], order.take(starts[own, None] + places, mode="clip"), len(slots))
        sums = jnp.take(values, entries, 0, fill_value=0).sum(1)
        totals = totals.at[used[own]].set(sums, unique_indices=True)
    return totals


def check_model(model: object, refusal: Exception | None = None) -> Ising:
    if not isinstance(model, Ising):
        raise refusal or TypeError(f"expected a model from ising, qubo or maxcut, not {type(model).__name__}")
    if model.biases.ndim != 1:
        raise ValueError("this is a batch of models; map over it with jax.vmap")
    return model


def as_sitewise(name: str, values: ArrayLike, num_sites: int) -> Array:
    """`values` as an array whose last axis runs over the sites."""
    array = as_array(name, values)
    if array.shape[-1:] != (num_sites,):
        raise ValueError(
            f"{name} has shape {list(array.shape)}, but its last axis must have length {num_sites}, one per site"
        )
    return array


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
    """`(mask, values)` as two arrays of one shape. Values outside the mask are ignored."""
    if not isinstance(clamp, tuple | list) or len(clamp) != 2:
        raise TypeError("clamp must be a pair (mask, values), where mask is True at the sites to hold")
    mask = as_sitewise("the clamp's mask", clamp[0], num_sites)
    if not is_traced(mask) and not np.isin(mask, (0, 1)).all():
        raise ValueError("the clamp's mask must be True or False at each site, not a list of indices")
    values = as_array("the clamp's values", clamp[1])
    if values.ndim:
        values = as_sitewise("the clamp's values", values, num_sites)
    if mask.ndim == values.ndim and mask.shape != values.shape:
        raise ValueError(f"the clamp's mask has shape {list(mask.shape)} but its values have {list(values.shape)}")
    xp = namespace(mask, values)
    values = as_states("the clamp's values", xp.where(mask, values, 1), num_sites, binary)
    return xp.broadcast_to(mask != 0, values.shape), values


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


def local_fields(model: Ising, states: ArrayLike) -> jax.Array:
    """f = Ws + b for states [..., n]. Raising site i by d changes the energy by -d f_i.

    >>> import jaxanneal as ja
    >>> ja.local_fields(ja.ising([[0, 2], [2, 0]], [0.5, 0]), [1, -1]).tolist()
    [-1.5, 2.0]
    """
    check_model(model)
    return _local_fields(model, as_sitewise("states", states, model.num_sites))


def energy(model: Ising, states: ArrayLike) -> jax.Array:
    check_model(model)
    states = as_sitewise("states", states, model.num_sites)
    if not jnp.issubdtype(states.dtype, jnp.floating):
        as_states("states", states, model.num_sites, model.binary)
    return _energy(model, states)


def _each_state(function: Callable[[jax.Array], PyTree], graph: Graph, states: jax.Array) -> jax.Array:
    rows = states.reshape(math.prod(states.shape[:-1]), graph.num_sites)
    batch = max(1, _GATHERED_AT_ONCE // max(graph.num_edges, 1))
    values = jax.vmap(function)(rows) if len(rows) <= batch else lax.map(function, rows, batch_size=batch)
    return values.reshape(states.shape[:-1] + values.shape[1:])


@bounded_jit()
def _local_fields(model: Ising, states: jax.Array) -> jax.Array:
    chex.assert_shape(model.couplings, (model.size, model.size) if model.graph is None else (model.graph.num_edges,))
    if model.graph is None:
        return jnp.matmul(states, model.matrix(), precision="highest") + model.biases
    i, j = model.graph.edges.T
    ends, others, couplings = np.r_[i, j], np.r_[j, i], jnp.tile(model.couplings, 2)
    return _each_state(lambda s: model.biases + sum_into(ends, couplings * s[others], model.size), model.graph, states)


@bounded_jit()
def _energy(model: Ising, states: jax.Array) -> jax.Array:
    chex.assert_shape(model.couplings, (model.size, model.size) if model.graph is None else (model.graph.num_edges,))
    if model.graph is None:
        return jnp.asarray(model.offset) - jnp.sum(states * (_local_fields(model, states) + model.biases), -1) / 2
    i, j = model.graph.edges.T
    gain = _each_state(
        lambda s: jnp.sum(model.couplings * s[i] * s[j]) + jnp.sum(model.biases * s), model.graph, states
    )
    return -gain + model.offset
