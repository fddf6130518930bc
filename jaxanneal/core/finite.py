"""What models share whose sites each take one of a few values."""

import abc
import dataclasses
import math
from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree, as_array, is_traced, namespace
from jaxanneal._runtime.devices import hardware
from jaxanneal.core.graphs import Graph
from jaxanneal.core.model import Model

_GATHERED_AT_ONCE = 2**22  # bounds the [states, entries] scratch of `over_states`
_SPARSE_DEGREE = 16  # the mean degree up to which good states differ in separate patches, so recombination pays


class FiniteModel(Model):
    """Sites that each take a value from one alphabet. `exact` can enumerate such a model."""

    offset: Array

    @property
    @abc.abstractmethod
    def num_sites(self) -> int: ...

    @property
    @abc.abstractmethod
    def alphabet(self) -> np.ndarray:
        """The values that a site can take, in the type of returned states."""

    @property
    @abc.abstractmethod
    def batched(self) -> bool:
        """Whether the leaves have the extra axis that `vmap` gives a model that it returns."""

    @abc.abstractmethod
    def as_states(self, name: str, values: ArrayLike) -> Array:
        """`values` as states [..., n], or an error that names a value that this model cannot have."""

    @property
    def size(self) -> int:
        return self.num_sites

    def as_clamp(self, clamp: Clamp) -> tuple[Array, Array]:
        return split_clamp(clamp, self.num_sites, self.as_states)

    def features(self, states: jax.Array) -> jax.Array:
        """What a site's mean is the mean of, [..., n] or [..., n, levels]."""
        return states.astype(float)

    def for_enumeration(self) -> "FiniteModel":
        """The same energies, in the form that is quickest on all states of a few sites."""
        return self

    def restricted_energy(self, states: jax.Array) -> jax.Array:
        """The energy, or inf where the model's law gives a state no weight."""
        return jnp.asarray(self.energy(states))

    def centred(self) -> Self:
        """Without its offset."""
        return dataclasses.replace(self, offset=jnp.zeros(()))  # type: ignore[type-var]


class SiteModel(FiniteModel):
    """Biases on sites and couplings between pairs of them."""

    couplings: Array
    biases: Array
    graph: Graph | None

    @abc.abstractmethod
    def matrix(self) -> Array:
        """The strength of each pair's coupling, [n, n]."""

    @property
    def sparse(self) -> bool:
        return self.graph is not None and 2 * self.graph.num_edges <= _SPARSE_DEGREE * self.num_sites


def check_finite_model(model: object) -> FiniteModel:
    if not isinstance(model, FiniteModel):
        raise TypeError(
            f"expected a model from potts, ising, qubo, maxcut, polynomial, clauses or constrained, "
            f"not {type(model).__name__}"
        )
    if model.batched:
        raise ValueError("this is a batch of models; map over it with jax.vmap")
    return model


def check_sites(model: object, refusal: Exception | None = None) -> SiteModel:
    if not isinstance(model, SiteModel):
        raise refusal or TypeError(f"expected a model from potts, ising, qubo or maxcut, not {type(model).__name__}")
    check_finite_model(model)
    return model


def sum_into(slots: np.ndarray, values: Array, size: int) -> Array:
    """The total of `values` [k] in each of `size` slots. JAX's may have further axes."""
    if not is_traced(values) and values.ndim == 1:
        return np.bincount(slots, values, size).astype(float)
    if hardware().cpu:
        return jax.ops.segment_sum(values, slots, size)
    # A GPU would add in an order that changes from run to run. So slots with like counts gather their values.
    order = np.argsort(slots, kind="stable")
    used, counts = np.unique(slots, return_counts=True)
    starts = np.cumsum(counts) - counts
    tiers = np.ceil(np.log2(counts)).astype(int)
    totals = jnp.zeros((size, *values.shape[1:]), values.dtype)
    for tier in np.unique(tiers):
        own = tiers == tier
        places = np.arange(2**tier)
        entries = np.where(places < counts[own, None], order.take(starts[own, None] + places, mode="clip"), len(slots))
        sums = jnp.take(values, entries, 0, fill_value=0).sum(1)
        totals = totals.at[used[own]].set(sums, unique_indices=True)
    return totals


def as_sitewise(name: str, values: ArrayLike, num_sites: int) -> Array:
    """`values` as an array whose last axis runs over the sites."""
    array = as_array(name, values)
    if array.shape[-1:] != (num_sites,):
        raise ValueError(
            f"{name} has shape {list(array.shape)}, but its last axis must have length {num_sites}, one per site"
        )
    return array


def each_state(function: Callable[[jax.Array], PyTree], graph: Graph, states: jax.Array) -> jax.Array:
    return over_states(function, graph.num_edges, states)


def over_states(function: Callable[[jax.Array], PyTree], entries: int, states: jax.Array) -> jax.Array:
    """`function` of each of states [..., n], a few at a time if each gathers many `entries`."""
    rows = states.reshape(math.prod(states.shape[:-1]), states.shape[-1])
    batch = max(1, _GATHERED_AT_ONCE // max(entries, 1))
    values = jax.vmap(function)(rows) if len(rows) <= batch else lax.map(function, rows, batch_size=batch)
    return values.reshape(states.shape[:-1] + values.shape[1:])


def split_clamp(clamp: Clamp, num_sites: int, check: Callable[[str, Array], Array]) -> tuple[Array, Array]:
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
    values = check("the clamp's values", xp.where(mask, values, 1))
    return xp.broadcast_to(mask != 0, values.shape), values
