"""Choosing a move for the tour loop: among near neighbours for annealing, or anywhere for sampling."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.control import select
from jaxanneal.core.site_loop import Gatherer, Reader, rows
from jaxanneal.families.permutations.cities import Cities
from jaxanneal.families.permutations.tour_loop import (
    EXCHANGE,
    FOLD,
    FOLD_BACK,
    NONE,
    REVERSE,
    REVERSE_EACH,
    Move,
    Tour,
    locate,
    place_of,
)

_SCATTER = np.uint32(0x9E3779B9)  # the golden ratio, which gives each candidate move a different random score


def _move(kind: Any, a: Any, b: Any, change: jax.Array) -> Move:
    return Move(jnp.uint32(kind), jnp.uint32(a), jnp.uint32(b), change)


def _highest(offers: PyTree) -> PyTree:
    """The pair of score and move with the highest score, from arrays [k]. It is one reduction, and so one launch."""
    zeros = jax.tree.map(lambda leaf: np.zeros((), leaf.dtype), offers)
    return lax.reduce(offers, zeros, lambda one, other: select(other[0] > one[0], other, one), (0,))


def among_neighbours(
    read: Reader, cities: Cities, tour: Tour, visit: jax.Array, limit: jax.Array, bits: jax.Array
) -> tuple[jax.Array, jax.Array, Move]:
    """One of the 2-opt and 3-opt moves that drop an edge of city `visit` and cost less than `limit`.

    As in Lin and Kernighan's search, edges t1-t2, t3-t4 and t5-t6 give way to t2-t3, t4-t5 and t6-t1, where t3 is
    near t2 and t5 near t4. Neighbours come nearest first, so a scan ends as soon as it has spent the limit.
    A `Gatherer` weighs the same moves all at once.
    """
    size = cities.toured
    width = len(cities.near) // cities.count
    distance = cities.distance
    origin = read(tour.where, visit)
    t2 = visit
    direction = jnp.where(bits >> 31, np.uint32(1), size - np.uint32(1)) if cities.symmetric else tour.forward

    def at(read: Reader, place: Any) -> jax.Array:
        return read(tour.order, locate(origin, direction, place, size))

    def offer(best: PyTree, valid: jax.Array, move: Move, salt: jax.Array) -> PyTree:
        # Any move within the limit is as likely as another, since favouring the best gives longer tours.
        score = jnp.where(move.change < limit, ((bits + salt) * _SCATTER >> 8) + 1, 0)
        return jax.tree.map(lambda new, old: jnp.where(valid & (score > best[0]), new, old), (score, move), best)

    def scan(outer: Reader, city: jax.Array, spent: jax.Array, skip: Any, look: Callable, best: PyTree) -> PyTree:
        def affordable(carry: PyTree) -> jax.Array:
            return (carry[0] < (city + 1) * width) & (spent + rows(cities.reach, carry[0]) < limit)

        def step(carry: PyTree) -> PyTree:
            slot, best = carry
            read = type(outer)()
            near = read(cities.near, slot)
            reach = read(cities.reach, slot)
            place = place_of(origin, direction, read(tour.where, near), size)
            return slot + 1, look(read, slot, near, place, spent + reach, best)

        def weigh(slot: jax.Array) -> PyTree:
            return select(affordable((slot, best)), step((slot, best))[1], best)

        if isinstance(outer, Gatherer):
            return _highest(jax.vmap(weigh)((city + skip) * width + jnp.arange(width, dtype=jnp.uint32)))
        slot, best = lax.while_loop(affordable, step, ((city + skip) * width + outer.zero, best))
        outer.after(slot)
        return best

    def second(read: Reader, slot: jax.Array, t3: jax.Array, p3: jax.Array, spent: jax.Array, best: PyTree) -> PyTree:
        def close(read: Reader, t5: jax.Array, p6: jax.Array, spent: jax.Array) -> jax.Array:
            t6 = at(read, p6)
            return spent - distance(read, t5, t6) + distance(read, t1, t6)

        def ahead(read: Reader, j: jax.Array, t5: jax.Array, p5: jax.Array, spent: jax.Array, best: PyTree) -> PyTree:
            best = offer(best, p5 < p3, _move(EXCHANGE, p5 + 1, p3 + 1, close(read, t5, p5 + 1, spent)), j * slot)
            if not cities.symmetric:
                return best
            move = _move(REVERSE_EACH, p5, p3 + 1, close(read, t5, jnp.maximum(p5, 1) - 1, spent))
            return offer(best, (p5 > 1) & (p5 < p3), move, j * slot + 1)

        def behind(read: Reader, j: jax.Array, t5: jax.Array, p5: jax.Array, spent: jax.Array, best: PyTree) -> PyTree:
            pairs = (FOLD_BACK, FOLD), (p5 + 1, p3), (p3, p5), (p5 + 1, p5 - 1)
            kind, a, b, p6 = (jnp.where(p5 < p3, inside, beyond) for inside, beyond in pairs)
            valid = ((p5 + 2 < p3) | (p5 > p3)) & (p5 < size - 1)
            return offer(best, valid, _move(kind, a, b, close(read, t5, p6, spent)), j * slot + 2)

        new = (p3 < size - 1) & (p3 > cities.symmetric)
        t4 = at(read, p3 + 1)
        best = scan(read, t4, spent - distance(read, t3, t4), ~new, ahead, best)
        if not cities.symmetric:
            return best
        t4 = at(read, p3 - 1)
        spent -= distance(read, t3, t4)
        best = offer(best, new, _move(REVERSE, p3, p3, spent + distance(read, t1, t4)), slot)
        return scan(read, t4, spent, ~new, behind, best)

    t1 = at(read, size - np.uint32(1))
    zero = jnp.zeros_like(limit)
    best = scan(read, t2, -distance(read, t1, t2), np.uint32(0), second, (np.uint32(0), _move(NONE, 0, 0, zero)))
    return origin, direction, best[1]


def anywhere(
    read: Reader, cities: Cities, tour: Tour, _: jax.Array, limit: jax.Array, *draws: jax.Array
) -> tuple[jax.Array, jax.Array, Move]:
    """A uniformly drawn move: exchange two stretches of the tour, or reverse one. Undoing it is equally likely."""
    size = cities.count
    direction = tour.forward
    origin = draws[0] % size
    one, other = ((draw >> 1) % (size - 1) + 1 for draw in draws[1:])
    reverse = ((draws[1] & 1) == 1) & cities.symmetric
    a, b = (jnp.where(reverse, one, end(one, other)) for end in (jnp.minimum, jnp.maximum))
    before, x_first, x_last, y_first, y_last, after = (
        read(tour.order, locate(origin, direction, place, size))
        for place in (np.uint32(size - 1), np.uint32(0), a - 1, a, b - 1, b)
    )

    def length(*edges: tuple[jax.Array, jax.Array]) -> Any:
        return sum(cities.distance(read, *edge) for edge in edges)

    dropped = length((before, x_first), (x_last, y_first))
    reversal = length((before, x_last), (x_first, y_first))
    exchange = length((before, y_first), (y_last, x_first), (x_last, after)) - length((y_last, after))
    change = jnp.where(reverse, reversal, exchange) - dropped
    made = (change < limit) & (reverse | (a < b))
    kind = jnp.where(made, jnp.where(reverse, REVERSE, EXCHANGE), NONE)
    return origin, direction, _move(kind, a, b, jnp.where(made, change, 0))
