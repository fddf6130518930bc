import numpy as np
import pytest

import jaxanneal as ja
from tests import truth

GLASS, CLAMP = truth.glass(5), (np.arange(5) < 1, -1)
GIBBS, METROPOLIS = ja.gibbs(GLASS), ja.metropolis(GLASS)


def draw(kernel, **options):
    return ja.sample(0, kernel, 1.3, samples=1, burn_in=100, replicas=20_000, **options)


@pytest.mark.parametrize("join", [ja.cycle, ja.mix])
@pytest.mark.slow
def test_joined_kernels_keep_the_exact_law_and_a_clamp(join):
    draws = draw(join(GIBBS, METROPOLIS), clamp=CLAMP)
    assert truth.p_value(draws.values[0], truth.boltzmann(GLASS, 1.3, CLAMP)) > truth.FALSE_ALARM
    assert truth.p_value(draws.values[0], truth.boltzmann(GLASS, 1.5, CLAMP)) < truth.FALSE_ALARM
    np.testing.assert_allclose(draws.sample_energies, truth.energies(GLASS, draws.values), atol=1e-4)


@pytest.mark.slow
def test_kernels_of_different_classes_join():
    own = ja.hastings(lambda s: ja.energy(GLASS, s), ja.flip(), np.ones(5, np.int8))
    assert truth.p_value(draw(ja.cycle(own, GIBBS)).values[0], truth.boltzmann(GLASS, 1.3)) > truth.FALSE_ALARM


@pytest.mark.slow
def test_each_kernel_gets_its_share_of_the_sweeps():
    def rate(kernel):  # at T = inf Gibbs flips half of the spins, and Metropolis three quarters
        return [ja.sample(seed, kernel, np.inf, samples=200, burn_in=0).acceptance.mean() for seed in range(20)]

    truth.assert_mean(rate(ja.cycle(GIBBS, METROPOLIS)), 0.625)
    truth.assert_mean(rate(ja.mix(GIBBS, METROPOLIS, weights=[4, 1])), 0.55)


@pytest.mark.parametrize("join", [ja.cycle, ja.mix])
@pytest.mark.slow
def test_every_driver_takes_them(join):
    kernel, lowest = join(GIBBS, METROPOLIS), truth.energies(GLASS, truth.all_states(5)).min()
    assert ja.solve(0, kernel, sweeps=50).best_energy == pytest.approx(lowest, abs=1e-12)
    assert ja.parallel_tempering(0, kernel, [0.5, 2], sweeps=50).best_energy == pytest.approx(lowest)
    for found in ja.ais(0, kernel, 1.0, steps=100), ja.population_anneal(0, kernel, [3.0, 2.0, 1.0]):
        assert abs(found.log_z - ja.exact.log_z(GLASS)) < truth.SIGMAS * found.stderr < 0.5


@pytest.mark.slow
def test_errors():
    with pytest.raises(ValueError, match="one model"):
        ja.cycle(GIBBS, ja.gibbs(truth.glass(5, seed=1)))
    with pytest.raises(TypeError, match="separate arguments"):
        ja.cycle([GIBBS, METROPOLIS])
    for weights in [1], [0, 0], [-1, 2]:
        with pytest.raises(ValueError, match="weights"):
            ja.mix(GIBBS, METROPOLIS, weights=weights)
