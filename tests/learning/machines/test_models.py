"""Training and using any energy, categorical RBMs and dense Potts models."""

import dataclasses

import jax
import numpy as np
import pytest
import scipy.special

import jaxanneal as ja
from tests import truth
from tests.families.functions.test_energy_models import neural

pytestmark = pytest.mark.promotes


def categorical(hidden=3, visible=4):
    random = np.random.default_rng(0)
    machine = ja.rbm(0, visible, hidden, units="categorical", levels=3)
    return jax.tree.map(lambda leaf: random.normal(size=leaf.shape) * 0.7, machine)


def rows_for(model, count=20):
    return np.random.default_rng(1).integers(len(model.alphabet), size=(count, model.size))


def tables(size=16, levels=3):
    graph = ja.graphs.complete(size)
    random = np.random.default_rng(0)
    couplings = 0.3 * random.normal(size=(graph.num_edges, levels, levels))
    return ja.potts(couplings, random.normal(size=(size, levels)), graph=graph, levels=levels, offset=2.0)


def assert_same(found, expected):
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5)


MODELS = {"binary": lambda: neural(2), "labels": lambda: neural(3), "rbm": categorical, "wide": lambda: categorical(7)}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_explicit_gradients_agree_with_autodiff(name):
    model = MODELS[name]()
    rows = rows_for(model)
    states = truth.all_states(model.size, range(model.levels)).astype(int)
    varied = np.where(np.eye(model.size, dtype=bool)[:, None], np.arange(model.levels)[:, None], rows[:, None, None])

    def loss(model):
        return model.energy(rows).mean() + jax.nn.logsumexp(-model.energy(states))

    def pseudo_loss(model):
        return (model.energy(rows)[:, None] + jax.nn.logsumexp(-model.energy(varied), 2)).sum(1).mean()

    assert ja.log_likelihood(model, rows) == pytest.approx(-float(loss(model)), 1e-5)
    assert_same(ja.gradient(0, model, rows, statistics=ja.Exact()), jax.jit(jax.grad(loss))(model))
    explicit = jax.jit(lambda model: ja.PseudoLikelihood().gradient(jax.random.key(0), model, rows, None)[0])(model)
    assert_same(explicit, jax.jit(jax.grad(pseudo_loss))(model))


def test_a_categorical_rbm_sums_out_its_hidden_spins():
    machine = categorical()
    rows = rows_for(machine)
    hidden = truth.all_states(3)
    fields = machine.couplings[np.arange(4), rows].sum(1) + machine.hidden_biases
    gains = fields @ hidden.T + machine.biases[np.arange(4), rows].sum(1, keepdims=True)
    np.testing.assert_allclose(ja.energy(machine, rows), -scipy.special.logsumexp(gains, 1), 1e-5)
    np.testing.assert_allclose(
        ja.hidden_features(0, machine, rows), scipy.special.softmax(gains, 1) @ (hidden > 0), 1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize("build", [tables, lambda: categorical(3, 16)])
def test_draws_and_marginals_of_three_unknown_sites(build):
    model = build()
    known = ~np.isin(np.arange(16), [0, 7, 15])
    given = np.where(known, rows_for(model, 1), np.nan)
    states = np.repeat(np.nan_to_num(given), 27, 0).astype(int)
    states[:, ~known] = truth.all_states(3, range(3))
    law = scipy.special.softmax(-np.asarray(ja.energy(model, states), float))
    drawn = np.asarray(ja.generate(0, model, 4000, given=given, known=known, sweeps=120))
    assert (drawn[:, known] == given[:, known]).all()
    assert truth.p_value(drawn[:, ~known], law, 3) > truth.FALSE_ALARM
    found = ja.marginals(0, model, given.repeat(16, 0), known, statistics=ja.Sampled(sweeps=20, samples=10))
    truth.assert_mean(found, np.tensordot(law, np.eye(3)[states], 1))


@pytest.mark.slow
@pytest.mark.parametrize("build", [lambda: tables(16, 2), lambda: categorical(14, 16)])
def test_the_estimated_likelihood(build):
    model = build()
    found = ja.estimate_log_likelihood(0, model, rows := rows_for(model), steps=300)
    assert 0 < abs(found.log_likelihood - ja.log_likelihood(model, rows)) < truth.SIGMAS * found.stderr


def test_small_models_are_completed_exactly():
    chain = ja.potts(3.0, graph=[(0, 1), (1, 2)], levels=3)
    assert ja.complete(0, chain, [[2, np.nan, 0]], [True, False, False]).tolist() == [[2, 2, 2]]
    spins = ja.ising(-1.0, graph=[(0, 1)])
    np.testing.assert_allclose(ja.marginals(0, spins, [[1, 0]], [True, False]), [[1, scipy.special.expit(-2)]], 1e-5)


@pytest.mark.slow
def test_an_energy_trains_on_persistent_chains_and_resumes_from_a_file(tmp_path):
    teacher = neural(2)
    rows = ja.generate(0, teacher, 2000)
    student = dataclasses.replace(teacher, parameters=jax.tree.map(lambda x: x / 3, neural(2, seed=1).parameters))
    options = {"statistics": ja.Sampled(sweeps=2), "steps": 190}
    half = ja.fit(0, student, rows, **options)
    ja.save(tmp_path / "half", half)
    with pytest.raises(ValueError, match="like=model"):
        ja.energy(ja.load(tmp_path / "half").machine, rows)
    whole = ja.fit(None, ja.load(tmp_path / "half", like=student), rows, steps=190)
    assert_same(whole.machine, ja.fit(None, half, rows, steps=190).machine)
    start, end, best = (ja.log_likelihood(model, rows) for model in (student, whole.machine, teacher))
    assert best - end < (best - start) / 5
    assert whole.history.mismatch[-20:].mean() < half.history.mismatch[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["potts", "rbm"])
def test_the_defaults_learn_the_correlations_of_sequences(name):
    teacher = tables()
    rows = np.asarray(ja.generate(0, teacher, 4000, sweeps=120))
    start = (
        jax.tree.map(np.zeros_like, teacher) if name == "potts" else ja.rbm(0, 16, 40, units="categorical", levels=3)
    )
    drawn = ja.generate(1, ja.fit(0, start, rows, steps=600).model, 4000, sweeps=120)
    apart = np.kron(1 - np.eye(16), np.ones((3, 3))) > 0
    ours, theirs = (np.cov(np.eye(3)[each].reshape(4000, -1).T)[apart] for each in (drawn, rows))
    assert np.corrcoef(ours, theirs)[0, 1] > 0.95
