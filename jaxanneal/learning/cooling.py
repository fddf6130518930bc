"""Bringing the chains of a phase down to the machine's own temperature.

Chains that cooled alone would keep the shares that deep modes had at the temperature where they froze. So they carry
importance weights, and are resampled among the others of their pattern and island.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import PyTree
from jaxanneal.drivers.weights import choose_parents, effective_size, normalise
from jaxanneal.learning import enumeration
from jaxanneal.learning.base import Draws, Phase
from jaxanneal.sweeps import noise

_STAGES, _STAGE_LENGTH, _LEAST_SHARE = 6, 4, 0.8


class Cooled(NamedTuple):
    """Equally weighted chains at T = 1, [chains, P, k], and each island's estimate of ln Z, [islands, P].

    Chain c is on island c % islands.
    """

    states: jax.Array
    log_z: jax.Array


def cooling(hottest: float, sweeps: int, extra: int = 0) -> jax.Array:
    """Geometric down to T = 1, which holds for the last third of `sweeps` and `extra` more."""
    falling = np.geomspace(hottest, 1, 2 * sweeps // 3, endpoint=False)
    return jnp.asarray(np.r_[falling, np.ones(sweeps - len(falling) + extra)])


def cool_together(key: jax.Array, phase: Phase, states: jax.Array, hottest: float, sweeps: int, samples: int) -> Draws:
    """Draws after a few stages of cooling from `hottest`, which is enough for a step of a small machine."""
    stages = min(_STAGES, 2 * sweeps // 3)
    length = 2 * sweeps // 3 // stages
    states = _descend(key, phase, states, np.geomspace(1 / hottest, 1, stages * length + 1), length, 1).states
    rest = jnp.ones(sweeps - stages * length + samples - 1)
    return phase.gibbs(noise.sweep_key(key, np.array(stages)), states, rest, samples)


def cool_from_start(
    key: jax.Array, phase: Phase, chains: int, sweeps: int, islands: int = 1, hottest: float = 4
) -> Cooled:
    """Chains that began as independent units. 1/T is a power of the time, and T is `hottest` half way."""
    length = min(_STAGE_LENGTH, sweeps) if phase.weighs_each_sweep else 1
    betas = np.linspace(0, 1, sweeps // length * length + 1) ** np.log2(hottest)
    cooled = _descend(key, phase, phase.start(key, chains), betas, length, islands)
    return Cooled(cooled.states, cooled.log_z + phase.gain + phase.log_z_at_start())


def rough_log_z(key: jax.Array, phase: Phase, affordable: int) -> jax.Array:
    """Each pattern's ln Z: exact if that is `affordable`, and otherwise from a short cooling."""
    if enumeration.cost(phase) <= affordable or not phase.listed:
        return enumeration.log_z(phase)
    chains, sweeps = (128, 600) if len(phase.fields) == 1 else (8, 40)
    return cool_from_start(key, phase, chains, sweeps).log_z[0]


def resample(key: jax.Array, log_weights: jax.Array) -> jax.Array:
    """The parents [chains, columns] from systematic resampling down each column."""
    columns = jnp.arange(log_weights.shape[1], dtype=jnp.uint32)
    uniform = noise.independent(noise.uniform, key, columns)(jnp.uint32(0))
    return jax.vmap(choose_parents, (1, 0), 1)(jax.nn.softmax(log_weights, 0), uniform)


def _descend(key: jax.Array, phase: Phase, states: jax.Array, betas: np.ndarray, length: int, islands: int) -> Cooled:
    members, stages = len(states) // islands, (len(betas) - 1) // length
    columns = np.arange(islands * states.shape[1])

    def stage(carry: PyTree, step: PyTree) -> PyTree:
        (states, log_weights, log_z), (index, betas) = carry, step
        states, gain = phase.cool(noise.sweep_key(key, index), states, betas)
        log_weights += gain.reshape(members, -1)
        log_mean, shares = normalise(log_weights.T)
        due = (effective_size(shares) < _LEAST_SHARE * members) | (index == stages - 1)
        parents = jnp.where(due, resample(noise.sweep_key(key, ~index), log_weights), np.arange(members)[:, None])
        states = states.reshape(members, len(columns), -1)[parents, columns].reshape(states.shape)
        return (states, jnp.where(due, 0, log_weights - log_mean), log_z + log_mean), None

    steps = np.arange(stages), betas[length * np.arange(stages)[:, None] + np.arange(length + 1)]
    zeros = jnp.zeros((members, len(columns)), states.dtype)
    states, _, log_z = lax.scan(stage, (states, zeros, zeros[0]), steps)[0]
    return Cooled(states, log_z.reshape(islands, -1))
