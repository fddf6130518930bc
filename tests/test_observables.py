import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.observables import binder_cumulant, magnetisation, overlap, specific_heat, susceptibility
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
