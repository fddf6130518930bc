"""`fit` with no settings: what it learns, what it reports, and what it does when a run goes wrong."""

import dataclasses

import chex
import jax
import numpy as np
import optax
import pytest
import scipy.special

import jaxanneal as ja
from jaxanneal.learning.machines.base import Defaults
from tests import truth

pytestmark = pytest.mark.slow
PAIRS = np.repeat([[0, 0, 1, 1], [1, 1, 0, 0]], 10, 0)


def clusters(shares, sites, levels, noise, rows):
    """Noisy copies of prototypes, a function that gives the share of each, and the source's own log-likelihood."""
    random = np.random.default_rng(0)
    prototypes = random.integers(levels, size=(len(shares), sites))
    clean = prototypes[random.choice(len(shares), rows, p=shares)]
    data = np.where(
        random.random(clean.shape) < noise, (clean + random.integers(1, levels, clean.shape)) % levels, clean
    )

    def distances(rows):
        return (np.asarray(rows)[:, None] != prototypes).sum(2)

    logs = distances(data) * np.log(noise / (levels - 1)) + (sites - distances(data)) * np.log(1 - noise)
    source = scipy.special.logsumexp(logs + np.log(shares), 1).mean()
    return data, lambda rows: np.bincount(distances(rows).argmin(1), minlength=len(shares)) / len(rows), source


def test_six_prototypes_are_learned_and_every_record_knows_its_likelihood(monkeypatch):
    data, shares_of, source = clusters([0.05, 0.1, 0.15, 0.2, 0.2, 0.3], 300, 2, 0.02, 200)
    monkeypatch.setattr("jaxanneal.learning.training.monitor._EXACT_TERMS", 0)
    result = ja.fit(0, ja.rbm(0, 300, 14), data, observe=lambda machine: machine)
    history = result.history
    exact = jax.lax.map(lambda machine: ja.log_likelihood(machine, data), history.values)
    assert exact[-1] > source - 1
    assert (history.log_likelihood_stderr > 0).all() and history.flagged.mean() < 0.1
    assert (history.flagged | (abs(history.log_likelihood - exact) < 0.5)).all()

    monkeypatch.setattr("jaxanneal.learning.posteriors._AFFORDABLE", 0)
    assert abs(shares_of(ja.generate(1, result.machine, 2000)) - shares_of(data)).max() < 0.05
    assert ja.plot.learning_curve(dataclasses.replace(history, values=None)).collections


def test_a_potts_model_keeps_both_of_its_clusters():
    data, shares_of, _ = clusters([0.5, 0.5], 24, 4, 0.03, 500)
    pairs = ja.graphs.complete(24)
    result = ja.fit(0, ja.potts(np.zeros((pairs.num_edges, 4, 4)), graph=pairs, levels=4), data, steps=1000)
    assert abs(shares_of(ja.generate(1, result.model, 2000, sweeps=200)) - shares_of(data)).max() < 0.05


def test_a_run_whose_rate_is_far_too_high_steps_back_and_resumes_exactly(monkeypatch):
    monkeypatch.setattr(ja.RBM, "settings", Defaults(rate=30.0))
    data, machine = clusters([0.3, 0.7], 12, 2, 0.1, 300)[0], ja.rbm(0, 12, 3)
    best = ja.fit(0, machine, data, optax.lbfgs(), statistics=ja.Exact(), steps=50).history.log_likelihood[-1]
    result = ja.fit(0, machine, data, steps=1000)
    assert result.history.steps_back[-1] >= 1 and result.shortfall == 0
    assert ja.log_likelihood(result.machine, data) > best - 0.5
    resumed = ja.fit(None, ja.fit(0, machine, data, steps=15), data, steps=985)
    chex.assert_trees_all_equal(resumed.state, result.state)


def test_a_run_that_ends_worse_says_so():
    machine = ja.rbm(0, 4, 2, scale=0.3)
    with pytest.warns(UserWarning, match="worse by .* than independent columns"):
        assert ja.fit(0, machine, PAIRS, optax.sgd(-0.1), steps=50).shortfall > 1
    turning = optax.sgd(lambda step: 0.5 - 0.6 * (step > 200))
    with pytest.warns(UserWarning, match="earlier record"):
        history = ja.fit(0, machine, PAIRS, turning, steps=1000).history
    assert history.log_likelihood.max() > -1


def test_new_data_does_not_send_a_resumed_run_back():
    easy = ja.fit(0, ja.rbm(0, 4, 2), PAIRS, steps=640)
    hard = ja.fit(None, easy, truth.all_states(4)[np.arange(20) % 16], steps=640)
    assert hard.history.steps_back[-1] == 0 and hard.history.log_likelihood[-1] > -4 * np.log(2) - 0.25


@pytest.mark.promotes
def test_whitened_steps_go_down_the_gradient_and_leave_the_mean_fields_alone():
    data = clusters([0.2, 0.8], 40, 2, 0.1, 128)[0]
    machine, whitened = ja.rbm(0, 40, 3, scale=0.1), ja.learning.whitened(optax.sgd(1.0))
    gradient = ja.gradient(0, machine, data)
    spins = 2 * data - 1
    update = jax.jit(lambda gradient, state: whitened.update(gradient, state, machine, batch=spins))
    state = whitened.init(machine)
    for _ in range(200):
        step, state = update(gradient, state)
    assert sum(np.vdot(*pair) for pair in zip(jax.tree.leaves(step), jax.tree.leaves(gradient), strict=True)) < 0

    variances, axes = np.linalg.eigh(np.cov(spins.T, bias=True))
    np.testing.assert_allclose(state.axes[0].shrink(axes[:, -1]), axes[:, -1] / np.sqrt(1 + variances[-1]), atol=0.01)
    of_couplings = machine.from_whitened(dataclasses.replace(gradient, biases=0 * gradient.biases), state.axes)
    np.testing.assert_allclose(of_couplings.hidden_fields(spins).mean(0), 0, atol=1e-4)
