"""Pseudo-likelihood: the sum over visible units of ln P(x_i | the rest), which needs no sampling."""

import dataclasses
from typing import Any

import jax

from jaxanneal._runtime.arrays import Array, Data, PyTree, also_named
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal.learning.machines.base import Learner, as_rows, as_trainable
from jaxanneal.learning.objectives.base import Objective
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
        jax.eval_shape(lambda machine: as_trainable(machine).site_laws().width, machine)  # refuses if there are none
        return self

    def loss(self, machine: Learner, batch: Array) -> jax.Array:
        return loss_and_gradient(machine, Dense(batch), None)[0]

    def gradient(self, key: jax.Array, machine: Learner, batch: Array, chains: PyTree) -> tuple[Learner, None]:
        return loss_and_gradient(machine, Dense(batch), None)[1], None

    def score(self, key: jax.Array, machine: Learner, rows: Table) -> jax.Array:
        return -loss_and_gradient(machine, rows, None)[0]


@also_named(model="machine")
def pseudo_likelihood(machine: Learner, data: Data) -> jax.Array:
    """For each row, the sum over outputs or sites of ln P(x_i | the rest of the row), [rows].

    It takes an Ising or a Potts model, a machine with no hidden units, or a binary RBM.

    >>> import jaxanneal as ja
    >>> ja.pseudo_likelihood(ja.ising(0.0, graph=[(0, 1)]), [[0, 1]]).round(3)
    Array([-1.386...], dtype=float32)
    """
    return _by_row(machine, as_rows(machine, data))


@bounded_jit()
def _by_row(machine: Learner, rows: Table) -> jax.Array:
    return -as_trainable(machine).site_laws().by_row(rows)


def loss_and_gradient(machine: Learner, rows: Table, weights: Array | None) -> tuple[jax.Array, Any]:
    """Minus the mean pseudo-likelihood of the rows, or minus their sum by `weights`, and its gradient."""
    return as_trainable(machine).site_laws().loss_and_gradient(rows, weights)
