"""Minimising a smooth convex loss plus an L1 term, with exact zeros.

Each step is a gradient step in a diagonal metric and a soft threshold. Its length comes from the last change of the
gradient (Barzilai and Borwein), and is cut only when the loss would rise above its last few values.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._runtime.arrays import Array
from jaxanneal._runtime.control import select

_REMEMBERED = 8  # a step is accepted if its loss is below the highest of this many earlier ones


class Point(NamedTuple):
    """An evaluated `place`. `residual` is the largest entry of the gradient, in the metric, that L1 does not cancel."""

    place: jax.Array
    loss: jax.Array
    gradient: jax.Array
    residual: jax.Array


def minimise(
    function: Callable[[jax.Array], tuple[jax.Array, jax.Array]],
    start: jax.Array,
    metric: jax.Array,
    l1: jax.Array,
    tolerance: Array,
    most: Array,
) -> tuple[Point, jax.Array]:
    """The last point and the number of evaluations. An entry whose `metric` is inf stays where it starts."""

    def visit(place: jax.Array) -> Point:
        loss, gradient = function(place)
        left = jnp.where(place == 0, jnp.maximum(abs(gradient) - l1, 0), abs(gradient + l1 * jnp.sign(place)))
        return Point(place, loss + jnp.sum(l1 * abs(place)), gradient, jnp.max(left * lax.rsqrt(metric), initial=0))

    def step(carry: tuple) -> tuple:
        point, length, losses, count = carry
        moved = point.place - length * point.gradient / metric
        new = visit(jnp.sign(moved) * jnp.maximum(abs(moved) - length * l1 / metric, 0))
        shift = new.place - point.place
        change = jnp.where(jnp.isinf(metric), 0, new.gradient - point.gradient)
        curvature = jnp.sum(shift * change)
        # The long and the short estimate of 1/curvature, in turn.
        long = jnp.sum(jnp.where(shift == 0, 0, metric * shift**2)) / curvature
        short = curvature / jnp.sum(change**2 / metric)
        estimate = jnp.where(curvature > 0, jnp.clip(jnp.where(count % 2, long, short), 1e-6, 1e4), 1)
        passes = new.loss <= losses.max() + 1e-6 * abs(new.loss)  # float32 cannot tell closer losses apart
        accepted = new, estimate, jnp.roll(jnp.where(count, losses, new.loss), 1).at[0].set(new.loss)
        return *select(passes, accepted, (point, jnp.minimum(length / 2, estimate), losses)), count + 1

    # A first step of no length evaluates the start, so that the loss is compiled once.
    unknown = jnp.asarray(jnp.inf, start.dtype)
    zero = jnp.zeros((), start.dtype)
    carry = Point(start, unknown, jnp.zeros_like(start), unknown), zero, jnp.full(_REMEMBERED, unknown), jnp.int32(0)
    point, _, _, count = lax.while_loop(lambda carry: (carry[0].residual > tolerance) & (carry[3] < most), step, carry)
    return point, count
