"""Solving the mean-field equations at one temperature, and differentiating the solution."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree, as_count, as_finite, as_temperature
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal.core.finite import SiteModel, check_finite_model, check_sites
from jaxanneal.core.fixed_points import MeanFieldResult, iterate, leading_axis, respond
from jaxanneal.families.factors.factor_graph import FactorGraph
from jaxanneal.families.factors.mean_field import solve_factors
from jaxanneal.families.labels.mean_field import solve_labels
from jaxanneal.families.labels.potts import Potts
from jaxanneal.families.spins.ising import Ising, in_spins, local_fields
from jaxanneal.families.spins.mean_field import Equations, argument, as_damping, as_means, equations, free_energy

_NUDGE = 0.1  # a smaller start can pass for converged while it still creeps away from m = 0


@with_default_promotion
def mean_field(
    model: SiteModel | FactorGraph,
    temperature: ArrayLike,
    *,
    start: ArrayLike | None = None,
    tap: bool = False,
    damping: ArrayLike | None = None,
    clamp: Clamp | None = None,
    tolerance: ArrayLike | None = None,
    max_sweeps: int = 2000,
) -> MeanFieldResult:
    """Solve m_i = tanh(f_i(m)/T), or for labels m_i = softmax(f_i(m)/T), site by site. Check `converged` in the result.

    The means and the free energy are differentiable in the model and the temperature. The derivative is that
    of the fixed point, so it needs no memory of the iterations, and it is right only where they converged.

    Args:
        temperature: a positive scalar, or [R] for several solutions at once.
        start: means [n] or [R, n], and for labels [n, levels] or [R, n, levels]. By default they lean the way of the
            biases, or else a little upward or toward label 0.
        tap: subtract Onsager's reaction m_i sum_j W_ij^2 (1 - m_j^2)/T^2 inside the tanh. Not for labels.
        damping: the share of its old mean that a site keeps. By default 0, or 0.5 for TAP.
        clamp: `(mask, values)`, [n] or [R, n].
        tolerance: the residual at which to stop: by default 1e-5, or 1e-10 in 64-bit mode.
        max_sweeps: when to give up.

    >>> import jaxanneal as ja
    >>> solution = ja.mean_field(ja.ising(1.0, graph=ja.graphs.lattice((8, 8))), 3.0)  # m = tanh(4 m / 3)
    >>> round(float(solution.means.mean()), 3), bool(solution.converged)
    (0.776, True)
    """
    temperature = as_temperature("temperature", temperature, positive=True)
    if tolerance is not None and as_finite("tolerance", tolerance).ndim:
        raise ValueError("tolerance must be one number")
    controls = (as_damping(damping, tap), tolerance, as_count("max_sweeps", max_sweeps, 0))
    return _solve(check_has_means(model), temperature, start, tap, clamp, controls)


@functools.singledispatch
def _solve(
    model: PyTree, temperature: Array, start: PyTree, tap: bool, clamp: Clamp | None, controls: PyTree
) -> MeanFieldResult:
    size = model.num_sites
    start = None if start is None else as_means("start", start, size, model.binary)
    held, values = (np.zeros(size, bool), np.ones(size)) if clamp is None else model.as_clamp(clamp)
    shape = leading_axis(temperature.shape, held.shape[:-1], () if start is None else start.shape[:-1])
    spins = in_spins(model)
    system = equations(lax.stop_gradient(spins), tap)
    return _mean_field(shape, model.binary, spins, temperature, system, start, held, values > 0, controls)


_solve.register(Potts, solve_labels)
_solve.register(FactorGraph, solve_factors)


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
    count = shape[0] if shape else 1
    tap = system.squares is not None
    temperature = jnp.broadcast_to(temperature, count)
    held = jnp.broadcast_to(held, (count, spins.num_sites))
    values = jnp.where(up, 1.0, -1.0)
    if start is None:
        start = _nudged(local_fields(spins, held * values))
    inward = (system.layout.inward(array, count) for array in (jnp.where(held, values, start), held))
    means, outcome = system.layout.unbatched(iterate, count)(
        *lax.stop_gradient((system, *inward, temperature, controls))
    )
    means = system.layout.outward(means)

    # In u = artanh m, the entropy and its derivative stay finite where a mean rounds to 1.
    edge = 1 - jnp.finfo(means.dtype).eps
    u = _implicit(tap, spins, temperature, jnp.arctanh(jnp.clip(means, -edge, edge)), means, held)
    means += jnp.where(held, 0, jnp.tanh(u) - lax.stop_gradient(jnp.tanh(u)))
    entropy = jnp.sum(jax.nn.softplus(-2 * abs(u)) + 2 * abs(u) * jax.nn.sigmoid(-2 * abs(u)), -1, where=~held)
    fields = ((means + 1) / 2 if binary else means, free_energy(spins, temperature, means, entropy, tap))
    result = MeanFieldResult(*fields, *outcome)
    return result if shape else jax.tree.map(lambda leaf: leaf[0], result)


def _nudged(biases: jax.Array) -> jax.Array:
    """Means off zero, and uneven so that no symmetry of the graph can trap them."""
    overall = jnp.where(biases.sum(-1, keepdims=True) < 0, -1, 1)
    uneven = 1 + jnp.sin(jnp.arange(biases.shape[-1], dtype=float) ** 1.5) / 2
    return _NUDGE * uneven * jnp.where(biases == 0, overall, jnp.sign(biases))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _implicit(
    tap: bool, spins: Ising, temperature: jax.Array, u: jax.Array, means: jax.Array, held: jax.Array
) -> jax.Array:
    """`u`, with the derivative that it has as a solution of u = argument(tanh u)."""
    return u


@_implicit.defjvp
def _implicit_jvp(tap: bool, primals: PyTree, tangents: PyTree) -> tuple[jax.Array, jax.Array]:
    spins, temperature, _, means, held = primals
    u = _implicit(tap, *primals)
    means = jnp.where(held, means, jnp.tanh(u))
    scale = ~held / jnp.cosh(u)
    push = jax.jvp(functools.partial(argument, means=means, tap=tap), (spins, temperature), tuple(tangents[:2]))[1]
    feedback = jax.linearize(lambda means: argument(spins, temperature, means, tap), means)[1]
    return u, respond(feedback, scale.__mul__, scale.__mul__, push)


def check_has_means(model: Any, refusal: Exception | None = None) -> Any:
    """Refuse a model that mean field does not take."""
    return check_finite_model(model) if isinstance(model, FactorGraph) else check_sites(model, refusal)
