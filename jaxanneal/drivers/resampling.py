"""A weighted population, its resampling, and the families from which the error of ln Z is estimated."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxanneal._arrays import Array
from jaxanneal.drivers.replicas import Meeting
from jaxanneal.drivers.weights import Sum, choose_parents, normalise
from jaxanneal.kernels import State
from jaxanneal.sweeps import noise


class Population(NamedTuple):
    """The first two are spread over the devices. Every device holds the rest whole."""

    state: State
    best: State
    log_weights: jax.Array  # since the last resampling, less their mean
    family: jax.Array  # the first replica from which each descends
    log_z: Sum  # without the offset
    coldness: jax.Array
    rounding: jax.Array  # the part of the families' scatter that resampling made, which is no error in ln Z

    def families(self) -> jax.Array:
        return jnp.count_nonzero(_by_family(self.family, 1))

    def stderr(self) -> jax.Array:
        """Of ln Z, treating the families as independent."""
        sizes = _by_family(self.family, normalise(self.log_weights)[1])
        return jnp.sqrt(jnp.maximum(jnp.sum((sizes - 1 / len(sizes)) ** 2) - self.rounding, 0))


def resample(meeting: Meeting, key: jax.Array, shares: jax.Array, population: Population) -> Population:
    """The population drawn again by its `shares`, and so with even weights."""
    count = meeting.replicas
    parents = choose_parents(shares, noise.independent(noise.uniform, key, jnp.zeros(1, jnp.uint32))(jnp.uint32(0)))
    state, own = population.state, parents[jnp.minimum(population.state.stream, count - 1)]
    position, energy = jax.tree.map(lambda leaf: meeting.gather(leaf)[..., own], (state.position, state.energy))
    family = population.family[parents]
    rounding = jnp.sum((_by_family(family, 1 / count) - _by_family(population.family, shares)) ** 2)
    return population._replace(
        state=dataclasses.replace(state, position=position, energy=energy),
        log_weights=jnp.zeros(count),
        family=family,
        rounding=population.rounding + rounding,
    )


def _by_family(family: jax.Array, amounts: Array | float) -> jax.Array:
    return jnp.zeros(len(family)).at[family].add(amounts)
