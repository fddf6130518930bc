"""Draws, marginals and ln Z of a trained model whose sites are all visible."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal.core.noise import sweep_key
from jaxanneal.drivers.resampling import anneal_populations
from jaxanneal.learning.machines.base import as_trainable
from jaxanneal.learning.machines.visible import STAGE_LENGTH, VisibleModel
from jaxanneal.learning.statistics.moments import Exact, MeanField, Sampled, Statistics
from jaxanneal.meanfield.fixed_point import mean_field

_PARTS = 4  # separate populations, whose scatter gives the errors
_ENUMERATED = 2**26  # rows times states times sites, up to which inference is exact by default
_ENTRIES_AT_ONCE = 2**23  # chains times sites times levels


def visible(model: Any) -> VisibleModel:
    trainable = as_trainable(model)
    assert isinstance(trainable, VisibleModel)
    return trainable


def draws(
    key: jax.Array, model: Any, rows: Array, held: Array, count: int, statistics: Sampled
) -> tuple[jax.Array, jax.Array]:
    """`count` states that agree with one or `count` rows where `held`, and the scatter of ln Z between populations."""
    if _is_enumerated(model, len(rows)):
        return _exact_draws(count // len(rows), key, model, rows, held), jnp.zeros(())
    members = -(-max(count // len(rows), 256 // len(rows), 16) // _PARTS)
    states, log_z = _over_rows(_cooled, members, statistics, key, model, rows, held)
    states = states.reshape(len(rows), -1, model.size)[:, : count // len(rows)]
    return states.reshape(count, -1), log_z.std(1, ddof=1).mean()


def means(
    key: jax.Array, model: Any, rows: Array, held: Array, statistics: Statistics | None
) -> tuple[jax.Array, jax.Array | None]:
    """The mean features given each row where `held`, and each row's typical standard error if they were sampled."""
    if isinstance(statistics, Exact) or (statistics is None and _is_enumerated(model, len(rows))):
        return _exact_means(model, rows, held), None
    if isinstance(statistics, MeanField):
        return mean_field(model, 1.0, clamp=(held, rows), tap=statistics.tap, damping=statistics.damping).means, None
    if statistics is not None and not isinstance(statistics, Sampled):
        raise TypeError(f"statistics must be ja.Exact(), ja.Sampled() or ja.MeanField(), not {statistics!r}")
    statistics = statistics or Sampled()
    members = -(-(statistics.chains or int(np.clip(2048 // len(rows), 32, 512))) // _PARTS)
    parts = _over_rows(_sampled_means, members, statistics, key, model, rows, held)
    variances = (parts.var(1, ddof=1) / _PARTS).reshape(len(rows), model.size, -1).max(2)
    return parts.mean(1), jnp.sqrt(jnp.sum(variances, 1) / jnp.maximum(jnp.sum(~held, 1), 1))


@bounded_jit(static=(0, 1))
def log_weights(count: int, steps: int, key: jax.Array, model: Any) -> jax.Array:
    """`count` estimates of ln Z by annealed importance sampling. 1/T rises as the square of the step."""
    trainable = visible(model)
    start_key, key = jax.random.split(key)
    gained = trainable.cooler()(key, trainable.uniform(start_key, count), jnp.linspace(0, 1, steps + 1) ** 2)[1]
    return gained + jnp.log(trainable.allowed.sum(1)).sum() - model.offset


def _is_enumerated(model: Any, rows: int) -> bool:
    return visible(model).count_states * model.size * max(rows, 4) <= _ENUMERATED


def _conditional_laws(function: Any, model: Any, rows: Array, held: Array, *own: PyTree) -> jax.Array:
    """`function(all states, their probabilities, *own)` for each row."""
    states = visible(model).all_states()
    energies = model.centred().restricted_energy(states)

    def of_row(row: PyTree) -> jax.Array:
        agrees = jnp.all(~row[1] | (states == row[0]), 1)
        return function(states, jax.nn.softmax(jnp.where(agrees, -energies, -jnp.inf)), *row[2:])

    return lax.map(of_row, (rows, held, *own))


@bounded_jit(static=(0,))
def _exact_draws(count: int, key: jax.Array, model: Any, rows: Array, held: Array) -> jax.Array:
    def draw(states: jax.Array, law: jax.Array, key: jax.Array) -> jax.Array:
        return jax.random.choice(key, states, (count,), p=law)

    return lax.collapse(_conditional_laws(draw, model, rows, held, jax.random.split(key, len(rows))), 0, 2)


@bounded_jit()
def _exact_means(model: Any, rows: Array, held: Array) -> jax.Array:
    def mean(states: jax.Array, law: jax.Array) -> jax.Array:
        return jnp.tensordot(law, model.features(states), 1, precision="highest")

    return _conditional_laws(mean, model, rows, held)


@bounded_jit(static=(0, 1, 2))
def _over_rows(
    function: Any, members: int, statistics: Sampled, key: jax.Array, model: Any, rows: Array, held: Array
) -> PyTree:
    """`function` on blocks of rows that fit in memory. Each row has `_PARTS` populations of `members`."""
    trainable = visible(model)
    cool = trainable.cooler()
    entries = len(rows) * _PARTS * members * model.size * len(model.alphabet)
    blocks = min(-(-entries // _ENTRIES_AT_ONCE), len(rows))
    numbers = np.minimum(np.arange(-(-len(rows) // blocks) * blocks), len(rows) - 1).reshape(blocks, -1)

    def of_block(block: PyTree) -> PyTree:
        start_key, key = jax.random.split(block[0])
        values, mask = (jnp.tile(jnp.repeat(each[block[1]], _PARTS, 0), (members, 1)) for each in (rows, held))
        states = jnp.where(mask, values, trainable.uniform(start_key, len(mask))).astype(model.alphabet.dtype)
        return function(key, model, functools.partial(cool, held=mask), states, members, statistics)

    found = lax.map(of_block, (jax.random.split(key, blocks), numbers))
    return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2)[: len(rows)], found)


def _annealed(key: jax.Array, cool: Any, states: jax.Array, members: int, sweeps: int, hottest: float) -> PyTree:
    betas = np.interp(np.arange(sweeps + 1), [0, sweeps // 3, max(2 * sweeps // 3, 1)], [0, 1 / hottest, 1])
    betas[0] = 0
    return anneal_populations(key, cool, states, betas, math.gcd(sweeps, STAGE_LENGTH), len(states) // members)


def _cooled(key: jax.Array, model: Any, cool: Any, states: jax.Array, members: int, statistics: Sampled) -> PyTree:
    """States [rows, members, parts, n] in a random order, and each population's ln Z, [rows, parts]."""
    order_key, key = jax.random.split(key)
    states, log_z = _annealed(key, cool, states, members, statistics.sweeps or 1000, statistics.hottest)
    states = jax.random.permutation(order_key, states.reshape(members, -1, _PARTS, model.size))
    return states.swapaxes(0, 1), log_z.reshape(-1, _PARTS)


def _sampled_means(
    key: jax.Array, model: Any, cool: Any, states: jax.Array, members: int, statistics: Sampled
) -> jax.Array:
    """The mean features in each population, [rows, parts, n, ...]."""
    cooling_key, key = jax.random.split(key)
    states = _annealed(cooling_key, cool, states, members, statistics.sweeps or 200, statistics.hottest).states
    samples = statistics.samples or 50

    def mean_features(states: jax.Array) -> jax.Array:
        return model.features(states.reshape(members, -1, _PARTS, model.size)).mean(0)

    def sample(index: jax.Array, carry: PyTree) -> PyTree:
        states = cool(sweep_key(key, index), carry[0], jnp.ones(3))[0]
        return states, carry[1] + mean_features(states)

    return lax.fori_loop(1, samples, sample, (states, mean_features(states)))[1] / samples
