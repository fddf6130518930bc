"""The tour sweep for accelerators, which moves all replicas at once.

Under `vmap`, a move is one gather over all the tours, however many cities it reverses.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import PyTree
from jaxanneal.core.site_loop import Gatherer, rows
from jaxanneal.families.permutations.cities import Cities
from jaxanneal.families.permutations.tour_loop import (
    EXCHANGE,
    FOLD_BACK,
    NONE,
    REVERSE_EACH,
    Chooser,
    Move,
    Tour,
    index_of,
    locate,
    place_of,
)


def _make(tour: Tour, origin: jax.Array, direction: jax.Array, move: Move) -> Tour:
    size = len(tour.order)
    kind, a, b, _ = move
    reversals = (
        ((kind != NONE) & (kind != FOLD_BACK), np.uint32(0), a),
        ((kind == REVERSE_EACH) | (kind == EXCHANGE) | (kind == FOLD_BACK), a, b),
        (kind >= EXCHANGE, np.uint32(0), b),
    )

    def follow(indices: jax.Array, reversals: PyTree) -> jax.Array:
        place = place_of(origin, direction, indices, size)
        for made, begin, end in reversals:
            place = jnp.where(made & (begin <= place) & (place < end), begin + end - 1 - place, place)
        return locate(origin, direction, place, size)

    sources = follow(jnp.arange(size, dtype=jnp.uint32), reversals[::-1])
    return Tour(tour.order.at[sources].get(mode="promise_in_bounds"), follow(tour.where, reversals), tour.forward)


def sweep_batched_tour(
    choose: Chooser, cities: Cities, order: jax.Array, draws: tuple[jax.Array, ...], limits: jax.Array
) -> PyTree:
    """The same sweep as `tour_loop.sweep_tour`, with no loop whose length depends on the data."""

    def visit(turn: jax.Array, carry: PyTree) -> PyTree:
        order, where, change, made = carry
        tour = Tour(order, where, jnp.uint32(1))
        # Without the barrier, XLA would choose the move again for each city that it displaces.
        origin, direction, move = lax.optimization_barrier(
            choose(Gatherer(), cities, tour, turn, rows(limits, turn), *(rows(x, turn) for x in draws))
        )
        return *_make(tour, origin, direction, move)[:2], change + move.change, made + (move.kind != NONE)

    start = order, index_of(order), jnp.zeros((), limits.dtype), jnp.int32(0)
    order, _, change, made = lax.fori_loop(np.uint32(0), np.uint32(len(limits)), visit, start)
    return order, change, made
