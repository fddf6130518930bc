"""Pseudo-likelihood: the sum over visible units of ln P(x_i | the rest), which needs no sampling."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._arrays import Array, Data, PyTree
from jaxanneal._jit import bounded_jit
from jaxanneal.learning import units
from jaxanneal.learning.base import Machine, matmul
from jaxanneal.learning.data import Learner, as_rows
from jaxanneal.learning.objectives import Objective
from jaxanneal.learning.pairs import Pairs
from jaxanneal.learning.restricted import RBM
from jaxanneal.learning.tables import Dense, Table


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class PseudoLikelihood(Objective):
    """Minus the mean of `pseudo_likelihood`. It is exact and cheap, so line searches such as `optax.lbfgs` work.

    Without hidden units it is convex, and finds the true parameters given enough data. For an RBM it is no
    substitute for the likelihood.

    >>> import optax, jaxanneal as ja
    >>> rows, start = [[0, 0]] * 3 + [[1, 1]] * 3 + [[0, 1], [1, 0]], ja.ising(0.0, graph=[(0, 1)])
    >>> fitted = ja.fit(0, start, rows, optax.lbfgs(), objective=ja.PseudoLikelihood(), steps=10).model
    >>> round(float(fitted.couplings[0]), 3)  # atanh(1/2)
    0.549
    """

    def settled(self, machine: Learner, rows: int) -> "PseudoLikelihood":
        _check(machine)
        return self

    def loss(self, machine: Learner, batch: Array) -> jax.Array:
        return loss_and_gradient(machine, Dense(batch), None)[0]

    def gradient(self, key: jax.Array, machine: Learner, batch: Array, chains: PyTree) -> tuple[Learner, None]:
        return loss_and_gradient(machine, Dense(batch), None)[1], None

    def score(self, key: jax.Array, machine: Learner, rows: Table) -> jax.Array:
        return -loss_and_gradient(machine, rows, None)[0]


def pseudo_likelihood(machine: Learner, data: Data) -> jax.Array:
    """For each row, the sum over outputs or sites of ln P(x_i | the rest of the row), [rows].

    It takes an Ising or a Potts model, a machine with no hidden units, or a binary RBM.

    >>> import jaxanneal as ja
    >>> ja.pseudo_likelihood(ja.ising(0.0, graph=[(0, 1)]), [[0, 1]]).round(3)
    Array([-1.386...], dtype=float32)
    """
    _check(machine)
    return _by_row(machine, as_rows(machine, data))


@bounded_jit()
def _by_row(machine: Learner, rows: Table) -> jax.Array:
    terms = _terms(machine)
    blocks = np.minimum(rows.blocks(terms.width), len(rows) - 1)
    losses = jax.lax.map(lambda block: terms.of(rows.take(block), jnp.ones(len(block)))[0], blocks)
    return -losses.ravel()[: len(rows)]


def loss_and_gradient(machine: Learner, rows: Table, weights: Array | None) -> tuple[jax.Array, Any]:
    """Of the mean over rows, or of their sum by `weights`."""

    def part(block: jax.Array, weights: jax.Array) -> PyTree:
        losses, *sums = terms.of(block, weights)
        return jnp.sum(weights * losses), sums

    terms = _terms(machine)
    loss, sums = rows.total(part, weights, terms.width)
    return loss, terms.shaped(*sums)


def _check(machine: Learner) -> None:
    if (
        isinstance(machine, Machine)
        and machine.hidden
        and (not isinstance(machine, RBM) or machine.deeper or machine.real_valued)
    ):
        raise ValueError(f"the pseudo-likelihood of {machine!r} has no closed form; train it by likelihood")


def _terms(machine: Learner) -> "_Seen | _Restricted":
    return _Restricted(machine) if isinstance(machine, RBM) else _Seen(machine)


class _Seen:
    """The gradient in a pair's table is r_i x_j' + x_i r_j', where r is the expected features less those seen."""

    def __init__(self, machine: Learner) -> None:
        self.machine, self.pairs = machine, Pairs(machine.model if isinstance(machine, Machine) else machine)
        self.width = self.pairs.width

    def of(self, block: jax.Array, weights: jax.Array) -> tuple[jax.Array, ...]:
        features, inputs = self.pairs.features(block), getattr(self.machine, "inputs", 0)
        losses, residuals = self.pairs.conditionals(features)
        residuals *= (weights[:, None] * (np.arange(self.pairs.size) >= inputs))[..., None]
        return losses[:, inputs:].sum(1), self.pairs.products(residuals, features), residuals.sum(0)

    def shaped(self, products: jax.Array, singles: jax.Array) -> Any:
        gradient = self.pairs.shaped(products, singles)
        if not isinstance(self.machine, Machine):
            return gradient
        return dataclasses.replace(self.machine, couplings=gradient.couplings, biases=gradient.biases)  # type: ignore[type-var]


class _Restricted:
    """The gradient is the moments of each row with one unit flipped, less its own, by the chance of that flip."""

    def __init__(self, machine: RBM) -> None:
        self.machine, self.width = machine, machine.couplings.size

    def of(self, block: jax.Array, weights: jax.Array) -> tuple[jax.Array, ...]:
        machine, spins = self.machine, block.astype(float)
        fields = machine.hidden_fields(spins)[:, None]
        flipped = fields - 2 * spins[..., None] * machine.couplings  # [rows, visible, hidden]
        gains = (
            jnp.sum(units.log_sum(flipped) - units.log_sum(fields), 2) - 2 * spins * machine.biases[: machine.outputs]
        )
        chances, means = weights[:, None] * jax.nn.sigmoid(gains), jnp.tanh(flipped)
        shifts = jnp.sum(chances[..., None] * (means - jnp.tanh(fields)), 1)
        pairs = matmul((spins - machine.centres).T, shifts) - 2 * jnp.sum((chances * spins)[..., None] * means, 0)
        return jax.nn.softplus(gains).sum(1), pairs, jnp.concatenate([-2 * jnp.sum(chances * spins, 0), shifts.sum(0)])

    def shaped(self, pairs: jax.Array, singles: jax.Array) -> RBM:
        return dataclasses.replace(self.machine, couplings=pairs, biases=singles, centres=jnp.zeros(len(pairs)))
