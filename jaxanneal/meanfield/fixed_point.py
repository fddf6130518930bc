"""Solving the mean-field equations at one temperature, and differentiating the solution."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import Array, ArrayLike, Clamp, PyTree, as_count, as_finite, as_temperature, pytree, summary
from jaxanneal._control import repeat
from jaxanneal._jit import bounded_jit
from jaxanneal.devices import hardware
from jaxanneal.meanfield.equations import Equations, argument, as_damping, as_means, equations, free_energy
from jaxanneal.models.ising import Ising, as_clamp, check_model, in_spins, local_fields

_SWEEPS_PER_CHECK = 4
_NUDGE = 0.1  # a smaller start can pass for converged while it still creeps away from m = 0


@pytree
class MeanFieldResult:
    """What `mean_field` found. Each field gains a leading axis if the temperature, start or clamp has one.

    Attributes:
        means: in the model's encoding, so from 0 to 1 for a QUBO, [n].
        free_energy: F at those means. The naive one is never below -T ln Z.
        residual: the largest violation of the equations, in spins.
        converged: whether the residual is within the tolerance.
        sweeps: how many were made.
    """

    means: jax.Array
    free_energy: jax.Array
    residual: jax.Array
    converged: jax.Array
    sweeps: jax.Array

    def __repr__(self) -> str:
        return summary(self, "means", "free_energy", "converged")


def mean_field(
    model: Ising,
    temperature: ArrayLike,
    *,
    start: ArrayLike | None = None,
    tap: bool = False,
    damping: ArrayLike | None = None,
    clamp: Clamp | None = None,
    tolerance: ArrayLike | None = None,
    max_sweeps: int = 2000,
) -> MeanFieldResult:
    """Solve m_i = tanh(f_i(m)/T) site by site. Check `converged` in the result.

    The means and the free energy are differentiable in the model and the temperature. The derivative is that
    of the fixed point, so it needs no memory of the iterations, and it is right only where they converged.

    Args:
        temperature: a positive scalar, or [R] for several solutions at once.
        start: means [n] or [R, n]. By default they lean a little the way of the biases, or else upward.
        tap: subtract Onsager's reaction m_i sum_j W_ij^2 (1 - m_j^2)/T^2 inside the tanh.
        damping: the share of its old mean that a site keeps. By default 0, or 0.5 for TAP.
        clamp: `(mask, values)`, [n] or [R, n].
        tolerance: the residual at which to stop: by default 1e-5, or 1e-10 in 64-bit mode.
        max_sweeps: when to give up.

    >>> import jaxanneal as ja
    >>> solution = ja.mean_field(ja.ising(1.0, graph=ja.graphs.lattice((8, 8))), 3.0)  # m = tanh(4 m / 3)
    >>> round(float(solution.means.mean()), 3), bool(solution.converged)
    (0.776, True)
    """
    check_model(model)
    size = model.num_sites
    temperature = as_temperature("temperature", temperature, positive=True)
    start = None if start is None else as_means("start", start, size, model.binary)
    held, values = (np.zeros(size, bool), np.ones(size)) if clamp is None else as_clamp(clamp, size, model.binary)
    shapes = {temperature.shape, held.shape[:-1], () if start is None else start.shape[:-1]} - {()}
    if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
        raise ValueError("temperature, start and clamp may each have one leading axis, and it must be of one length")
    if tolerance is not None and as_finite("tolerance", tolerance).ndim:
        raise ValueError("tolerance must be one number")
    controls = (as_damping(damping, tap), tolerance, as_count("max_sweeps", max_sweeps, 0))
    spins = in_spins(model)
    system = equations(lax.stop_gradient(spins), tap)
    shape = shapes.pop() if shapes else ()
    return _mean_field(shape, model.binary, spins, temperature, system, start, held, values > 0, controls)


@bounded_jit(static=(0, 1))
def _mean_field(
    shape: tuple[int, ...],
    binary: bool,
    spins: Ising,
    temperature: Array,
    system: Equations,
    start: Array | None,
    held: Array,
    up: Array,
    controls: PyTree,
) -> MeanFieldResult:
    count, tap = shape[0] if shape else 1, system.squares is not None
    temperature, held = jnp.broadcast_to(temperature, count), jnp.broadcast_to(held, (count, spins.num_sites))
    values = jnp.where(up, 1.0, -1.0)
    if start is None:
        start = _nudged(local_fields(spins, held * values))
    problem = lax.stop_gradient((system, jnp.where(held, values, start), held, temperature, controls))
    means, residual, converged, sweeps = system.layout.unbatched(_iterate, count)(*problem)

    # In u = artanh m, the entropy and its derivative stay finite where a mean rounds to 1.
    edge = 1 - jnp.finfo(means.dtype).eps
    u = _implicit(tap, spins, temperature, jnp.arctanh(jnp.clip(means, -edge, edge)), means, held)
    means += jnp.where(held, 0, jnp.tanh(u) - lax.stop_gradient(jnp.tanh(u)))
    entropy = jnp.sum(jax.nn.softplus(-2 * abs(u)) + 2 * abs(u) * jax.nn.sigmoid(-2 * abs(u)), -1, where=~held)
    fields = ((means + 1) / 2 if binary else means, free_energy(spins, temperature, means, entropy, tap))
    result = MeanFieldResult(*fields, residual, converged, jnp.full(count, sweeps))
    return result if shape else jax.tree.map(lambda leaf: leaf[0], result)


def _nudged(biases: jax.Array) -> jax.Array:
    """Means off zero, and uneven so that no symmetry of the graph can trap them."""
    overall = jnp.where(biases.sum(-1, keepdims=True) < 0, -1, 1)
    uneven = 1 + jnp.sin(jnp.arange(biases.shape[-1], dtype=float) ** 1.5) / 2
    return _NUDGE * uneven * jnp.where(biases == 0, overall, jnp.sign(biases))


def _iterate(system: Equations, start: jax.Array, held: jax.Array, temperature: jax.Array, controls: PyTree) -> PyTree:
    damping, tolerance, limit = controls
    if tolerance is None:
        tolerance = 1e-10 if start.dtype == jnp.float64 else 1e-5
    means, held = system.layout.inward(start, len(start)), system.layout.inward(held, len(start))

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
    return system.layout.outward(means), residual, residual <= tolerance, sweeps


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _implicit(
    tap: bool, spins: Ising, temperature: jax.Array, u: jax.Array, means: jax.Array, held: jax.Array
) -> jax.Array:
    """`u`, with the derivative that it has as a solution of u = argument(tanh u)."""
    return u


@_implicit.defjvp
def _implicit_jvp(tap: bool, primals: PyTree, tangents: PyTree) -> tuple[jax.Array, jax.Array]:
    # With H = d argument/dm and S = sech u, du = H S^2 du + push. In y = S du that is (1 - S H S) y = S push,
    # which is symmetric, and positive definite at a stable solution.
    spins, temperature, _, means, held = primals
    u = _implicit(tap, *primals)
    means, scale = jnp.where(held, means, jnp.tanh(u)), ~held / jnp.cosh(u)
    push = jax.jvp(functools.partial(argument, means=means, tap=tap), (spins, temperature), tuple(tangents[:2]))[1]
    feedback = jax.linearize(lambda means: argument(spins, temperature, means, tap), means)[1]

    def solve(matrix: Any, vector: jax.Array) -> jax.Array:
        return jax.scipy.sparse.linalg.cg(matrix, vector, tol=10 * float(jnp.finfo(u.dtype).eps))[0]

    # JAX 0.10 cannot transpose a bare `cg`.
    y = lax.custom_linear_solve(lambda y: y - scale * feedback(scale * y), scale * push, solve, symmetric=True)
    return u, feedback(scale * y) + push
