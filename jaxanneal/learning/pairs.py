"""Sums over the pairs of a model whose sites are all seen. A site's features are its value, or its label one-hot."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._arrays import Array
from jaxanneal.learning import units
from jaxanneal.learning.base import matmul
from jaxanneal.learning.wiring import MATMUL_GAIN
from jaxanneal.models.ising import Ising
from jaxanneal.models.potts import Potts


class Pairs:
    """A model as -E = sum over edges of x_i' T x_j + sum over sites of b_i' x_i, for features x [rows, n, q]."""

    def __init__(self, model: Ising | Potts) -> None:
        self.model, self.size = model, model.size
        self.biases = jnp.asarray(model.biases).reshape(model.size, model.levels if isinstance(model, Potts) else 1)
        self.matrix: Array | None = None
        if model.graph is None:
            self.matrix = model.matrix()
            return
        self.ends, self.tables = model.graph.edges.T, self._tables()
        if self.size**2 <= MATMUL_GAIN * model.graph.num_edges:
            half = jnp.zeros((self.size, self.size, *self.tables.shape[1:])).at[*self.ends].add(self.tables)
            self.matrix = (half + half.transpose(1, 0, 3, 2)).transpose(0, 2, 1, 3).reshape(self.biases.size, -1)

    @property
    def width(self) -> int:
        """The entries that a row needs."""
        return self.biases.size if self.matrix is not None else max(self.biases.size, self.tables[:, 0].size)

    def features(self, states: Array) -> jax.Array:
        return (
            self.model.features(jnp.asarray(states))
            if isinstance(self.model, Potts)
            else jnp.asarray(states, float)[..., None]
        )

    def pull(self, features: jax.Array) -> jax.Array:
        """The fields on each site's features, without the biases."""
        if self.matrix is not None:
            return matmul(features.reshape(len(features), -1), self.matrix).reshape(features.shape)
        (i, j), features = self.ends, features.transpose(1, 2, 0)
        first = jnp.einsum("eab,ebm->eam", self.tables, features[j], precision="highest")
        second = jnp.einsum("eab,eam->ebm", self.tables, features[i], precision="highest")
        return jnp.zeros_like(features).at[i].add(first).at[j].add(second).transpose(2, 0, 1)

    def conditionals(self, features: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Each site's -ln P(x_i | the rest), [rows, n], and its expected features less those that it has."""
        fields = self.pull(features) + self.biases
        if isinstance(self.model, Potts):
            logs = jax.nn.log_softmax(fields)
            return -jnp.where(features > 0, logs, 0).sum(-1), jnp.exp(logs) - features
        half, middle = (0.5, 0.5) if self.model.binary else (1, 0)
        losses = units.log_sum(half * fields) - (features - middle) * fields
        return losses[..., 0], middle + half * jnp.tanh(half * fields) - features

    def products(self, left: jax.Array, right: jax.Array) -> jax.Array:
        """The sum over rows of left_i right_j + right_i left_j, in a form that adds up, for `by_edge`."""
        if self.matrix is not None:
            return matmul(left.reshape(len(left), -1).T, right.reshape(len(right), -1))
        (i, j), left, right = self.ends, left.transpose(1, 2, 0), right.transpose(1, 2, 0)
        return sum(
            jnp.einsum("eam,ebm->eab", a[i], b[j], precision="highest") for a, b in ((left, right), (right, left))
        )  # type: ignore[return-value]

    def by_edge(self, products: jax.Array) -> jax.Array:
        """[edges, q, q]."""
        if self.matrix is None:
            return products
        return (products + products.T).reshape(*self.biases.shape, *self.biases.shape).transpose(0, 2, 1, 3)[*self.ends]

    def shaped(self, products: jax.Array, singles: jax.Array) -> Any:
        """A gradient in the shape of the model, from those in its tables and its biases."""
        model = dataclasses.replace(self.model, biases=singles.reshape(self.model.biases.shape), offset=jnp.zeros(()))
        if model.graph is None:  # a matrix has each pair twice
            return dataclasses.replace(model, couplings=(products + products.T) * (1 - np.eye(self.size)) / 2)
        tables = self.by_edge(products)
        if not isinstance(model, Potts) or model.couplings.ndim == 3:
            return dataclasses.replace(model, couplings=tables.reshape(model.couplings.shape))
        if model.compatibility is None:
            return dataclasses.replace(model, couplings=jnp.trace(tables, axis1=1, axis2=2))
        shared = jnp.sum(model.couplings[:, None, None] * tables, 0)
        return dataclasses.replace(model, couplings=jnp.sum(tables * model.compatibility, (1, 2)), compatibility=shared)

    def _tables(self) -> jax.Array:
        model, couplings = self.model, jnp.asarray(self.model.couplings)
        if not isinstance(model, Potts):
            return couplings[:, None, None]
        table = jnp.eye(model.levels) if model.compatibility is None else model.compatibility
        return couplings if couplings.ndim == 3 else couplings[:, None, None] * table
