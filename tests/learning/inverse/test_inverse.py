import jax
import numpy as np
import pytest
import scipy.sparse

import jaxanneal as ja
from tests import truth

SIZE, COUNT = 8, 4000
STATES = truth.all_states(SIZE).astype(int)
RING = ja.ising(0.4 * np.array([1, -1, 1, 1, -1, 1, 1, 1]), np.linspace(-0.3, 0.3, SIZE), graph=ja.graphs.lattice(SIZE))


def draw(model, seed=0):
    return STATES[np.random.default_rng(seed).choice(len(STATES), COUNT, p=truth.boltzmann(model, 1.0))]


@pytest.mark.slow
def test_the_true_law_as_weights_gives_back_the_model():
    model = truth.glass(SIZE, scale=0.3)
    found = ja.inverse_ising(STATES, weights=truth.boltzmann(model, 1.0), l2=0)
    assert found.converged
    np.testing.assert_allclose(found.model.matrix(), model.matrix(), atol=2e-4)
    np.testing.assert_allclose(found.model.biases, model.biases, atol=2e-4)


@pytest.mark.slow
def test_penalties_give_the_minimum_with_exact_zeros_under_vmap_too():
    samples, graph = draw(RING), ja.graphs.complete(SIZE)
    found = ja.inverse_ising(samples, graph=graph, l1=0.1, l2=0.05)
    slope = jax.grad(lambda model: -ja.pseudo_likelihood(model, samples).mean())(found.model)
    couplings = found.model.couplings
    pull, zero = slope.couplings + 0.05 * couplings, couplings == 0
    assert zero.sum() >= 15 and abs(pull[zero]).max() <= 0.1
    np.testing.assert_allclose(pull[~zero], -0.1 * np.sign(couplings[~zero]), atol=1e-4)
    np.testing.assert_allclose(slope.biases, 0, atol=1e-4)
    path = jax.vmap(lambda l1: ja.inverse_ising(samples, l1=l1, l2=0.05).model.couplings)(np.array([0.1, 9.0]))
    np.testing.assert_allclose(path, [couplings, 0 * couplings], atol=1e-4)


@pytest.mark.slow
def test_the_defaults_find_a_sparse_graph_and_keep_a_dense_one():
    error = truth.SIGMAS * 1.5 / np.sqrt(COUNT)  # a coupling's information is above 1/1.5^2 in both models
    found = ja.inverse_ising(draw(RING))
    assert found.converged and found.model.graph.num_edges <= SIZE + 1
    np.testing.assert_allclose(found.model.matrix(), RING.matrix(), atol=error)
    weak = ja.ising(np.random.default_rng(1).choice([-0.04, 0.04], 28), graph=ja.graphs.complete(SIZE))
    found = ja.inverse_ising(draw(weak))
    assert found.model.graph.num_edges == 28
    np.testing.assert_allclose(found.model.matrix(), weak.matrix(), atol=error)
    assert ja.sample(0, found.model, 1.0, samples=1, burn_in=1).values.shape[-1] == SIZE


@pytest.mark.slow
def test_every_form_of_the_samples_gives_one_model():
    samples = draw(RING)
    rows, counts = np.unique(samples, axis=0, return_counts=True)
    expected = ja.inverse_ising(samples).model.matrix()
    for form, weights in (samples > 0, None), (scipy.sparse.csr_array(samples > 0), None), (rows, counts):
        np.testing.assert_allclose(ja.inverse_ising(form, weights=weights).model.matrix(), expected, atol=2e-3)


@pytest.mark.slow
def test_constant_and_twin_columns_stay_finite_or_are_reported():
    samples = draw(RING)
    samples[:, 0], samples[:, 1] = -1, samples[:, 2]
    found = ja.inverse_ising(samples)
    assert found.converged and not found.model.matrix()[0].any() and 2 < found.model.matrix()[1, 2] < 10
    np.testing.assert_allclose(found.model.biases[0], np.log(0.5 / COUNT) / 2, rtol=1e-4)
    with pytest.warns(UserWarning, match="no minimum"):
        assert not ja.inverse_ising(samples, l2=0).converged
    with pytest.warns(UserWarning, match="not converged in 2 steps"):
        assert not ja.inverse_ising(samples, l2=0.1, steps=2).converged


@pytest.mark.slow
def test_tables_are_recovered_and_scored():
    random, states = np.random.default_rng(0), truth.all_states(5, range(3)).astype(int)
    model = ja.potts(
        random.normal(0, 0.6, (3, 3, 3)), random.normal(0, 0.3, (5, 3)), graph=[(1, 0), (1, 3), (2, 4)], levels=3
    )
    law = np.asarray(jax.nn.softmax(-ja.energy(model, states)))
    found = ja.inverse_potts(states, 3, weights=1e6 * law)
    assert found.converged and np.ptp(ja.energy(found.model, states) - ja.energy(model, states)) < 0.01
    strengths = model.matrix()
    means = strengths.sum(1) / 4
    np.testing.assert_allclose(
        found.scores, (strengths - np.outer(means, means) / means.mean()) * (1 - np.eye(5)), atol=3e-3
    )
    assert (ja.inverse_potts(states, 3, weights=1e6 * law, l1=0.01).model.matrix() > 0).sum() == 6


def test_sequence_weights_count_the_rows_within_the_identity():
    rows = np.random.default_rng(0).integers(2, size=(50, 10))
    np.testing.assert_allclose(ja.sequence_weights(rows, 0.7), 1 / ((rows[:, None] == rows).sum(2) >= 7).sum(1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ja.inverse_ising(np.ones((2, 3, 4))), "one row for each sample"),
        (lambda: ja.inverse_ising([[0, 2]]), "must be binary"),
        (lambda: ja.inverse_ising([[0, 1]], weights=[-1]), "zero or positive"),
        (lambda: ja.inverse_ising([[0, 1]], graph=ja.graphs.complete(3)), "3 sites, but the samples have 2"),
        (lambda: ja.inverse_potts([[0, 3]], 3), "label 3 at site 1"),
        (lambda: ja.inverse_potts(np.zeros((1, 5000)), 21), "over the limit"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
