"""Schedules that are functions or differ by replica, and observables of an anneal."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxanneal as ja
from tests import truth

GLASS = truth.glass(8)


def test_a_function_of_the_sweeps_number_is_its_table():
    table = 3 * 0.9 ** np.arange(20)
    for function in optax.exponential_decay(3, 1, 0.9), lambda k: 3 * math.pow(0.9, k) if k else 3:
        assert_allclose(ja.anneal(0, GLASS, function, sweeps=20).trace.temperature, table, 1e-5)
    half = ja.anneal(0, GLASS, function, sweeps=12)
    assert_allclose(ja.anneal(None, GLASS, function, sweeps=8, start=half).trace.temperature, table[12:], 1e-5)


@pytest.mark.slow
def test_each_replica_follows_its_own_schedule_and_is_observed(tmp_path):
    scales = np.linspace(0.1, 3, 7)

    def run(schedule):
        options = {"sweeps": 300, "replicas": 7, "devices": jax.devices()}
        return ja.anneal(0, GLASS, schedule, observe=lambda s: {"state": s, "energy": GLASS.energy(s)}, **options)

    result = run(lambda k: scales * 0.99**k)
    assert result.trace.temperature.shape == (300, 7) and result.trace.values["state"].shape == (300, 7, 8)
    assert_array_equal(result.trace.values["state"][-1], result.final_states)
    assert_allclose(result.trace.values["energy"].mean(1), result.trace.energy, atol=1e-4)
    for replica in 0, 6:
        alike = run(result.trace.temperature[:, replica, None].repeat(7, 1)).trace.values["state"]
        assert_array_equal(alike[:, replica], result.trace.values["state"][:, replica])
        assert (alike[:, 3] != result.trace.values["state"][:, 3]).any()
    ja.save(tmp_path / "run", result)
    jax.tree.map(assert_array_equal, ja.load(tmp_path / "run"), result)
    ja.plot.trace(result, against="temperature")


@pytest.mark.slow
def test_ais_follows_a_schedule_to_its_end_or_to_the_temperature():
    def check(found, exact):
        assert abs(found.log_z - exact) < truth.SIGMAS * found.stderr < 0.3

    schedule = 1 / np.linspace(0.002, 0.5, 400)
    for temperature, found in (
        (2, ja.ais(0, GLASS, schedule=schedule)),
        (1.9, ja.ais(0, GLASS, 1.9, schedule=lambda k: 800 / (k + 1), sweeps=400)),
    ):
        check(found, np.logaddexp.reduce(-truth.energies(GLASS, truth.all_states(8)) / temperature))
    machine = ja.rbm(0, 6, 3, scale=0.7)
    check(ja.ais(0, machine, schedule=schedule), ja.exact.log_z(machine.model, 2.0))


def test_a_bad_schedule_names_its_cause():
    by_replica = np.ones((5, 1)) * [1, 2]
    for call, cause in [
        (lambda: ja.anneal(0, GLASS, by_replica, replicas=3), "2 from schedule"),
        (lambda: ja.anneal(0, GLASS, lambda k: 5 - k), "zero or positive"),
        (lambda: ja.anneal(0, GLASS, lambda k: jnp.ones((2, 2))), "one temperature per sweep"),
        (lambda: ja.population_anneal(0, GLASS, by_replica), "share one schedule"),
        (lambda: ja.ais(0, GLASS, schedule=by_replica), "give the temperature"),
        (lambda: ja.ais(0, GLASS, schedule=optax.linear_schedule(1, 0, 5)), "must be positive"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
