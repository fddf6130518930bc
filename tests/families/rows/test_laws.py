"""Each replica gives one sample, so the samples are independent."""

import jax
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.families.rows.kernels import constrained
from tests import row_truth as truth
from tests import truth as spins


def fit(case, temperature, kernel=ja.gibbs, clamp=None):
    drawn = ja.sample(0, kernel(case.model), temperature, samples=1, burn_in=400, replicas=8000, clamp=clamp)
    np.testing.assert_allclose(drawn.energies, ja.energy(case.model, drawn.values), 1e-6, 1e-5)
    return spins.p_value(np.asarray(drawn.values[0]), case.law(temperature, clamp))


@pytest.mark.slow
@pytest.mark.parametrize("name", truth.CASES)
def test_the_law_matches_enumeration(name):
    case = truth.CASES[name]()
    assert min(fit(case, 0.8), fit(case, np.inf if "huge" not in name else 2.0)) > spins.FALSE_ALARM


@pytest.mark.slow
@pytest.mark.parametrize("name", ["products", "groups"])
def test_the_law_with_a_clamp_metropolis_and_a_random_scan(name, either_hardware):
    case = truth.CASES[name]()
    clamp = np.isin(np.arange(case.model.size), [0, 4]), np.arange(case.model.size) // 4 % 2
    assert fit(case, 1.0, lambda model: ja.metropolis(model, scan="random"), clamp) > spins.FALSE_ALARM


@pytest.mark.slow
@pytest.mark.parametrize("name", ["huge terms that cancel", "1e-6 beside 1e9"])
def test_the_law_on_an_accelerator(name, accelerator):
    assert fit(truth.CASES[name](), 0.8) > spins.FALSE_ALARM


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-6, 1e9])
def test_the_law_at_any_scale(scale):
    case = truth.programme(
        truth.random_terms(0, scale=scale), [[3 * scale, scale, 0, 2 * scale, scale, scale]], [scale / 2], [4.5 * scale]
    )
    assert fit(case, scale) > spins.FALSE_ALARM


@pytest.mark.slow
def test_a_sweep_that_is_not_reversible_fails(monkeypatch):
    """Undoing a sweep that ends infeasible is right only if the sweep could as well have run backwards."""
    case, sweep = truth.CASES["an equation"](), constrained.sweep
    monkeypatch.setattr(constrained, "sweep", lambda *args, back: sweep(*args))
    jax.clear_caches()
    assert fit(case, 0.8) < spins.FALSE_ALARM
    jax.clear_caches()


@pytest.mark.slow
def test_every_driver_agrees_with_enumeration():
    case = truth.CASES["groups"]()
    weighed = ja.ais(0, case.model, 0.8, steps=100, replicas=2000)
    assert abs(weighed.log_z - case.log_z(0.8)) < 5 * weighed.stderr
    cooled = ja.population_anneal(0, case.model, np.geomspace(5, 0.8, 50), replicas=2000)
    assert abs(cooled.log_z - case.log_z(0.8)) < 5 * cooled.stderr
    tempered = ja.parallel_tempering(0, case.model, [0.5, 1, 2], sweeps=1, burn_in=200, ladders=2000)
    assert spins.p_value(np.asarray(tempered.values[0, :, 0]), case.law(0.5)) > spins.FALSE_ALARM
    case = truth.CASES["soft clauses"]()
    weighed = ja.ais(0, case.model, 0.8, steps=100, replicas=2000)
    assert abs(weighed.log_z - case.log_z(0.8)) < 5 * weighed.stderr
    assert fit(case, 0.8, lambda model: ja.cycle(ja.gibbs(model), ja.metropolis(model))) > spins.FALSE_ALARM


@pytest.mark.slow
def test_chains_that_cannot_meet_or_cannot_start_say_so():
    """All sites must be equal, so the two feasible states are far apart."""
    chain = np.eye(40)[:, None] - np.eye(40)
    model, starts = ja.constrained(np.ones(40), chain[np.triu_indices(40, 1)], 0, 0), np.eye(2, 1).repeat(40, 1)
    with pytest.warns(UserWarning, match="do not follow the Boltzmann law"):
        assert ja.sample(0, model, 40.0, samples=4, burn_in=50, start=starts.repeat(4, 0)).trapped
    with pytest.raises(ValueError, match="start that is feasible"):
        ja.sample(0, ja.constrained([1, 1], [[2, 2]], 1, 1), 1.0, samples=4, burn_in=20)
