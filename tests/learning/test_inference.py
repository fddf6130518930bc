import dataclasses

import jax
import numpy as np
import pytest
import scipy.special

import jaxanneal as ja
from jaxanneal.learning import posteriors
from tests import truth

KEY = jax.random.key(0)
GENERAL = ja.boltzmann_machine(1, inputs=2, outputs=3, hidden=2, scale=0.7)
RESTRICTED = ja.rbm(2, 5, 2, data=np.tri(5), scale=0.7)
ROW = np.array([1, -1, -1, 1, 1])


def law(machine, held):
    """The probability of each state, with the visible units in `held` at their values in ROW."""
    return truth.boltzmann(machine.model, 1.0, (np.isin(np.arange(7), held), np.r_[ROW, 1, 1]))


def on(machine, held):
    return law(machine, held) @ (truth.all_states(7) > 0)


def test_exact_inference_matches_enumeration():
    x, y = ROW[None, :2], ROW[None, 2:]
    pairs = [
        (ja.predict(KEY, GENERAL, x), on(GENERAL, [0, 1])[2:5]),
        (ja.marginals(KEY, GENERAL, (x, y), [0, 1, 0]), on(GENERAL, [0, 1, 3])[2:5]),
        (ja.hidden_features(KEY, GENERAL, (x, y)), on(GENERAL, range(5))[5:]),
        (ja.hidden_features(KEY, GENERAL, x), on(GENERAL, [0, 1])[5:]),
        (ja.marginals(KEY, RESTRICTED, ROW, [1, 0, 1, 0, 0]), on(RESTRICTED, [0, 2])[:5]),
        (ja.hidden_features(KEY, RESTRICTED, ROW), on(RESTRICTED, range(5))[5:]),
    ]
    for found, expected in pairs:
        np.testing.assert_allclose(found[0], expected, atol=1e-5)


@pytest.mark.slow
def test_sampled_inference_matches_enumeration():
    rows, sampled = np.tile(ROW, (50, 1)), ja.Sampled()
    truth.assert_mean(ja.predict(KEY, GENERAL, rows[:, :2], statistics=sampled), on(GENERAL, [0, 1])[2:5])
    found = ja.marginals(KEY, RESTRICTED, rows, [1, 0, 1, 0, 0], statistics=sampled)
    truth.assert_mean(found, on(RESTRICTED, [0, 2])[:5])


@pytest.mark.parametrize("machine", [ja.boltzmann_machine(0, outputs=1, hidden=1), ja.rbm(0, 1, 1)], ids=repr)
@pytest.mark.slow
def test_modes_that_freeze_while_cooling_keep_their_shares(machine, monkeypatch):
    machine = dataclasses.replace(machine, couplings=np.full_like(machine.couplings, 4), biases=np.array([0.2, 0.3]))
    share = truth.boltzmann(machine.model, 1.0) @ (truth.all_states(2)[:, 0] > 0)
    found = ja.marginals(KEY, machine, np.ones((30, 1)), [0], statistics=ja.Sampled(sweeps=40, chains=4096))
    truth.assert_mean(found, [share])
    monkeypatch.setattr(posteriors, "_AFFORDABLE", 0)
    truth.assert_mean([ja.generate(seed, machine, 2000, sweeps=40).mean() for seed in range(30)], share)


@pytest.mark.slow
def test_generated_rows_have_the_machines_law():
    def passes(rows, law):
        return truth.p_value(rows, law) > truth.FALSE_ALARM

    options = {"count": 20_000, "sweeps": 100}
    rows = ja.generate(KEY, RESTRICTED, **options)
    assert passes(rows, law(RESTRICTED, []).reshape(32, 4).sum(1))
    assert not passes(rows, truth.boltzmann(RESTRICTED.model, 1.2).reshape(32, 4).sum(1))
    rows = ja.generate(KEY, GENERAL, given=(ROW[:2], ROW[2:]), known=[0, 1, 0], **options)
    assert passes(rows, law(GENERAL, [0, 1, 3]).reshape(4, 8, 4).sum((0, 2)))


def test_completion_keeps_what_is_known_and_the_encoding():
    known = np.array([[1, 0, 1, 0, 0], [0, 0, 0, 1, 1]], bool)
    expected = np.array([on(RESTRICTED, np.flatnonzero(mask))[:5] > 0.5 for mask in known])
    rows = np.tile(ROW, (2, 1))
    np.testing.assert_array_equal(ja.complete(KEY, RESTRICTED, rows, known), 2 * expected - 1)
    np.testing.assert_array_equal(ja.complete(KEY, RESTRICTED, np.where(known, rows > 0, np.nan), known), expected)
    assert ja.complete(KEY, RESTRICTED, rows > 0, known).dtype == bool


def test_misuse_is_named():
    with pytest.raises(ValueError, match="no inputs"):
        ja.predict(KEY, RESTRICTED, ROW)
    with pytest.raises(ValueError, match="pass given="):
        ja.generate(KEY, GENERAL, 3)
    with pytest.raises(ValueError, match="known has shape"):
        ja.complete(KEY, RESTRICTED, ROW, [1, 0])
    with pytest.raises(TypeError, match=r"ja\.Exact\(\)"):
        ja.predict(KEY, GENERAL, [0, 1], statistics=ja.Exact)


@pytest.mark.slow
def test_marginals_of_a_frozen_machine_are_exact_by_default_and_doubted_when_sampled_badly():
    machine, random = ja.rbm(0, 784, 12, scale=0.15), np.random.default_rng(0)
    rows, known = random.choice([-1, 1], (300, 784)), np.arange(784) < 20
    fields = truth.all_states(12) @ np.asarray(machine.couplings, float).T
    log_weights = rows[:, known] @ fields[:, known].T + np.logaddexp(fields, -fields)[:, ~known].sum(1)
    expected = scipy.special.softmax(log_weights, 1) @ (1 + np.tanh(fields[:, ~known])) / 2
    np.testing.assert_allclose(ja.marginals(KEY, machine, rows, known)[:, ~known], expected, atol=1e-3)
    with pytest.warns(UserWarning, match="have not mixed: in . of 4 rows"):
        ja.marginals(KEY, machine, rows[:4], known, statistics=ja.Sampled(chains=8, sweeps=5))
