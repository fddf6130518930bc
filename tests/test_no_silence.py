"""Inputs whose meaning could be lost without a word. Each is honoured, or gets an error or a warning."""

import dimod
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.signal
import sklearn.neural_network

import jaxanneal as ja
from jaxanneal.interop.dimod import AnnealingSampler
from jaxanneal.interop.sklearn import BernoulliRBM
from tests import truth

TABLE = np.random.default_rng(0).random((40, 6)) < 0.4


def test_a_mask_is_honoured_as_missing_roads_and_otherwise_refused():
    roads = np.ma.array(np.ones((4, 4)), mask=np.eye(4, k=1) + np.eye(4, k=-1))
    assert not ja.tsp(distances=roads).feasible([0, 1, 2, 3])
    samples = np.ma.masked_equal([[1, 0], [0, 1], [1, 1], [0, 0], [1, 0]], 0)
    machine = ja.rbm(0, 2, 1)
    for use in ja.estimate, ja.inverse_ising, lambda rows: ja.fit(0, machine, rows), BernoulliRBM().fit:
        for given in samples, list(samples):
            with pytest.raises(ValueError, match="masked entries"):
                use(given)


@pytest.mark.slow
def test_a_narrow_start_is_widened():
    start = np.zeros(2, np.uint8)
    kernel = ja.hastings(lambda x: -x.sum(), ja.flip(300), start)
    assert ja.anneal(0, kernel, np.zeros(200)).best_state.tolist() == [299, 299]
    kernel = ja.general_gibbs(lambda x: x.sum(), lambda key, x, i, _: jax.random.randint(key, (), 290, 300), start)
    assert ja.sample(0, kernel, 1.0, samples=1, burn_in=0).values.min() >= 290


def test_a_start_that_does_not_fit_its_type_is_refused():
    kernel = ja.hastings(lambda x: x.sum(), ja.flip(3), np.zeros(2, np.uint8))
    assert kernel.start.dtype == np.uint8
    with pytest.raises(ValueError, match="uint8"):
        ja.anneal(0, kernel, start=np.array([0, 256]))
    with pytest.raises(TypeError, match="boolean leaf"):
        ja.hastings(lambda x: x["a"] ** 2, ja.random_walk(), {"a": 0.0, "on": True})


@pytest.mark.parametrize("option", [{"randomize_order": True}, {"interrupt_function": bool}])
def test_an_option_that_only_sample_has_is_named_in_a_warning(option):
    dqm, cqm = dimod.DQM(), dimod.CQM()
    dqm.add_variable(2)
    cqm.set_objective(dimod.Binary("a"))
    sampler, poly = AnnealingSampler(), dimod.BinaryPolynomial({"a": 1}, "BINARY")
    for method, model in (sampler.sample_dqm, dqm), (sampler.sample_poly, poly), (sampler.sample_cqm, cqm):
        with pytest.warns(dimod.exceptions.SamplerUnknownArgWarning, match=next(iter(option))):
            method(model, time_limit=1, **option)


@pytest.mark.slow
def test_assigned_weights_are_used_as_scikit_learn_uses_them():
    weights = np.random.default_rng(0).normal(size=(3, 6))
    ours, theirs = (kind(3, learning_rate=1e-6) for kind in (BernoulliRBM, sklearn.neural_network.BernoulliRBM))
    for again in 1, 2:
        for estimator in ours, theirs:
            estimator.components_ = again * weights
            estimator.intercept_hidden_, estimator.intercept_visible_ = np.ones(3), np.full(6, -99.0)
            assert not estimator.gibbs(TABLE).any()
            estimator.partial_fit(TABLE)
        for name in "components_", "intercept_hidden_", "intercept_visible_":
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-3)


def gaussian(log_prior, **options):
    return ja.hastings(lambda x: (x - 1) ** 2 / 2, ja.random_walk(), jax.random.normal, log_prior=log_prior, **options)


@pytest.mark.slow
def test_a_population_with_a_prior_ends_at_the_posterior():
    found = ja.population_anneal(0, gaussian(jax.scipy.stats.norm.logpdf, log_volume=0), sweeps=100)
    assert found.trace.temperature[-1] == 1
    assert abs(found.log_z - (-0.25 - np.log(2) / 2)) < truth.SIGMAS * found.stderr


