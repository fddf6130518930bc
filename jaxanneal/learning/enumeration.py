"""A phase's exact ln Z and moments, by listing the states of some units and summing the others out."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import PyTree
from jaxanneal.learning.base import Draws, Phase, matmul

MAX_LISTED = 25
_SCRATCH_BITS = 20


def cost(phase: Phase) -> int:
    """The number of terms in the sum."""
    return 2 ** len(phase.listed) * len(phase.fields) * (1 + phase.fields.shape[1] - len(phase.listed))


def log_z(phase: Phase) -> jax.Array:
    """ln of the sum of exp(-E) over the free units, [P]."""
    return phase.gain + _log_sum(phase)


def moments(phase: Phase) -> Draws:
    total, listed = _log_sum(phase), slice(phase.listed.start, phase.listed.stop)

    def weigh(states: jax.Array, log_weights: jax.Array, fields: jax.Array) -> PyTree:
        weights = jnp.exp(log_weights - total[:, None])  # [P, chunk]
        summed = weights[..., None] * _with_known(phase, jnp.tanh(fields), lambda known: known)
        means = _join(phase, matmul(weights, states), summed.sum(1))
        return weights.sum(1), means, matmul(states.T, _join(phase, weights.sum(0)[:, None] * states, summed.sum(0)))

    mass, means, pairs = _over_chunks(weigh, lambda *parts: jax.tree.map(jnp.add, *parts), phase)
    means = means / mass[:, None]  # 1, but for the rounding of a large ln Z
    covariance = pairs / mass.sum() - matmul(means[:, listed].T, means) / len(means)
    return Draws(means[None], phase.per_coupling(covariance) if phase.listed else None, means[None])


def _log_sum(phase: Phase) -> jax.Array:
    return _over_chunks(lambda _, log_weights, __: jax.nn.logsumexp(log_weights, 1), jnp.logaddexp, phase)


def _split(phase: Phase, values: jax.Array) -> tuple[jax.Array, jax.Array]:
    begin, end = phase.listed.start, phase.listed.stop
    return values[..., begin:end], jnp.concatenate([values[..., :begin], values[..., end:]], -1)


def _join(phase: Phase, listed: jax.Array, summed: jax.Array) -> jax.Array:
    return jnp.concatenate([summed[..., : phase.listed.start], listed, summed[..., phase.listed.start :]], -1)


def _with_known(phase: Phase, values: jax.Array, otherwise: Callable[[jax.Array], jax.Array]) -> jax.Array:
    """`values` [P, chunk, summed], with `otherwise(value of the unit)` for the known units."""
    if phase.known is None:
        return values
    known = _split(phase, phase.known)[1][:, None]
    return jnp.where(known == 0, values, otherwise(known))


def _over_chunks(function: Callable[..., PyTree], combine: Callable[[PyTree, PyTree], PyTree], phase: Phase) -> PyTree:
    """Combine `function(states[chunk, listed], log weights[P, chunk], fields[P, chunk, summed])` over all states."""
    count = len(phase.listed)
    if count > MAX_LISTED:
        raise ValueError(
            f"exact statistics would list the states of {count} units, and the limit is {MAX_LISTED}; "
            "use Sampled or MeanField"
        )
    bits = int(np.clip(_SCRATCH_BITS - (cost(phase) >> count).bit_length(), 0, count))
    (within, across), (own, other) = _split(phase, phase.listed_couplings()), _split(phase, phase.fields)

    def visit(chunk: jax.Array | int) -> PyTree:
        numbers = (chunk << bits) + jnp.arange(2**bits)
        states = (2 * (numbers[:, None] >> jnp.arange(count) & 1) - 1).astype(own.dtype)
        fields = other[:, None] + matmul(states, across)
        log_cosh = _with_known(phase, jnp.logaddexp(fields, -fields), lambda known: known * fields)
        log_weights = jnp.sum(matmul(states, within) * states, 1) / 2 + matmul(own, states.T) + log_cosh.sum(2)
        if phase.known is not None:
            known = _split(phase, phase.known)[0]
            log_weights = jnp.where(matmul(known, states.T) == abs(known).sum(1)[:, None], log_weights, -jnp.inf)
        return function(states, log_weights, fields)

    if bits == count:
        return visit(0)
    step = jax.checkpoint(lambda total, chunk: (combine(total, visit(chunk)), None))
    return lax.scan(step, visit(0), jnp.arange(1, 2 ** (count - bits)))[0]
