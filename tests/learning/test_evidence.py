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
