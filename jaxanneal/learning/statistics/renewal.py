"""Renewed chains, for a free phase whose modes no sweep can cross.

The chains are annealed afresh every few steps, and reweighted in between as the parameters change. Annealing can miss
a narrow mode, and learning would then deepen that mode without end. Such modes lie at the data, so states near the
batch are pooled with the chains. Both sets are importance samples of one law, and each counts by its estimate of Z.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.control import when
from jaxanneal.drivers.resampling import draw_parents
from jaxanneal.drivers.weights import effective_size, normalise
from jaxanneal.learning.phases import units
from jaxanneal.learning.phases.base import Draws
from jaxanneal.learning.phases.layers import Layers
from jaxanneal.learning.statistics.cooling import cool_from_start
from jaxanneal.learning.statistics.moments import Sampled

PERIOD = 10  # the most steps between two annealings
_LEAST_SHARE = 0.4  # the effective share of the chains below which they are annealed sooner
_MOST_SEEDS = 256  # rows of a batch near which states are drawn; the cost grows as the square of this
# Chains count as stuck only if fresh ones are more probable by more than both of these.
_LEAST_GAP = 3.0  # in nats
_HARMLESS = 0.1  # as a share of the entropy of independent units


class Renewed(NamedTuple):
    """The chains that one step hands to the next.

    Attributes:
        states: [chains, 1, k].
        credit: each chain's log weight, less ln p of its state. Adding ln p under new parameters reweights it.
        age: the steps since they were annealed.
    """

    states: jax.Array
    credit: jax.Array
    age: jax.Array

    @staticmethod
    def due(chains: int, size: int) -> "Renewed":
        return Renewed(jnp.ones((chains, 1, size)), jnp.zeros((chains, 1)), jnp.int32(PERIOD))


def renew(
    key: jax.Array, statistics: Sampled, phase: Layers, chains: Renewed, seeds: jax.Array
) -> tuple[Draws, Renewed]:
    """The draws for one step, and the chains for the next.

    `seeds` are the batch's rows with their hidden means, [rows, k].
    """
    keys = jax.random.split(key, 3)
    count = len(chains.states)
    log_weights = chains.credit + phase.log_weights(chains.states)
    uneven = effective_size(normalise(log_weights[:, 0])[1]) < _LEAST_SHARE * count
    due = (chains.age >= PERIOD) | (uneven & (chains.age > 1))

    def anneal(*_: jax.Array) -> tuple[jax.Array, jax.Array]:
        states, log_z = cool_from_start(
            keys[0], phase, count, statistics.sweeps or 64, hottest=max(statistics.hottest, 2)
        )
        return states, jnp.broadcast_to(log_z, (count, 1))

    states, log_weights = when(due, anneal, chains.states, log_weights)
    pool, parents = _pooled(keys[1], phase, states, log_weights, seeds)
    samples = statistics.samples or 1
    moved = phase.gibbs(keys[2], pool, jnp.ones(samples), samples)
    draws = moved.draws.reshape(samples, *pool.shape)[:, parents]
    states = moved.states[:count]
    chains = Renewed(states, log_weights - phase.log_weights(states), jnp.where(due, 1, chains.age + 1))
    return Draws(jax.lax.collapse(draws, 0, 2), None, states), chains


def have_mixed(key: jax.Array, phase: Layers, states: jax.Array, seeds: jax.Array, sweeps: int) -> jax.Array:
    """Whether persistent chains [chains, 1, k] are as probable as fresh ones, from annealing and from near the data."""
    keys = jax.random.split(key)
    fresh, log_z = cool_from_start(keys[0], phase, 64, sweeps)
    pool, parents = _pooled(keys[1], phase, fresh, jnp.broadcast_to(log_z, (64, 1)), seeds)
    base = phase.split(phase.base)[0]
    entropy = jnp.sum(units.log_sum(base) - base * jnp.tanh(base))
    return are_alike(phase.log_weights(states), phase.log_weights(pool)[parents], _HARMLESS * entropy)


def are_alike(kept: jax.Array, fresh: jax.Array, harmless: jax.Array | float = 0) -> jax.Array:
    """Given ln p of two sets of states, whether the fresh ones are not clearly the more probable.

    The gap is about what stuck chains cost in log-likelihood.
    """
    spread = jnp.minimum(kept.std(), fresh.std()) + 4 * fresh.std() / np.sqrt(min(kept.size, 64))
    return fresh.mean() - kept.mean() < jnp.maximum(jnp.maximum(spread, harmless), _LEAST_GAP)


def _pooled(key: jax.Array, phase: Layers, states: jax.Array, log_weights: jax.Array, seeds: jax.Array) -> tuple:
    """`states` followed by states near some of the seeds, and the parents of a resampling of them all."""
    keys = jax.random.split(key, 3)
    if len(seeds) > _MOST_SEEDS:
        seeds = seeds[jax.random.randint(keys[0], (_MOST_SEEDS,), 0, len(seeds))]
    near, near_weights = phase.near(keys[1], seeds[:, None])
    log_weights = jnp.concatenate([each - np.log(len(each)) for each in (log_weights, near_weights)])
    return jnp.concatenate([states, near]), draw_parents(keys[2], jax.nn.softmax(log_weights.T))[0]
