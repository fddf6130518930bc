"""The temperature below which m = 0 is unstable, and the schedule that starts there."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal import schedules
from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.compiling.jit import bounded_jit
from jaxanneal._runtime.tracing.shelter import sheltered
from jaxanneal.core import noise
from jaxanneal.families.spins.ising import Ising
from jaxanneal.families.spins.kernel import SpinKernel
from jaxanneal.families.spins.sweeps.layout import Layout, lay_out

_LANCZOS_STEPS = 32
# The limits on the first temperature, as multiples of that of stochastic annealing.
_HOTTEST = 4.0
_COOLEST = 0.5


@sheltered
def critical_temperature(model: Ising) -> jax.Array:
    """The temperature at which m = 0 loses stability, biases aside: the largest eigenvalue of W, in spins.

    It is estimated from below by 32 Lanczos steps, typically to within 1%.

    >>> import jaxanneal as ja
    >>> round(float(ja.critical_temperature(ja.ising(1.0, graph=ja.graphs.lattice((8, 8))))), 3)
    4.0
    """
    return _largest_eigenvalue(lay_out(model))


@bounded_jit()
def cooling_range(layout: Layout) -> tuple[jax.Array, jax.Array]:
    """From the critical temperature, unless outliers or biases make it meaningless, to where the spins freeze."""
    hot, cold = schedules.temperature_range(SpinKernel(layout, "metropolis", "systematic"))
    return jnp.clip(_largest_eigenvalue(layout), _COOLEST * hot, _HOTTEST * hot), cold


@bounded_jit()
def _largest_eigenvalue(layout: Layout) -> jax.Array:
    layout = lax.stop_gradient(layout)
    tiny = jnp.finfo(layout.biases.dtype).tiny
    scale = jnp.max(layout.strengths(), initial=tiny)  # keeps the squares in the norms within range

    def step(carry: PyTree, _: None) -> PyTree:
        previous, vector = carry
        norm = jnp.linalg.norm(vector)
        vector /= jnp.maximum(norm, tiny)
        image = layout.coupled(vector) / scale - norm * previous
        diagonal = jnp.sum(vector * image)
        return (vector, image - diagonal * vector), (diagonal, norm)

    draw = noise.independent(noise.logistic, jax.random.key(0), jnp.zeros(1, jnp.uint32))
    start = draw(jnp.arange(layout.num_sites, dtype=jnp.uint32)).astype(layout.biases.dtype)
    _, (diagonal, norms) = lax.scan(step, (jnp.zeros_like(start), start), length=_LANCZOS_STEPS)
    return scale * jnp.linalg.eigvalsh(jnp.diag(diagonal) + jnp.diag(norms[1:], 1) + jnp.diag(norms[1:], -1))[-1]
