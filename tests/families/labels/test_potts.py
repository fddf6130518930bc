import jax
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import jaxanneal as ja
from tests import truth
from tests.label_truth import CLAMP, EDGES, KINDS, Case

RING = ja.graphs.lattice(4)


@pytest.mark.parametrize("kind", KINDS)
def test_energies_and_exact_answers(kind):
    case = Case(kind)
    model, states = case.model, case.states
    assert_allclose(ja.energy(model, states), case.energies(states), atol=1e-5)
    assert model.host_energy(states[50]) == pytest.approx(case.energies(states[50]), abs=1e-12)
    assert_array_equal(ja.feasible(model, states), states[:, 1] > 0)
    law, hot = case.law(0.8, CLAMP), np.eye(3)[states]
    assert ja.exact.log_z(model, 0.8, clamp=CLAMP) == pytest.approx(logsumexp(case.log_weights(0.8, CLAMP)), abs=1e-5)
    means, pairs = ja.exact.moments(model, 0.8, clamp=CLAMP)
    assert_allclose(means, np.tensordot(law, hot, 1), atol=1e-5)
    assert_allclose(pairs, np.einsum("s,sia,sjb->ijab", law, hot, hot), atol=1e-5)
    assert_array_equal(ja.exact.ground_state(model), states[case.energies(states).argmin()])


def test_the_gradient_of_ln_z_is_the_moments():
    case = Case("own tables")
    slope, by_temperature = jax.grad(ja.exact.log_z, (0, 1))(case.model, 2.0)
    law, hot = case.law(2.0), np.eye(3)[case.states]
    assert_allclose(slope.biases, np.tensordot(law, hot, 1) / 2, atol=1e-5)
    assert_allclose(slope.couplings, np.einsum("s,sea,seb->eab", law, *hot[:, EDGES.T].swapaxes(0, 1)) / 2, atol=1e-5)
    assert by_temperature == pytest.approx(law @ np.nan_to_num(case.energies(case.states)) / 4, abs=1e-5)


@pytest.mark.promotes
def test_two_labels_are_the_ising_model():
    spins = truth.glass(7)
    biases = np.outer(spins.biases, [-1, 1])
    labels = ja.potts(2 * spins.couplings, biases, graph=spins.graph, levels=2, offset=spins.couplings.sum())
    assert_allclose(
        ja.energy(labels, truth.all_states(7, (0, 1))), truth.energies(spins, truth.all_states(7)), atol=1e-5
    )
    assert_allclose(ja.mean_field(labels, 4.0).means @ np.array([-1, 1]), ja.mean_field(spins, 4.0).means, atol=1e-4)


def test_loops_networks_images_and_traced_labels():
    table = np.arange(9.0).reshape(3, 3)
    looped = ja.potts([2, 1], graph=[(0, 0), (0, 1)], levels=3, compatibility=table)
    assert ja.energy(looped, [1, 2]) == -2 * 4 - 5
    network = nx.Graph([("a", "b", {"weight": 3})])
    assert ja.energy(ja.potts(2, graph=network, levels=2), [1, 1]) == -6
    assert ja.energy(ja.colouring(network, 2), [1, 1]) == ja.energy(ja.colouring([(0, 1), (1, 0)], 2), [0, 0]) == 1
    assert ja.energy(ja.potts(0, np.arange(8).reshape(2, 2, 2), graph=RING, levels=2), [0, 0, 1, 0]) == -13
    assert np.isnan(jax.jit(ja.energy)(looped, np.array([3, 0])))


@pytest.mark.parametrize("kind", KINDS)
def test_recombination_is_as_good_as_any_mixture_by_patch(kind):
    case, random = Case(kind, edges=ja.graphs.lattice(9, periodic=False).edges), np.random.default_rng(0)
    for _ in range(20):
        first, second = random.integers(1, 3, (2, 9))
        patch = np.cumsum(first == second)
        mixtures = np.where(truth.all_states(10, (0, 1))[:, patch], first, second)
        assert case.energies(ja.recombine(case.model, [first, second])) <= case.energies(mixtures).min() + 1e-9


