import dataclasses

import jax
import numpy as np
import pytest
import scipy.sparse

import jaxanneal as ja
from jaxanneal.families.spins.sweeps.components import clusters_of
from tests import truth

GLASS, EDGES = truth.glass(6), [(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 0)]
CLAMP = np.array([0, 1, 0, 0, 1, 0], bool), np.array([0, 1, 0, 0, -1, 0])
BIASES = np.where(np.eye(5, 3, 2), -np.inf, np.random.default_rng(0).normal(size=(5, 3)) / 2)
LABELS = {
    "attracting": lambda: ja.potts([1, 0.5, 1, 2, 0.3, 1], BIASES, graph=EDGES, levels=3),
    "mixed": lambda: ja.potts([1, -0.5, -1, 2, -2, 1], BIASES, graph=EDGES, levels=3),
}


def law(model, temperature, clamp=None):
    states = truth.all_states(model.size, model.alphabet)
    weights = np.exp(-np.asarray(ja.energy(model, states.astype(int)), float) / temperature)
    weights *= clamp is None or (~clamp[0] | (states == clamp[1])).all(1)
    return weights / weights.sum()


def fit(kernel, model, temperature, clamp=None):
    states = ja.sample(0, kernel, temperature, samples=1, burn_in=300, replicas=10_000, clamp=clamp).values[0]
    return truth.p_value(states, law(model, temperature, clamp), len(model.alphabet))


@pytest.mark.parametrize("size", [1, 300, pytest.param(40_000, marks=pytest.mark.slow)])
@pytest.mark.promotes
def test_clusters_are_the_connected_components(size, either_hardware):
    random = np.random.default_rng(0)
    path = random.permutation(size)
    graph = ja.Graph(np.r_[np.c_[path[1:], path[:-1]], np.c_[path[7:], path[:-7]][::3]], size)
    bonded = random.random((graph.num_edges, 8)) < np.array([0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.99, 1])
    names, complete = jax.jit(lambda tables, bonded: tables.find(bonded, size))(clusters_of(graph), bonded)
    assert complete.all()
    for found, own in zip(np.asarray(names).T, bonded.T, strict=True):
        matrix = scipy.sparse.coo_array((np.ones(own.sum()), graph.edges[own].T), (size, size))
        count, parts = scipy.sparse.csgraph.connected_components(matrix, directed=False)
        assert len(set(found)) == len(set(zip(found, parts, strict=True))) == count


def test_swendsen_wang_on_a_frustrated_model_with_fields_and_a_clamp():
    assert fit(ja.swendsen_wang(GLASS), GLASS, 1.5, CLAMP) > truth.FALSE_ALARM


@pytest.mark.slow
def test_the_same_with_an_accelerators_vetoes(accelerator):
    assert fit(ja.swendsen_wang(GLASS), GLASS, 1.5, CLAMP) > truth.FALSE_ALARM


@pytest.mark.slow
def test_swendsen_wang_on_a_qubo_and_with_no_fields():
    for model in ja.qubo(np.random.default_rng(0).normal(size=(6, 6))), ja.ising(1.0, graph=ja.graphs.lattice(6)):
        assert min(fit(ja.swendsen_wang(model), model, heat) for heat in (1.5, np.inf)) > truth.FALSE_ALARM


@pytest.mark.slow
@pytest.mark.parametrize("name", LABELS)
def test_swendsen_wang_on_labels(name, either_hardware):
    model, clamp = LABELS[name](), (np.arange(5) == 3, np.full(5, 2))
    assert fit(ja.swendsen_wang(model), model, 1.2, clamp) > truth.FALSE_ALARM


@pytest.mark.slow
def test_planted_faults_fail():
    kernel = ja.swendsen_wang(GLASS)
    for fault in {"biases": 0 * kernel.biases}, {"couplings": kernel.couplings / 2}:
        assert fit(dataclasses.replace(kernel, **fault), GLASS, 1.5, CLAMP) < truth.FALSE_ALARM
    blind = dataclasses.replace(ja.houdayer(GLASS), clusters=clusters_of(ja.Graph(GLASS.graph.edges[:2], 6)))
    assert fit(blind, GLASS, 1.5) < truth.FALSE_ALARM


@pytest.mark.slow
def test_houdayer_keeps_the_law(either_hardware):
    for clamp in None, (np.arange(6) == 1, np.ones(6)):
        assert fit(ja.houdayer(GLASS), GLASS, 1.5, clamp) > truth.FALSE_ALARM


def test_houdayer_moves_but_keeps_a_pairs_energy_and_its_clamps():
    grid, random = ja.graphs.lattice((8, 8)), np.random.default_rng(0)
    kernel = ja.houdayer(ja.ising(random.integers(-3, 4, grid.num_edges), random.integers(-1, 2, 64), graph=grid))
    clamp = kernel.prepare(None, (random.random((32, 64)) < 0.03, 1))[1]
    before = kernel.init(jax.random.key(0), 32, None, clamp)
    after, share = jax.jit(lambda state: kernel.step(jax.random.key(1), state, np.r_[1, 2, np.ones(30)]))(before)
    np.testing.assert_array_equal(*(kernel.energy(state).reshape(-1, 2).sum(1) for state in (before, after)))
    assert (after.position[before.held] == 1).all() and not share[:2].any() and share[2:].mean() > 0.05


@pytest.mark.slow
def test_both_join_tempering_on_any_number_of_devices():
    model = LABELS["mixed"]()
    kernel = ja.cycle(ja.mix(ja.gibbs(model), ja.swendsen_wang(model)), ja.houdayer(model))
    one, four = (
        ja.parallel_tempering(0, kernel, [0.6, 1, 2], sweeps=1, burn_in=100, ladders=3002, devices=devices)
        for devices in (jax.devices()[:1], None)
    )
    assert np.mean(one.values == four.values) > 0.999  # rounding may differ
    for rung, temperature in enumerate([0.6, 1, 2]):
        assert truth.p_value(four.values[0, :, rung], law(model, temperature), 3) > truth.FALSE_ALARM


@pytest.mark.slow
def test_no_critical_slowing_down_and_the_energy_is_kaufmans():
    beta = np.log(1 + 2**0.5) / 2

    def run(coupling):
        kernel = ja.swendsen_wang(ja.ising(coupling, graph=ja.graphs.lattice((32, 32))))
        return ja.sample(0, kernel, 1 / beta, samples=500, burn_in=100, observe=ja.observables.magnetisation)

    found = jax.vmap(run)(np.ones(1))
    assert ja.estimate(abs(found.values), axis=1).autocorrelation_time < 10
    truth.assert_mean(found.energies[0].mean(0), truth.kaufman_energy_and_variance(32, beta)[0])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ja.ais(0, ja.houdayer(GLASS)), "weights wrong"),
        (lambda: ja.population_anneal(0, ja.houdayer(GLASS)), "weights wrong"),
        (lambda: ja.sample(0, ja.houdayer(GLASS), 1.0, samples=1, replicas=3), "even number"),
        (lambda: ja.sample(0, ja.houdayer(GLASS), [1.0, 2.0], samples=1), "each temperature twice"),
        (lambda: ja.parallel_tempering(0, ja.houdayer(GLASS), [1, 2], ladders=3), "3 ladders"),
        (lambda: ja.swendsen_wang(ja.potts(1.0, graph=EDGES, levels=2, compatibility=np.tri(2))), "identity"),
    ],
)
def test_what_would_be_wrong_is_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
