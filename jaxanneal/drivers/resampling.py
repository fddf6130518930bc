"""Resampled annealing: replicas carry importance weights as they cool, and are redrawn when the weights grow uneven.

Replicas that cooled alone would keep the shares that the modes had at the temperature where they froze.
`population_anneal` resamples one population across the devices, between the stages of the drivers' loop.
`anneal_populations` runs many small populations inside one compiled program, as learning needs.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal.core import noise
from jaxanneal.drivers.replicas import Collective
from jaxanneal.drivers.weights import Sum, choose_parents, effective_size, normalise
from jaxanneal.kernels import State

if TYPE_CHECKING:
    from jaxtyping import Float, Integer

_SMALL_RESAMPLE_BELOW = 0.8  # the effective share of a small population below which it is resampled

Cool = Callable[[jax.Array, jax.Array, jax.Array], tuple[jax.Array, jax.Array]]
"""`cool(key, states, betas)` takes replicas from the first inverse temperature to the last, with a sweep for each step.

It returns their new states, and what the cooling adds to their log weights.
"""


class Annealed(NamedTuple):
    """Equally weighted `states` at the last temperature, and each population's estimate of the growth in ln Z."""

    states: jax.Array
    log_z: jax.Array


def is_uneven(shares: jax.Array, least: float) -> jax.Array:
    """Whether the effective size of each population [..., members] is below the share `least` of its members."""
    return effective_size(shares) < least * shares.shape[-1]


def draw_parents(key: jax.Array, shares: jax.Array, count: int | None = None) -> jax.Array:
    """Parents by systematic resampling, within each of some populations [populations, members].

    Each population has `count` children, or as many as it has members.
    """
    uniform = noise.independent(noise.uniform, key, jnp.arange(len(shares), dtype=jnp.uint32))(jnp.uint32(0))
    return jax.vmap(functools.partial(choose_parents, count=count))(shares, uniform)


def anneal_populations(
    key: jax.Array,
    cool: Cool,
    states: jax.Array,
    schedule: Callable[[jax.Array], jax.Array],
    stages: Array | int,
    stage_length: int,
    populations: int,
) -> Annealed:
    """Anneal independent populations side by side, and resample each between stages if its weights are uneven.

    Args:
        states: [..., size]. Flattened to rows, row r belongs to population r % populations.
        schedule: the inverse temperature as a function of time, which goes from 0 to 1.
        stages: how many there are, which may be traced.
        stage_length: the sweeps in a stage.
    """
    members = math.prod(states.shape[:-1]) // populations

    def stage(index: jax.Array, carry: PyTree) -> PyTree:
        states, log_weights, log_z = carry
        betas = schedule((stage_length * index + np.arange(stage_length + 1)) / (stage_length * stages))
        states, gain = cool(noise.sweep_key(key, index), states, betas)
        log_weights += gain.reshape(members, populations)
        if members == 1:
            return states, jnp.zeros_like(log_weights), log_z.add(log_weights[0])
        growth, shares = normalise(log_weights.T)
        due = is_uneven(shares, _SMALL_RESAMPLE_BELOW) | (index == stages - 1)
        parents = jnp.where(due, draw_parents(noise.sweep_key(key, ~index), shares).T, np.arange(members)[:, None])
        states = states.reshape(members, populations, -1)[parents, np.arange(populations)].reshape(states.shape)
        return states, jnp.where(due, 0, log_weights - growth), log_z.add(growth)

    zeros = jnp.zeros((members, populations))
    states, _, log_z = lax.fori_loop(0, stages, stage, (states, zeros, Sum(zeros[0], zeros[0])))
    return Annealed(states, log_z.total)


class Population(NamedTuple):
    """The weights and the ancestry of all the replicas. Every device holds it whole."""

    log_weights: Float[jax.Array, " replicas"]  # since the last resampling, less their mean
    family: Integer[jax.Array, " replicas"]  # the first replica from which each descends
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
    parents = draw_parents(key, shares[None])[0]
    own = parents[jnp.minimum(state.stream, count - 1)]
    family = population.family[parents]
    position, energy, data = jax.tree.map(
        lambda leaf: _in_rows(collective.gather(_in_rows(leaf))[..., own]), (state.position, state.energy, state.data)
    )
    rounding = jnp.sum((_by_family(family, 1 / count) - _by_family(population.family, shares)) ** 2)
    renewed = population._replace(log_weights=jnp.zeros(count), family=family, rounding=population.rounding + rounding)
    return state.replace(position=position, energy=energy, data=data), renewed


def _in_rows(leaf: jax.Array) -> jax.Array:
    """`leaf`, held in row-major order. Otherwise XLA stores states by replica, and transposes them at every stage."""
    return jax.lax.optimization_barrier(leaf.ravel()).reshape(leaf.shape)


def _by_family(family: jax.Array, amounts: Array | float) -> jax.Array:
    """The sums of shares of 1, in fixed point: a GPU adds floats in an order that changes from run to run."""
    ticks = jnp.round(jnp.asarray(amounts, float) * 2.0**31).astype(jnp.uint32)
    return jnp.zeros(len(family), jnp.uint32).at[family].add(ticks) * 2.0**-31
