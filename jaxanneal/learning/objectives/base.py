"""The protocol of the losses that training lowers."""

import abc
import functools
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal.learning.tables import Table


class Objective(abc.ABC):
    """A loss with an explicit gradient. A subclass is a frozen dataclass with a `loss` and a `gradient`.

    Both get a batch of checked rows: spins for binary units, with any inputs first; real numbers; or a model's states.
    The other members are `settled`, `start`, `has_loss`, `exact_gradient`, `score` and `mixed`, which have defaults.

    >>> import dataclasses, jax, optax, jaxanneal as ja
    >>> @dataclasses.dataclass(frozen=True)
    ... class MatchMeans(ja.learning.Objective):
    ...     def loss(self, machine, batch):
    ...         return ((jax.numpy.tanh(machine.biases) - batch.mean(0)) ** 2).sum()
    ...
    ...     def gradient(self, key, machine, batch, chains):
    ...         return jax.grad(self.loss)(machine, batch), chains
    >>> coin = ja.boltzmann_machine(0, outputs=1, hidden=0, scale=0)
    >>> result = ja.fit(0, coin, [1, 1, 1, 0], optax.sgd(0.5), objective=MatchMeans(), steps=50)
    >>> round(float(result.machine.biases[0]), 2)  # atanh(1/2)
    0.55
    """

    follows_likelihood: ClassVar[bool] = False
    """Whether `fit` estimates the log-likelihood at each record, and judges the run by it."""

    @abc.abstractmethod
    def loss(self, machine: Any, batch: Array) -> jax.Array:
        """The mean over the rows."""

    @abc.abstractmethod
    def gradient(self, key: jax.Array, machine: Any, batch: Array, chains: PyTree) -> tuple[PyTree, PyTree]:
        """The gradient of `loss` or an estimate of it, shaped like `machine`, and the `chains` for the next step."""

    def settled(self, machine: Any, rows: int) -> "Objective":
        """This objective with every default chosen for this machine and size of batch.

        It refuses a machine that it cannot train.
        """
        return self

    def start(self, machine: Any, batch: Array) -> PyTree:
        """The first `chains`: whatever one step hands to the next."""
        return None

    @property
    def persistent(self) -> bool:
        """Whether the chains never start afresh."""
        return False

    def has_loss(self, machine: Any, rows: int) -> bool:
        """Whether `loss` is cheap enough to give an optimiser at each step."""
        return True

    def exact_gradient(self, machine: Any, batch: Array) -> PyTree:
        """The gradient of `loss` itself, which a line search needs."""
        return self.gradient(jax.random.key(0), machine, batch, None)[0]

    def score(self, key: jax.Array, machine: Any, rows: Table) -> jax.Array:
        """How good the machine is on held-out rows. Higher is better."""
        return -self.loss(machine, rows.whole())

    def mixed(self, key: jax.Array, machine: Any, batch: Array, chains: PyTree, steps: int) -> jax.Array | None:
        """Whether the chains follow the machine's law after a run of `steps`, or None if that was not checked."""
        return None


def loss_function(objective: Objective, batch: Array) -> Callable[[Any], jax.Array]:
    """The loss on one batch, for a line search, which differentiates it and gets the explicit gradient."""

    @jax.custom_jvp
    def loss(machine: Any, batch: Array) -> jax.Array:
        return objective.loss(machine, batch)

    @loss.defjvp
    def slope(at: PyTree, change: PyTree) -> tuple[jax.Array, jax.Array]:
        products = jax.tree.map(lambda a, b: jnp.sum(a * b), objective.exact_gradient(*at), change[0])
        return objective.loss(*at), functools.reduce(jnp.add, jax.tree.leaves(products))

    return lambda machine: loss(machine, batch)
