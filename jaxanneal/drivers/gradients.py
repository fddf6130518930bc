"""Gradients of ln Z and of thermal averages, from the states of a run.

With u = -E/T, d ln Z = <du> and d<O> = Cov(O, du).
"""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree, is_traced
from jaxanneal._runtime.gradients import detached, is_differentiated, without_gradient
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal.core.model import Model
from jaxanneal.drivers.records import Observe, is_paired
from jaxanneal.kernels import Kernel
from jaxanneal.kernels.binding import model_of


def with_slope_of_log_z(
    problem: Model | Kernel, temperature: Array, log_z: jax.Array, states: PyTree, log_weights: jax.Array | None = None
) -> jax.Array:
    """`log_z`, with derivatives of any order in the model and the temperature.

    They are estimated from weighted `states`.
    """
    if (model := model_of(problem)) is None or not is_traced(model, temperature):
        return log_z
    energies = model.energy(detached(states))
    log_z = lax.stop_gradient(log_z)
    weights = jnp.zeros(len(energies)) if log_weights is None else lax.stop_gradient(log_weights)
    counts = jnp.isfinite(energies) & (weights > -jnp.inf)
    exponents = -jnp.where(counts, energies, 0) / temperature
    ratio = jax.nn.logsumexp(
        jnp.where(counts, weights - weights.max() + (exponents - lax.stop_gradient(exponents)), -jnp.inf)
    )
    change = jnp.where(counts.any(), ratio - lax.stop_gradient(ratio), 0)
    return log_z + change * jnp.where(jnp.isnan(log_z), jnp.nan, 1)  # a search's states are no samples


@dataclasses.dataclass(frozen=True)
class _WithState:
    """An `observe` function that records the state beside the user's value."""

    observe: Observe

    def __call__(self, state: PyTree) -> PyTree:
        return state if self.observe is None else self.observe(state), state


def with_slopes_of_means(
    draw: Callable[..., PyTree],
    problem: Model | Kernel,
    kernel: Kernel,
    temperature: Array,
    observe: Observe,
    alike: bool,
) -> PyTree:
    """Call `draw(kernel, temperature, observe)`, and make the means of its records differentiable.

    Under `grad` the run also keeps its states, and its values become floats. `alike` says whether the chains along the
    second axis follow one law.
    """
    model = model_of(problem)
    if model is None or is_paired(observe) or not is_differentiated((model, temperature)):
        return draw(kernel, temperature, observe)
    result = draw(*detached((kernel, temperature)), _WithState(observe))
    values, states = result.values
    energies = model.energy(states)
    records = jax.tree.map(lambda leaf: leaf.astype(float), (values, result.energies))
    # A second derivative would need third cumulants, so it is refused.
    records = _averaged(
        (0, 1) if alike else (0,),
        records,
        without_gradient(records, (model, temperature), False),
        -energies / temperature,
    )
    result = without_gradient(result, (model, temperature), False)
    return dataclasses.replace(
        result, values=records[0], energies=records[1] + (energies - lax.stop_gradient(energies))
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _averaged(axes: tuple[int, ...], records: PyTree, guarded: PyTree, exponents: jax.Array) -> PyTree:
    """Returns `records` as they are. Their mean along `axes` is differentiated in `exponents` as a thermal average."""
    return records


@with_default_promotion
def _backward(axes: tuple[int, ...], records: PyTree, cotangents: PyTree) -> PyTree:
    """The formula holds for a plain mean, whose cotangent is the same for every sample. Any other use is refused."""
    rank = records[1].ndim
    slopes = []
    for values, cotangent in zip(jax.tree.leaves(records), jax.tree.leaves(cotangents), strict=True):
        plain = jnp.all(cotangent.max(axes) - cotangent.min(axes) <= 1e-5 * abs(cotangent).max())
        if not is_traced(plain) and not plain:
            raise TypeError(
                "only the plain mean of recorded values has a gradient. Compute products, powers and absolute values "
                "inside observe=, and functions of the means afterwards"
            )
        centred = cotangent * (values - values.mean(axes, keepdims=True))
        slopes.append(jnp.where(plain, centred.sum(range(rank, values.ndim)), jnp.nan))
    return None, None, sum(slopes)


_averaged.defvjp(lambda axes, records, guarded, exponents: (records, guarded), _backward)
