import jax
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import jaxanneal as ja
from tests import truth

MODELS = {
    "several chunks": truth.glass(16),
    "qubo": ja.qubo(np.random.default_rng(0).normal(size=(5, 5)), offset=3),
    "no sites": ja.ising(np.zeros((0, 0)), offset=2),
}


@pytest.mark.parametrize("name", MODELS)
def test_against_float64_enumeration(name):
    model = MODELS[name]
    states = truth.all_states(model.num_sites, model.levels)
    energies, law = truth.energies(model, states), truth.boltzmann(model, 1.7)
    assert_allclose(ja.exact.log_z(model, 1.7), scipy.special.logsumexp(-energies / 1.7), rtol=1e-5)
    means, correlations = ja.exact.moments(model, 1.7)
    assert_allclose(means, law @ states, atol=1e-5)
    assert_allclose(correlations, states.T * law @ states, atol=1e-5)
    assert_array_equal(ja.exact.ground_state(model), states[energies.argmin()])


def test_a_clamp_that_empties_whole_chunks():
    model, clamp = MODELS["several chunks"], (np.arange(16) % 5 == 0, -np.ones(16))
    expected = truth.boltzmann(model, 1.0, clamp) @ truth.all_states(16)
    assert_allclose(ja.exact.moments(model, clamp=clamp).means, expected, atol=1e-5)
    assert_allclose(ja.exact.log_z(model, np.inf, clamp=clamp), 12 * np.log(2), rtol=1e-6)


def test_the_gradient_of_log_z_is_the_moments():
    model = truth.glass(6)
    gradient, (means, correlations) = jax.grad(ja.exact.log_z)(model, 2.0), ja.exact.moments(model, 2.0)
    assert_allclose(2 * gradient.biases, means, atol=1e-5)
    assert_allclose(2 * gradient.couplings, correlations[tuple(model.graph.edges.T)], atol=1e-5)


def test_kaufman_agrees_with_enumeration():
    torus = ja.ising(1.0, graph=ja.graphs.lattice((4, 4)))
    for temperature in (1.5, 3.0):
        assert_allclose(ja.exact.log_z(torus, temperature), truth.kaufman_log_z(4, 1 / temperature), rtol=1e-5)


def test_a_large_offset_blurs_nothing():
    model = truth.glass(6)
    shifted = ja.ising(model.couplings, model.biases, graph=model.graph, offset=1e9)
    assert_array_equal(ja.exact.ground_state(shifted), ja.exact.ground_state(model))
    assert_array_equal(ja.exact.moments(shifted).means, ja.exact.moments(model).means)


def test_refusals():
    with pytest.raises(ValueError, match="limit is 30"):
        ja.exact.log_z(ja.ising(1.0, graph=ja.graphs.complete(31)))
    with pytest.raises(ValueError, match="positive"):
        ja.exact.moments(truth.glass(6), 0.0)
