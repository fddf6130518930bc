import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxanneal as ja
from tests import truth

GLASS = truth.glass(12)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
@pytest.mark.slow
def test_answers_are_good_local_minima_at_any_scale(scale):
    model = truth.glass(12, scale=scale)
    result = ja.mean_field_anneal(0, model)
    truth.assert_local_minima(model, result.states)
    assert_allclose(result.energies, truth.energies(model, result.states), rtol=1e-5)
    assert_array_equal(result.best_state, ja.exact.ground_state(GLASS))
    assert_array_equal(result.final_states, np.sign(result.means))
    assert_allclose(result.trace.energy[-1], truth.energies(model, result.means).mean(), rtol=1e-4)


@pytest.mark.parametrize(("scan", "sweep"), [("systematic", "coloured"), ("random", "sparse"), ("random", "dense")])
@pytest.mark.slow
def test_at_one_temperature_it_reaches_the_fixed_point(scan, sweep):
    clamp = (np.arange(12) < 2, -1)
    result = ja.mean_field_anneal(0, GLASS, np.full(200, 5.0), noise=0, scan=scan, sweep=sweep, clamp=clamp)
    assert_allclose(result.means - ja.mean_field(GLASS, 5.0, clamp=clamp).means, 0, atol=1e-4)
    assert (result.states[:, :2] == -1).all()


def test_noise_keeps_a_model_without_biases_off_zero():
    model, schedule = ja.ising(GLASS.couplings, graph=GLASS.graph), np.r_[np.full(200, 100.0), np.linspace(3, 0, 99)]
    assert np.abs(ja.mean_field_anneal(0, model, schedule).means).min() == 1
    assert not ja.mean_field_anneal(0, model, schedule, noise=0).means.any()


@pytest.mark.slow
def test_a_qubo_and_its_continuation():
    model = ja.qubo(np.random.default_rng(0).normal(size=(12, 12)))
    first = ja.mean_field_anneal(0, model, sweeps=100)
    assert 0 <= first.means.min() <= first.means.max() <= 1
    assert_allclose(first.energies, truth.energies(model, first.states), rtol=1e-5)
    second = ja.mean_field_anneal(1, model, [np.inf], start=first)
    assert (second.energies <= first.energies + 1e-5).all()
    assert_allclose(second.means, 0.5, atol=0.05)


@pytest.mark.slow
def test_vmap_over_couplings_equals_a_loop():
    def run(couplings):
        return ja.mean_field_anneal(0, ja.ising(couplings, graph=GLASS.graph), sweeps=50, replicas=32).energies

    couplings = np.random.default_rng(0).normal(size=(2, GLASS.graph.num_edges))
    assert_allclose(jax.jit(jax.vmap(run))(couplings)[1], run(couplings[1]), rtol=1e-5)


@pytest.mark.parametrize("size", [0, 3])
@pytest.mark.slow
def test_degenerate_models(size):
    result = ja.mean_field_anneal(0, ja.ising(np.zeros((size, size))), sweeps=5)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result))


@pytest.mark.parametrize("model", [GLASS, truth.glass(12, scale=1e-25), truth.glass(400, density=0.02)])
@pytest.mark.slow
def test_the_critical_temperature_is_the_largest_eigenvalue(model):
    assert_allclose(ja.critical_temperature(model), np.linalg.eigvalsh(model.matrix())[-1], rtol=0.01)


def test_one_penalty_does_not_waste_the_schedule():
    spoiled = ja.ising(np.r_[1e4, GLASS.couplings[1:]], GLASS.biases, graph=GLASS.graph)
    assert ja.mean_field_anneal(0, spoiled).trace.temperature[0] < 10 * ja.critical_temperature(GLASS)


@pytest.mark.slow
@pytest.mark.cpu
def test_means_are_rounded_to_bytes_only_under_noise_that_drowns_it():
    upper = np.triu(np.random.default_rng(0).choice([-1.0, 1.0], (300, 300)), 1)
    model, start = ja.ising(upper + upper.T), np.random.default_rng(1).uniform(-1, 1, (8, 300))
    for noise, least, most in (0.0, 0, 1e-4), (0.1, 1e-4, 0.02):
        dense, sparse = (
            ja.mean_field_anneal(0, model, [20.0], start=start, noise=noise, sweep=way).means
            for way in ("dense", "sparse")
        )
        assert least <= abs(dense - sparse).max() < most
