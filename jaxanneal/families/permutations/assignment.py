"""Quadratic assignment: a state gives each item a place of its own."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, as_array, as_finite, is_traced, namespace
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core.finite import as_sitewise, over_states, split_clamp
from jaxanneal.core.model import Model, in_float64

MOST_ITEMS = 2048
_LARGEST = 1e30  # an energy must fit in float32


@pytree
class QuadraticAssignment(Model):
    """Items and places, as built by `quadratic_assignment`.

    Attributes:
        flows: between items, [n, n].
        distances: between places, [n, n].
        costs: of each item at each place, [n, n].
        symmetric: whether the flows or the distances are known to be symmetric, which halves the work of a swap.

    >>> import jaxanneal as ja
    >>> model = ja.quadratic_assignment([[0, 2], [2, 0]], [[0, 3], [3, 0]])
    >>> model.size, model.symmetric
    (2, True)
    """

    flows: Array
    distances: Array
    costs: Array
    symmetric: bool = static(default=False)

    @property
    def size(self) -> int:
        return self.flows.shape[-1]

    @property
    def batched(self) -> bool:
        return self.flows.ndim != 2

    @property
    def alphabet(self) -> np.ndarray:
        """The places."""
        return np.arange(self.size, dtype=np.int32)

    @property
    def offset(self) -> float:
        return 0.0

    def features(self, states: jax.Array) -> jax.Array:
        """Which item is at which place, [..., n, n]."""
        return jax.nn.one_hot(states, self.size)

    def for_enumeration(self) -> "QuadraticAssignment":
        return self

    def centred(self) -> "QuadraticAssignment":
        return self

    def restricted_energy(self, states: jax.Array) -> jax.Array:
        return jnp.asarray(self.energy(states))

    def as_states(self, name: str, values: ArrayLike) -> Array:
        return as_places(name, values, self.size)

    def as_clamp(self, clamp: Clamp) -> tuple[Array, Array]:
        return as_held_places(clamp, self.size)

    def energy(self, states: ArrayLike) -> Array:
        if self.batched:
            raise ValueError("this is a batch of models; map over it with jax.vmap")
        states = self.as_states("states", states)
        if namespace(self, states) is np:
            model = in_float64(self)
            return np.vectorize(model._cost, [float], signature="(n)->()")(np.asarray(states))[()]
        return over_states(jax.tree.map(jnp.asarray, self)._cost, self.size**2, jnp.asarray(states))

    def _cost(self, places: Array) -> Array:
        between = self.distances[places[:, None], places[None, :]]
        return (self.flows * between).sum() + self.costs[np.arange(self.size), places].sum()

    def host_energy(self, state: ArrayLike) -> float:
        return float(in_float64(self)._cost(np.asarray(self.as_states("state", state))))

    def feasible(self, states: ArrayLike) -> Array:
        return super().feasible(self.as_states("states", states))

    @functools.cached_property
    def rounding(self) -> float:
        tables = jax.tree.leaves(in_float64(self))
        total = _largest_energy(*tables)
        is_exact = total < 2**22 and all((table == np.rint(table)).all() for table in tables)
        return 0.0 if is_exact else total * 2.0**-23

    def __repr__(self) -> str:
        return f"QuadraticAssignment({self.size} items)"


def as_places(name: str, values: ArrayLike, size: int) -> Array:
    """`values` as permutations [..., n]."""
    places = as_sitewise(name, values, size)
    if not is_traced(places) and (np.sort(places) != np.arange(size)).any():
        raise ValueError(f"{name} must give each item a place of its own, numbered from 0 to {size - 1}")
    return places.astype(np.int32)


def as_held_places(clamp: Clamp, size: int) -> tuple[Array, Array]:
    """A mask of the items that a clamp holds, and their places."""
    mask, places = split_clamp(clamp, size, lambda name, values: values)
    if not is_traced(mask, places):
        for row, held in zip(np.reshape(places, (-1, size)), np.reshape(mask, (-1, size)), strict=True):
            if not np.isin(row[held], np.arange(size)).all() or len(np.unique(row[held])) < held.sum():
                raise ValueError(f"the clamp must give each held item a place of its own, from 0 to {size - 1}")
    return mask, places.astype(np.int32)


def _largest_energy(flows: np.ndarray, distances: np.ndarray, costs: np.ndarray) -> float:
    """A bound on the sum of the sizes of a state's terms: the largest flows meet the largest distances."""
    return float(np.sort(abs(flows), None) @ np.sort(abs(distances), None) + abs(costs).max(1).sum())


@with_default_promotion
def quadratic_assignment(flows: ArrayLike, distances: ArrayLike, costs: ArrayLike | None = None) -> QuadraticAssignment:
    """Give each of n items one of n places. A state p puts item i at place p[i], both numbered from 0.

        E(p) = sum over i, j of flows[i, j] distances[p[i], p[j]] + sum over i of costs[i, p[i]]

    The sum is over ordered pairs, as in QAPLIB, so a symmetric pair counts twice. The matrices may be asymmetric, have
    diagonals, and be traced. For fewer items than places, add items with no flows.

    Args:
        flows: between items, [n, n], for up to 2,048 items.
        distances: between places, [n, n].
        costs: of each item at each place, [n, n]. None by default.

    >>> import jaxanneal as ja
    >>> flows = [[0, 5, 0], [5, 0, 1], [0, 1, 0]]
    >>> distances = [[0, 9, 1], [9, 0, 2], [1, 2, 0]]
    >>> found = ja.solve(0, ja.quadratic_assignment(flows, distances))
    >>> found.best_state.tolist(), found.objective
    ([0, 2, 1], 14.0)
    """
    flows = _as_square("flows", flows, None)
    size = len(flows)
    distances = _as_square("distances", distances, size)
    costs = np.zeros((size, size)) if costs is None else _as_square("costs", costs, size)
    tables = flows, distances, costs
    if not is_traced(tables) and _largest_energy(*map(np.asarray, tables)) > _LARGEST:
        raise ValueError(f"an assignment could cost more than {_LARGEST:g}; scale the flows or the distances down")
    symmetric = any(not is_traced(table) and np.array_equal(table, table.T) for table in (flows, distances))
    return QuadraticAssignment(flows, distances, costs, symmetric)


def _as_square(name: str, values: ArrayLike, size: int | None) -> Array:
    shape = list(values.shape if hasattr(values, "toarray") else as_array(name, values).shape)  # type: ignore[union-attr]
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise ValueError(f"{name} must be a square matrix with one row or more, not of shape {shape}")
    if size is not None and shape[0] != size:
        raise ValueError(f"{name} has {shape[0]} rows but flows has {size}; for spare places, add items with no flows")
    if shape[0] > MOST_ITEMS:
        raise ValueError(f"{shape[0]:,} items are over the limit of {MOST_ITEMS:,}")
    return as_finite(name, values.toarray() if hasattr(values, "toarray") else values)
