import dataclasses

import jax
import numpy as np
import pytest

import jaxanneal as ja
from tests import truth

GLASS = truth.glass(6)
STATES, AT = truth.all_states(6), np.array([1.0, 0.8, 1.7, 3.0])
ENERGIES = truth.energies(GLASS, STATES)


def drawn(seed, temperatures, length, hold=1):
    """Exact samples, each of which is held for a while, as a chain would."""
    random = np.random.default_rng(seed)
    picks = [random.choice(64, length, p=truth.boltzmann(GLASS, heat)) for heat in temperatures]
    picks = np.array(picks).T.repeat(hold, 0)
    return ja.Samples({"spins": STATES[picks][..., :2]}, ENERGIES[picks] + 1000, STATES[picks[-1]], None)


@pytest.mark.parametrize(
    "temperatures",
    [[0.7, 1.3, np.inf], *(pytest.param(each, marks=pytest.mark.slow) for each in ([2, 0.9] * 32, [1, 1, 2]))],
)
def test_estimates_are_right_and_their_errors_are_honest(temperatures):
    laws = np.array([truth.boltzmann(GLASS, heat) for heat in AT])
    log_z = np.logaddexp.reduce(-(ENERGIES + 1000) / AT[:, None], 1)
    heat = (laws @ ENERGIES**2 - (laws @ ENERGIES) ** 2) / (6 * AT**2)
    expected = np.r_[log_z[1:] - log_z[0], laws @ ENERGIES + 1000, heat, (laws @ STATES[:, :2]).ravel()]

    def flat(curves):
        return np.r_[curves.log_z[1:], curves.energy, curves.specific_heat, curves.values["spins"].ravel()]

    length = 6000 // len(temperatures)
    runs = [ja.reweight(drawn(seed, temperatures, length, 3), temperatures, at=AT) for seed in range(60)]
    found, errors = np.array([flat(run) for run in runs]), np.array([flat(run.stderr) for run in runs])
    truth.assert_mean(found, expected)
    # The scatter of 60 runs is known to 9%.
    np.testing.assert_allclose(np.log(found.std(0, ddof=1) / np.sqrt((errors**2).mean(0))), 0, atol=0.5)


@pytest.mark.slow
def test_a_torus_agrees_with_kaufman_between_the_sampled_temperatures():
    kernel, at = ja.swendsen_wang(ja.ising(1.0, graph=ja.graphs.lattice((16, 16)))), np.linspace(1.85, 2.95, 12)
    run = ja.parallel_tempering(0, kernel, np.linspace(1.8, 3, 8), sweeps=1000, observe=ja.observables.magnetisation)
    found = ja.reweight(run, at=at)
    log_z = np.array([truth.kaufman_log_z(16, 1 / heat) for heat in at])
    heat = np.array([truth.kaufman_energy_and_variance(16, 1 / heat)[1] for heat in at]) / (256 * at**2)
    assert (abs(found.log_z - log_z + log_z[0]) <= 5.5 * found.stderr.log_z).all() and found.stderr.log_z.max() < 0.05
    assert (abs(found.specific_heat - heat) < 5.5 * found.stderr.specific_heat).all()


def test_mapped_runs_are_reweighted_one_by_one():
    ladders = np.array([[1, 2], [1.5, 3], [0.8, 1.2]])
    runs = [drawn(seed, ladder, 300) for seed, ladder in enumerate(ladders)]
    together = ja.reweight(jax.tree.map(lambda *leaves: np.stack(leaves), *runs), ladders, at=AT[[0, 2]])
    alone = ja.reweight(runs[1], ladders[1], at=AT[[0, 2]])
    jax.tree.map(lambda ours, theirs: np.testing.assert_allclose(ours[1], theirs), together, alone)


def test_values_of_pairs_are_reweighted_by_the_energy_of_both():
    temperatures = np.repeat([0.7, 1.5, 4], 2)
    laws = np.array([truth.boltzmann(GLASS, heat) for heat in AT])
    expected = np.einsum("ta,ab,tb->t", laws, (STATES[:, :2] @ STATES[:, :2].T) ** 2, laws)
    found = []
    for seed in range(30):
        run = drawn(seed, temperatures, 500)
        spins = run.values["spins"]
        squares = np.sum(spins[:, ::2] * spins[:, 1::2], -1) ** 2
        found.append(ja.reweight(dataclasses.replace(run, values=squares), temperatures, at=AT))
    truth.assert_mean([each.values for each in found], expected)
    truth.assert_mean([each.energy for each in found], laws @ ENERGIES + 1000)
    scatter, claimed = np.std([each.values for each in found], 0), np.mean([each.stderr.values for each in found], 0)
    np.testing.assert_allclose(np.log(scatter / claimed), 0, atol=0.7)  # the scatter of 30 runs is known to 13%


def test_it_warns_where_the_samples_do_not_reach():
    energies = np.random.default_rng(0).normal([-500, -300], 10, (2000, 2))
    run = ja.Samples(energies, energies, np.ones((2, 9)), None)
    with pytest.warns(UserWarning, match="share too few energies"):
        ja.reweight(run, [0.5, 100])
    with pytest.warns(UserWarning, match="samples carry the estimates at T = 0.5"):
        found = ja.reweight(ja.Samples(energies[:, :1], energies[:, :1], np.ones((1, 9)), None), 1.0, at=[1, 0.5])
    assert found.ess[0] == pytest.approx(2000) and found.ess[1] < 10


def test_bad_input_names_its_cause():
    run = drawn(0, [1.0, 2.0], 10)
    for samples, temperatures, cause in [
        (run, None, "give the temperatures"),
        (run, [1, 2, 3], "had 2 of them"),
        (jax.tree.map(lambda leaf: np.stack([leaf, leaf]), run), [1, 2], "those of either"),
        (run.energies, [1, 2], "expected the result"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            ja.reweight(samples, temperatures)
