"""Exact answers for small models, by visiting all 2^n states a chunk at a time.

Every function works under `jit` and `vmap`; `log_z` and `moments` also under `grad`.
A `clamp=(mask, values)` restricts them to the states that agree with it.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._arrays import Array, ArrayLike, Clamp, PyTree, as_temperature
from jaxanneal._jit import bounded_jit
from jaxanneal.models.ising import Ising, as_clamp, check_model, energy

MAX_SITES = 30
_CHUNK_BITS = 14
_Clamp = tuple[Array, Array] | None


class Moments(NamedTuple):
    """`means[i]` = <s_i> and `correlations[i, j]` = <s_i s_j>, in the model's own encoding."""

    means: jax.Array
    correlations: jax.Array


def log_z(model: Ising, temperature: ArrayLike = 1.0, *, clamp: Clamp | None = None) -> jax.Array:
    """ln Z, where Z is the sum of exp(-E/T) over all states.

    >>> import jaxanneal as ja
    >>> round(float(ja.exact.log_z(ja.ising([[0, 1], [1, 0]]), 1.0)), 4)  # ln(4 cosh 1)
    1.8201
    """
    return _log_z(*_prepare(model, clamp), _as_scalar(temperature))


def moments(model: Ising, temperature: ArrayLike = 1.0, *, clamp: Clamp | None = None) -> Moments:
    """The first and second moments of the Boltzmann law.

    >>> import jaxanneal as ja
    >>> round(float(ja.exact.moments(ja.ising([[0, 1], [1, 0]]), 1.0).correlations[0, 1]), 4)  # tanh 1
    0.7616
    """
    return _moments(*_prepare(model, clamp), _as_scalar(temperature))


def ground_state(model: Ising, *, clamp: Clamp | None = None) -> jax.Array:
    """A state [n] of the lowest energy.

    >>> import jaxanneal as ja
    >>> ja.exact.ground_state(ja.qubo([[-1, 3], [0, -2]])).tolist()
    [0, 1]
    """
    return _ground_state(*_prepare(model, clamp)).astype(jnp.int8)


def _as_scalar(temperature: ArrayLike) -> Array:
    temperature = as_temperature("temperature", temperature, positive=True)
    if temperature.ndim:
        raise ValueError("temperature must be a scalar; use jax.vmap for several")
    return temperature


def _prepare(model: Ising, clamp: Clamp | None) -> tuple[Ising, _Clamp]:
    check_model(model)
    if model.num_sites > MAX_SITES:
        raise ValueError(
            f"{model.num_sites} sites are too many to enumerate (the limit is {MAX_SITES}); use sample or anneal"
        )
    if clamp is not None:
        clamp = as_clamp(clamp, model.num_sites, model.binary)
        if clamp[0].ndim != 1:
            raise ValueError("the clamp must have shape [n]; use jax.vmap for several")
    return Ising(model.matrix(), model.biases, model.offset, None, model.binary), clamp


def _over_chunks(function: Callable[..., PyTree], model: Ising, clamp: _Clamp) -> PyTree:
    """`function(states, energies, allowed)` for each chunk, stacked. The energies leave out the offset."""
    size = 2 ** min(model.num_sites, _CHUNK_BITS)
    off, on = model.levels
    centred = Ising(model.couplings, model.biases, jnp.zeros(()), None, model.binary)

    @jax.checkpoint
    def visit(first: jax.Array) -> PyTree:
        bits = (first + jnp.arange(size))[:, None] >> jnp.arange(model.num_sites) & 1
        states = jnp.where(bits, on, off).astype(float)
        allowed = jnp.ones(size, bool) if clamp is None else jnp.all(~clamp[0] | (states == clamp[1]), -1)
        return function(states, energy(centred, states), allowed)

    return lax.map(visit, jnp.arange(2**model.num_sites // size) * size)


def _lowest(model: Ising, clamp: _Clamp) -> tuple[jax.Array, jax.Array]:
    def lowest(states: jax.Array, energies: jax.Array, allowed: jax.Array) -> PyTree:
        energies = jnp.where(allowed, energies, jnp.inf)
        return states[energies.argmin()], energies.min()

    states, energies = _over_chunks(lowest, lax.stop_gradient(model), clamp)
    return states[energies.argmin()], energies.min()


def _weighted_sum(function: Callable[..., PyTree], model: Ising, clamp: _Clamp, temperature: Array) -> PyTree:
    """The lowest energy, and the total of `function(states, weights)` with Boltzmann weights relative to it."""
    floor = _lowest(model, clamp)[1]

    def weigh(states: jax.Array, energies: jax.Array, allowed: jax.Array) -> PyTree:
        return function(states, allowed * jnp.exp(jnp.where(allowed, floor - energies, 0) / temperature))

    return floor, jax.tree.map(lambda parts: parts.sum(0), _over_chunks(weigh, model, clamp))


@bounded_jit()
def _ground_state(model: Ising, clamp: _Clamp) -> jax.Array:
    return _lowest(model, clamp)[0]


@bounded_jit()
def _log_z(model: Ising, clamp: _Clamp, temperature: Array) -> jax.Array:
    floor, total = _weighted_sum(lambda _, weights: weights.sum(), model, clamp, temperature)
    return jnp.log(total) - (floor + model.offset) / temperature


@bounded_jit()
def _moments(model: Ising, clamp: _Clamp, temperature: Array) -> Moments:
    def sums(states: jax.Array, weights: jax.Array) -> PyTree:
        weighted = weights[:, None] * states
        return weights.sum(), weighted.sum(0), jnp.matmul(weighted.T, states, precision="highest")

    _, (total, first, second) = _weighted_sum(sums, model, clamp, temperature)
    return Moments(first / total, second / total)
