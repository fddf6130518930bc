"""The constants of simulated bifurcation, from the sizes of a model's fields and the spectrum of its couplings."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.compiling.jit import bounded_jit
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core import noise
from jaxanneal.families.spins.sweeps.layout import Layout

_GAIN = 0.5  # c times the root of a site's summed squared couplings, as Goto and others chose it
_STIFF = -1.8  # an eigenvalue of cW that signs cannot follow
_LONGEST_STEP = 1.15  # the largest dt
_STABLE = 1.7  # the largest dt times the highest frequency; steps are unstable from 2
_POWER_STEPS = 24  # iterations that estimate the spectral radius


@pytree
class Oscillators:
    """The constants that suit one model. docs/methods.md derives them.

    Attributes:
        gains: c for each site, [n, 1].
        step: dt.
        mode, response: the stiffest mode of cW, whose part of the force is `response * (mode . x)`, each [n, 1].
        centre: the energy at x = 0.
        steady: whether no second mode is too stiff for the discrete form.
    """

    gains: jax.Array
    step: jax.Array
    mode: jax.Array
    response: jax.Array
    centre: jax.Array
    steady: jax.Array


@bounded_jit()
def tune(layout: Layout) -> Oscillators:
    ones = jnp.ones((layout.num_sites, 1))
    layout = lax.stop_gradient(layout)
    tiny = jnp.finfo(ones.dtype).tiny
    scale = jnp.max(layout.strengths(), initial=tiny)  # keeps the squares within range
    squares = layout.mapped(lambda value: (value / scale) ** 2).fields(ones)
    roots = jnp.where(squares > 0, _GAIN**0.5 * squares**-0.25, 0)

    def image(vector: jax.Array) -> jax.Array:
        """Of a symmetric matrix with the eigenvalues of cW."""
        return roots * (layout.coupled(roots * vector) / scale)

    def power(matrix: Callable[[jax.Array], jax.Array], turns: int, seed: Array | int) -> jax.Array:
        def turn(_: jax.Array, vector: jax.Array) -> jax.Array:
            vector = matrix(vector)
            return vector / jnp.maximum(jnp.linalg.norm(vector), tiny)

        draw = noise.independent(noise.uniform, jax.random.key(seed), jnp.zeros(1, jnp.uint32))
        return lax.fori_loop(0, turns, turn, draw(jnp.arange(layout.num_sites, dtype=jnp.uint32)).astype(float))

    def lowest_but(known: jax.Array, seed: jax.Array) -> PyTree:
        def shifted(vector: jax.Array) -> jax.Array:  # less the spectral radius, the lowest is the largest in size
            vector = image(vector) - radius * vector
            return vector - known * jnp.sum(known * vector)

        mode = power(shifted, 2 * _POWER_STEPS, seed)
        return mode, (mode, jnp.minimum(jnp.sum(mode * image(mode)), 0))

    radius = jnp.linalg.norm(image(power(image, _POWER_STEPS, 0)))
    (mode, _), (lowest, second) = lax.scan(lowest_but, 0 * ones, jnp.arange(2))[1]
    step = jnp.minimum(_LONGEST_STEP, _STABLE / jnp.sqrt(1 - lowest))
    left = jnp.where(roots > 0, mode / roots, 0)
    right = lowest * roots * mode
    return Oscillators(roots**2 / scale, step, left, right, layout.energy(0 * ones)[0], second > _STIFF)
