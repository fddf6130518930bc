"""Reaching modes that no sweep can cross into, by drawing states near some anchors, such as rows of the data.

The draws come from a mixture whose probability is known. So a Metropolis-Hastings jump to one is exact, and their
importance weights estimate Z with no chain.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal.core import noise
from jaxanneal.drivers.resampling import draw_parents
from jaxanneal.drivers.weights import normalise
from jaxanneal.families.labels.kernel import draw_label
from jaxanneal.learning.conditionals.base import Conditional

if TYPE_CHECKING:
    from jaxtyping import Float

# An anchor's own law can be so sharp that it reaches nothing else. So the anchors take these in turn as the least
# mean number of labels that a draw changes.
_CHANGES = np.array([0.05, 0.05, 1, 2.5])
_NEVER = -1e3  # ln of the chance of a forbidden label; -inf would give NaN in a matmul
_PAIRS_AT_ONCE = 2**26  # of a state and an anchor, which bounds the memory
_FEWEST_DRAWS = 16  # that a state must expect, if it held all of Z, to count as covered by the mixture


class Mixture(NamedTuple):
    """An even mixture of laws of independent labels, one for each anchor."""

    log_chances: Float[jax.Array, "levels anchors d"]

    @staticmethod
    def near(conditional: Conditional, anchors: jax.Array) -> Mixture:
        """`anchors` are chains [anchors, 1, k]. They must not depend on the chains that will jump or be pooled."""
        gains = conditional.label_gains(anchors)
        levels, count, sites = gains.shape
        least = np.log(np.minimum(np.resize(_CHANGES, count) / (sites * (levels - 1)), 0.5))[:, None]
        softened = jnp.where(gains > -jnp.inf, jnp.maximum(gains - gains.max(0), least), _NEVER)
        return Mixture(softened - jnp.log(jnp.exp(softened).sum(0)))

    def draw(self, key: jax.Array, count: int) -> jax.Array:
        """Independent labels, [count, d]."""
        levels, anchors, sites = self.log_chances.shape
        source = noise.independent(noise.fraction, key, jnp.arange(sites + 1, dtype=jnp.uint32))
        fractions = source(jnp.arange(count, dtype=jnp.uint32))
        chosen = jnp.minimum((fractions[:, -1] * anchors).astype(jnp.int32), anchors - 1)
        chances = jnp.exp(self.log_chances)[:, chosen].reshape(levels, -1)
        return draw_label(chances, fractions[:, :-1].ravel()).reshape(count, sites)

    def log_ratios(self, conditional: Conditional, states: jax.Array) -> jax.Array:
        """For each chain, ln of its weight under the conditional over its probability in the mixture."""
        levels, anchors, _ = self.log_chances.shape

        def log_probability(labels: jax.Array) -> jax.Array:
            one_hot = jax.nn.one_hot(labels, levels, axis=-2, dtype=float)
            return normalise(jnp.einsum("...ld,lad->...a", one_hot, self.log_chances, precision="highest"))[0]

        labels = conditional.labels(states)
        if len(labels) * anchors <= _PAIRS_AT_ONCE:
            return conditional.log_weights(states)[:, 0] - log_probability(labels)
        in_blocks = lax.map(log_probability, labels, batch_size=_PAIRS_AT_ONCE // anchors)
        return conditional.log_weights(states)[:, 0] - in_blocks


def quenched(key: jax.Array, conditional: Conditional, count: int, sweeps: int) -> jax.Array:
    """Anchors in modes that may be far from the data. A quench reaches sharp modes more evenly than annealing does."""
    start_key, key = noise.split(key)
    return conditional.sweep(key, conditional.start(start_key, count), sweeps)


def with_draws(
    key: jax.Array, conditional: Conditional, mixture: Mixture, states: jax.Array, count: int
) -> tuple[jax.Array, jax.Array]:
    """`states` followed by `count` draws, and the `log_ratios` of them all."""
    states = jnp.concatenate([states, conditional.with_labels(mixture.draw(key, count))])
    return states, mixture.log_ratios(conditional, states)


def jump(key: jax.Array, conditional: Conditional, mixture: Mixture, states: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Offer each chain a draw from the mixture, by the rule of Metropolis and Hastings. Also returns which accepted."""
    count = len(states)
    both, log_ratios = with_draws(key, conditional, mixture, states, count)
    slack = noise.independent(noise.exponential, key, ~jnp.arange(count, dtype=jnp.uint32))(jnp.uint32(0))
    accepted = log_ratios[:count] - log_ratios[count:] < slack
    return jnp.where(accepted[:, None, None], both[count:], states), accepted


class Pool(NamedTuple):
    """Weighted chains joined with draws from a mixture. Each counts only in its own part of the state space.

    The draws count where the mixture covers the law well, so their weights are bounded. The chains count elsewhere.
    So Z is right if every mode is found by either.

    Attributes:
        states: the chains and then the draws, [all, 1, k]. Sweep them before use.
        log_weights: [all]. Their mean estimates Z, and so does the mean on each island.
        log_z_of_draws: the estimate from the draws alone.
    """

    states: jax.Array
    log_weights: jax.Array
    log_z_of_draws: jax.Array

    @staticmethod
    def of(states: jax.Array, log_ratios: jax.Array, log_weights: jax.Array) -> Pool:
        """From the result of `with_draws`, and the chains' own log weights, whose mean estimates Z."""
        chains = len(log_weights)
        draws = len(states) - chains
        log_z_of_draws = normalise(log_ratios[chains:])[0]
        log_z = jnp.maximum(log_z_of_draws, normalise(log_weights)[0])
        covered = log_ratios < log_z + np.log(draws / _FEWEST_DRAWS)
        of_chains = jnp.where(covered[:chains], -jnp.inf, log_weights + np.log(len(states) / chains))
        of_draws = jnp.where(covered[chains:], log_ratios[chains:] + np.log(len(states) / draws), -jnp.inf)
        return Pool(states, jnp.concatenate([of_chains, of_draws]), log_z_of_draws)

    def resampled(self, key: jax.Array, count: int, islands: int) -> tuple[jax.Array, jax.Array]:
        """`count` equally weighted chains, and each island's ln Z. Member m is on island m % islands."""
        log_z, shares = normalise(self.log_weights.reshape(-1, islands).T)
        parents = draw_parents(key, shares, count // islands).T * islands + np.arange(islands)
        return self.states[parents.ravel()], log_z
