"""Ordinary calls that could give a wrong answer in silence."""

import itertools
from pathlib import Path

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal._runtime import compiling as _jit
from tests import truth

RING = ja.graphs.lattice(6)


@pytest.mark.parametrize("offset", [1e8, 0])
def test_the_best_state_is_chosen_in_float64_under_a_large_penalty(offset):
    for costs in itertools.permutations([1.0, 3.0, 2.0]):
        model = ja.qubo(np.diag(np.array(costs) - 1e8) + np.triu(np.full((3, 3), 2e8), 1), offset=offset)
        for result in ja.anneal(0, model), ja.solve(0, model, replicas=64):
            assert result.best_state.tolist() == [cost == 1 for cost in costs]
            assert result.best_energy == pytest.approx(offset - 1e8 + 1, rel=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("driver", [ja.population_anneal, ja.parallel_tempering, ja.mean_field_anneal])
def test_every_driver_reports_the_true_energies_under_a_large_penalty(driver):
    model = ja.qubo(np.diag(np.array([2, 3, 1]) - 1e8) + np.triu(np.full((3, 3), 2e8), 1), offset=1e8)
    result = driver(0, model, sweeps=100)
    np.testing.assert_allclose(result.best_energies, truth.energies(model, result.best_states), rtol=1e-6)
    assert result.best_energy == result.best_energies.min() == truth.energies(model, result.best_state)


@pytest.mark.slow
@pytest.mark.parametrize(("build", "size"), [("general_gibbs", 1000), ("lift", 200)])
def test_the_automatic_schedule_suits_a_kernel_that_redraws_all_its_sites_at_once(build, size):
    costs = jnp.asarray(np.random.default_rng(0).normal(size=(size, 3)))

    def energy(x):
        return jnp.sum(costs * jax.nn.one_hot(x, 3))

    def redraw(key, x, temperature):
        return jax.random.categorical(key, -costs / temperature)

    step = [redraw] if build == "general_gibbs" else lambda *args: (redraw(*args), True)
    kernel = getattr(ja, build)(energy, step, np.zeros(size, int))
    assert ja.anneal(0, kernel, sweeps=50, replicas=4).best_state.tolist() == costs.argmin(1).tolist()
    hot, cold = ja.schedules.temperature_range(kernel)
    assert cold < 0.05 and 0.3 < hot < 5


RUNS = {
    "AIS's weights": lambda model: ja.ais(0, model, steps=5).log_weights.sum(),
    "a mean on a tuned ladder": lambda model: ja.parallel_tempering(0, model, sweeps=2).values.mean(),
    "a population's trace": lambda model: ja.population_anneal(0, model, [2, 1]).trace.energy[0],
    "the best energy": lambda model: ja.anneal(0, model, [1.0], replicas=2).best_energy,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_gradient_through_a_run_is_an_error(name):
    with pytest.raises(TypeError, match="stop_gradient"):
        jax.jit(jax.grad(lambda coupling: RUNS[name](ja.ising(coupling, graph=RING)))).trace(1.0)


@pytest.mark.slow
def test_the_gradients_that_the_error_recommends_flow():
    def lowest(coupling):
        model = ja.ising(coupling, graph=RING)
        return ja.energy(model, ja.anneal(0, model, sweeps=50).best_state)

    def slopes(coupling):
        model = ja.ising(coupling, graph=RING)
        return -ja.energy(model, ja.sample(0, jax.lax.stop_gradient(model), 1.0, samples=1, replicas=999).values[0])

    assert jax.jit(jax.grad(lowest))(1.0) == -6
    truth.assert_mean(
        jax.jit(jax.jacfwd(slopes))(0.5), jax.grad(lambda j: ja.exact.log_z(ja.ising(j, graph=RING)))(0.5)
    )
    assert np.isnan(jax.jacfwd(lambda j: RUNS["the best energy"](ja.ising(j, graph=RING)))(1.0))


def test_chains_that_never_moved_are_not_mixed():
    stuck = ja.estimate(np.ones((500, 64, 3)))
    assert not stuck.mixed.any() and (stuck.ess == 0).all() and np.isinf(stuck.stderr).all()
    values = np.random.default_rng(0).normal(size=(5000, 3)) * [1, 0, 1]
    assert ja.estimate(values, pool=False).mixed.tolist() == [True, False, True]


@pytest.mark.slow
@pytest.mark.parametrize("wall", [np.nan, np.inf])
def test_samples_where_the_energy_is_not_finite_are_an_error_or_a_flag(wall):
    def draw(start):
        kernel = ja.hastings(lambda x: jnp.where(x > 0, x, wall), ja.random_walk(0.1), start)
        return ja.sample(0, kernel, 1.0, samples=5, burn_in=5)

    with pytest.raises(ValueError, match="inf or NaN"):
        draw(-9.0)
    assert jax.vmap(draw)(jnp.array([-9.0, 9.0])).finite.all(1).tolist() == [False, True]


def test_fractional_levels_survive_a_whole_numbered_start():
    draws = ja.sample(0, ja.hastings(jnp.sum, ja.flip([0.5, 1.5]), [0, 1]), 1.0, samples=5)
    assert np.unique(draws.values).tolist() == [0.5, 1.5]


@pytest.mark.slow
def test_ln_z_of_flips_is_known_inside_jit():
    found = jax.jit(lambda scale: ja.ais(0, ja.hastings(lambda x: scale * x.sum(), ja.flip(3), [0, 0]), steps=200))(1.0)
    assert abs(found.log_z - 2 * np.log(np.exp([0, -1, -2]).sum())) < truth.SIGMAS * found.stderr < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("propose", [ja.flip(), lambda key, x: ja.flip()(key, x)], ids=["ready", "own"])
def test_a_sweep_of_one_site_proposals_offers_every_site_a_move(propose):
    kernel = ja.hastings(lambda x: x.sum() / 2, propose, np.ones(300, int))
    draws = ja.sample(0, kernel, 1.0, samples=1, burn_in=20, observe=jnp.mean)
    truth.assert_mean(draws.values[0], -np.tanh(0.5))


def test_recombination_keeps_a_clamp():
    chain, held = ja.ising(0.0, -1.0, graph=RING), np.arange(6) < 1
    free = ja.ising(1.0, graph=ja.graphs.lattice(6, periodic=False))
    states = [[1, -1, -1, -1, 1, 1], [1, 1, 1, -1, -1, -1], [1, -1, -1, -1, -1, -1]]
    for model, clamp in itertools.product([chain, free], [(held, 1), None]):
        assert ja.recombine(model, states, clamp=clamp)[0] == 1


@pytest.mark.slow
def test_inexact_couplings_give_equal_results_while_each_device_has_eight_replicas():
    graph = ja.graphs.lattice((8, 8))
    model = ja.ising(np.random.default_rng(0).choice([-0.1, 0.1], graph.num_edges), graph=graph)
    first, *others = (ja.anneal(0, model, sweeps=200, replicas=32, devices=jax.devices()[:n]) for n in (1, 2, 4))
    for other in others:
        np.testing.assert_array_equal(other.final_states, first.final_states)


def test_a_networkx_graph_is_its_matrix():
    network = nx.grid_2d_graph(3, 3)
    network.add_weighted_edges_from([((0, 0), (2, 2), -2.5), ((1, 1), (1, 1), 4)])
    states = truth.all_states(9)
    for build in ja.maxcut, ja.ising:
        expected = truth.energies(build(2 * nx.to_numpy_array(network)), states)
        np.testing.assert_array_equal(truth.energies(build(2, graph=network), states), expected)
    assert ja.Graph(network).num_edges == 14


def test_couplings_that_float32_would_lose_are_refused():
    with pytest.raises(ValueError, match="scale the problem up"):
        ja.ising(1e-38, graph=RING)


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it counts Linux's memory maps")
def test_ever_new_shapes_keep_memory_bounded(monkeypatch):
    def maps_after(replicas):
        ja.anneal(0, ja.ising(1.0, graph=ja.graphs.lattice(20)), [1.0], replicas=replicas, devices=jax.devices()[:1])
        return len(Path("/proc/self/maps").read_text().splitlines())

    jax.clear_caches()
    one_program = np.diff([maps_after(18), maps_after(19)])[0]
    monkeypatch.setattr(_jit, "KEPT", 1)
    maps = [*map(maps_after, range(20, 26))]
    assert max(maps[4:]) - max(maps[:2]) < one_program
