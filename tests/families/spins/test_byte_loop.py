import dataclasses

import chex
import jax
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.families.spins.sweeps import byte_loop as narrow

pytestmark = pytest.mark.cpu
RANDOM = np.random.default_rng(0)
SQUARE, CUBE = ja.graphs.lattice((17, 17), periodic=(True, False)), ja.graphs.lattice((7, 7, 6))
HUBS = ja.Graph(np.r_[SQUARE.edges, [(hub, site) for hub in (0, 150) for site in range(151, 289)]])
SCHEDULE, ONE = np.r_[np.inf, np.geomspace(4, 0.3, 20), 0], jax.devices("cpu")[:1]


def anneal_both_ways(model, driver=ja.anneal, schedule=SCHEDULE, **options):
    """With the whole-number paths, and with their tables taken away."""
    kernel = ja.metropolis(model)
    plain = dataclasses.replace(kernel, layout=dataclasses.replace(kernel.layout, narrow=None))
    return kernel.layout, *(driver(0, each, schedule, **options) for each in (kernel, plain))


@pytest.mark.slow
def test_a_population_in_bytes_makes_the_decisions_of_the_plain_loop():
    model = ja.ising(RANDOM.choice([-1, 1], SQUARE.num_edges), graph=SQUARE)
    _, fast, plain = anneal_both_ways(model, ja.population_anneal, SCHEDULE[1:-1], replicas=64, search=True)
    chex.assert_trees_all_equal((fast.states, fast.final_states), (plain.states, plain.final_states))


@pytest.mark.slow
def test_bytes_and_floats_share_a_sweep_where_some_sites_do_not_fit():
    biases = RANDOM.choice([0, 3, -3, 0.25, 378], HUBS.num_sites, p=[0.3, 0.3, 0.3, 0.05, 0.05])
    layout, fast, plain = anneal_both_ways(ja.ising(RANDOM.choice([-3, 3, 6], HUBS.num_edges), biases, graph=HUBS))
    assert 0.8 < np.mean(layout.narrow.narrow == np.arange(HUBS.num_sites + 1)) < 0.95
    chex.assert_trees_all_equal(fast, plain)


@pytest.mark.slow
@pytest.mark.parametrize(("graph", "replicas", "devices"), [(SQUARE, 43, None), (CUBE, 170, ONE)], ids=["2d", "3d"])
def test_clamped_replicas_in_bytes_make_the_decisions_of_the_plain_loop(graph, replicas, devices, compilations):
    clamp = RANDOM.random((replicas, graph.num_sites)) < 0.1, RANDOM.choice([-1, 1], graph.num_sites)
    for values in [-0.5, 0, 0.5], [-1, 2]:
        model = ja.ising(RANDOM.choice(values, graph.num_edges), graph=graph)
        compilations.clear()
        _, fast, plain = anneal_both_ways(model, replicas=replicas, clamp=clamp, devices=devices)
        chex.assert_trees_all_close(fast, plain, rtol=1e-6, atol=0)
    assert not compilations


@pytest.mark.promotes
def test_rounding_the_noise_changes_no_decision():
    limits = np.float32(np.r_[np.arange(-800, 800) / 2, np.nextafter(np.float32(6), 7), np.inf, -np.inf, np.nan])
    costs = np.arange(-126, 127)[:, None]
    np.testing.assert_array_equal(costs < np.asarray(narrow.in_units(limits, 1.5)), 3 * costs < limits)
