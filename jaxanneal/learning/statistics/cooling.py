"""Schedules that bring the chains of a phase down to T = 1, by the drivers' resampled annealing."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal.core import noise
from jaxanneal.drivers.resampling import Annealed, anneal_populations
from jaxanneal.learning.phases.base import Draws, Phase
from jaxanneal.learning.statistics import enumeration

_STAGES = 6  # chances to resample in a short cooling
_STAGE_LENGTH = 4  # sweeps between two chances to resample in a long cooling, if the phase weighs each sweep


def cooling(hottest: float, sweeps: int, extra: int = 0) -> jax.Array:
    """Temperatures that fall geometrically to 1, and stay there for the last third of `sweeps` and `extra` more."""
    falling = np.geomspace(hottest, 1, 2 * sweeps // 3, endpoint=False)
    return jnp.asarray(np.r_[falling, np.ones(sweeps - len(falling) + extra)])


def cool_together(key: jax.Array, phase: Phase, states: jax.Array, hottest: float, sweeps: int, samples: int) -> Draws:
    """Draws after a few stages of cooling from `hottest`. That is enough for one training step of a small machine."""
    stages = min(_STAGES, 2 * sweeps // 3)
    length = 2 * sweeps // 3 // stages
    betas = np.geomspace(1 / hottest, 1, stages * length + 1)
    states = anneal_populations(key, phase.cool, states, betas, length, populations=len(phase.fields)).states
    at_one = jnp.ones(sweeps - stages * length + samples - 1)
    return phase.gibbs(noise.sweep_key(key, np.array(stages)), states, at_one, samples)


def cool_from_start(
    key: jax.Array, phase: Phase, chains: int, sweeps: int, islands: int = 1, hottest: float = 4
) -> Annealed:
    """Anneal from independent units to T = 1. The inverse temperature is a power of time, and 1/`hottest` half way.

    Each pattern has `islands` separate populations, and chain c is on island c % islands. Returns the chains,
    [chains, P, k], and each island's estimate of ln Z, [islands, P].
    """
    length = min(_STAGE_LENGTH, sweeps) if phase.weighs_each_sweep else 1
    betas = np.linspace(0, 1, sweeps // length * length + 1) ** np.log2(hottest)
    populations = islands * len(phase.fields)
    states, growth = anneal_populations(key, phase.cool, phase.start(key, chains), betas, length, populations)
    return Annealed(states, growth.reshape(islands, -1) + phase.gain + phase.log_z_at_start())


def rough_log_z(key: jax.Array, phase: Phase, affordable: int) -> jax.Array:
    """Each pattern's ln Z: exact if that takes up to `affordable` terms, and otherwise from a short cooling."""
    if enumeration.cost(phase) <= affordable or not phase.listed:
        return enumeration.log_z(phase)
    if len(phase.fields) == 1:
        return cool_from_start(key, phase, chains=128, sweeps=600).log_z[0]
    return cool_from_start(key, phase, chains=8, sweeps=40).log_z[0]
