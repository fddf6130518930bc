import numpy as np
import pytest

import jaxanneal as ja
from tests import truth


@pytest.mark.slow
def test_a_trained_rbm_with_twenty_hidden_units_is_within_a_tenth():
    random = np.random.default_rng(0)
    data = (random.random((12, 60)) < 0.25)[random.integers(12, size=1000)] ^ (random.random((1000, 60)) < 0.03)
    machine = ja.fit(1, ja.rbm(0, 60, 20, data=data), data, steps=300, batch_size=50).machine
    exact = ja.log_likelihood(machine, data)
    assert exact > -13  # independent units score about -33, and persistent chains little better
    found = ja.estimate_log_likelihood(2, machine, data, steps=20_000)
    assert abs(found.log_likelihood - exact) < min(0.1, truth.SIGMAS * found.stderr)


@pytest.mark.slow
def test_an_rbm_at_any_temperature_has_the_log_z_of_its_model():
    machine = ja.rbm(0, 5, 3, data=np.tri(5), scale=0.7)
    found = ja.ais(0, machine, 1.7, steps=200, replicas=1001, data=np.eye(5))
    assert abs(found.log_z - ja.exact.log_z(machine.model, 1.7)) < truth.SIGMAS * found.stderr < 0.05
    with pytest.raises(ValueError, match="only for an RBM"):
        ja.ais(0, machine.model, data=np.eye(5))


@pytest.mark.slow
def test_a_general_machine_is_annealed_for_each_pattern():
    machine, rows = ja.boltzmann_machine(0, inputs=3, outputs=2, hidden=12), truth.all_states(5)[::5]
    data = np.split(rows, [3], 1)
    found = ja.estimate_log_likelihood(1, machine, data, steps=300, replicas=512)
    assert abs(found.log_likelihood - ja.log_likelihood(machine, data)) < truth.SIGMAS * found.stderr < 0.1


@pytest.mark.slow
def test_a_deep_machine_is_annealed_in_both_phases():
    machine, rows = ja.rbm(0, 14, [12, 13], scale=0.4), np.random.default_rng(0).random((6, 14)) < 0.5
    found = ja.estimate_log_likelihood(1, machine, rows, steps=10_000, replicas=1024)
    assert abs(found.log_likelihood - ja.log_likelihood(machine, rows)) < truth.SIGMAS * found.stderr < 0.1


@pytest.mark.slow
def test_a_mode_at_the_data_that_annealing_misses_is_counted():
    # One pattern is stored so narrowly that chains never find it, and so deeply that it holds nearly all of Z.
    pattern = np.random.default_rng(0).choice([-1.0, 1.0], 60)
    machine = ja.RBM(np.tile(pattern[:, None], 12), np.r_[12 * pattern, np.full(12, -45.0)], np.zeros(60), 60, 12)
    rows = np.r_[[pattern], [-pattern]]
    assert ja.ais(0, machine, steps=2, replicas=2).log_z < ja.exact.log_z(machine.model, 1.0) - 10
    found = ja.estimate_log_likelihood(0, machine, rows, steps=2)
    assert abs(found.log_likelihood - ja.log_likelihood(machine, rows)) < truth.SIGMAS * found.stderr < 0.2
