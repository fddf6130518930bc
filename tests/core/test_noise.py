import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from jaxanneal.core import noise
from tests.truth import FALSE_ALARM, SIGMAS

VISITS, STREAMS = jnp.arange(2048, dtype=jnp.uint32), jnp.arange(256, dtype=jnp.uint32)


def draws(law, seed):
    return np.asarray(noise.independent(law, jax.random.key(seed), STREAMS)(VISITS))


@pytest.mark.parametrize(("law", "name"), [(noise.exponential, "expon"), (noise.logistic, "logistic")])
@pytest.mark.promotes
def test_law(law, name):
    assert scipy.stats.kstest(draws(law, 0).ravel(), name).pvalue > FALSE_ALARM


def test_the_logarithm_is_accurate_and_the_extremes_are_safe():
    bits = np.r_[np.arange(4096), np.geomspace(1, 2**32 - 1, 10**5), 2**32 - 1].astype(np.uint32)
    uniform = ((bits >> 2) + 0.5) / 2**30
    values = np.asarray(noise.exponential(jnp.array(bits)))
    np.testing.assert_allclose(values, -np.log(uniform), rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(noise.logistic(jnp.array(bits)), -scipy.special.logit(uniform), rtol=1e-6, atol=3e-7)
    assert values.min() > 0 and values.max() < 21.5


@pytest.mark.promotes
def test_neighbouring_visits_streams_and_keys_are_independent():
    first, second = (draws(lambda bits: bits >> 28, seed) for seed in (0, 1))
    for a, b in [(first[::2], first[1::2]), (first[:, ::2], first[:, 1::2]), (first, second)]:
        assert scipy.stats.chisquare(np.bincount((16 * a + b).ravel(), minlength=256)).pvalue > FALSE_ALARM


@pytest.mark.slow
def test_streams_never_run_into_each_other():
    """With a 32-bit key, about 500 pairs of these 2^16 streams would share a stretch of their 512 draws."""
    keys = jax.random.split(jax.random.key(0), 256)
    bits = np.asarray(jax.vmap(lambda key: noise.independent(lambda x: x, key, STREAMS)(VISITS[:512]))(keys))
    runs = (bits[:, :-1].astype(np.uint64) << 32 | bits[:, 1:]).ravel()
    runs.sort()
    # Streams whose counters overlap can still agree by chance, with odds far below one in a million a draw.
    assert np.sum(runs[1:] == runs[:-1]) < 10


@pytest.mark.promotes
def test_a_pool_gives_each_replica_distinct_draws_and_no_two_the_same_at_a_site():
    visits = jnp.arange(5000, dtype=jnp.uint32)
    bits = np.asarray(noise.pooled(lambda x: x, jax.random.key(0), STREAMS, 5000)(visits))
    for axis in (0, 1):
        assert np.diff(np.sort(bits, axis), axis=axis).all()
    assert abs(np.mean(bits[:, 0] / 2**32) - 0.5) < SIGMAS / np.sqrt(12 * 5000)
