"""What the mean-field solvers for spins and for labels share."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.control import repeat
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.pytrees import pytree, summary

_SWEEPS_PER_CHECK = 4


@pytree
class MeanFieldResult:
    """What `mean_field` found. Each field gains a leading axis if the temperature, start or clamp has one.

    Attributes:
        means: in the model's encoding, so from 0 to 1 for a QUBO, [n]. For labels, their chances, [n, levels].
        free_energy: F at those means. The naive one is never below -T ln Z.
        residual: the largest violation of the equations, in spins.
        converged: whether the residual is within the tolerance.
        sweeps: how many were made.

    >>> import jaxanneal as ja
    >>> solution = ja.mean_field(ja.ising(1.0, graph=ja.graphs.lattice((8, 8))), 3.0)
    >>> solution.means.shape, round(float(solution.free_energy))
    ((64,), -144)
    """

    means: jax.Array
    free_energy: jax.Array
    residual: jax.Array
    converged: jax.Array
    sweeps: jax.Array

    def __repr__(self) -> str:
        return summary(self, "means", "free_energy", "converged")


def leading_axis(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The one that the temperature, the start and the clamp have, if any."""
    axes = set(shapes) - {()}
    if len(axes) > 1 or any(len(shape) > 1 for shape in axes):
        raise ValueError("temperature, start and clamp may each have one leading axis, and it must be of one length")
    return axes.pop() if axes else ()


def iterate(system: PyTree, means: jax.Array, held: jax.Array, temperature: jax.Array, controls: PyTree) -> PyTree:
    """Sweep means [n, ..., R] until they solve `system`. Also returns the last three fields of a result."""
    damping, tolerance, limit = controls
    if tolerance is None:
        tolerance = 1e-10 if means.dtype == jnp.float64 else 1e-5

    per_check = _SWEEPS_PER_CHECK * (1 if hardware().cpu else 4)

    def advance(carry: PyTree) -> PyTree:
        means, _, done = carry
        until = jnp.minimum(done + per_check, limit)
        means = repeat(done, until, per_check, lambda _, means: system.sweep(means, held, temperature, damping), means)
        return means, system.residual(means, held, temperature), until

    def unsettled(carry: PyTree) -> jax.Array:
        return (jnp.any(carry[1] > tolerance) | (carry[2] == 0)) & (carry[2] < limit)

    carry = (means, system.residual(means, held, temperature), jnp.zeros_like(limit))
    means, residual, sweeps = lax.while_loop(unsettled, advance, carry)
    return means, (residual, residual <= tolerance, jnp.full(len(residual), sweeps))


def respond(feedback: Callable, root: Callable, transposed: Callable, push: jax.Array) -> jax.Array:
    """The du that solves du = H L L' du + push, where H is the symmetric `feedback` and L the `root` of dm/du.

    In y = L' du that is (1 - L' H L) y = L' push, which is symmetric, and positive definite at a stable solution.
    """

    def solve(matrix: Any, vector: jax.Array) -> jax.Array:
        return jax.scipy.sparse.linalg.cg(matrix, vector, tol=10 * float(jnp.finfo(push.dtype).eps))[0]

    # JAX 0.10 cannot transpose a bare `cg`.
    y = lax.custom_linear_solve(lambda y: y - transposed(feedback(root(y))), transposed(push), solve, symmetric=True)
    return feedback(root(y)) + push


def coldness_of(temperature: Array | float) -> jax.Array:
    """1/T, but finite at T = 0, so that a field of 0 times it is 0. Its derivative is finite there too."""
    is_zero = temperature == 0
    largest = jnp.finfo(jnp.result_type(float)).max
    return jnp.minimum(jnp.where(is_zero, largest, 1 / jnp.where(is_zero, 1, temperature)), largest)
