import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxanneal as ja
from jaxanneal.schedules import geometric, linear, logarithmic, temperature_range
from tests import truth


def test_closed_forms_concrete_and_traced():
    k = np.arange(5)
    for schedule, expected in [
        (lambda t: geometric(t, rate=t * 0.3, steps=5), 3 * 0.9**k),
        (lambda t: geometric(t, t / 16, steps=5), 3 / 2**k),
        (lambda t: geometric(t, 1, steps=1), [3]),
        (lambda t: logarithmic(t, steps=5), 3 / (1 + np.log(k + 1))),
        (lambda t: linear(t, 1, steps=5, hold=2), np.repeat(3 - k / 2, 2)),
    ]:
        assert_allclose(schedule(3.0), expected)
        assert_allclose(jax.jit(schedule)(3.0), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: geometric(1, steps=5), "one of stop and rate"),
        (lambda: geometric(1, 0.1, rate=0.9, steps=5), "one of stop and rate"),
        (lambda: geometric(1, 0, steps=5), "positive"),
        (lambda: geometric(1, rate=1.5, steps=5), "at most 1"),
        (lambda: linear(-1, steps=5), "negative"),
        (lambda: linear(np.inf, steps=5), "finite"),
        (lambda: logarithmic(1, steps=0), "steps"),
        (lambda: logarithmic(1, steps=2.5), "whole number"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("integer", [True, False])
@pytest.mark.parametrize("scale", [1e-12, 0.1, 1e12])
def test_the_range_scales_with_the_model(scale, integer):
    expected = scale * np.array(temperature_range(truth.glass(12, integer=integer)))
    assert_allclose(temperature_range(truth.glass(12, integer=integer, scale=scale)), expected, rtol=1e-4)


def test_the_range_ignores_the_encoding_and_works_under_a_trace():
    model = truth.glass(12)
    matrix, expected = model.matrix(), temperature_range(ja.ising(model.matrix(), model.biases))
    as_bits = -2 * matrix + np.diag(2 * matrix.sum(1) - 2 * model.biases)
    assert_allclose(temperature_range(ja.qubo(as_bits)), expected, rtol=1e-4)
    assert_allclose(jax.jit(lambda q: temperature_range(ja.qubo(q)))(as_bits), expected, rtol=1e-4)


@pytest.mark.parametrize("size", [12, 100])
def test_the_range_ignores_outliers(size):
    model = truth.glass(size)
    for leaf, value in [("biases", 1e-12), ("biases", 1e4), ("couplings", -1e4)]:
        leaves = {"couplings": model.couplings.copy(), "biases": model.biases.copy()}
        leaves[leaf][0] = value
        ratios = np.divide(temperature_range(ja.ising(**leaves, graph=model.graph)), temperature_range(model))
        assert (np.abs(np.log2(ratios)) < 1).all()


@pytest.mark.slow
def test_a_tiny_bias_does_not_cost_the_best_cut_of_g1(data):
    model = ja.io.read(data / "gset/G1")
    biased = ja.ising(model.couplings, np.eye(800)[0] * 1e-12, graph=model.graph, offset=model.offset)
    assert ja.anneal(0, biased).best_energy == -11624
