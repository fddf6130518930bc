"""The moments of a machine's conditional, by the statistics that were chosen."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal.core import noise
from jaxanneal.drivers.resampling import anneal_populations
from jaxanneal.learning.conditionals import enumeration
from jaxanneal.learning.conditionals.base import Draws
from jaxanneal.learning.conditionals.spins import Spins, cooling
from jaxanneal.learning.equilibrium.annealing import anneal
from jaxanneal.learning.statistics import Exact, MeanField, Statistics

_STAGES = 6  # chances to resample in a short cooling


def estimate(key: jax.Array, statistics: Statistics, spins: Spins, start: jax.Array | None = None) -> Draws:
    """The moments, by annealing or from the states or means `start`, [any, P, k]."""
    if not spins.listed:  # unconnected units need no approximation
        means = spins.hold(jnp.tanh(spins.fields))[None]
        return Draws(means, None, means)
    if isinstance(statistics, Exact):
        return enumeration.moments(spins)

    annealed = start is None
    chains = statistics.count_chains(spins.shape[0], annealed)
    start = None if start is None else start[np.arange(chains) % len(start)]
    if isinstance(statistics, MeanField):
        return spins.mean_field(key, statistics, start)
    hottest = statistics.hottest if annealed else 1
    sweeps = statistics.sweeps or (40 if annealed else 1)
    samples = statistics.samples or (20 if annealed else 1)
    if hottest == 1 or min(chains, sweeps) == 1:
        states = start if start is not None and statistics.start == "persistent" else spins.start(key, chains, start)
        return spins.gibbs(key, states, cooling(hottest, sweeps, samples - 1), samples)
    if not spins.weighs_each_sweep:
        return _cool_in_stages(key, spins, spins.start(key, chains), hottest, sweeps, samples)
    cooling_key, key = noise.split(key)
    states = anneal(cooling_key, spins, chains, sweeps - 1, 1, hottest).states
    return spins.gibbs(key, states, jnp.ones(samples), samples)


def _cool_in_stages(
    key: jax.Array, spins: Spins, states: jax.Array, hottest: float, sweeps: int, samples: int
) -> Draws:
    """Draws after a few stages of cooling from `hottest`. That is enough for one training step of a small machine."""
    stages = min(_STAGES, 2 * sweeps // 3)
    length = 2 * sweeps // 3 // stages
    annealed = anneal_populations(
        key, spins.cool, states, lambda time: hottest ** (time - 1), stages, length, populations=spins.shape[0]
    )
    at_one = jnp.ones(sweeps - stages * length + samples - 1)
    return spins.gibbs(noise.sweep_key(key, np.array(stages)), annealed.states, at_one, samples)
