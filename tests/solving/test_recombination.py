import jax
import numpy as np
import pytest

import jaxanneal as ja
from tests import truth


@pytest.mark.parametrize("binary", [False, True])
def test_two_states_give_the_best_of_all_their_mixtures_by_patch(binary):
    random = np.random.default_rng(0)
    for _ in range(20):  # on a path, the patches are the runs of differing sites
        graph = ja.graphs.lattice(12, periodic=False)
        model = ja.Ising(random.normal(size=11), random.normal(size=12), np.zeros(()), graph, binary)
        first, second = random.choice(model.levels, (2, 12))
        patch = np.cumsum(np.diff(first != second, prepend=False) & (first != second))
        mixtures = np.where(truth.all_states(patch.max() + 1, (0, 1))[:, patch], first, second)
        best = truth.energies(model, mixtures).min()
        assert truth.energies(model, ja.recombine(model, [first, second])) == pytest.approx(best)


def test_without_biases_a_negated_state_serves_as_well():
    model = ja.ising(1, graph=ja.graphs.lattice((6, 6)))
    first, second = np.ones((2, 36))
    first[0] = second[21] = -1
    assert abs(ja.recombine(model, [first, -second]).sum()) == 36


@pytest.mark.parametrize("model", [truth.glass(40, density=0.08), ja.qubo(np.tri(9) - 0.7), ja.ising(np.zeros((0, 0)))])
@pytest.mark.parametrize("count", [1, 7])
def test_it_is_never_worse_than_the_best_state(model, count):
    states = np.random.default_rng(0).choice(model.levels, (count, model.num_sites))
    assert truth.energies(model, ja.recombine(model, states)) <= truth.energies(model, states).min() + 1e-12


@pytest.mark.parametrize("count", [2, 3, 7])
def test_every_state_gives_its_good_patch(count):
    """Each state has another of some separate pairs right, so the optimum needs them all."""
    model = ja.ising(1.0, 0.1, graph=np.arange(2 * count).reshape(-1, 2))
    assert (ja.recombine(model, np.repeat(2 * np.eye(count) - 1, 2, 1)) == 1).all()


def test_bad_states_and_traces_are_refused():
    model = truth.glass(4)
    with pytest.raises(ValueError, match="one row or more"):
        ja.recombine(model, np.ones(4))
    with pytest.raises(TypeError, match="under jit"):
        jax.jit(ja.recombine)(model, np.ones((2, 4)))


@pytest.mark.parametrize("bias", [0, 1])
def test_a_tournament_beats_every_player_and_keeps_the_clamp(bias):
    random, grid = np.random.default_rng(0), ja.graphs.lattice((9, 9))
    model, mask = ja.ising(random.normal(size=162), bias * random.normal(size=81), graph=grid), np.arange(81) % 20 == 0
    states = np.where(mask, 1, random.choice([-1, 1], (37, 81)))
    winner = ja.solving.default_recombination(model, (mask, 1)).merge_all(states)
    assert (winner[mask] == 1).all() and ja.energy(model, winner) < ja.energy(model, states).min() - 10
    first, second = states[:2]
    if bias:  # without one, a merge also turns the second state to face the first
        patches = ja.solving.default_recombination(model, (mask, 1))
        np.testing.assert_array_equal(patches.merge_all(states[:2]), patches.merge(first, second))


@pytest.mark.parametrize("size", [5, 8, 60])
def test_tours_recombine_into_a_tour_that_is_no_longer(size):
    random = np.random.default_rng(size)
    table = random.integers(1, 6, (size, size)) * np.where(random.random((size, size)) < 0.1, np.inf, 1)
    for model in ja.tsp(random.random((size, 2))), ja.tsp(distances=np.triu(table, 1) + np.triu(table, 1).T):
        for count in 2, 3, 9:
            tours = np.array([random.permutation(size) for _ in range(count)])
            child = ja.recombine(model, tours)
            assert sorted(child) == list(range(size)) and model.host_energy(child) <= min(map(model.host_energy, tours))


def test_each_parent_gives_the_part_of_a_circle_that_it_has_right():
    angles, best = np.linspace(0, 2 * np.pi, 20, endpoint=False), np.arange(20)
    model, first, second = ja.tsp(np.c_[np.cos(angles), np.sin(angles)]), best.copy(), best.copy()
    first[2:7], second[12:16] = [5, 3, 6, 2, 4], [14, 15, 12, 13]
    assert model.host_energy(ja.recombine(model, [first, second])) == pytest.approx(model.host_energy(best))
