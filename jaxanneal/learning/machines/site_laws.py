"""The law of each visible unit given all the others, from which the pseudo-likelihood and its gradient follow."""

import abc
import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal.learning.conditionals import units
from jaxanneal.learning.conditionals.base import matmul
from jaxanneal.learning.machines.pairs import Pairs
from jaxanneal.learning.tables import Table


class SiteLaws(abc.ABC):
    """The terms of one learner's pseudo-likelihood. `width` is the numbers in memory for each row of data."""

    width: int

    @abc.abstractmethod
    def of_block(self, block: jax.Array, weights: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The loss of each row, and the weighted sums of the gradients in the couplings and in the biases."""

    @abc.abstractmethod
    def shaped(self, pairs: jax.Array, singles: jax.Array) -> Any:
        """Those two sums as a gradient with the structure of the learner."""

    def by_row(self, rows: Table) -> jax.Array:
        """The loss of each row, which is minus its pseudo-likelihood."""
        losses = lax.map(
            lambda block: self.of_block(rows.take(block), jnp.ones(len(block)))[0], rows.blocks(self.width)
        )
        return losses.ravel()[: len(rows)]

    def loss_and_gradient(self, rows: Table, weights: Array | None = None) -> tuple[jax.Array, Any]:
        """The mean loss of the rows, or their sum by `weights`, and its gradient."""

        def sums(block: jax.Array, weights: jax.Array) -> PyTree:
            losses, pairs, singles = self.of_block(block, weights)
            return jnp.sum(weights * losses), pairs, singles

        loss, pairs, singles = rows.total(sums, weights, self.width)
        return loss, self.shaped(pairs, singles)


class PairSiteLaws(SiteLaws):
    """For a model, or for a `machine` with no hidden units, whose inputs are given and not predicted.

    The gradient in the table of a pair is r_i x_j' + x_i r_j', where r is the expected features less those seen.
    """

    def __init__(self, pairs: Pairs, machine: Any = None) -> None:
        self.pairs = pairs
        self.machine = machine
        self.inputs = 0 if machine is None else machine.inputs
        self.width = pairs.width

    def of_block(self, block: jax.Array, weights: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        features = self.pairs.features(block)
        losses, residuals = self.pairs.losses_and_residuals(features)
        is_predicted = np.arange(self.pairs.size) >= self.inputs
        residuals *= (weights[:, None] * is_predicted)[..., None]
        return losses[:, self.inputs :].sum(1), self.pairs.products(residuals, features), residuals.sum(0)

    def shaped(self, pairs: jax.Array, singles: jax.Array) -> Any:
        gradient = self.pairs.shaped(pairs, singles)
        if self.machine is None:
            return gradient
        return dataclasses.replace(self.machine, couplings=gradient.couplings, biases=gradient.biases)


class RestrictedSiteLaws(SiteLaws):
    """For a binary RBM with one hidden layer, which is summed out.

    Each flip of one unit adds to the gradient: the moments of the flipped row less those of the row, times the
    probability of that flip.
    """

    def __init__(self, machine: Any) -> None:
        self.machine = machine
        self.width = machine.couplings.size

    def of_block(self, block: jax.Array, weights: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        machine = self.machine
        spins = block.astype(float)
        fields = machine.hidden_fields(spins)[:, None]
        flipped = fields - 2 * spins[..., None] * machine.couplings  # [rows, visible, hidden]
        hidden_gains = jnp.sum(units.log_sum(flipped) - units.log_sum(fields), 2)
        gains = hidden_gains - 2 * spins * machine.biases[: machine.outputs]
        chances = weights[:, None] * jax.nn.sigmoid(gains)
        means = jnp.tanh(flipped)
        shifts = jnp.sum(chances[..., None] * (means - jnp.tanh(fields)), 1)
        pairs = matmul((spins - machine.centres).T, shifts) - 2 * jnp.sum((chances * spins)[..., None] * means, 0)
        singles = jnp.concatenate([-2 * jnp.sum(chances * spins, 0), shifts.sum(0)])
        return jax.nn.softplus(gains).sum(1), pairs, singles

    def shaped(self, pairs: jax.Array, singles: jax.Array) -> Any:
        return dataclasses.replace(self.machine, couplings=pairs, biases=singles, centres=jnp.zeros(len(pairs)))
