"""Bringing the chains of a phase down to the machine's own temperature."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import PyTree
from jaxanneal.drivers.weights import choose_parents
from jaxanneal.learning.base import Draws, Phase
from jaxanneal.sweeps import noise

_STAGES = 6


def cooling(hottest: float, sweeps: int, extra: int = 0) -> jax.Array:
    """Geometric down to T = 1, which holds for the last third of `sweeps` and `extra` more."""
    falling = np.geomspace(hottest, 1, 2 * sweeps // 3, endpoint=False)
    return jnp.asarray(np.r_[falling, np.ones(sweeps - len(falling) + extra)])


def cool_together(key: jax.Array, phase: Phase, states: jax.Array, hottest: float, sweeps: int, samples: int) -> Draws:
    """Draws after cooling in stages, between which each pattern's chains are resampled by their importance weights.

    Chains that cooled alone would keep the shares that deep modes had at the temperature where they froze.
    """
    stages = min(_STAGES, 2 * sweeps // 3)
    length, temperatures = 2 * sweeps // 3 // stages, np.geomspace(hottest, 1, stages + 1)

    def stage(states: jax.Array, step: PyTree) -> tuple[jax.Array, None]:
        index, temperature, colder = step
        states = phase.gibbs(noise.sweep_key(key, index), states, jnp.full(length, temperature), 1).states
        return _resample(noise.sweep_key(key, ~index), states, -colder * phase.energies(states)), None

    states = lax.scan(stage, states, (np.arange(stages), temperatures[:-1], np.diff(1 / temperatures)))[0]
    return phase.gibbs(
        noise.sweep_key(key, np.array(stages)), states, jnp.ones(sweeps - stages * length + samples - 1), samples
    )


def _resample(key: jax.Array, states: jax.Array, log_weights: jax.Array) -> jax.Array:
    """Systematic resampling of [chains, P, k] along the chains."""
    patterns = jnp.arange(states.shape[1], dtype=jnp.uint32)
    uniform = noise.independent(noise.uniform, key, patterns)(jnp.uint32(0))
    parents = jax.vmap(choose_parents, (1, 0), 1)(jax.nn.softmax(log_weights, 0), uniform)
    return states[parents, patterns]
