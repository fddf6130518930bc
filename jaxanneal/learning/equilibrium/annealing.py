"""Annealing the chains of a conditional with importance weights, on the drivers' resampling loop."""

import math

import jax
import jax.numpy as jnp

from jaxanneal._runtime.arrays import Array
from jaxanneal.core import noise
from jaxanneal.drivers.resampling import Annealed, anneal_populations
from jaxanneal.learning.conditionals.base import Conditional

ISLANDS = 4  # separate populations, whose disagreement gives a standard error
_RESAMPLED_STAGE = 4  # sweeps between two chances to resample
_PLAIN_STAGE = 16  # sweeps in a stage of chains that are never resampled


def anneal(
    key: jax.Array, conditional: Conditional, chains: int, sweeps: Array | int, islands: int, hottest: float = 0
) -> Annealed:
    """Anneal from the conditional's start to T = 1. The inverse temperature is a power of time.

    Returns the chains, [chains, P, k], and each island's estimate of ln Z, [islands, P].

    Args:
        sweeps: it may be traced, if it is at least a stage.
        islands: the separate populations of each pattern. Chain c is on island c % islands, and is resampled only
            there. So with an island for each chain, this is annealed importance sampling.
        hottest: the temperature half way. By default the conditional's own.
    """
    length = (_PLAIN_STAGE if islands == chains else _RESAMPLED_STAGE) if conditional.weighs_each_sweep else 1
    length = min(length, sweeps) if isinstance(sweeps, int) else length
    power = math.log2(hottest or conditional.hottest)
    start_key, key = noise.split(key)
    states, growth = anneal_populations(
        key,
        conditional.cool,
        conditional.start(start_key, chains),
        lambda time: time**power,
        stages=sweeps // length,
        stage_length=length,
        populations=islands * conditional.shape[0],
    )
    return Annealed(states, growth.reshape(islands, -1) + conditional.log_z_at_start())


def by_chain(annealed: Annealed) -> jax.Array:
    """Each chain's own log weight, [chains, P], which is the ln Z of its island."""
    return jnp.tile(annealed.log_z, (len(annealed.states) // len(annealed.log_z), 1))
