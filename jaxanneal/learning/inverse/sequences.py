"""For alignments: weights that discount related sequences, and scores that discount what each column does alone."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, namespace
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal.learning.data import as_numbers


@with_default_promotion
def sequence_weights(samples: ArrayLike, identity: float = 0.8) -> jax.Array:
    """For each row, 1 over the number of rows, itself included, that agree with it in at least `identity` of the sites.

    >>> import jaxanneal as ja
    >>> ja.sequence_weights([[0, 1, 2, 3, 4], [0, 1, 2, 3, 0], [4, 3, 2, 1, 0]]).tolist()
    [0.5, 0.5, 1.0]
    """
    labels = as_numbers("samples", samples)
    if labels.ndim != 2 or not labels.size:
        raise ValueError(f"samples has shape {list(labels.shape)}; give one row of labels for each sequence")
    if not 0 <= identity <= 1:
        raise ValueError(f"identity is a share from 0 to 1, not {identity}")
    return _weights(labels, np.int32(np.ceil(identity * labels.shape[1] - 1e-9)))


@bounded_jit()
def _weights(labels: jax.Array, least: jax.Array) -> jax.Array:
    def neighbours(row: jax.Array) -> jax.Array:
        return jnp.sum(jnp.sum(labels == row, 1, dtype=jnp.int32) >= least)

    return 1 / lax.map(neighbours, labels, batch_size=max(2**22 // labels.size, 1))


def corrected(strengths: Array) -> Array:
    """The average-product correction: S_ij less (row i's mean)(column j's)/(the mean of all), off the diagonal."""
    xp = namespace(strengths)
    size = len(strengths)
    totals = strengths.sum(1)
    whole = xp.where(totals.sum() > 0, totals.sum(), 1) * max(size - 1, 1) / size
    return (strengths - totals[:, None] * totals / whole) * (1 - np.eye(size))
