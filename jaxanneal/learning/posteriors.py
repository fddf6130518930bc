"""The law of a trained machine's free units given the others: its means, and draws from it."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal.drivers.resampling import Annealed, draw_parents
from jaxanneal.learning.machines.boltzmann import Machine
from jaxanneal.learning.phases.base import Phase
from jaxanneal.learning.statistics import enumeration
from jaxanneal.learning.statistics.cooling import cool_from_start
from jaxanneal.learning.statistics.moments import Exact, Sampled, Statistics, as_statistics, estimate
from jaxanneal.learning.tables import Table

_AFFORDABLE = 2**29  # terms of an exact sum: a few seconds
_UPDATES = 2**27  # of single units in a sampled estimate by default: about a second
_ISLANDS = 4  # separate populations, whose disagreement gives the standard error
# However many patterns there are, each gets at least these.
_FEWEST_CHAINS = 8
_FEWEST_SWEEPS = 60


def means(
    key: jax.Array,
    machine: Machine,
    clamped: Table,
    known: Array | None,
    statistics: Statistics | None,
    otherwise: Statistics,
) -> tuple[jax.Array, jax.Array | None]:
    """[P, k], and the standard errors if they were sampled. `otherwise` is the default where exact ones are dear."""
    phase = jax.eval_shape(lambda *args: _phase(args[0], args[1].whole(), args[2]), machine, clamped, known)
    size = max(phase.fields.size, 1)
    if statistics is None:
        cheap = enumeration.cost(phase) <= max(_AFFORDABLE, size * _FEWEST_CHAINS * _FEWEST_SWEEPS)
        statistics = Exact() if cheap and len(phase.listed) <= enumeration.MAX_LISTED else otherwise
    statistics = as_statistics(statistics, phase, 0)
    copies = 1
    if isinstance(statistics, Sampled) and phase.listed:
        copies = statistics.chains or _ISLANDS * int(np.clip(2**17 // size, _FEWEST_CHAINS // _ISLANDS, 256))
        sweeps = statistics.sweeps or int(np.clip(_UPDATES // (size * copies), _FEWEST_SWEEPS, 500))
        statistics = dataclasses.replace(
            statistics, chains=copies, sweeps=sweeps, samples=statistics.samples or sweeps // 3 + 1
        )
    return _means(copies * phase.fields.shape[1] * 2, statistics, key, machine, clamped, known)


def draws(
    key: jax.Array, machine: Machine, clamped: Array, known: Array | None, count: int, statistics: Sampled
) -> tuple[jax.Array, jax.Array]:
    """Outputs [count, outputs], and the scatter of the islands' ln Z."""
    phase = jax.eval_shape(_phase, machine, clamped, known)
    each = count // len(clamped)
    if not phase.listed or (enumeration.cost(phase) <= _AFFORDABLE and len(phase.listed) <= enumeration.MAX_LISTED):
        return _draws(each, Exact(), key, machine, clamped, known)
    chains = max(each, _FEWEST_CHAINS, min(max(2**17 // phase.fields.shape[1], 64), 4096) // len(clamped))
    statistics = dataclasses.replace(statistics, chains=-(-chains // _ISLANDS) * _ISLANDS)
    return _draws(each, statistics, key, machine, clamped, known)


def _phase(machine: Machine, clamped: Array, known: Array | None) -> Any:
    return machine.phase(jnp.asarray(clamped, float), None if known is None else jnp.asarray(known, float))


def _cooled(key: jax.Array, phase: Phase, statistics: Any, sweeps: int) -> Annealed:
    islands = math.gcd(statistics.chains, _ISLANDS)
    if statistics.hottest == 1 or not sweeps:
        return Annealed(phase.start(key, statistics.chains), jnp.zeros((islands, len(phase.fields))))
    return cool_from_start(key, phase, statistics.chains, sweeps, islands, statistics.hottest)


@bounded_jit(static=(0,))
def _means(
    width: int, statistics: Any, key: jax.Array, machine: Machine, clamped: Table, known: jax.Array | None
) -> tuple[jax.Array, jax.Array | None]:
    def block(part: PyTree) -> PyTree:
        phase = _phase(machine, clamped.take(part[1]), None if known is None else known[part[1]])
        if not isinstance(statistics, Sampled) or not phase.listed:
            return phase.hold(estimate(part[0], statistics, phase).draws.mean(0)), None
        keys = jax.random.split(part[0])
        sweeps = statistics.sweeps or 1
        kept = statistics.samples or 1
        falling = 0 if statistics.hottest == 1 else sweeps - 1
        states, log_z = _cooled(keys[0], phase, statistics, falling)
        averages = phase.hold(phase.averages(keys[1], states, sweeps - 1 - falling + kept, kept))
        islands = averages.reshape(-1, len(log_z), *phase.fields.shape).mean(0)
        found = jnp.sum(jax.nn.softmax(log_z, 0)[..., None] * islands, 0)
        errors = jnp.sqrt(jnp.mean((islands - found) ** 2, 0) / (len(islands) - 1)) if len(islands) > 1 else None
        return phase.hold(found), errors

    blocks = clamped.blocks(width)
    found = lax.map(block, (jax.random.split(key, len(blocks)), blocks))
    return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2)[: len(clamped)], found)


@bounded_jit(static=(0,))
def _draws(
    each: int, statistics: Any, key: jax.Array, machine: Machine, clamped: Array, known: Array | None
) -> tuple[jax.Array, jax.Array]:
    phase = _phase(machine, clamped, known)
    keys = jax.random.split(key, 4)
    log_z_stderr = jnp.zeros(())
    if isinstance(statistics, Exact):
        states = enumeration.draw(key, phase, each)
    else:
        falling = 2 * (sweeps := statistics.sweeps) // 3 * (statistics.hottest > 1)
        states, log_z = _cooled(keys[0], phase, statistics, falling)
        log_weights = jnp.tile(log_z, (len(states) // len(log_z), 1))
        parents = draw_parents(keys[1], jax.nn.softmax(log_weights.T)).T
        states = states[jax.random.permutation(keys[2], parents)[:each], np.arange(len(clamped))]
        states = phase.gibbs(keys[3], states, jnp.ones(sweeps - falling), 1).states
        log_z_stderr = log_z.std(0, ddof=1).mean()
    return lax.collapse(states, 0, 2)[:, : machine.outputs], log_z_stderr
