"""The protocol between a machine and the statistics that estimate its moments."""

import abc
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal.core import noise
from jaxanneal.learning.phases import units


class Draws(NamedTuple):
    """The law of a phase's k free units, for each of P patterns.

    Attributes:
        draws: equally weighted states or means, [draws, P, k].
        covariance: for each coupling between free units, what the products of the draws leave out of its pair's
            moment, averaged over the patterns; or None for nothing.
        states: where the chains ended, [chains, P, k].
        variances: likewise, what the squares of the draws leave out for each real-valued unit, [k].
    """

    draws: jax.Array
    covariance: PyTree
    states: jax.Array
    variances: jax.Array | None = None


class Phase(abc.ABC):
    """A machine with its leading units clamped to each of P patterns. The other k units then form an Ising model.

    Attributes:
        fields: the biases of the free units plus the fields from the clamped ones, [P, k].
        gain: minus the energy among the clamped units, [P].
        known: None, or [P, k] with the value of each further unit that is held, and 0 elsewhere.
    """

    fields: jax.Array
    gain: jax.Array
    known: jax.Array | None
    weighs_each_sweep: ClassVar[bool] = False
    """Whether `cool` updates the weights at every sweep. If not, it holds one temperature through a stage."""

    @property
    @abc.abstractmethod
    def listed(self) -> Sequence[int]:
        """The units whose states must be enumerated. The others, unconnected among themselves, are summed out."""

    @abc.abstractmethod
    def listed_couplings(self) -> jax.Array:
        """The rows of W for the `listed` units, [listed, k]."""

    @abc.abstractmethod
    def per_coupling(self, pairs: jax.Array) -> PyTree:
        """The entries of [listed, k] that belong to couplings, as in `Draws.covariance`."""

    @abc.abstractmethod
    def energies(self, states: jax.Array) -> jax.Array:
        """The energies of chains [chains, P, k], without `gain`."""

    @abc.abstractmethod
    def gibbs(self, key: jax.Array, states: jax.Array, temperatures: jax.Array, kept: int) -> Draws:
        """Sweep chains [chains, P, k] once at each temperature, and draw them after each of the last `kept`."""

    @abc.abstractmethod
    def relax(self, means: jax.Array, temperatures: jax.Array, tap: bool, damping: float) -> Draws:
        """A mean-field sweep of means [chains, P, k] at each temperature."""

    @property
    def shared(self) -> bool:
        """Whether the patterns differ in `known` alone."""
        return False

    @property
    def variances(self) -> jax.Array | None:
        """The variance of each real-valued unit given the others, with 0 for spins, [k].

        None if all the units are spins.
        """
        return None

    def start(self, key: jax.Array, chains: int, means: jax.Array | None = None) -> jax.Array:
        """States [chains, P, k] with these `means`, or from the law at which cooling begins."""
        return round_at_random(jnp.zeros_like(self.fields) if means is None else means, self.uniform(key, chains))

    def uniform(self, key: jax.Array, chains: int) -> jax.Array:
        """Uniform noise [chains, P, k] for starts. It takes the highest streams, because the lowest move the chains."""
        patterns, size = self.fields.shape
        source = noise.independent(noise.uniform, key, ~jnp.arange(size, dtype=jnp.uint32))
        return source(jnp.arange(chains * patterns, dtype=jnp.uint32).reshape(chains, patterns)).astype(float)

    def log_z_at_start(self) -> jax.Array:
        """ln of the total weight of the law at which cooling begins, [P]."""
        return units.log_sum(jnp.zeros_like(self.fields)).sum(1)

    def cool(self, key: jax.Array, states: jax.Array, betas: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Take chains from the first of these inverse temperatures to the last, with a sweep for each step.

        Also returns what that adds to their log weights, [chains, P].
        """
        states = self.gibbs(key, states, jnp.full(len(betas) - 1, 1 / betas[0]), 1).states
        return states, (betas[0] - betas[-1]) * self.energies(states)

    def averages(self, key: jax.Array, states: jax.Array, sweeps: int, kept: int) -> jax.Array:
        """Each chain's means over the last `kept` of some sweeps at T = 1, [chains, P, k]."""
        return self.gibbs(key, states, jnp.ones(sweeps), kept).draws.reshape(kept, *states.shape).mean(0)

    def log_weights(self, states: jax.Array) -> jax.Array:
        """ln of the chains' probabilities up to a constant, [chains, P]. Some units may be summed out."""
        return -self.energies(states)

    def hold(self, values: jax.Array) -> jax.Array:
        """`values` [..., P, k] with the known units put in."""
        return values if self.known is None else jnp.where(self.known == 0, values, self.known)


def matmul(left: Array, right: Array) -> jax.Array:
    return jnp.matmul(left, right, precision="highest")


def round_at_random(means: jax.Array, uniform: jax.Array) -> jax.Array:
    """Spins with these means, given noise that is uniform between -1 and 1."""
    return jnp.where((means > uniform) | (means == 1), 1, -1).astype(means.dtype)
