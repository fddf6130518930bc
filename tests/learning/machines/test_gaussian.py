import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import jaxanneal as ja
from jaxanneal.learning import posteriors
from tests import truth

pytestmark = pytest.mark.slow
RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal([100, 0, -0.01], [30, 1, 0.002], (7, 3))


def example(hidden):
    machine = ja.rbm(0, 3, hidden, units="gaussian", data=ROWS, scale=0.3)
    return dataclasses.replace(
        machine, log_sigma=jnp.array([-0.4, 0, 0.3]), biases=jnp.cos(np.arange(len(machine.biases))) / 2
    )


def mixture(machine):
    """The machine as a Gaussian for each hidden state: ln of their weights, their means and their deviations."""
    hidden = jnp.split(truth.all_states(machine.hidden), np.cumsum(machine.layers[1:])[:-1], 1)
    biases, sigma = machine.biases[:3], jnp.exp(machine.log_sigma)
    means = biases + hidden[0] @ machine.couplings.T
    gains = jnp.concatenate(hidden, 1) @ machine.biases[3:] + jnp.sum((means**2 - biases**2) / sigma**2, 1) / 2
    gains += sum(jnp.sum(hidden[k] @ each * hidden[k + 1], 1) for k, each in enumerate(machine.deeper))
    centres, spreads = jax.lax.stop_gradient((machine.centres, machine.spreads))
    return jax.nn.log_softmax(gains), centres + spreads * means, spreads * sigma


def loss(machine):
    log_weights, means, deviations = mixture(machine)
    return -jax.nn.logsumexp(
        log_weights + jax.scipy.stats.norm.logpdf(ROWS[:, None], means, deviations).sum(2), 1
    ).mean()


def flat(machine):
    return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(machine)])


@pytest.mark.parametrize("hidden", [4, [2, 2]], ids=str)
def test_the_likelihood_and_its_gradient_are_those_of_the_mixture(hidden):
    machine = example(hidden)
    value, expected = jax.jit(jax.value_and_grad(loss))(machine)
    np.testing.assert_allclose(ja.log_likelihood(machine, ROWS), -value, atol=1e-4)
    np.testing.assert_allclose(flat(ja.gradient(0, machine, ROWS)), flat(expected), atol=1e-4)
    keys = jax.random.split(jax.random.key(0), 60)
    truth.assert_mean(
        jax.lax.map(lambda key: flat(ja.gradient(key, machine, ROWS, statistics=ja.Sampled())), keys), flat(expected)
    )


def test_annealing_finds_the_normaliser():
    machine = ja.rbm(0, 3, 12, units="gaussian", data=ROWS, scale=0.2)
    machine = dataclasses.replace(example(12), couplings=machine.couplings)
    found = ja.estimate_log_likelihood(0, machine, ROWS, steps=500)
    assert abs(found.log_likelihood + loss(machine)) < truth.SIGMAS * found.stderr < 0.1


@pytest.mark.parametrize("exact", [True, False])
def test_draws_and_completions_have_the_mixtures_moments(exact, monkeypatch):
    machine = example(4)
    log_weights, means, deviations = (np.asarray(each, float) for each in mixture(machine))
    monkeypatch.setattr(posteriors, "_AFFORDABLE", 2**20 * exact)
    drawn = np.array([ja.generate(seed, machine, 500, sweeps=60) for seed in range(30)], float)
    truth.assert_mean(drawn.mean(1), np.exp(log_weights) @ means)
    truth.assert_mean((drawn**2).mean(1), np.exp(log_weights) @ means**2 + deviations**2)
    row = np.array([machine.centres[0], np.nan, 0.0])  # the first is 0 inside the machine, and must still count
    shares = scipy.special.softmax(log_weights - np.nansum(((row - means) / deviations) ** 2, 1) / 2)
    found = ja.complete(0, machine, np.tile(row, (30, 1)), [1, 0, 1], statistics=None if exact else ja.Sampled())
    truth.assert_mean(found, np.array([row[0], shares @ means[:, 1], 0]))


def test_the_defaults_learn_clusters_and_their_width_on_any_scale():
    centres = RANDOM.choice([-1.0, 1.0], (1, 6)) * RANDOM.choice([-1.0, 1.0], (500, 1))
    rows = np.c_[(centres + RANDOM.normal(0, 0.3, (500, 6))) * 1000 + 5000, np.full(500, 7.0)]
    machine = ja.fit(0, ja.rbm(0, 7, 2, units="gaussian"), rows, steps=2000).machine
    np.testing.assert_allclose(machine.sigma[:6], 300, rtol=truth.SIGMAS / np.sqrt(1000))
    with pytest.raises(ValueError, match="no Ising model"):
        _ = machine.model
