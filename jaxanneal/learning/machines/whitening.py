"""Steps in the couplings of labels that suit strongly correlated data, such as an alignment.

A plain gradient step is limited by the few directions in which the data vary most, and chains are slow to follow it
there. Multiplying by the inverse covariance shortens the steps in those directions, so that the rest can be longer.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal.learning.phases.base import matmul

_DIRECTIONS = 48
_POWER_STEPS = 4


class Whitening(NamedTuple):
    """The map 1 - V diag(shrink) V' on one-hot labels.

    Attributes:
        means: of the labels, [n, levels].
        directions: V, the leading principal axes of the data, [n levels, k].
        shrink: the share of a step along each that is removed, [k].
    """

    means: jax.Array
    directions: jax.Array
    shrink: jax.Array

    @staticmethod
    def of(rows: Array, levels: int, damping: float) -> "Whitening":
        """A direction in which the rows have the variance `damping` keeps half of its step."""
        x = jax.nn.one_hot(rows, levels)
        means = x.mean(0)
        x = (x - means).reshape(len(x), -1) / len(x) ** 0.5
        axes: Any = np.random.default_rng(0).normal(size=(x.shape[1], min(_DIRECTIONS, x.shape[1])))
        for _ in range(_POWER_STEPS):
            axes = jnp.linalg.qr(matmul(x.T, matmul(x, axes)))[0]
        variances, turn = jnp.linalg.eigh(matmul(matmul(x, axes).T, matmul(x, axes)))
        return Whitening(means, matmul(axes, turn), variances / (variances + damping))

    def __call__(self, matrix: Any) -> jax.Array:
        """The map on the columns of a matrix [n levels, any]."""
        return matrix - matmul(self.directions * self.shrink, matmul(self.directions.T, matrix))


def softened(gradient: PyTree, softness: float) -> PyTree:
    """A gradient, scaled so that Adam's epsilon of 1e-8 acts as one of `softness`.

    Smaller entries then get plain gradient steps. Adam would move the couplings of rare labels fast, on noise alone.
    """
    return jax.tree.map(lambda leaf: leaf * (1e-8 / softness), gradient)


def whitening_in(chains: PyTree) -> Whitening | None:
    """The one that persistent chains carry, if they do."""
    return chains[1] if isinstance(chains, tuple) else None
