import jax
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.analysis.observables import binder_cumulant, magnetisation, overlap, specific_heat, susceptibility
from tests import truth

CRITICAL = 2 / np.log(1 + 2**0.5)


@pytest.mark.slow
def test_values_match_enumeration_and_error_bars_match_the_scatter():
    model, temperature, runs = ja.ising(1.0, 0.1, graph=ja.graphs.lattice((3, 3))), 3.5, 256
    law, states = truth.boltzmann(model, temperature), truth.all_states(9)
    e, m = truth.energies(model, states), states.mean(1)
    draws = ja.sample(0, model, temperature, samples=10_000, replicas=runs)
    series, q = magnetisation(draws.values), overlap(draws.values)
    for found, exact in (
        (specific_heat(draws.energies, temperature, 9, pool=False), (law @ e**2 - (law @ e) ** 2) / 9 / temperature**2),
        (susceptibility(series, temperature, 9, pool=False), 9 * (law @ m**2 - (law @ abs(m)) ** 2) / temperature),
        (susceptibility(series, temperature, 9, absolute=False, pool=False), 9 * (law @ m**2 - (law @ m) ** 2) / 3.5),
        (binder_cumulant(series, pool=False), 1 - law @ m**4 / (3 * (law @ m**2) ** 2)),
        (ja.estimate(q**2, pool=False), law @ (states @ states.T / 9) ** 2 @ law),
    ):
        truth.assert_mean(found.mean, exact)
        assert abs(np.log(found.mean.std() / found.stderr.mean())) < truth.SIGMAS / np.sqrt(2 * len(found.mean))


@pytest.mark.slow
def test_binder_cumulants_cross_at_onsagers_temperature():
    temperatures = CRITICAL * np.linspace(0.97, 1.03, 8)

    def curve(side):
        magnet = ja.ising(1.0, graph=ja.graphs.lattice((side, side)))
        run = ja.parallel_tempering(side, magnet, temperatures, sweeps=40_000, thin=20, observe=magnetisation)
        return binder_cumulant(run.values).mean

    small, medium, large = map(curve, (8, 12, 20))
    for one, other in ((small, medium), (small, large), (medium, large)):
        slope, intercept = np.polyfit(temperatures, one - other, 1)
        assert -intercept / slope == pytest.approx(CRITICAL, rel=0.01)


def test_replicas_at_different_temperatures_are_not_pooled():
    with pytest.raises(ValueError, match="pool=False"):
        specific_heat(np.zeros((10, 3)), [1, 2, 3], 4)
    with pytest.raises(ValueError, match="two replicas"):
        overlap(np.ones((10, 4)))


def runs_of_a_chain(random, hold=10, spread=0.0):
    """[disorder, samples, R]."""
    return random.normal(size=(6, 50, 4)).repeat(hold, 1) * np.exp(spread * random.normal(size=(6, 1, 1)))


@pytest.mark.parametrize(("hold", "spread"), [(10, 0), (1, 1)])
def test_a_leading_axis_of_disorder_is_not_taken_for_time(hold, spread):
    values = runs_of_a_chain(np.random.default_rng(0), hold, spread)
    with pytest.raises(ValueError, match="axis=1"):
        ja.observables.binder_cumulant(values)
    whole = ja.Samples(values, values, None, None)
    for function in (
        ja.estimate,
        ja.observables.binder_ratio,
        lambda x, **how: ja.observables.specific_heat(x, 2.0, 3, **how),
    ):
        for pool in True, False:
            expected = jax.tree.map(lambda *leaves: np.array(leaves), *(function(each, pool=pool) for each in values))
            for found in function(values, pool=pool, axis=1), function(whole, pool=pool):
                jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-12), found, expected)


def test_short_runs_of_many_replicas_are_still_taken():
    for seed in range(200):
        random = np.random.default_rng(seed)
        values = random.standard_t(5, (random.integers(1, 9), 64, random.integers(1, 5))).repeat(4, 0)
        assert ja.estimate(values).mean.shape == values.shape[2:]
    assert "autocorrelation_time=" in repr(ja.estimate(values))


def test_a_disorder_average_has_an_honest_error():
    def ratio(seed):
        sizes = np.random.default_rng(seed).uniform(1, 2, 200)
        return ja.disorder_average({"2": sizes, "4": 3 * sizes**2}, lambda means: means["4"] / means["2"] ** 2)

    found = [*map(ratio, range(200))]
    scores = np.array([(each.mean - 3 * (7 / 3) / 1.5**2) / each.stderr for each in found])
    assert abs(scores.mean()) < 0.4 and 0.75 < scores.std() < 1.3
    plain = jax.jit(ja.disorder_average)(np.arange(5.0))
    np.testing.assert_allclose([plain.mean, plain.stderr], [2, np.sqrt(2.5 / 5)], 1e-6)


@pytest.mark.slow
def test_pairs_and_the_correlation_length_match_enumeration():
    grid = ja.graphs.lattice((4, 4))
    glass = ja.ising(np.random.default_rng(0).normal(0.6, size=grid.num_edges), graph=grid)

    def both(first, second):
        return ja.observables.pair_overlap(first, second), ja.observables.structure_factor(first * second, (4, 4))

    run = ja.parallel_tempering(0, glass, [1.0, 2.0], ladders=62, observe=ja.observables.Paired(both))
    assert run.values[0].shape == (1000, 31, 2)
    squares = np.array([ja.exact.moments(glass, heat).correlations ** 2 for heat in (1.0, 2.0)])
    places = np.indices((4, 4)).reshape(2, -1)
    waves = np.cos(np.pi / 2 * (places[:, None] - places[..., None])).mean(0)
    uniform, wave = squares.sum((1, 2)) / 16, (squares * waves).sum((1, 2)) / 16
    susceptibility = ja.observables.spin_glass_susceptibility(run.values[0], 16)
    length = ja.observables.correlation_length(run.values[1], (4, 4))
    assert (abs(susceptibility.mean - uniform) < 5 * susceptibility.stderr).all()
    assert (abs(length.mean - np.sqrt(uniform / wave - 1) / 2**0.5) < 5 * length.stderr).all()
    plain = ja.sample(0, glass, 2.0, samples=5, replicas=6, observe=ja.observables.pair_overlap)
    np.testing.assert_allclose(plain.values[-1], ja.observables.overlap(plain.final_states[None])[0], atol=1e-6)
