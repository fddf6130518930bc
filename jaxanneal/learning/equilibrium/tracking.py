"""Following ln Z as the parameters move, with a second estimate to check it.

One population is annealed from the parameters of the last record to the present ones. It is precise, but loses a mode
that grows where it has no chain. Another is annealed afresh from the start of the path. It is rough, but has no past.
Both are pooled with draws near the data and near quenched states.

An estimate of ln Z misses what its chains miss, so it errs on the low side.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal.core import noise
from jaxanneal.drivers.resampling import Annealed, anneal_populations
from jaxanneal.drivers.weights import normalise
from jaxanneal.learning.conditionals.base import Conditional
from jaxanneal.learning.equilibrium.annealing import ISLANDS, anneal, by_chain
from jaxanneal.learning.equilibrium.jumps import Mixture, Pool, quenched, with_draws

_CHAINS = 64
_SCOUTED_UNITS = 2**18  # in all the scouts that look for false modes
_QUENCH = 8  # their sweeps
_FEWEST_SWEEPS = 32
_AGREEMENT = 0.5  # nats by which the two estimates may always differ


class Track(NamedTuple):
    """A population in equilibrium with `machine`, and each island's ln Z, which is -inf before the first record."""

    machine: Any
    states: jax.Array
    log_z: jax.Array

    @staticmethod
    def blank(machine: Any, free: Conditional) -> "Track":
        states = jax.eval_shape(lambda: free.start(jax.random.key(0), _CHAINS))
        return Track(machine, jnp.zeros(states.shape, states.dtype), jnp.full(ISLANDS, -jnp.inf))


class LogZ(NamedTuple):
    """An estimate, its standard error, and whether a second estimate disagrees."""

    value: jax.Array
    stderr: jax.Array
    flagged: jax.Array


def anchors_for(track: Track) -> int:
    """The number of rows that `follow` should be given. Very wide machines get fewer, which bounds the memory."""
    return int(np.clip(2**23 // track.states.shape[2] // _CHAINS, 1, 16)) * _CHAINS


def follow(
    key: jax.Array,
    free: Callable[[Any], Conditional],
    track: Track,
    machine: Any,
    anchors: jax.Array,
    sweeps: jax.Array,
) -> tuple[Track, LogZ]:
    """Bring the track to `machine`, whose law is `free(machine)`. Each of the two populations makes `sweeps`."""
    keys = noise.split(key, 5)
    sweeps = jnp.maximum(sweeps, _FEWEST_SWEEPS)
    conditional = free(machine)
    followed = _anneal_between(keys[0], free, track, machine, sweeps)
    fresh = anneal(keys[1], conditional, _CHAINS, sweeps, ISLANDS)

    chains = jnp.concatenate([followed.states, fresh.states])
    scouts = quenched(keys[4], conditional, int(np.clip(_SCOUTED_UNITS // conditional.shape[1], 64, 512)), _QUENCH)
    mixture = Mixture.near(conditional, jnp.concatenate([anchors, scouts]))
    states, log_ratios = with_draws(keys[2], conditional, mixture, chains, 2 * len(anchors))

    def pooled(first: jax.Array, log_weights: jax.Array) -> tuple[jax.Array, jax.Array]:
        members = jnp.concatenate([first + np.arange(_CHAINS), np.arange(len(chains), len(states))])
        return Pool.of(states[members], log_ratios[members], log_weights).resampled(keys[3], _CHAINS, ISLANDS)

    weights = jnp.stack([by_chain(each)[:, 0] for each in (followed, fresh)])
    populations, islands = jax.vmap(pooled)(jnp.array([0, _CHAINS]), weights)
    log_z = jnp.median(islands, 1)  # one lucky chain can raise an island by whole nats
    is_lopsided = normalise(islands)[0] - log_z > _AGREEMENT / 2
    stderr = jnp.nan_to_num(islands.std(1, ddof=1), nan=1e3) / np.sqrt(ISLANDS)

    has_past = jnp.isfinite(followed.log_z).all()
    surely = log_z - 2 * stderr
    chosen = jnp.where(has_past & (surely[0] >= surely[1]), 0, 1)
    agree = abs(log_z[0] - log_z[1]) <= jnp.maximum(_AGREEMENT, 3 * jnp.hypot(*stderr))
    found = LogZ(log_z[chosen], stderr[chosen], ~agree | is_lopsided[chosen])
    return Track(machine, populations[chosen], islands[chosen]), found


def _anneal_between(
    key: jax.Array, free: Callable[[Any], Conditional], track: Track, machine: Any, sweeps: jax.Array
) -> Annealed:
    """Anneal the track's population along the straight line from its parameters to those of `machine`."""

    def at(share: jax.Array) -> Conditional:
        return free(between(track.machine, machine, share))

    def move(key: jax.Array, states: jax.Array, shares: jax.Array) -> tuple[jax.Array, jax.Array]:
        before, after = at(shares[0]), at(shares[-1])
        return after.sweep(key, states, 2), after.log_weights(states) - before.log_weights(states)

    states, growth = anneal_populations(key, move, track.states, lambda time: time, sweeps // 2, 1, ISLANDS)
    log_z = track.log_z + growth
    return Annealed(states, jnp.where(jnp.isnan(log_z), -jnp.inf, log_z)[:, None])


def between(start: Any, end: Any, share: jax.Array) -> Any:
    """The parameters at this share of the way. An entry of -inf, which forbids, stays so."""
    return jax.tree.map(lambda old, new: jnp.where(old == new, new, old + share * (new - old)), start, end)
