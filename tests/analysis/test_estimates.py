import jax
import numpy as np
import pytest
import scipy.signal
import scipy.stats

import jaxanneal as ja
from tests import truth


def autoregression(memory, *shape):
    """Its autocorrelation time is (1 + memory)/(1 - memory)."""
    noise = np.random.default_rng(0).normal(size=(shape[0] + 200, *shape[1:]))
    return scipy.signal.lfilter([1], [1, -memory], noise, axis=0)[200:]


def covers_95_percent(mean, stderr):
    hits = int(np.sum(np.abs(mean) < 1.96 * stderr))
    return scipy.stats.binomtest(hits, mean.size, 0.95).pvalue > truth.FALSE_ALARM


@pytest.mark.parametrize(("memory", "chains"), [(0.0, 4), (0.9, 4), (0.8, 1), (-0.3, 2)])
def test_times_and_intervals_of_an_autoregression(memory, chains):
    found = ja.estimate(autoregression(memory, 2000, chains, 1000))
    assert np.median(found.autocorrelation_time) == pytest.approx((1 + memory) / (1 - memory), rel=0.1)
    np.testing.assert_allclose(found.ess * found.autocorrelation_time, 2000 * chains)
    assert covers_95_percent(found.mean, found.stderr) and np.median(found.r_hat) < 1.01


def test_intervals_of_metropolis_chains_cover_and_naive_ones_do_not():
    kernel = ja.hastings(lambda x: x**2 / 2, ja.random_walk(0.8), 0.0)
    draws = ja.sample(jax.random.key(0), kernel, 1.0, samples=4000, replicas=1000)
    found = ja.estimate(draws, pool=False)
    assert covers_95_percent(found.mean, found.stderr)
    assert not covers_95_percent(found.mean, draws.values.std(0) / 4000**0.5)


def test_chains_that_disagree_or_drift_are_flagged():
    noise = autoregression(0, 1000, 8)
    apart = ja.estimate(noise + 5 * np.sign(np.arange(8) - 3.5))
    assert apart.r_hat > 3 and apart.ess < 20 and apart.stderr > 1
    assert ja.estimate(noise[:, 0] + np.linspace(0, 3, 1000)).r_hat > 1.2
    assert ja.estimate(np.tile([0, 1], (10, 1))).r_hat == np.inf


def test_constants_pytrees_and_traces():
    values = {"noise": autoregression(0.5, 501, 3, 2), "constant": np.full((501, 3), 0.1)}
    plain, traced = ja.estimate(values), jax.jit(ja.estimate)(values)
    assert (plain.stderr["constant"], plain.r_hat["constant"], plain.ess["constant"]) == (0, 1, 1503)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-6), plain, traced)
    with pytest.raises(ValueError, match="at least 4 samples"):
        ja.estimate([1.0, 2.0])
