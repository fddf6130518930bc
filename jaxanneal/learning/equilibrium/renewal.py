"""Renewed chains, which stay in equilibrium while training grows modes that no sweep can cross.

At each step, every chain is offered a jump to a state near a row of the batch, so no mode of the data is lost. A false
mode can also grow far from the data. A few scouts are annealed afresh over and over to find it, and jumps lead to
where they ended too. All jumps are exact, so a scout that ends in an unlikely place biases nothing.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.control import seldom
from jaxanneal.core import noise
from jaxanneal.learning.conditionals.base import Conditional
from jaxanneal.learning.equilibrium.annealing import anneal, by_chain
from jaxanneal.learning.equilibrium.jumps import Mixture, Pool, jump, with_draws
from jaxanneal.learning.statistics import Sampled

MOST_ANCHORS = 256  # rows of a batch that jumps lead to
_EAGER = 4  # steps without a jump, after which jumps are offered less often
_WHILE_IDLE = 16  # steps between those offers
_SCOUTS = 32
_SCOUT_SWEEPS = 2  # in a step
_ANNEALING = 32  # sweeps of a scout, by default
_COOLING = 0.7  # the share of them that are above T = 1
_LEAST_GAP = 3.0  # nats by which fresh chains must be more probable for persistent ones to count as stuck


class Renewed(NamedTuple):
    """What one step hands to the next.

    Attributes:
        states: the chains, [chains, 1, k].
        scouts: chains that are being annealed.
        found: where the last scouts ended.
        age: the moves that the scouts have made since they set out.
        idle: the steps since a chain last jumped.
    """

    states: jax.Array
    scouts: jax.Array
    found: jax.Array
    age: jax.Array
    idle: jax.Array

    @staticmethod
    def at(conditional: Conditional, anchors: jax.Array, chains: int) -> "Renewed":
        states = conditional.with_labels(conditional.labels(anchors))
        scouts = states[np.arange(_SCOUTS) % len(states)]
        return Renewed(states[np.arange(chains) * len(states) // chains], scouts, scouts, jnp.int32(0), jnp.int32(0))


def renew(
    key: jax.Array, statistics: Sampled, conditional: Conditional, chains: Renewed, anchors: jax.Array
) -> Renewed:
    """Offer the jumps, which are rarely offered while none is accepted. The caller then sweeps the chains."""
    is_due = (chains.idle < _EAGER) | (chains.idle % _WHILE_IDLE == 0)
    chains = chains._replace(idle=chains.idle + 1)
    return seldom(is_due, lambda chains: (_offer_jumps(key, statistics, conditional, chains, anchors),), chains)[0]


def _offer_jumps(
    key: jax.Array, statistics: Sampled, conditional: Conditional, chains: Renewed, anchors: jax.Array
) -> Renewed:
    scouts_key, jump_key = noise.split(key)
    period = -(-(statistics.sweeps or _ANNEALING) // _SCOUT_SWEEPS)
    made = jnp.maximum(_SCOUT_SWEEPS * chains.age + np.arange(-1, _SCOUT_SWEEPS), 0)
    betas = jnp.minimum(made / (_COOLING * _SCOUT_SWEEPS * period), 1) ** math.log2(max(statistics.hottest, 2))
    scouts = conditional.cool(scouts_key, chains.scouts, betas)[0]
    age = (chains.age + 1) % period
    found = jnp.where(age == 0, scouts, chains.found)

    mixture = Mixture.near(conditional, jnp.concatenate([anchors, found]))
    states, accepted = jump(jump_key, conditional, mixture, chains.states)
    return Renewed(states, scouts, found, age, jnp.where(accepted.any(), 0, chains.idle))


def have_mixed(
    key: jax.Array, conditional: Conditional, states: jax.Array, anchors: jax.Array, sweeps: int, harmless: float
) -> jax.Array:
    """Whether persistent chains are as probable as fresh ones, from annealing and from near the data.

    The gap in their mean log weights is about what stuck chains cost in log-likelihood.
    One below `harmless` is ignored.
    """
    keys = noise.split(key, 3)
    annealed = anneal(keys[0], conditional, 64, sweeps, islands=1)
    drawn = with_draws(keys[1], conditional, Mixture.near(conditional, anchors), annealed.states, 1024)
    fresh = conditional.log_weights(Pool.of(*drawn, by_chain(annealed)[:, 0]).resampled(keys[2], 64, 1)[0])
    kept = conditional.log_weights(states)
    spread = jnp.minimum(kept.std(), fresh.std()) + 4 * fresh.std() / np.sqrt(min(kept.size, 64))
    return fresh.mean() - kept.mean() < jnp.maximum(spread, max(harmless, _LEAST_GAP))
