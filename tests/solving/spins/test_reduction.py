import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.solving.spins.reduction import contract, reduce
from tests import truth


def sparse_model(seed):
    random = np.random.default_rng(seed)
    edges = random.integers(11, size=(random.integers(5, 45), 2))
    couplings = random.choice([-2, -1, 1, 5], len(edges)) if seed % 2 else random.normal(size=len(edges))
    if seed % 3 == 0:
        return ja.qubo(couplings, graph=ja.Graph(edges, 11), offset=3)
    return ja.ising(couplings, random.normal(size=11) * (random.random(11) < 0.3), graph=edges)


def test_a_reduced_model_keeps_every_energy_and_the_optimum():
    sizes = []
    for model in map(sparse_model, range(60)):
        small, expand, restrict = reduce(model)
        states, others = truth.all_states(small.size), truth.all_states(model.size, model.levels)
        energies = truth.energies(small, states)
        np.testing.assert_allclose(truth.energies(model, [*map(expand, states[:64])]), energies[:64], atol=1e-9)
        np.testing.assert_allclose(energies.min(), truth.energies(model, others).min(), atol=1e-9)
        assert (truth.energies(small, restrict(others)) <= truth.energies(model, others) + 1e-9).all()
        np.testing.assert_array_equal(expand(states[:64]), [*map(expand, states[:64])])
        sizes.append(small.size)
    assert min(sizes) == 0 and max(sizes) > 5


def test_blocks_hold_their_parents_and_their_energies():
    for seed, model in enumerate(map(sparse_model, range(30))):
        parents = np.random.default_rng(seed).choice(model.levels, (3, model.size))
        small, expand, restrict = contract(model, parents)
        np.testing.assert_array_equal([*map(expand, restrict(parents))], parents)
        states = truth.all_states(small.size)[::7]
        np.testing.assert_allclose(
            truth.energies(model, [*map(expand, states)]), truth.energies(small, states), atol=1e-9
        )


@pytest.mark.slow
def test_solve_is_exact_on_a_large_tree_and_keeps_a_start():
    random = np.random.default_rng(0)
    edges = np.c_[np.arange(1, 5000), random.integers(np.arange(1, 5000))]
    model = ja.ising(couplings := random.normal(size=4999), graph=edges)
    found = ja.solve(0, model, sweeps=1, start=np.ones(5000))
    assert found.best_state.shape == (5000,) and found.best_energy == pytest.approx(-abs(couplings).sum(), rel=1e-12)


@pytest.mark.slow
def test_small_models_of_any_size_share_one_compilation(compilations):
    for size in 5, 9, 13:
        model = truth.glass(size)
        compilations.clear()
        found = ja.solve(0, model)
        assert found.best_energy == pytest.approx(truth.energies(model, truth.all_states(size)).min())
    assert not compilations and found.best_state.shape == (13,)


@pytest.mark.slow
def test_renormalisation_reaches_a_proven_optimum_from_poor_parents(data):
    """The optimum of G32 is 1410. Runs are held to 128 sweeps, which alone end about 30 short."""
    strategy = ja.solving.Renormalisation(ja.solving.RunLengths(longest=128))
    found = ja.solve(0, data / "gset/G32", time_limit=120, target=1410, strategy=strategy)
    assert found.stopped == "target" and found.best_energies.min() > -1400


@pytest.mark.slow
def test_many_models_are_annealed_as_one():
    models = [truth.glass(size, scale=scale) for size, scale in ((3, 1e-6), (12, 1), (9, 1e6))]
    models += [ja.qubo(np.random.default_rng(0).normal(size=(8, 8)), offset=5), ja.ising(np.zeros((0, 0)))]
    found = ja.anneal_many(0, models, sweeps=100)
    for model, state, energy in zip(models, *found, strict=True):
        lowest = truth.energies(model, truth.all_states(model.size, model.levels)).min()
        assert energy == model.host_energy(state) == pytest.approx(lowest, rel=1e-9)
    assert ja.anneal_many(0, []).best_states == []


@pytest.mark.slow
def test_a_small_ring_is_not_swept_along_its_length():
    assert ja.solve(0, ja.ising(1.0, graph=ja.graphs.lattice(31))).best_energy == -31
