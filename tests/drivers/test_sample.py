import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxanneal as ja
from tests import truth

GLASS = truth.glass(6)


def magnetisation(state):
    return {"m": state.mean(), "norm": state @ state}


@pytest.mark.parametrize("rule", [ja.gibbs, ja.metropolis])
@pytest.mark.slow
def test_the_critical_torus_matches_kaufman(rule):
    critical = 2 / np.log(1 + np.sqrt(2))
    torus = rule(ja.ising(1.0, graph=ja.graphs.lattice((16, 16))))
    result = ja.sample(0, torus, critical, samples=1500, thin=8, replicas=256, observe=magnetisation)
    energy, variance = truth.kaufman_energy_and_variance(16, 1 / critical)
    energies = np.asarray(result.energies, float)
    truth.assert_mean(energies.mean(0), energy)
    truth.assert_mean(((energies - energy) ** 2).mean(0), variance)
    assert energies.mean(0).std() / 16 < 5e-4 * abs(energy)  # so the first check resolves a quarter of a percent
    assert_array_equal(result.values["norm"], 256)
    truth.assert_mean(np.mean(result.values["m"][:, ::2] * result.values["m"][:, 1::2], 0), 0)


def test_each_replica_has_its_own_temperature_and_clamp():
    count, mask = 8000, np.arange(6) == 2
    temperatures, masks = np.repeat([1.0, 3.0], count), np.repeat([mask, 0 * mask], count, 0)
    result = ja.sample(0, GLASS, temperatures, samples=1, burn_in=200, clamp=(masks, -1))
    cold, hot = np.split(np.asarray(result.values[0]), 2)
    assert truth.p_value(cold, truth.boltzmann(GLASS, 1.0, (mask, -1))) > truth.FALSE_ALARM
    assert truth.p_value(hot, truth.boltzmann(GLASS, 3.0)) > truth.FALSE_ALARM


@pytest.mark.slow
def test_burn_in_and_thinning_select_from_one_chain_across_chunks():
    model = ja.qubo(np.random.default_rng(0).normal(size=(6, 6)), offset=7)
    whole = ja.sample(1, model, 1.0, samples=3000, burn_in=0, replicas=5)
    thinned = ja.sample(1, model, 1.0, samples=4, burn_in=1100, thin=475, replicas=5)
    assert_array_equal(thinned.values, whole.values[1574::475])
    assert_array_equal(thinned.final_states, whole.values[-1])
    assert_allclose(whole.energies, truth.energies(model, whole.values), rtol=1e-5)
    flips = np.diff(np.asarray(whole.values[1099:]), axis=0) != 0
    assert_allclose(thinned.acceptance, flips.mean((0, 2)), rtol=1e-4)
    frozen = ja.sample(2, model, 0.0, samples=4, replicas=5, start=thinned)
    truth.assert_local_minima(model, frozen.final_states)


@pytest.mark.slow
def test_one_device_four_devices_jit_and_vmap_agree():
    def draw(temperature, **options):
        return ja.sample(0, GLASS, temperature, samples=20, burn_in=5, replicas=33, **options).values

    expected = draw(2.0)
    assert_array_equal(draw(2.0, devices=jax.devices()[:1]), expected)
    assert_array_equal(jax.jit(jax.vmap(draw))(np.array([1.0, 2.0]))[1], expected)


@pytest.mark.slow
def test_memory_does_not_grow_with_unrecorded_sweeps():
    def scratch(sweeps):
        run = jax.jit(lambda key: ja.sample(key, GLASS, 1.0, samples=2, burn_in=sweeps, thin=sweeps))
        return run.lower(jax.random.key(0)).compile().memory_analysis().temp_size_in_bytes

    assert scratch(10**6) < scratch(10**4) + 50_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": -1}, "negative"),
        ({"temperature": np.nan}, "NaN"),
        ({"temperature": [1, 2], "replicas": 3}, "3 from replicas, 2 from temperature"),
        ({"temperature": [[1]]}, "one per replica"),
        ({"thin": 0}, "thin"),
        ({"burn_in": -1}, "burn_in"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        ja.sample(0, GLASS, **{"temperature": 1, "samples": 1, **options})
