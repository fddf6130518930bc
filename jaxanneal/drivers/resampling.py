"""A weighted population, its resampling, and the families from which the error of ln Z is estimated."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxanneal._arrays import Array
from jaxanneal.drivers.replicas import Collective
from jaxanneal.drivers.weights import Sum, choose_parents, normalise
from jaxanneal.kernels import State
from jaxanneal.sweeps import noise


class Population(NamedTuple):
    """The weights and the ancestry of all the replicas. Every device holds it whole."""

    log_weights: jax.Array  # since the last resampling, less their mean
    family: jax.Array  # the first replica from which each descends
    log_z: Sum  # without the offset
    beta: jax.Array  # 1/T of the last sweep
    rounding: jax.Array  # the part of the families' scatter that resampling made, which is no error in ln Z

    def families(self) -> jax.Array:
        return jnp.count_nonzero(_by_family(self.family, 1 / len(self.family)))

    def stderr(self) -> jax.Array:
        """Of ln Z, treating the families as independent."""
        sizes = _by_family(self.family, normalise(self.log_weights)[1])
        return jnp.sqrt(jnp.maximum(jnp.sum((sizes - 1 / len(sizes)) ** 2) - self.rounding, 0))


def resample(
    collective: Collective, key: jax.Array, shares: jax.Array, state: State, population: Population
) -> tuple[State, Population]:
    """One device's replicas drawn again by the `shares` of all, and so with even weights."""
    count = collective.replicas
    parents = choose_parents(shares, noise.independent(noise.uniform, key, jnp.zeros(1, jnp.uint32))(jnp.uint32(0)))
    own, family = parents[jnp.minimum(state.stream, count - 1)], population.family[parents]
    position, energy, data = jax.tree.map(
        lambda leaf: _in_rows(collective.gather(_in_rows(leaf))[..., own]), (state.position, state.energy, state.data)
    )
    rounding = jnp.sum((_by_family(family, 1 / count) - _by_family(population.family, shares)) ** 2)
    renewed = population._replace(log_weights=jnp.zeros(count), family=family, rounding=population.rounding + rounding)
    return state.replace(position=position, energy=energy, data=data), renewed


def _in_rows(leaf: jax.Array) -> jax.Array:
    """Or XLA would store the states by replica, and transpose them at every stage that does not resample too."""
    return jax.lax.optimization_barrier(leaf.ravel()).reshape(leaf.shape)


def _by_family(family: jax.Array, amounts: Array | float) -> jax.Array:
    """The sums of shares of 1, in fixed point: a GPU adds floats in an order that changes from run to run."""
    ticks = jnp.round(jnp.asarray(amounts, float) * 2.0**31).astype(jnp.uint32)
    return jnp.zeros(len(family), jnp.uint32).at[family].add(ticks) * 2.0**-31
