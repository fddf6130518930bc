"""Exact sums and minima, by visiting all the states of a model in chunks."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree, as_temperature, is_traced
from jaxanneal._runtime.compiling.jit import bounded_jit
from jaxanneal._runtime.tracing.shelter import sheltered
from jaxanneal.exact.spaces import MAX_SITES as MAX_SITES
from jaxanneal.exact.spaces import Enumerable, most_sites, space_of
from jaxanneal.models.assignment import QuadraticAssignment
from jaxanneal.models.base import sharply
from jaxanneal.models.sites import check_finite_model

_Clamp = tuple[Array, Array] | None


class Moments(NamedTuple):
    """`means[i]` = <s_i> and `correlations[i, j]` = <s_i s_j>, in the model's own encoding.

    For labels and assignments, `means[i, a]` = P(x_i = a) and `correlations[i, j, a, b]` = P(x_i = a, x_j = b).
    """

    means: jax.Array
    correlations: jax.Array


@sheltered
def log_z(model: Enumerable, temperature: ArrayLike = 1.0, *, clamp: Clamp | None = None) -> jax.Array:
    """ln Z, where Z is the sum of exp(-E/T) over all states.

    >>> import jaxanneal as ja
    >>> round(float(ja.exact.log_z(ja.ising([[0, 1], [1, 0]]), 1.0)), 4)  # ln(4 cosh 1)
    1.8201
    """
    return sharply(_log_z, *_prepare(model, clamp), _as_scalar(temperature))


@sheltered
def moments(model: Enumerable, temperature: ArrayLike = 1.0, *, clamp: Clamp | None = None) -> Moments:
    """The first and second moments of the Boltzmann law.

    >>> import jaxanneal as ja
    >>> round(float(ja.exact.moments(ja.ising([[0, 1], [1, 0]]), 1.0).correlations[0, 1]), 4)  # tanh 1
    0.7616
    """
    return _unless_empty(*sharply(_moments, *_prepare(model, clamp), _as_scalar(temperature)))


@sheltered
def ground_state(model: Enumerable, *, clamp: Clamp | None = None) -> jax.Array:
    """A state [n] of the lowest energy.

    >>> import jaxanneal as ja
    >>> ja.exact.ground_state(ja.qubo([[-1, 3], [0, -2]])).tolist()
    [0, 1]
    """
    return _unless_empty(*sharply(_ground_state, *_prepare(model, clamp))).astype(model.alphabet.dtype)


def _unless_empty(result: PyTree, empty: jax.Array) -> PyTree:
    if not is_traced(empty) and empty:
        raise ValueError("no state is feasible, with the clamp if there is one; solve names the rows in the way")
    return result


def _as_scalar(temperature: ArrayLike) -> Array:
    temperature = as_temperature("temperature", temperature, positive=True)
    if temperature.ndim:
        raise ValueError("temperature must be a scalar; use jax.vmap for several")
    return temperature


def _prepare(model: Enumerable, clamp: Clamp | None) -> tuple[Enumerable, _Clamp]:
    if not isinstance(model, QuadraticAssignment):
        check_finite_model(model)
    if model.size > (limit := most_sites(model)):
        raise ValueError(f"{model.size} sites are too many to enumerate (the limit is {limit}); use sample or anneal")
    if clamp is not None:
        clamp = model.as_clamp(clamp)
        if clamp[0].ndim != 1:
            raise ValueError("the clamp must have shape [n]; use jax.vmap for several")
    return model.for_enumeration(), clamp


def _over_chunks(function: Callable[..., PyTree], model: PyTree, clamp: _Clamp) -> PyTree:
    """Call `function(states, energies, allowed)` on each chunk of states, and stack the results.

    The energies leave out the offset. `allowed` marks the states that are feasible and agree with the clamp.
    """
    space = space_of(model)
    centred = model.centred()

    @jax.checkpoint
    def visit(first: jax.Array) -> PyTree:
        states = space.states(first + jnp.arange(space.chunk))
        energies = centred.restricted_energy(states)
        allowed = ~jnp.isposinf(energies) & (clamp is None or jnp.all(~clamp[0] | (states == clamp[1]), -1))
        return function(states, energies, allowed)

    return lax.map(visit, jnp.arange(0, space.count, space.chunk))


def _lowest(model: Enumerable, clamp: _Clamp) -> tuple[jax.Array, jax.Array]:
    def lowest(states: jax.Array, energies: jax.Array, allowed: jax.Array) -> PyTree:
        energies = jnp.where(allowed, energies, jnp.inf)
        return states[energies.argmin()], energies.min()

    states, energies = _over_chunks(lowest, lax.stop_gradient(model), clamp)
    return states[energies.argmin()], energies.min()


def _weighted_sum(function: Callable[..., PyTree], model: Enumerable, clamp: _Clamp, temperature: Array) -> PyTree:
    """The lowest energy, and the sum of `function(states, weights)` over all chunks.

    The Boltzmann weights are relative to that of the lowest energy, so they cannot overflow.
    """
    floor = _lowest(model, clamp)[1]

    def weigh(states: jax.Array, energies: jax.Array, allowed: jax.Array) -> PyTree:
        return function(states, allowed * jnp.exp(jnp.where(allowed, floor - energies, 0) / temperature))

    return floor, jax.tree.map(lambda parts: parts.sum(0), _over_chunks(weigh, model, clamp))


@bounded_jit()
def _ground_state(model: Enumerable, clamp: _Clamp) -> tuple[jax.Array, jax.Array]:
    state, energy = _lowest(model, clamp)
    return state, jnp.isposinf(energy)


@bounded_jit()
def _log_z(model: Enumerable, clamp: _Clamp, temperature: Array) -> jax.Array:
    floor, total = _weighted_sum(lambda _, weights: weights.sum(), model, clamp, temperature)
    return jnp.log(total) - (floor + model.offset) / temperature


@bounded_jit()
def _moments(model: Enumerable, clamp: _Clamp, temperature: Array) -> tuple[Moments, jax.Array]:
    def sums(states: jax.Array, weights: jax.Array) -> PyTree:
        features = model.features(states)
        weighted = jnp.expand_dims(weights, range(1, features.ndim)) * features
        return weights.sum(), weighted.sum(0), jnp.tensordot(weighted, features, (0, 0), precision="highest")

    _, (total, first, second) = _weighted_sum(sums, model, clamp, temperature)
    return Moments(first / total, jnp.moveaxis(second, first.ndim, 1) / total), total == 0
