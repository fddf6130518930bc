"""The paths that an accelerator takes give the right answers. They run here on whatever device there is."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import jaxanneal as ja
from jaxanneal.core.finite import sum_into
from jaxanneal.families.permutations import batched_tours as abreast
from jaxanneal.families.permutations import tour_loop as tours
from jaxanneal.families.permutations import tour_moves as moves
from jaxanneal.families.spins.sweeps.unrolled_panels import UnrolledPanels
from jaxanneal.learning.training.shuffling import shuffled
from tests import truth
from tests.families.permutations import test_tour
from tests.families.spins import test_kernel as test_spin
from tests.families.spins.test_sweeps import run

pytestmark = pytest.mark.usefixtures("accelerator")
KEY, GLASS = jax.random.key(0), truth.glass(30, density=0.15, integer=True)


def on_both(call):
    with jax.default_device("cpu"):
        expected = jax.device_get(call())
    return jax.device_get(call()), expected


@pytest.mark.parametrize("sweep", ["coloured", "dense"])
@pytest.mark.parametrize("scan", ["systematic", "random"])
@pytest.mark.slow
def test_the_law_matches_enumeration(scan, sweep):
    for rule, model, clamp in (ja.gibbs, test_spin.GLASS, test_spin.CLAMP), (ja.metropolis, test_spin.RING, None):
        assert test_spin.fit(rule(model, scan=scan, sweep=sweep), model, 1.5, clamp) > truth.FALSE_ALARM


@pytest.mark.parametrize("scan", ["systematic", "random"])
@pytest.mark.slow
def test_unrolled_panels_agree_with_the_site_loop_bit_for_bit(scan):
    model, random = truth.glass(37, integer=True), np.random.default_rng(0)
    clamp = (random.random((16, 37)) < 0.1, random.choice([-1, 1], (16, 37)))
    assert isinstance(ja.gibbs(model).layout.sweep, UnrolledPanels)
    jax.tree.map(assert_array_equal, *on_both(lambda: run(ja.gibbs(model, scan=scan), 9.0, None, clamp)))


DRIVERS = {
    "anneal": lambda: ja.anneal(0, GLASS, np.geomspace(4, 1, 70), replicas=8),
    "sample": lambda: ja.sample(0, GLASS, 3.0, samples=9, burn_in=66, thin=12, replicas=8),
    "traced samples": lambda: jax.jit(
        lambda key: ja.sample(key, GLASS, 3.0, samples=9, burn_in=66, thin=12, replicas=8)
    )(KEY),
    "continued": lambda: ja.sample(None, GLASS, 3.0, samples=9, burn_in=2, thin=12, start=DRIVERS["one sample"]()),
    "one sample": lambda: ja.sample(0, GLASS, 3.0, samples=1, burn_in=67, thin=3, replicas=8),
    "tempering": lambda: ja.parallel_tempering(0, GLASS, [2, 3], sweeps=83, burn_in=10, thin=5, ladders=4),
    "population": lambda: ja.population_anneal(0, GLASS, np.geomspace(4, 1, 37), replicas=32),
    "ais": lambda: ja.ais(0, GLASS, 9.0, steps=70, replicas=64),
    "traced": lambda: jax.jit(lambda key: ja.anneal(key, GLASS, np.geomspace(4, 1, 70), replicas=8))(KEY),
    "mix": lambda: ja.sample(0, ja.mix(ja.gibbs(GLASS), ja.metropolis(GLASS)), 3.0, samples=9, burn_in=0, replicas=8),
    "mean field": lambda: ja.mean_field(GLASS, 2.0, tolerance=0, max_sweeps=21),
    "hastings": lambda: ja.sample(0, ja.hastings(jnp.sum, ja.flip(), np.ones(40, int)), 1.0, samples=3, replicas=8),
    "conditionals": lambda: [
        ja.sample(0, ja.general_gibbs(jnp.sum, BLOCKS, np.zeros(2), scan=scan), 1.0, samples=3, replicas=8)
        for scan in ("systematic", "random")
    ],
}
BLOCKS = [lambda key, x, _, i=i: x.at[i].set(x[1 - i] / 2 + jax.random.normal(key)) for i in range(2)]


@pytest.mark.parametrize("name", DRIVERS)
@pytest.mark.slow
def test_fixed_loops_give_what_a_cpu_does(name):
    jax.tree.map(lambda ours, cpu: assert_allclose(ours, cpu, rtol=1e-4, atol=1e-4), *on_both(DRIVERS[name]))


@pytest.mark.parametrize("kind", ["coordinates", "asymmetric"])
@pytest.mark.slow
def test_tours_side_by_side_follow_the_law_and_find_the_optimum(kind):
    assert test_tour.p_value(*test_tour.problem(5, kind), temperature=0.7) > truth.FALSE_ALARM
    model, matrix = test_tour.problem(9, kind)
    result = ja.anneal(0, model, sweeps=30)
    assert len(result.states) == 1024
    assert result.best_energy == pytest.approx(test_tour.lengths(matrix, test_tour.all_tours(9)).min(), rel=1e-5)


@pytest.mark.parametrize("annealing", [False, True])
@pytest.mark.parametrize("kind", ["symmetric", "asymmetric"])
@pytest.mark.slow
def test_every_move_changes_the_length_by_what_it_claims(kind, annealing):
    test_tour.test_every_move_changes_the_length_by_what_it_claims(40, kind, annealing)


@pytest.mark.slow
def test_moves_weighed_at_once_are_those_found_in_turn():
    random, cities = np.random.default_rng(0), ja.tour_moves(test_tour.problem(30, "symmetric")[0]).cities
    orders = np.argsort(random.random((200, 30))).astype(np.uint32)
    draws, limits = random.integers(0, 2**32, (200, 1), np.uint32), random.exponential(0.1, (200, 1))

    def changes(sweep):
        return jax.lax.map(lambda own: sweep(moves.among_neighbours, cities, *own)[1], (orders, (draws,), limits))

    # The salts of city 0's first neighbour are equal, so its moves may tie.
    assert np.isclose(changes(abreast.sweep_batched_tour), changes(tours.sweep_tour), atol=1e-6).mean() > 0.9


@pytest.mark.slow
def test_training_masks_its_last_steps_resumes_and_stops():
    machine, rows = ja.boltzmann_machine(0, outputs=4, hidden=2), np.eye(4)
    ours, cpu = on_both(lambda: ja.fit(0, machine, rows, steps=23, record_every=10).machine.couplings)
    assert_allclose(ours, cpu, atol=1e-4)
    whole, half = (ja.fit(0, machine, rows, steps=steps, batch_size=2) for steps in (10, 5))
    assert_allclose(ja.fit(0, half, rows, steps=5, batch_size=2).machine.couplings, whole.machine.couplings, atol=1e-6)
    assert ja.fit(0, machine, rows, steps=5000, tolerance=1e-2).state.steps < 5000


def test_an_epoch_is_a_uniform_permutation():
    orders = np.asarray(jax.jit(jax.vmap(lambda key: shuffled(key, jnp.arange(5), 5)))(jax.random.split(KEY, 12_000)))
    counts = (orders[:, None] == test_tour.all_tours(5)).all(-1).sum(0)
    assert counts.sum() == 12_000 and scipy.stats.chisquare(counts).pvalue > truth.FALSE_ALARM


def test_sums_without_a_scatter():
    random = np.random.default_rng(0)
    slots, values = random.geometric(0.2, 300), random.normal(size=(300, 2))
    expected = np.array([np.bincount(slots, column, 60) for column in values.T]).T
    assert_allclose(jax.jit(lambda values: sum_into(slots, values, 60))(values), expected, atol=1e-5)


@pytest.mark.slow
def test_the_devices_of_a_call_decide(monkeypatch):
    kernel, last = ja.gibbs(GLASS), jax.devices("cpu")[-1]
    assert "ColourBlocks" in repr(kernel) and ja.anneal(0, kernel, [1.0]).states.shape == (1024, 30)
    assert jax.eval_shape(lambda: ja.sample(0, kernel, 1.0, samples=10**6)).values.shape == (10**6, 64, 30)
    monkeypatch.setattr(type(kernel.layout.sweep), "run", None)
    for call in (ja.anneal, jax.jit(ja.anneal, static_argnums=(1, 2), static_argnames="devices")):
        result = call(KEY, kernel, (1.0,), devices=(last,))
        assert result.states.shape == (64, 30) and result.states.devices() == {last}
    with pytest.raises(ValueError, match="devices is empty"):
        ja.anneal(0, kernel, devices=[])
