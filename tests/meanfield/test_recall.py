import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxanneal as ja
from tests import truth


def draw(count, size, flipped=0.5, seed=0):
    """Rows with exactly that share of -1."""
    row = np.where(np.arange(size) < flipped * size, -1, 1)
    return np.random.default_rng(seed).permuted(np.tile(row, (count, 1)), axis=1)


def recalled_overlap(patterns, **options):
    cues = (patterns * draw(*patterns.shape, 0.1, seed=1))[:100]
    return np.diagonal(ja.overlaps(ja.recall(0, ja.hopfield(patterns, **options), cues), patterns)).mean()


@pytest.mark.slow
def test_capacity():
    assert recalled_overlap(draw(100, 1000)) > 0.97
    assert recalled_overlap(draw(250, 1000)) < 0.5


@pytest.mark.slow
def test_projection_recalls_correlated_patterns_that_hebb_does_not():
    patterns = draw(20, 200, flipped=0.2)
    assert recalled_overlap(patterns, rule="projection") > 0.99
    assert recalled_overlap(patterns) < 0.7
    repeated = ja.hopfield(np.r_[patterns, -patterns], rule="projection")
    assert_allclose(repeated.couplings, ja.hopfield(patterns, rule="projection").couplings, atol=1e-12)


@pytest.mark.slow
def test_energy_never_rises_and_recall_ends_at_rest():
    model, cues = ja.hopfield(draw(30, 200), thresholds=0.1), draw(20, 200, seed=2)
    states = ja.recall(0, model, cues)
    assert (truth.energies(model, states) < truth.energies(model, cues)).all()
    truth.assert_local_minima(model, states)
    assert_array_equal(ja.recall(1, model, states), states)
    assert_array_equal(ja.recall(0, model, cues), states)
    assert (ja.recall(1, model, cues) != states).any()
    for unit in range(200):  # one unit at a time
        before, cues = cues, ja.recall(0, model, cues, known=np.arange(200) != unit)
        expected = np.array(before)
        expected[:, unit] = np.sign(expected @ model.matrix()[unit] + model.biases[unit] + 1e-9 * expected[:, unit])
        assert_array_equal(cues, expected)


@pytest.mark.slow
def test_a_zero_field_keeps_a_unit_and_thresholds_oppose_it():
    model = ja.ising(np.array([0.1, 0.2, -0.3, 9, 9, 9]), graph=[(0, 1), (0, 2), (0, 3), (1, 2), (2, 3), (1, 3)])
    cues = np.array([[1, 1, 1, 1], [-1, 1, 1, 1]])
    assert_array_equal(ja.recall(0, model, cues), cues)
    assert_array_equal(ja.recall(0, ja.hopfield([1, 1, 1, 1], thresholds=[2, 0, 0, 0]), cues[0]), cues[1])


@pytest.mark.slow
def test_known_units_hold_and_complete_the_rest():
    patterns, known = draw(5, 200), np.arange(200) < 60
    model = ja.hopfield(patterns)
    assert_array_equal(ja.recall(0, model, patterns * known, known=known), patterns)
    wrong = patterns * np.where(np.arange(200) < 3, -1, 1)
    assert_array_equal(ja.recall(0, model, wrong, known=known), wrong)
    assert_array_equal(ja.recall(0, ja.ising(np.zeros((2, 2))), [-1, 0], known=[1, 0]), [-1, 1])


@pytest.mark.slow
def test_the_drivers_recall_too():
    patterns = draw(4, 100)
    model, cues = ja.hopfield(patterns), patterns * draw(4, 100, 0.2, seed=1)
    assert_array_equal(ja.anneal(0, model, np.linspace(0.3, 0, 20), start=cues).final_states, patterns)
    assert_array_equal(np.sign(ja.mean_field(model, 0.3, start=cues).means), patterns)


@pytest.mark.slow
def test_under_jit_and_vmap():
    def run(patterns):
        return ja.recall(0, ja.hopfield(patterns, rule="projection"), patterns.at[:, 0].multiply(-1))

    patterns = draw(6, 60).reshape(2, 3, 60)
    assert_array_equal(jax.jit(jax.vmap(run))(patterns), patterns)


def test_errors():
    with pytest.raises(ValueError, match=r"2 \* x - 1"):
        ja.hopfield([[0, 1, 1]])
    with pytest.raises(ValueError, match="flatten"):
        ja.hopfield(np.ones((2, 3, 3)))
    with pytest.raises(ValueError, match="'hebb'"):
        ja.hopfield([1, 1], rule="hebbian")
    with pytest.raises(ValueError, match=r"-1 or \+1"):
        ja.recall(0, ja.hopfield([1, 1]), [0, 1])
