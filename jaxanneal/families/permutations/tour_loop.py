"""The tour loop: scalar code on one tour, which XLA compiles into one kernel under the rules of the site loop.

A move is found in O(1) and made by up to three reversals. Places are counted from an `origin` in a `direction`,
1 or n - 1, so that one formula serves both ways round the tour.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import PyTree
from jaxanneal.core.site_loop import Reader, one_kernel, rows
from jaxanneal.families.permutations.cities import Cities

# The moves on the stretches X = [0, a) and Y = [a, b), where ' is reversal. Each makes as many reversals as its number.
NONE, REVERSE, REVERSE_EACH, EXCHANGE = range(4)  # X'Y, X'Y' and YX
FOLD = 6  # Y'X, with two reversals
FOLD_BACK = 10  # YX', with two reversals


class Tour(NamedTuple):
    """The city at each index, where each city is, and the direction of travel."""

    order: jax.Array
    where: jax.Array
    forward: jax.Array


class Move(NamedTuple):
    """A `kind` of move, the places `a` and `b` at which its two stretches end, and its `change` in length."""

    kind: jax.Array
    a: jax.Array
    b: jax.Array
    change: jax.Array


Chooser = Callable[..., tuple[jax.Array, jax.Array, Move]]
"""`choose(read, cities, tour, visit, limit, *draws) -> (origin, direction, move)`, costing less than `limit`."""


def wrap(place: jax.Array, size: Any) -> jax.Array:
    """`place % size` for places below twice that. Below `size` the unsigned difference overflows."""
    return jnp.minimum(place, place - size)


def locate(origin: jax.Array, direction: jax.Array, place: Any, size: Any) -> jax.Array:
    """The index in the tour's array of a `place` that is counted from `origin` in `direction`."""
    return wrap(origin + jnp.where(direction == 1, place, size - place), size)


def place_of(origin: jax.Array, direction: jax.Array, index: jax.Array, size: Any) -> jax.Array:
    """The inverse of `locate`."""
    return wrap(jnp.where(direction == 1, index - origin, origin - index) + size, size)


def index_of(order: jax.Array) -> jax.Array:
    return jnp.zeros_like(order).at[order].set(jnp.arange(len(order), dtype=order.dtype), unique_indices=True)


def _reverse(tour: Tour, size: jax.Array, first: jax.Array, length: jax.Array) -> Tour:
    """Reverse `length` of the tour's `size` cities, from index `first` on."""

    def put(array: jax.Array, index: jax.Array, value: jax.Array) -> jax.Array:
        return lax.dynamic_update_index_in_dim(array, value, index, 0)

    def ends(step: Any) -> tuple[jax.Array, jax.Array]:
        return wrap(first + step, size), wrap(first + length - 1 - step, size)

    def swap(step: jax.Array, carry: PyTree) -> PyTree:
        order, index, left, right = carry  # the cities are carried, so that no read needs the array before a write
        i, j = ends(step)
        order = put(put(order, i, right), j, left)
        return order, put(put(index, right, i), left, j), *(rows(order, end) for end in ends(step + 1))

    read = Reader()
    start = (tour.order, tour.where, *(read(tour.order, end) for end in ends(0)))
    order, index, *_ = lax.fori_loop(np.uint32(0), length // 2, swap, start)
    return Tour(order, index, tour.forward)


def _make(tour: Tour, size: jax.Array, origin: jax.Array, direction: jax.Array, move: Move) -> Tour:
    kind, a, b, _ = move

    def reversal(turn: jax.Array, carry: PyTree) -> PyTree:
        tour, origin, direction = carry
        # X first, or Y for YX'; then Y or, as the last of a fold or an exchange, the whole.
        whole = (turn == 2) | ((turn == 1) & (kind > EXCHANGE))
        later = ~whole & ((turn == 1) | (kind == FOLD_BACK))
        begin = jnp.where(later, a, 0)
        end = jnp.where(later | whole, b, a)
        first = locate(origin, direction, jnp.where(direction == 1, begin, end - 1), size)
        length = end - begin
        # Reversing all the rest gives the same tour, seen in a mirror.
        rest = 2 * length > size
        first = jnp.where(rest, wrap(first + length, size), first)
        tour = _reverse(tour, size, first, jnp.minimum(length, size - length))
        origin = jnp.where(rest, locate(origin, direction, wrap(begin + end - 1, size), size), origin)
        direction, forward = (jnp.where(rest, size - way, way) for way in (direction, tour.forward))
        return tour._replace(forward=forward), origin, direction

    return lax.fori_loop(np.uint32(0), kind & 3, reversal, (tour, origin, direction))[0]


def sweep_tour(
    choose: Chooser, cities: Cities, order: jax.Array, draws: tuple[jax.Array, ...], limits: jax.Array
) -> PyTree:
    """One visit for each of `limits`, or each toured city. Returns the tour, its change in length and its moves."""
    size = cities.toured

    def visit(turn: jax.Array, carry: PyTree) -> PyTree:
        tour, change, made = carry
        read = Reader()
        origin, direction, move = choose(read, cities, tour, turn, read(limits, turn), *(read(x, turn) for x in draws))
        return _make(tour, size, origin, direction, move), change + move.change, made + (move.kind != NONE)

    def loop(order: jax.Array) -> PyTree:
        start = Tour(order, index, jnp.uint32(1)), jnp.zeros((), limits.dtype), jnp.int32(0)
        return lax.fori_loop(np.uint32(0), np.uint32(len(limits)) if cities.used is None else size, visit, start)

    index = index_of(order)
    tour, change, made = one_kernel(loop, order)
    places = jnp.arange(len(order), dtype=np.uint32)
    return rows(tour.order, jnp.where((tour.forward == 1) | (places >= size), places, size - 1 - places)), change, made