def test_recombination_splits_a_patch_by_its_labels():
    chain = ja.potts(0.1, np.eye(3)[[0, 0, 1, 1]], graph=ja.graphs.lattice(4, periodic=False), levels=3)
    assert ja.recombine(chain, [[0, 0, 2, 2], [2, 2, 1, 1]]).tolist() == [0, 0, 1, 1]


def test_recombination_gives_a_whole_region_a_label_that_neither_had():
    chain = ja.potts(9.0, [0, 0, 1], graph=ja.graphs.lattice(4, periodic=False), levels=3)
    assert ja.recombine(chain, [[0] * 4, [1] * 4]).tolist() == [2] * 4
    assert ja.recombine(chain, [[0] * 4] * 2, clamp=([1, 0, 0, 0], 0)).tolist() == [0] * 4


def test_recombination_renames_colours_unless_they_are_clamped():
    path, states = ja.colouring(ja.graphs.lattice(7, periodic=False), 2), [[0, 0, 0, 1, 0, 1, 0], [1, 0, 1, 0, 1, 1, 1]]
    assert ja.energy(path, ja.recombine(path, states)) == 0
    assert ja.recombine(path, states, clamp=(np.arange(7) == 1, 0))[1] == 0


def test_observables_of_labels():
    assert_allclose(ja.observables.magnetisation([[2, 2, 2], [0, 1, 2]], levels=3), [1, 0])
    assert ja.observables.overlap([[[0, 1, 2], [0, 1, 1]]], levels=3) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ja.energy(Case("scalar").model, [0, 1, 3, 0]), "label 3 at site 2, but labels run from 0 to 2"),
        (lambda: ja.energy(Case("scalar").model, [0, 1.5, 1, 0]), "label 1.5"),
        (lambda: ja.anneal(0, Case("scalar").model, start=[0, 1, -1, 0]), "start has the label -1"),
        (lambda: ja.anneal(0, Case("scalar").model, start=[0, 0, 0, 0]), "site 1, where its bias of -inf"),
        (
            lambda: ja.anneal(0, ja.colouring(RING, 3), start=[0, 1, 3, 0]),
            "label 3 at site 2, but labels run from 0 to 2",
        ),
        (lambda: ja.sample(0, Case("scalar").model, 1, samples=1, clamp=(CLAMP[0], 7)), "label 7"),
        (lambda: ja.exact.log_z(Case("scalar").model, clamp=([0, 1, 0, 0], 0)), "forbids"),
        (lambda: ja.potts(1, graph=RING, levels=257), "from 2 to 256, not 257"),
        (lambda: ja.potts(1, graph=RING, levels=3, compatibility=np.eye(4)), r"shape \[4, 4\], but 3 labels need"),
        (lambda: ja.potts(np.eye(3), graph=RING, levels=3), "goes in compatibility="),
        (
            lambda: ja.potts(np.ones((4, 3, 3)), graph=RING, levels=3, compatibility=np.eye(3)),
            "leave compatibility out",
        ),
        (lambda: ja.potts(1, np.ones(4), graph=RING, levels=3), "one for each of the 3 labels"),
        (lambda: ja.potts(1, np.ones((5, 3)), graph=RING, levels=3), "5 sites, but the graph has 4"),
        (lambda: ja.potts(1, [np.nan, 0], graph=RING, levels=2), "NaN"),
        (lambda: ja.potts(1, [-np.inf] * 2, graph=RING, levels=2), "allow at least one"),
        (lambda: ja.colouring([(0, 1), (2, 2)], 3), "node 2 has a self-loop"),
        (lambda: ja.colouring(nx.Graph(["ab", "bb"])), "node 'b' has a self-loop"),
        (lambda: ja.anneal(0, ja.colouring(RING)), "give a number of them"),
        (lambda: ja.exact.log_z(ja.colouring(ja.graphs.complete(16), 4)), "the limit is 15"),
        (lambda: ja.gibbs(ja.colouring(RING, 3), sweep="dense"), "sweep for labels"),
        (lambda: ja.mean_field(ja.colouring(RING, 3), 1.0, tap=True), "only for spins"),
        (lambda: ja.mean_field(ja.colouring(RING, 3), 1.0, start=np.ones((4, 3))), "sum to 1"),
        (lambda: ja.bifurcate(0, ja.colouring(RING, 3)), "ising, qubo or maxcut"),
        (lambda: ja.observables.magnetisation([0, 2]), "levels="),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()
