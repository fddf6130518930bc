import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import jaxanneal as ja
from jaxanneal.drivers.ladders import Ladders
from tests import truth

KEY = jax.random.key(0)
RUNGS = [0.7, 1.5, 4.0, np.inf]
GLASS, CLAMP = truth.glass(6), (np.arange(6) < 1, -1)


def p_values(clamp=CLAMP):
    run = ja.parallel_tempering(KEY, GLASS, RUNGS, sweeps=1, burn_in=150, ladders=4001, clamp=clamp)
    np.testing.assert_allclose(run.energies, truth.energies(GLASS, run.values), atol=1e-4)
    np.testing.assert_array_equal(run.final_states, run.values.reshape(-1, 6))
    return [truth.p_value(run.values[0, :, k], truth.boltzmann(GLASS, t, clamp)) for k, t in enumerate(RUNGS)]


@pytest.mark.parametrize("clamp", [CLAMP, (np.zeros(6, bool), 1)])
def test_every_rung_matches_enumeration(clamp):
    assert min(p_values(clamp)) > truth.FALSE_ALARM


@pytest.mark.slow
def test_an_exchange_with_the_wrong_sign_is_caught(monkeypatch):
    exchange = Ladders.exchange
    monkeypatch.setattr(Ladders, "exchange", lambda self, energy, *rest: exchange(self, -energy, *rest))
    jax.clear_caches()
    assert min(p_values()) < truth.FALSE_ALARM
    jax.clear_caches()


@pytest.mark.slow
def test_exchanges_are_made_as_often_as_they_are_reported():
    """Chains that never move change rungs by exchange alone, so the samples show every one."""
    frozen = ja.lift(lambda x: x, lambda key, x, temperature: (x, False), 0.0)
    run = ja.parallel_tempering(KEY, frozen, [0.5, 1.0], sweeps=201, burn_in=40, start=np.tile([0.0, 1.0], 500))
    low = np.asarray(run.values[:, :, 0] == 0)
    truth.assert_mean(low.mean(0), 1 / (1 + np.exp(-1)))
    made = 2 * (low[1:] != low[:-1]).sum(0) / 200  # a pair has its turn every other sweep
    truth.assert_mean(made, 2 / (1 + np.e))
    truth.assert_mean(made, run.swap_rates[0])


@pytest.mark.slow
def test_swap_rates_and_round_trips_match_closed_forms():
    run = ja.parallel_tempering(KEY, GLASS, RUNGS, sweeps=1, burn_in=150, ladders=4001, clamp=CLAMP)
    energies = truth.energies(GLASS, truth.all_states(6))
    for rate, (cold, hot) in zip(run.swap_rates, itertools.pairwise(RUNGS), strict=True):
        chances = np.minimum(1, np.exp((1 / cold - 1 / hot) * (energies[:, None] - energies)))
        expected = truth.boltzmann(GLASS, cold, CLAMP) @ chances @ truth.boltzmann(GLASS, hot, CLAMP)
        assert abs(rate - expected) < truth.SIGMAS * np.sqrt(expected * (1 - expected) / 4001)
    # Where every exchange passes, each of K replicas goes round in 2K sweeps.
    free = ja.parallel_tempering(KEY, GLASS, [2.0] * 4, sweeps=800, thin=800, ladders=4001, clamp=CLAMP)
    assert (free.round_trips == 400).all() and (free.swap_rates == 1).all()


@pytest.mark.slow
def test_a_tuned_ladder_visits_both_modes_of_a_cold_ferromagnet_and_gibbs_does_not():
    magnet, up = ja.ising(1.0, graph=ja.graphs.lattice((8, 8))), np.ones(64)
    options = {"observe": ja.observables.magnetisation, "start": up}
    assert (ja.sample(KEY, magnet, 1.2, samples=2000, **options).values > 0).all()
    uneven = np.linspace(1.2, 5, 8)
    fixed, tuned = (ja.parallel_tempering(KEY, magnet, uneven, sweeps=4000, tune=t, **options) for t in (False, True))
    truth.assert_mean((tuned.values[:, :, 0] > 0).mean(0), 0.5)
    truth.assert_mean(
        tuned.energies.mean(0), [truth.kaufman_energy_and_variance(8, 1 / float(t))[0] for t in tuned.temperatures]
    )
    np.testing.assert_allclose(fixed.temperatures, uneven, rtol=1e-6)
    np.testing.assert_array_equal(tuned.temperatures[::7], fixed.temperatures[::7])
    assert np.ptp(tuned.swap_rates) < 0.1 and np.ptp(fixed.swap_rates) > 0.4
    assert tuned.round_trips.sum() > fixed.round_trips.sum() > 0


@pytest.mark.slow
def test_devices_and_vmap_change_nothing():
    def run(biases, **options):
        model = ja.ising(truth.glass(6, integer=True).couplings, biases, graph=GLASS.graph)
        return ja.parallel_tempering(KEY, model, sweeps=30, burn_in=40, ladders=3, rungs=3, **options)

    alone, mapped = run(np.ones(6), devices=jax.devices()[:1]), jax.vmap(run)(jnp.ones((2, 6)))
    np.testing.assert_allclose(mapped.temperatures[1], alone.temperatures, rtol=1e-5)
    for name in ("values", "round_trips", "best_states"):
        np.testing.assert_array_equal(getattr(mapped, name)[1], getattr(alone, name))


@pytest.mark.slow
def test_a_search_finds_the_ground_state_stops_and_goes_on(compilations):
    model = truth.glass(16)
    first = ja.parallel_tempering(KEY, model, sweeps=10**7, search=True, stop=lambda _: True)
    assert first.sweeps < 10**4 and first.values.size == 0
    assert first.best_energy == pytest.approx(truth.energies(model, truth.all_states(16)).min(), rel=1e-5)
    truth.assert_local_minima(model, first.best_states)
    second = ja.parallel_tempering(1, model, sweeps=1, search=True, start=first)
    assert (second.best_energies <= first.best_energies + 1e-4).all()
    np.testing.assert_array_equal(second.temperatures, first.temperatures)
    compilations.clear()
    third = ja.parallel_tempering(2, model, sweeps=77, search=True, start=second)
    assert int(third.sweeps) == 96 and not compilations


@pytest.mark.slow
def test_any_kernel_can_be_tempered():
    def wells(x):
        return jnp.minimum((x - 6) ** 2, (x + 6) ** 2 + 2) / 2

    kernel = ja.hastings(wells, ja.random_walk(1.5), -6.0)
    run = ja.parallel_tempering(KEY, kernel, [1, 3, 9, 27], sweeps=4000, observe=lambda x: x > 0)
    truth.assert_mean(run.values[:, :, 0].mean(0), scipy.special.expit(1))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"temperatures": [1, 2], "clamp": (np.eye(6, dtype=bool), 1)}, "different clamps"),
        ({"temperatures": [0, 1]}, "positive"),
        ({"temperatures": 1.0}, "two or more rungs"),
        ({"temperatures": [1, 2], "rungs": 3}, "leave rungs out"),
        ({"temperatures": [1, 2], "start": np.ones((3, 6))}, "one for each"),
        ({"temperatures": [1, 2], "sweeps": 5, "thin": 6}, "no sample"),
        ({"stop": lambda _: True}, "would bias"),
        ({"problem": ja.metropolis(GLASS).for_annealing()}, "break the Boltzmann law"),
    ],
)
def test_wrong_combinations_are_refused_with_the_reason(options, cause):
    with pytest.raises(ValueError, match=cause):
        ja.parallel_tempering(KEY, **{"problem": GLASS, **options})
