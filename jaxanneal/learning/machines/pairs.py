"""Sums over the pairs of sites of a model whose sites are all visible."""

import abc
import dataclasses
import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array
from jaxanneal.families.labels.potts import Potts
from jaxanneal.families.spins.ising import Ising
from jaxanneal.learning.conditionals import units
from jaxanneal.learning.conditionals.base import matmul
from jaxanneal.learning.conditionals.wiring import MATMUL_GAIN


class Pairs(abc.ABC):
    """A model written as -E = the sum over edges of x_i' T x_j, plus the sum over sites of b_i' x_i.

    x_i holds the q features of site i: its value for a spin, or its label one-hot. Features are [rows, n, q].

    Attributes:
        biases: b, [n, q].
        ends, tables: the two sites of each edge, [2, edges], and its table T, [edges, q, q]. A dense model has neither.
        matrix: all the tables as one matrix [n q, n q], or None if gathering along the edges is faster.
    """

    has_spins: ClassVar[bool]

    def __init__(self, model: Any, features: int) -> None:
        self.model = model
        self.size = model.size
        self.biases = jnp.asarray(model.biases).reshape(model.size, features)
        self.matrix: Array | None = None
        if model.graph is None:
            self.matrix = model.matrix()
            return
        self.ends = model.graph.edges.T
        self.tables = self._tables(jnp.asarray(model.couplings))
        if self.size**2 <= MATMUL_GAIN * model.graph.num_edges:
            half = jnp.zeros((self.size, self.size, *self.tables.shape[1:])).at[*self.ends].add(self.tables)
            self.matrix = (half + half.transpose(1, 0, 3, 2)).transpose(0, 2, 1, 3).reshape(self.biases.size, -1)

    @abc.abstractmethod
    def features(self, states: Array) -> jax.Array:
        """The features of states [rows, n]."""

    @abc.abstractmethod
    def losses_and_residuals(self, features: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Each site's -ln P(x_i | the rest), [rows, n], and its expected features less those that it has."""

    @abc.abstractmethod
    def _tables(self, couplings: jax.Array) -> jax.Array:
        """T for each edge."""

    @abc.abstractmethod
    def _gradient_of_couplings(self, tables: jax.Array) -> dict[str, jax.Array]:
        """The gradient in the model's own fields, given the gradient in each edge's table."""

    @property
    def width(self) -> int:
        """The numbers in memory for each row of data."""
        return self.biases.size if self.matrix is not None else max(self.biases.size, self.tables[:, 0].size)

    def pull(self, features: jax.Array) -> jax.Array:
        """The fields on each site's features, without the biases."""
        if self.matrix is not None:
            return matmul(features.reshape(len(features), -1), self.matrix).reshape(features.shape)
        i, j = self.ends
        features = features.transpose(1, 2, 0)
        on_first = jnp.einsum("eab,ebm->eam", self.tables, features[j], precision="highest")
        on_second = jnp.einsum("eab,eam->ebm", self.tables, features[i], precision="highest")
        return jnp.zeros_like(features).at[i].add(on_first).at[j].add(on_second).transpose(2, 0, 1)

    def products(self, left: jax.Array, right: jax.Array) -> jax.Array:
        """The sum over rows of left_i right_j + right_i left_j. Add up such results, and then call `by_edge`."""
        if self.matrix is not None:
            return matmul(left.reshape(len(left), -1).T, right.reshape(len(right), -1))
        i, j = self.ends
        left = left.transpose(1, 2, 0)
        right = right.transpose(1, 2, 0)
        outer = functools.partial(jnp.einsum, "eam,ebm->eab", precision="highest")
        return outer(left[i], right[j]) + outer(right[i], left[j])

    def by_edge(self, products: jax.Array) -> jax.Array:
        """A result of `products` as one table for each edge, [edges, q, q]."""
        if self.matrix is None:
            return products
        return (products + products.T).reshape(*self.biases.shape, *self.biases.shape).transpose(0, 2, 1, 3)[*self.ends]

    def shaped(self, products: jax.Array, singles: jax.Array) -> Any:
        """A gradient with the structure of the model, given the gradients in its tables and in its biases."""
        if self.model.graph is None:  # a matrix has each pair twice
            couplings = {"couplings": (products + products.T) * (1 - np.eye(self.size)) / 2}
        else:
            couplings = self._gradient_of_couplings(self.by_edge(products))
        biases = singles.reshape(self.model.biases.shape)
        return dataclasses.replace(self.model, biases=biases, offset=jnp.zeros(()), **couplings)


class _SpinPairs(Pairs):
    has_spins = True

    def features(self, states: Array) -> jax.Array:
        return jnp.asarray(states, float)[..., None]

    def losses_and_residuals(self, features: jax.Array) -> tuple[jax.Array, jax.Array]:
        fields = self.pull(features) + self.biases
        # A site's two values are middle - half and middle + half.
        half = 0.5 if self.model.binary else 1
        middle = 0.5 if self.model.binary else 0
        losses = units.log_sum(half * fields) - (features - middle) * fields
        return losses[..., 0], middle + half * jnp.tanh(half * fields) - features

    def _tables(self, couplings: jax.Array) -> jax.Array:
        return couplings[:, None, None]

    def _gradient_of_couplings(self, tables: jax.Array) -> dict[str, jax.Array]:
        return {"couplings": tables[:, 0, 0]}


class _LabelPairs(Pairs):
    has_spins = False

    def features(self, states: Array) -> jax.Array:
        return self.model.features(jnp.asarray(states))

    def losses_and_residuals(self, features: jax.Array) -> tuple[jax.Array, jax.Array]:
        logs = jax.nn.log_softmax(self.pull(features) + self.biases)
        return -jnp.where(features > 0, logs, 0).sum(-1), jnp.exp(logs) - features

    def _tables(self, couplings: jax.Array) -> jax.Array:
        if couplings.ndim == 3:
            return couplings
        shared = jnp.eye(self.model.levels) if self.model.compatibility is None else self.model.compatibility
        return couplings[:, None, None] * shared

    def _gradient_of_couplings(self, tables: jax.Array) -> dict[str, jax.Array]:
        model = self.model
        if model.couplings.ndim == 3:
            return {"couplings": tables}
        if model.compatibility is None:
            return {"couplings": jnp.trace(tables, axis1=1, axis2=2)}
        return {
            "couplings": jnp.sum(tables * model.compatibility, (1, 2)),
            "compatibility": jnp.sum(model.couplings[:, None, None] * tables, 0),
        }


@functools.singledispatch
def pairs_of(model: Ising | Potts) -> Pairs:
    return _SpinPairs(model, 1)


pairs_of.register(Potts, lambda model: _LabelPairs(model, model.levels))
