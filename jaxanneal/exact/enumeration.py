"""Exact sums, minima and draws, by visiting all the states of a model in chunks."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal.core.finite import FiniteModel
from jaxanneal.families.permutations.assignment import QuadraticAssignment

Enumerable = FiniteModel | QuadraticAssignment

MAX_SITES = 30
MAX_ITEMS = 12  # the most whose permutations number under 2^30
_CHUNK_BITS = 14  # a chunk has up to 2^14 states, which fit in the processor's cache
_CHUNK_ITEMS = 7
Held = tuple[Array, Array] | None


class Space(NamedTuple):
    """`total` states in chunks of `chunk`. `states(numbers)` gives those with these numbers, [len(numbers), n]."""

    total: int
    chunk: int
    states: Callable[[jax.Array], jax.Array]


def most_sites(model: Enumerable) -> int:
    """The most sites that a model of this kind may have, to be enumerated."""
    return MAX_ITEMS if isinstance(model, QuadraticAssignment) else _sites_within(model, MAX_SITES)


def space_of(model: Enumerable) -> Space:
    size = model.size
    if isinstance(model, QuadraticAssignment):
        return Space(math.factorial(size), math.factorial(min(size, _CHUNK_ITEMS)), lambda k: _permutations(k, size))
    alphabet = model.alphabet
    base = len(alphabet)

    def states(numbers: jax.Array) -> jax.Array:
        numbers = numbers[:, None]
        digits = numbers >> np.arange(size) & 1 if base == 2 else numbers // base ** np.arange(size) % base
        return (int(alphabet[0]) + digits * int(alphabet[1] - alphabet[0])).astype(float)

    return Space(base**size, base ** min(size, _sites_within(model, _CHUNK_BITS)), states)


def _sites_within(model: FiniteModel, bits: int) -> int:
    """The most sites of this model that have up to 2^bits states."""
    return int(bits / math.log2(len(model.alphabet)))


def _permutations(numbers: jax.Array, size: int) -> jax.Array:
    """Decode Lehmer codes. Each new item takes one of the places so far or one more, and pushes the later ones up."""
    places = jnp.zeros((len(numbers), 0), jnp.int32)
    for item in range(size):
        own = (numbers // math.factorial(item) % (item + 1)).astype(jnp.int32)[:, None]
        places = jnp.concatenate([places + (places >= own), own], 1)
    return places


class Moments(NamedTuple):
    """`means[i]` = <s_i> and `correlations[i, j]` = <s_i s_j>, in the model's own encoding.

    For labels and assignments, `means[i, a]` = P(x_i = a) and `correlations[i, j, a, b]` = P(x_i = a, x_j = b).
    `correlations` is None for a model that is too large to enumerate.

    >>> import jaxanneal as ja
    >>> moments = ja.exact.moments(ja.potts(1.0, graph=[(0, 1)], levels=3))
    >>> moments.means.shape, moments.correlations.shape
    ((2, 3), (2, 2, 3, 3))
    """

    means: jax.Array
    correlations: jax.Array


def _over_chunks(function: Callable[..., PyTree], model: PyTree, clamp: Held) -> PyTree:
    """Call `function(states, energies, allowed)` on each chunk of states, and stack the results."""
    space = space_of(model)
    visit = jax.checkpoint(lambda first: function(*_chunk(model, clamp, first)))
    return lax.map(visit, jnp.arange(0, space.total, space.chunk))


def _chunk(model: PyTree, clamp: Held, first: jax.Array) -> tuple[jax.Array, ...]:
    """The states from number `first` on, their energies without the offset, and which are feasible under the clamp."""
    space = space_of(model)
    states = space.states(first + jnp.arange(space.chunk))
    energies = model.centred().restricted_energy(states)
    return states, energies, ~jnp.isposinf(energies) & (clamp is None or jnp.all(~clamp[0] | (states == clamp[1]), -1))


def _lowest(model: Enumerable, clamp: Held) -> tuple[jax.Array, jax.Array]:
    def lowest(states: jax.Array, energies: jax.Array, allowed: jax.Array) -> PyTree:
        energies = jnp.where(allowed, energies, jnp.inf)
        return states[lax.argmin(energies, 0, np.int32)], energies.min()

    states, energies = _over_chunks(lowest, lax.stop_gradient(model), clamp)
    return states[lax.argmin(energies, 0, np.int32)], energies.min()


def _weighted(function: Callable[..., PyTree], floor: jax.Array, temperature: Array) -> Callable[..., PyTree]:
    """`function(states, weights)` for `_over_chunks`. Weights are relative to the `floor`, so they cannot overflow."""

    def weigh(states: jax.Array, energies: jax.Array, allowed: jax.Array) -> PyTree:
        return function(states, allowed * jnp.exp((floor - jnp.where(allowed, energies, floor)) / temperature))

    return weigh


def _weighted_sum(function: Callable[..., PyTree], model: Enumerable, clamp: Held, temperature: Array) -> PyTree:
    """The lowest energy, and the sum of `function(states, weights)` over all chunks."""
    floor = jnp.nan_to_num(_lowest(model, clamp)[1], posinf=0)
    parts = _over_chunks(_weighted(function, floor, temperature), model, clamp)
    return floor, jax.tree.map(lambda each: each.sum(0), parts)


# Each of these but `enumerated_log_z` also returns whether no state is allowed.


@bounded_jit()
def enumerated_ground_state(model: Enumerable, clamp: Held) -> tuple[jax.Array, jax.Array]:
    state, energy = _lowest(model, clamp)
    return state, jnp.isposinf(energy)


@bounded_jit()
def enumerated_log_z(model: Enumerable, clamp: Held, temperature: Array) -> jax.Array:
    floor, total = _weighted_sum(lambda _, weights: weights.sum(), model, clamp, temperature)
    return jnp.log(total) - (floor + model.offset) / temperature


@bounded_jit(static=(0,))
def enumerated_moments(usual: type, model: Enumerable, clamp: Held, temperature: Array) -> tuple[Moments, jax.Array]:
    """The correlations are summed in the caller's `usual` type of float. Their terms are at most 1, so none is lost."""

    def sums(states: jax.Array, weights: jax.Array) -> PyTree:
        features = model.features(states)
        weighted = jnp.expand_dims(weights, range(1, features.ndim)) * features
        second = jnp.tensordot(weighted.astype(usual), features.astype(usual), (0, 0), precision="highest")
        return weights.sum(), weighted.sum(0), second

    _, (total, first, second) = _weighted_sum(sums, model, clamp, temperature)
    return Moments(first / total, jnp.moveaxis(second, first.ndim, 1) / total), total == 0


@bounded_jit()
def enumerated_draws(model: Enumerable, clamp: Held, temperature: Array, fractions: Array) -> tuple[jax.Array, ...]:
    """A state for each of `fractions` [2, samples]. The first row picks a chunk, and the second a state in it."""
    space = space_of(model)
    floor = _lowest(model, clamp)[1]

    def pick(weights: jax.Array, fractions: Array) -> jax.Array:
        bounds = lax.cummax(jnp.where(weights > 0, jnp.cumsum(weights), 0))  # rounding must not favour a weight of 0
        return jnp.searchsorted(bounds, fractions * bounds[-1])

    totals = _over_chunks(_weighted(lambda _, weights: weights.sum(), floor, temperature), model, clamp)
    firsts = pick(totals, fractions[0]) * space.chunk

    def visit(numbers: jax.Array, first: jax.Array) -> tuple[jax.Array, None]:
        weights = _weighted(lambda _, weights: weights, floor, temperature)(*_chunk(model, clamp, first))
        return jnp.where(firsts == first, first + pick(weights, fractions[1]), numbers), None

    numbers = lax.scan(visit, firsts, jnp.arange(0, space.total, space.chunk, np.int32))[0]
    return space.states(numbers), jnp.isposinf(floor)
