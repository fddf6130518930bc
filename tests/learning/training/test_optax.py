import dataclasses

import numpy as np
import optax
import pytest
import scipy.sparse

import jaxanneal as ja

COIN, TOSSES = ja.boltzmann_machine(0, outputs=1, hidden=0), [1, 1, 1, 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "optimizer",
    [optax.MultiSteps(optax.sgd(0.5), 8), optax.sgd(optax.linear_schedule(0, 0.3, 2000, 5))],
    ids=["gathering", "warming up"],
)
def test_a_slow_start_is_not_taken_for_rest(optimizer):
    result = ja.fit(0, COIN, TOSSES, optimizer, steps=2000, record_every=1, tolerance=1e-4)
    assert result.settled and result.state.steps < 2000
    np.testing.assert_allclose(result.machine.biases, np.arctanh(0.5), atol=0.01)


@pytest.mark.slow
def test_resuming_takes_a_new_injected_rate_and_keeps_one_set_by_hand():
    fast, still = (optax.chain(optax.inject_hyperparams(optax.sgd)(rate)) for rate in (0.1, 0.0))
    first = ja.fit(0, COIN, TOSSES, fast, steps=3)
    assert ja.fit(0, first, TOSSES, still, steps=3).machine.biases == first.machine.biases
    assert ja.fit(0, first, TOSSES, fast, steps=3).machine.biases != first.machine.biases
    first.state.optimizer_state[0].hyperparams["learning_rate"] *= 0
    assert ja.fit(0, first, TOSSES, fast, steps=3).machine.biases == first.machine.biases


@pytest.mark.slow
@pytest.mark.parametrize(
    "optimizer",
    [
        optax.lbfgs(),
        optax.chain(optax.sgd(4.0), optax.scale_by_backtracking_linesearch(10)),
        optax.polyak_sgd(f_min=-0.75 * np.log(0.75) - 0.25 * np.log(0.25)),
        optax.chain(optax.adam(0.1), optax.contrib.reduce_on_plateau(0.5)),
        optax.lookahead(optax.sgd(1.0), 5, 0.5),
    ],
    ids=["lbfgs", "backtracking", "polyak", "plateau", "lookahead"],
)
def test_optimizers_that_need_more_than_a_gradient_find_the_optimum(optimizer):
    np.testing.assert_allclose(ja.fit(0, COIN, TOSSES, optimizer, steps=200).machine.biases, np.arctanh(0.5), atol=0.01)


def test_a_value_that_sampling_cannot_give_gets_one_line():
    with pytest.raises(TypeError, match="has only a gradient"):
        ja.fit(0, ja.rbm(0, 300, 300), np.eye(300)[:2], optax.lbfgs(), steps=1)


def test_sparse_rows_are_the_same_data():
    rows, machine = np.eye(4), ja.rbm(0, 4, 2)
    assert ja.log_likelihood(machine, scipy.sparse.csr_array(rows)) == ja.log_likelihood(machine, rows)
    assert ja.fit(0, COIN, scipy.sparse.csr_matrix(np.c_[TOSSES]), steps=50).machine.biases > 0.3


def test_a_machine_with_nan_weights_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match="biases contain NaN"):
        ja.save(tmp_path / "f", dataclasses.replace(COIN, biases=np.array([np.nan])))
    assert not list(tmp_path.iterdir())
