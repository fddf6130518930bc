import chex
import jax
import numpy as np
import optax
import pytest

import jaxanneal as ja
from tests.learning.tasks import parity

KEY, ADAM = jax.random.key(0), optax.adam(0.03)
BARS = np.repeat(np.eye(4, dtype=int), 2, 1)[np.arange(22) % 4]
XOR = ja.boltzmann_machine(KEY, inputs=2, outputs=1, hidden=3), parity(2)


@pytest.mark.parametrize(
    "statistics",
    [ja.Exact(), ja.Sampled(start="annealed"), ja.Sampled(start="data", sweeps=10), ja.MeanField(tap=True)],
)
@pytest.mark.slow
def test_an_rbm_learns_from_minibatches(statistics):
    result = ja.fit(KEY, ja.rbm(KEY, 8, 4, data=BARS), BARS, statistics=statistics, steps=1000, batch_size=8)
    independent = 8 * (0.25 * np.log(0.25) + 0.75 * np.log(0.75))
    assert ja.log_likelihood(result.machine, BARS) > (independent - np.log(4)) / 2
    np.testing.assert_allclose(result.history.log_likelihood[-1], ja.log_likelihood(result.machine, BARS), rtol=1e-4)


@pytest.mark.slow
def test_persistent_chains_learn_data_whose_clusters_they_can_cross():
    rows = np.tile(BARS, (20, 1)) ^ (np.random.default_rng(0).random((440, 8)) < 0.1)
    machine = ja.rbm(KEY, 8, 4, data=rows)
    exact, sampled = (
        ja.log_likelihood(ja.fit(KEY, machine, rows, statistics=kind, steps=2000, batch_size=40).machine, rows)
        for kind in (ja.Exact(), ja.Sampled(chains=160))
    )
    assert sampled > (ja.log_likelihood(machine, rows) + exact) / 2 > ja.log_likelihood(machine, rows) + 0.1


@pytest.mark.slow
def test_resuming_mid_epoch_is_exact_and_compiles_nothing_the_second_time(compilations):
    options = {"statistics": ja.Sampled(), "batch_size": 5}
    whole = ja.fit(KEY, ja.rbm(KEY, 8, 4), BARS, ADAM, steps=21, **options)
    parts = ja.rbm(KEY, 8, 4)
    for _ in range(3):
        compilations.clear()
        parts = ja.fit(KEY, parts, BARS, ADAM, steps=7, **options)
    assert not compilations and parts.history.step[-1] == 21
    chex.assert_trees_all_equal(whole.state, parts.state)
    with pytest.raises(ValueError, match="another kind of optimizer"):
        ja.fit(KEY, parts, BARS, optax.sgd(0.1), steps=1, **options)


@pytest.mark.slow
def test_an_epoch_shows_each_row_once_in_a_new_order():
    machine, rows = ja.boltzmann_machine(KEY, outputs=6, hidden=0, graph=[], scale=0), np.eye(6)
    history = ja.fit(KEY, machine, rows, optax.sgd(1e-3), steps=12, batch_size=1, observe=lambda m: m.biases).history
    first, second = np.diff(history.values, axis=0, prepend=0).argmax(1).reshape(2, 6).tolist()
    assert sorted(first) == sorted(second) == list(range(6)) and first != second


@pytest.mark.slow
def test_vmap_over_seeds_and_learning_rates_equals_a_loop():
    def train(key, rate):
        machine = ja.boltzmann_machine(key, inputs=2, outputs=1, hidden=3)
        return ja.fit(key, machine, XOR[1], optax.sgd(rate), statistics=ja.MeanField(), steps=20).machine

    keys, rates = jax.random.split(KEY, 2), np.array([0.01, 0.1])
    both = jax.vmap(train)(keys, rates)
    chex.assert_trees_all_close(jax.tree.map(lambda leaf: leaf[1], both), train(keys[1], 0.1), atol=1e-4)
    with pytest.raises(ValueError, match="batch of machines"):
        ja.predict(KEY, both, [0, 1])


@pytest.mark.slow
def test_a_loop_of_single_steps_is_fit():
    machine, data = XOR
    state, step = ja.learning.init(machine, data, ADAM), jax.jit(lambda state: ja.learning.step(KEY, state, data, ADAM))
    for _ in range(10):
        state = step(state)
    chex.assert_trees_all_close(state.machine, ja.fit(KEY, machine, data, ADAM, steps=10).machine, atol=1e-5)


def test_training_stops_when_the_weights_settle(capsys):
    coin = ja.boltzmann_machine(KEY, outputs=1, hidden=0)
    result = ja.fit(KEY, coin, [1, 1, 1, 0], optax.sgd(0.1), steps=2000, tolerance=1e-6, progress=True)
    assert result.settled and result.history.step[-1] == result.state.steps < 1000
    np.testing.assert_allclose(result.machine.biases, np.arctanh(0.5), atol=1e-4)
    jax.effects_barrier()
    assert "step" in capsys.readouterr().err


@pytest.mark.slow
def test_persistent_chains_follow_inputs_only_on_the_full_batch():
    persistent = ja.Sampled(start="persistent")
    with pytest.raises(ValueError, match="one input only"):
        ja.fit(KEY, *XOR, statistics=persistent, steps=1, batch_size=2)
    result = ja.fit(KEY, *XOR, optax.adam(0.02), statistics=persistent, clamped=ja.Exact(), steps=600)
    assert result.history.log_likelihood[-1] > -0.4


@pytest.mark.slow
def test_data_starts_the_biases_at_its_base_rates():
    for machine in (
        ja.rbm(KEY, 8, 2, data=BARS),
        ja.boltzmann_machine(KEY, outputs=8, hidden=2, data=BARS, scale=0.01),
    ):
        np.testing.assert_allclose(ja.exact.moments(machine.model, 1.0)[0][:8], 2 * BARS.mean(0) - 1, atol=0.06)