@pytest.mark.slow
def test_kernels_with_different_priors_cannot_be_joined():
    for other in None, lambda x: -(x**2):
        with pytest.raises(ValueError, match="different priors"):
            ja.cycle(gaussian(jax.scipy.stats.norm.logpdf), gaussian(other))
    assert ja.cycle(gaussian(jax.scipy.stats.norm.logpdf), gaussian(lambda x: -(x**2) / 2)).has_prior


@pytest.mark.parametrize("degree", [20, pytest.param(40, marks=pytest.mark.slow)])
def test_one_long_product_is_found(degree):
    term = tuple(range(degree))
    assert ja.solve(0, ja.polynomial({term: -1})).best_energy == -1
    costs = {(site,): 1 for site in range(degree + 40 * (degree > 20))}
    assert ja.solve(0, ja.polynomial({term: -30 - degree} | costs)).best_energy == -30


def test_one_wild_sample_does_not_hide_the_correlation_of_the_rest():
    series = scipy.signal.lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=40_000))
    plain = ja.estimate(series).autocorrelation_time
    series[0] = 1e4
    assert plain == pytest.approx(19, rel=0.2) and ja.estimate(series).autocorrelation_time == pytest.approx(
        plain, 0.02
    )


@pytest.mark.slow
def test_an_offset_does_not_spoil_a_variance():
    def run(offset):
        return ja.parallel_tempering(0, ja.ising(0.3, graph=ja.graphs.lattice(8), offset=offset), [0.4, 0.7, 1.2])

    plain, shifted = run(0.0), run(1e7)
    np.testing.assert_allclose(np.var(shifted.energies), np.var(np.asarray(plain.energies)), 1e-4)
    for result in shifted, jax.jit(run)(1e7):
        heat = ja.reweight(result, at=0.6)
        assert abs(heat.specific_heat[0] - 0.2063) < truth.SIGMAS * heat.stderr.specific_heat[0]
        heats = (ja.observables.specific_heat(each, [0.4, 0.7, 1.2], 8).mean for each in (result, plain))
        np.testing.assert_allclose(*heats, 1e-4)


@pytest.mark.slow
def test_an_answer_states_its_precision_where_digits_are_lost():
    numbers = np.random.default_rng(0).integers(10**9, 2 * 10**9, 100).astype(float)
    found = ja.solve(0, ja.ising(-2 * np.outer(numbers, numbers) * (1 - np.eye(100)), offset=numbers @ numbers))
    exact = int(numbers @ found.best_state) ** 2
    assert abs(found.objective - exact) <= found.precision and "+-" in repr(found)
    weights = jnp.asarray(np.random.default_rng(0).normal(size=30))
    found = ja.solve(0, ja.hastings(lambda x: weights @ x, ja.flip(), np.ones(30, np.int8)), sweeps=100)
    assert abs(found.objective - np.asarray(weights, float) @ found.best_state) <= found.precision < 1e-4
    assert "+-" in repr(found) and "+-" not in repr(ja.solve(0, truth.glass(8)))


@pytest.mark.slow
def test_a_run_with_validation_resumes_as_if_unbroken(tmp_path):
    def train(start, steps):
        return ja.fit(1, start, TABLE[:6], validation=TABLE[6:], steps=steps, patience=4)

    machine = ja.rbm(0, 6, 4)
    whole = train(machine, 400)
    half = int(whole.state.steps) - 15
    ja.save(tmp_path / "half", train(machine, half))
    resumed = train(ja.load(tmp_path / "half"), 400 - half)
    assert resumed.state.steps == whole.state.steps < 400 and resumed.best.step == whole.best.step
    np.testing.assert_allclose(resumed.machine.couplings, whole.machine.couplings, atol=1e-6)


@pytest.mark.slow
def test_an_optimiser_with_an_rbg_key_resumes_from_a_file(tmp_path):
    optimizer = optax.noisy_sgd(0.1, key=jax.random.key(0, impl="rbg"))
    half = ja.fit(0, ja.rbm(0, 6, 2), TABLE, optimizer, steps=5)
    ja.save(tmp_path / "half", half)
    kept, loaded = (ja.fit(0, start, TABLE, optimizer, steps=5).machine for start in (half, ja.load(tmp_path / "half")))
    np.testing.assert_array_equal(kept.couplings, loaded.couplings)
