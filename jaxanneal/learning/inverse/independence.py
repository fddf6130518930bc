"""How many rows of a table count as one independent sample, as in a time series or a table with repeats.

It is measured on the residuals of a rough fit, in two ways, and the smaller answer counts:

- The gradient's terms are correlated from row to row. But so they are in independent rows that have been sorted.
- Products of a residual and two other sites, which should sum to noise, are too large. But so they are if the sites
  interact in threes.
"""

import jax
import jax.numpy as jnp
import numpy as np

_PROBES = 512  # random products of a residual and other features
_LEAST_CORRELATION = 0.02  # at one lag; anything less may be noise, or a slow drift that does no harm


def rows_per_sample(features: jax.Array, residuals: jax.Array) -> jax.Array:
    """1 or more, given the features and the residuals [rows, n, q] of consecutive rows."""
    rows, size, labels = features.shape
    if min(rows, size) < 3:
        return jnp.ones(())
    random = np.random.default_rng(0)
    gaps = random.integers(1, size - 1, _PROBES)
    offsets = np.stack([0 * gaps, gaps, random.integers(gaps + 1, size)])  # so the three sites differ
    sites = (random.integers(size, size=_PROBES) + offsets) % size
    first, second, third = sites * labels + random.integers(labels, size=sites.shape)
    centred = (features - features.mean(0)).reshape(rows, -1)
    pairs = residuals.reshape(rows, -1)[:, first] * centred[:, second]
    triples = pairs * centred[:, third]
    dispersion = jnp.sum(triples.sum(0) ** 2) / jnp.sum(triples**2)
    return jnp.fmax(jnp.minimum(_autocorrelation_time(pairs), dispersion), 1)


def _autocorrelation_time(series: jax.Array) -> jax.Array:
    """Of all the columns together. Every lag counts, since the rows of several chains may be interleaved."""
    rows = len(series)
    power = jnp.sum(abs(jnp.fft.rfft(series - series.mean(0), 2 * rows, 0)) ** 2, 1)
    covariances = jnp.fft.irfft(power)[:rows]
    correlations = covariances[1:] / covariances[0]
    noise = 6 * 1.5 * jnp.median(abs(correlations))  # six standard deviations, if most lags are uncorrelated
    return 1 + 2 * jnp.sum(correlations, where=correlations > jnp.maximum(noise, _LEAST_CORRELATION))
