"""The discrete Langevin proposal, which moves every site at once.

The gradient of the energy gives each site a local law. A site is redrawn from that law with a chance that grows with
the `rate`. For a small rate, label a is proposed with probability rate * exp((gain[a] - gain[x]) / 2), as in Zhang, Liu
and Liu (2022). For any rate the proposal keeps the local law (Sun and others, 2023), so a move is refused only for the
curvature of the energy.

`gains` are minus the gradient over T: [n, R] for two levels, or [n, levels, R].
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal.families.labels.kernel import draw_label

_MOST_ODDS = 20.0  # in logarithms; the noise could not draw a label that is less likely


def chances(gains: jax.Array, labels: jax.Array, rate: jax.Array) -> jax.Array:
    """The chance that each site flips, [n, R], or that it gets each label, [n, levels, R]."""
    if gains.ndim == 2:
        root = jnp.exp(jnp.clip(jnp.where(labels > 0, -gains, gains), -_MOST_ODDS, _MOST_ODDS) / 2)
        speed = root + 1 / root
        return root / speed * (1 - jnp.exp(-rate * speed))
    weights = jnp.exp(jnp.maximum(gains - gains.max(1, keepdims=True), -_MOST_ODDS))
    total = weights.sum(1, keepdims=True)
    kept = jnp.exp(-rate * total * jax.lax.rsqrt(jnp.maximum(total - 1, 1e-7)))
    return (1 - kept) * weights / total + kept * _is_label(labels, gains)


def draw(chances: jax.Array, labels: jax.Array, fractions: jax.Array) -> jax.Array:
    """New labels [n, R], given a uniform draw for each."""
    if chances.ndim == 2:
        return jnp.where(fractions <= chances, 1 - labels, labels)
    return draw_label(chances, fractions).astype(labels.dtype)


def chance_of(chances: jax.Array, old: jax.Array, new: jax.Array) -> jax.Array:
    """The chance of each site's part in the move from `old` to `new`, [n, R]."""
    if chances.ndim == 2:
        return jnp.where(old == new, 1 - chances, chances)
    return jnp.where(_is_label(new, chances), chances, 0).sum(1)


def _is_label(labels: jax.Array, like: jax.Array) -> jax.Array:
    return labels[:, None] == np.arange(like.shape[1])[:, None]
