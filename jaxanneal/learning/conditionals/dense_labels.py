"""Heat-bath sweeps of a densely coupled Potts model, by matrix products.

One product gives the fields of a whole panel of sites. The sites of the panel then move in turn, and each corrects its
field for the moves before it.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal.core import noise
from jaxanneal.drivers.weights import log_gain
from jaxanneal.families.labels.kernel import draw_label
from jaxanneal.learning.conditionals.base import matmul

_PANEL = 48  # rows of the matrix in a panel, which is about the fewest that multiply at full speed


def cool_densely(
    matrix: Array, biases: Array, key: jax.Array, states: jax.Array, betas: jax.Array, held: jax.Array | None = None
) -> tuple[jax.Array, jax.Array]:
    """A `Cool` for -E = x'Mx/2 + b'x on one-hot x. `matrix` is M, [n q, n q], and `states` and `held` are [R, n]."""
    size, levels = biases.shape
    count = len(states)
    panels = -(-size // max(_PANEL // levels, 1))
    width = -(-size // panels)
    idle = panels * width - size
    rows = jnp.pad(matrix, (0, idle * levels)).reshape(panels, width * levels, -1)
    inside = rows.reshape(panels, width, levels, panels, -1)[np.arange(panels), :, :, np.arange(panels)]
    biases = jnp.pad(biases, ((0, idle), (0, 0))).reshape(panels, width, levels, 1)
    stream = jnp.arange(count, dtype=jnp.uint32)

    def inward(values: jax.Array) -> jax.Array:
        return jnp.pad(values.T, ((0, idle), (0, 0))).reshape(panels, width, count)

    def one_hot(labels: jax.Array) -> jax.Array:
        return (labels[..., None, :] == np.arange(levels)[:, None]).astype(float)

    fixed = None if held is None else inward(held)

    def sweep(carry: PyTree, step: PyTree) -> PyTree:
        index, old_beta, beta = step
        fractions = noise.independent(noise.fraction, noise.sweep_key(key, index), stream)

        def move_panel(panel: jax.Array, carry: PyTree) -> PyTree:
            x, energy = carry
            before = x[panel]
            fields = matmul(rows[panel], x.reshape(-1, count)).reshape(before.shape)
            fields += biases[panel] - matmul(inside[panel], before.reshape(-1, count))
            draws = fractions(panel * width + jnp.arange(width))

            def move_site(site: jax.Array, carry: PyTree) -> PyTree:
                own, energy = carry
                gains = fields[site] + matmul(inside[panel, site], own.reshape(-1, count))
                weights = jnp.where(gains > -jnp.inf, jnp.exp(beta * (gains - gains.max(0))), 0)
                new = one_hot(draw_label(lax.optimization_barrier(weights), draws[site]))
                new = new if fixed is None else jnp.where(fixed[panel, site], before[site], new)
                change = jnp.where(new == before[site], 0, (before[site] - new) * gains).sum(0)
                return own.at[site].set(new), energy + change

            own, energy = lax.fori_loop(0, width, move_site, (before, energy))
            return x.at[panel].set(own), energy

        x, energy, gained = carry
        gained += log_gain(energy, old_beta, beta)
        return (*lax.fori_loop(0, panels, move_panel, (x, energy)), gained), None

    x = one_hot(inward(states))
    terms = matmul(rows.reshape(len(rows[0, 0]), -1), x.reshape(-1, count)).reshape(x.shape) / 2 + biases
    first = x, -jnp.where(x > 0, terms, 0).sum((0, 1, 2)), jnp.zeros(count)
    x, _, gained = lax.scan(sweep, first, (jnp.arange(len(betas) - 1), betas[:-1], betas[1:]))[0]
    labels = jnp.sum(x * np.arange(levels)[:, None], 2).reshape(-1, count)[:size]
    return labels.T.astype(states.dtype), gained
