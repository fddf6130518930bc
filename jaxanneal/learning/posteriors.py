"""The means of a conditional, and draws from it: exact where that is affordable, and otherwise by annealing."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal.core import noise
from jaxanneal.drivers.resampling import Annealed, draw_parents
from jaxanneal.learning.conditionals.base import Conditional
from jaxanneal.learning.equilibrium.annealing import ISLANDS, anneal, by_chain
from jaxanneal.learning.equilibrium.jumps import Mixture, Pool, quenched, with_draws
from jaxanneal.learning.machines.base import as_trainable
from jaxanneal.learning.statistics import Exact, MeanField, Sampled, Statistics, as_statistics
from jaxanneal.learning.tables import Table

_AFFORDABLE = 2**29  # terms of an exact sum: a few seconds
_UPDATES = 2**27  # of single units in a sampled estimate by default: about a second
_FEWEST_SWEEPS = 60  # however many patterns there are
_SCOUTED_UNITS = 2**22  # in all the scouts that look for modes
_SCOUTS_FOR_A_UNIT = 128  # at most, since a small machine has few modes
_QUENCH = 24  # the scouts' sweeps


def means(
    key: jax.Array, machine: Any, rows: Table, known: Array | None, statistics: Statistics | None, otherwise: Statistics
) -> tuple[jax.Array, jax.Array | None]:
    """[P, ...], and the standard errors if they were sampled. `otherwise` is the default where exact ones are dear."""
    conditional = jax.eval_shape(lambda *args: _conditional(args[0], args[1].whole(), args[2]), machine, rows, known)
    size = max(math.prod(conditional.shape), 1)
    fewest = conditional.fewest_chains
    if statistics is None:
        statistics = (
            Exact() if conditional.exact_cost <= max(_AFFORDABLE, size * fewest * _FEWEST_SWEEPS) else otherwise
        )
    statistics = as_statistics(statistics, False)
    copies = 1
    if conditional.is_independent:
        statistics = Exact()
    elif isinstance(statistics, Sampled):
        copies = statistics.chains or ISLANDS * int(np.clip(2**17 // size, fewest // ISLANDS, 256))
        sweeps = statistics.sweeps or int(np.clip(_UPDATES // (size * copies), _FEWEST_SWEEPS, 500))
        samples = statistics.samples or sweeps // 3 + 1
        statistics = dataclasses.replace(statistics, chains=copies, sweeps=sweeps, samples=samples)
    width = copies * conditional.shape[1] * as_trainable(machine).levels
    return _means(width, statistics, key, machine, rows, known)


def draws(
    key: jax.Array, machine: Any, rows: Array, known: Array | None, count: int, statistics: Sampled
) -> tuple[jax.Array, jax.Array]:
    """States [count, k], and the scatter of the islands' ln Z."""
    conditional = jax.eval_shape(_conditional, machine, rows, known)
    each = count // len(rows)
    if conditional.is_independent or conditional.exact_cost <= _AFFORDABLE:
        return _draws(each, Exact(), key, machine, rows, known)
    chains = max(each, conditional.fewest_chains, int(np.clip(2**17 // conditional.shape[1], 64, 4096)) // len(rows))
    statistics = dataclasses.replace(statistics, chains=-(-chains // ISLANDS) * ISLANDS)
    return _draws(each, statistics, key, machine, rows, known)


def _conditional(machine: Any, rows: Array, known: Array | None) -> Conditional:
    return as_trainable(machine).conditional(jnp.asarray(rows), None if known is None else jnp.asarray(known))


def _cooled(key: jax.Array, conditional: Conditional, statistics: Any, sweeps: int) -> Annealed:
    islands = math.gcd(statistics.chains, ISLANDS)
    if not sweeps:
        return Annealed(conditional.start(key, statistics.chains), jnp.zeros((islands, conditional.shape[0])))
    return anneal(key, conditional, statistics.chains, sweeps, islands, statistics.hottest)


@bounded_jit(static=(0,))
def _means(
    width: int, statistics: Any, key: jax.Array, machine: Any, rows: Table, known: jax.Array | None
) -> tuple[jax.Array, jax.Array | None]:
    def of_block(block: PyTree) -> PyTree:
        index, numbers = block
        conditional = _conditional(machine, rows.take(numbers), None if known is None else known[numbers])
        if isinstance(statistics, Exact):
            return conditional.exact_means(), None
        if isinstance(statistics, MeanField):
            return conditional.mean_field_means(noise.sweep_key(key, index), statistics), None
        return _sampled_means(noise.sweep_key(key, index), conditional, statistics)

    blocks = rows.blocks(width)
    found = lax.map(of_block, (np.arange(len(blocks)), blocks))
    return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2)[: len(rows)], found)


def _sampled_means(key: jax.Array, conditional: Conditional, statistics: Any) -> tuple[jax.Array, jax.Array | None]:
    keys = noise.split(key)
    falling = 0 if statistics.hottest == 1 else statistics.sweeps - 1
    states, log_z = _cooled(keys[0], conditional, statistics, falling)
    averages = conditional.averages(
        keys[1], states, statistics.sweeps - 1 - falling + statistics.samples, statistics.samples
    )
    islands = averages.reshape(-1, len(log_z), *averages.shape[1:]).mean(0)
    shares = jnp.expand_dims(jax.nn.softmax(log_z, 0), range(2, islands.ndim))
    found = islands[0] + jnp.sum(shares * (islands - islands[0]), 0)  # so a held variable keeps its value exactly
    return found, jnp.sqrt(jnp.mean((islands - found) ** 2, 0) / (len(islands) - 1)) if len(islands) > 1 else None


@bounded_jit(static=(0,))
def _draws(
    each: int, statistics: Any, key: jax.Array, machine: Any, rows: Array, known: Array | None
) -> tuple[jax.Array, jax.Array]:
    conditional = _conditional(machine, rows, known)
    if isinstance(statistics, Exact):
        return lax.collapse(conditional.exact_draws(key, each), 0, 2), jnp.zeros(())
    keys = noise.split(key, 5)
    falling = 2 * statistics.sweeps // 3 * (statistics.hottest > 1)
    states, log_z = annealed = _cooled(keys[0], conditional, statistics, falling)
    log_weights = by_chain(annealed)
    if falling and len(rows) == 1:
        pool = _with_draws_near_scouts(keys[1], conditional, annealed)
        states, log_weights = pool.states, pool.log_weights[:, None]
        log_z = jax.nn.logsumexp(log_weights.reshape(-1, ISLANDS, 1), 0)
    parents = draw_parents(keys[2], jax.nn.softmax(log_weights.T), each).T
    states = states[jax.random.permutation(keys[3], parents), np.arange(len(rows))]
    states = conditional.sweep(keys[4], states, statistics.sweeps - falling)
    return lax.collapse(states, 0, 2), log_z.std(0, ddof=1).mean()


def _with_draws_near_scouts(key: jax.Array, conditional: Conditional, annealed: Annealed) -> Pool:
    """A sharp mode freezes with the wrong share, and a population may lose it. Draws near it give it its true weight.

    Most quenched scouts end in shallow false modes, so the anchors are chosen from them by weight.
    """
    keys = noise.split(key, 4)
    size = conditional.shape[1]
    count = int(np.clip(min(_SCOUTED_UNITS // size, _SCOUTS_FOR_A_UNIT * size), 256, 8192)) // ISLANDS * ISLANDS
    scouts = quenched(keys[0], conditional, count, _QUENCH)
    log_ratios = Mixture.near(conditional, scouts).log_ratios(conditional, scouts)
    anchors = scouts[draw_parents(keys[2], jax.nn.softmax(log_ratios / 2)[None], count // 4)[0]]
    mixture = Mixture.near(conditional, conditional.sweep(keys[3], anchors, 4))
    drawn = with_draws(keys[1], conditional, mixture, annealed.states, max(count, len(annealed.states)))
    return Pool.of(*drawn, by_chain(annealed)[:, 0])
