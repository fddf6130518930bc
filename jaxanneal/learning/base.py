"""The protocol between machines and the statistics that estimate their moments."""

import abc
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from jaxanneal._arrays import Array
from jaxanneal.models.ising import Ising


class Draws(NamedTuple):
    """The law of a phase's k free units, for each of P patterns.

    Attributes:
        draws: equally weighted states or means, [draws, P, k].
        covariance: for each coupling between free units, what the products of the draws leave out of its pair's
            moment, averaged over the patterns; or None for nothing.
        states: where the chains ended, [chains, P, k].
    """

    draws: jax.Array
    covariance: jax.Array | None
    states: jax.Array


Estimate = Draws


class Phase(abc.ABC):
    """A machine with its leading units clamped to each of P patterns. What is left is an Ising model of k units.

    Attributes:
        fields: the biases of the free units plus the pull of the clamped ones, [P, k].
        gain: minus the energy among the clamped units, [P].
        known: None, or [P, k] with -1 or +1 where a further unit is held and 0 elsewhere.
    """

    fields: jax.Array
    gain: jax.Array
    known: jax.Array | None

    @property
    @abc.abstractmethod
    def listed(self) -> range:
        """The units whose states must be enumerated. The others, unconnected among themselves, are summed out."""

    @abc.abstractmethod
    def listed_couplings(self) -> jax.Array:
        """The rows of W for the `listed` units, [listed, k]."""

    @abc.abstractmethod
    def per_coupling(self, pairs: jax.Array) -> jax.Array:
        """The entries of [listed, k] that belong to couplings, as in `Draws.covariance`."""

    @abc.abstractmethod
    def energies(self, states: jax.Array) -> jax.Array:
        """Of chains [chains, P, k], apart from `gain`."""

    @abc.abstractmethod
    def gibbs(self, key: jax.Array, states: jax.Array, temperatures: jax.Array, kept: int) -> Draws:
        """Sweep chains [chains, P, k] once at each temperature, and draw them after each of the last `kept`."""

    @abc.abstractmethod
    def relax(self, means: jax.Array, temperatures: jax.Array, tap: bool, damping: float) -> Draws:
        """A mean-field sweep of means [chains, P, k] at each temperature."""

    def hold(self, values: jax.Array) -> jax.Array:
        """`values` [..., P, k] with the known units put in."""
        return values if self.known is None else jnp.where(self.known == 0, values, self.known)


class Machine(abc.ABC):
    """What the trainer needs of a machine: a pytree of parameters, with counts of its three kinds of unit."""

    couplings: Array
    biases: Array
    inputs: int
    outputs: int
    hidden: int

    @property
    @abc.abstractmethod
    def model(self) -> Ising:
        """The machine as an Ising model, for `sample`, `anneal` and the other drivers."""

    @property
    @abc.abstractmethod
    def learning_rate(self) -> float:
        """A rate that suits Adam on a machine of this shape."""

    @abc.abstractmethod
    def phase(self, clamped: jax.Array, known: jax.Array | None = None) -> Phase:
        """The machine with its inputs, or its inputs and outputs, clamped to each row of `clamped`."""

    @abc.abstractmethod
    def contrast(self, visible: jax.Array, free: Draws, clamped: Draws) -> Self:
        """Free minus clamped moments on a batch of inputs and outputs, in the shape of the parameters."""


def check_machine(machine: Any) -> None:
    if not isinstance(machine, Machine):
        hint = "; pass its .machine" if hasattr(machine, "machine") else ""
        raise TypeError(f"expected a machine from boltzmann_machine or rbm, not {type(machine).__name__}{hint}")
    if machine.biases.ndim != 1:
        raise ValueError("this is a batch of machines; map over it with jax.vmap, or pick one with jax.tree.map")


def matmul(left: Array, right: Array) -> jax.Array:
    return jnp.matmul(left, right, precision="highest")


def round_at_random(means: jax.Array, uniform: jax.Array) -> jax.Array:
    """Spins with these means, given noise that is uniform between -1 and 1."""
    return jnp.where((means > uniform) | (means == 1), 1, -1).astype(means.dtype)
