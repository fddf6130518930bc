"""On its defaults the library gives the right answer or says that it cannot, and leaves the process as it was."""

import concurrent.futures
import itertools
import warnings

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import logsumexp

import jaxanneal as ja

GRID = ja.graphs.lattice((5, 5))
RING = ja.graphs.lattice(10)


def glass(seed, graph=GRID, biases=0.0):
    return ja.ising(np.random.default_rng(seed).normal(size=graph.num_edges), biases, graph=graph)


@pytest.mark.slow
def test_threads_leave_the_filters_of_warnings_alone():
    ja.solve(0, glass(0), top=20, sweeps=50)  # some imports add filters of their own
    before = list(warnings.filters)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda seed: ja.solve(seed, glass(0), top=20, sweeps=50), range(4)))
    assert warnings.filters == before and [len(each.top_states) for each in found] == [20] * 4


@pytest.mark.slow
def test_a_population_that_crosses_a_sharp_transition_is_flagged():
    model = ja.potts(1.0, graph=ja.graphs.complete(120), levels=10)
    with pytest.warns(UserWarning, match="collapsed"):
        result = ja.population_anneal(0, model, ja.schedules.geometric(100, 21, steps=100))
    assert result.collapsed and result.ess <= result.families


@pytest.mark.slow
@pytest.mark.parametrize(
    "run",
    [
        lambda key, model, **options: ja.population_anneal(key, model, np.full(16, 3.0), **options),
        lambda key, model, **options: ja.anneal(key, model, np.ones(16), **options),
        lambda key, model, **options: ja.sample(key, model, 3.0, samples=16, **options),
        lambda key, model, **options: ja.parallel_tempering(key, model, [2, 3], sweeps=16, **options),
    ],
)
def test_a_run_is_continued_only_on_its_own_model_and_clamp(run):
    clamp = np.arange(25) == 0, 1
    half = run(0, glass(0), clamp=clamp)
    assert run(None, glass(0), start=half, clamp=clamp).checkpoint.sweeps > half.checkpoint.sweeps
    for model in glass(1), glass(0, biases=0.01):
        with pytest.raises(ValueError, match="another model"):
            run(None, model, start=half, clamp=clamp)
    for other in None, (clamp[0], -1):
        with pytest.raises(ValueError, match="another clamp"):
            run(None, glass(0), start=half, clamp=other)


@pytest.mark.slow
def test_no_entry_of_a_stuck_run_is_called_mixed():
    model = glass(0, ja.graphs.lattice((6, 6)), np.random.default_rng(1).normal(size=36))
    draws = ja.sample(0, model, 0.2, samples=500)
    assert not ja.estimate(draws).mixed.any() and not ja.estimate(draws.values).mixed.any()


def test_a_stuck_entry_marks_its_own_run_alone():
    values = np.random.default_rng(0).normal(size=(2, 2000, 8, 3))
    values[0, :, 0, 0] += 5
    found = ja.estimate(values, axis=1)
    assert found.mixed.tolist() == [[False] * 3, [True] * 3] and (found.r_hat[0, 1:] <= 1.01).all()


def test_chains_that_are_correlated_in_pairs_count_once():
    values = np.random.default_rng(0).normal(size=(4000, 8))
    twins = np.stack([values, np.roll(values, 1, 0)], 2).reshape(4000, 16)
    assert ja.estimate(twins).stderr == pytest.approx(32_000**-0.5, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("repeat", [np.repeat, lambda rows, count, axis: np.tile(rows, (count, 1))])
def test_repeated_rows_add_no_edges(repeat):
    true = ja.ising(np.random.default_rng(0).choice([-0.4, 0.4], 50), graph=GRID)
    rows = np.asarray(ja.exact.sample(0, true, samples=500))
    assert 40 <= ja.inverse_ising(repeat(rows, 8, 0)).model.graph.num_edges <= 60


@pytest.mark.slow
def test_sorted_rows_still_count_in_full():
    rows = np.asarray(ja.exact.sample(0, ja.ising(0.3, graph=RING), samples=4000))
    shuffled, ordered = (ja.inverse_ising(each) for each in (rows, rows[np.lexsort(rows.T)]))
    assert ordered.model.graph == shuffled.model.graph and ordered.l2 < 2 * shuffled.l2


@pytest.mark.slow
def test_a_label_that_never_occurs_does_not_stall_a_fit():
    rows = np.random.default_rng(0).integers(1, 4, (500, 12))
    found = ja.inverse_potts(rows, 4)
    assert found.converged and found.steps < 300
    np.testing.assert_allclose(ja.mean_field(found.model, 1.0).means[:, 0], 0.5 / 500, rtol=0.2)


@pytest.mark.slow
def test_a_short_alignment_converges(data):
    family = ja.io.read_fasta(data / "alignments/RF00379.fasta.gz")
    assert ja.inverse_potts(family.states[:500, :30], family.levels).converged


@pytest.mark.slow
def test_belief_propagation_takes_any_evidence_in_one_program(compilations):
    differ = np.where(np.eye(3), -np.inf, np.arange(3.0))
    chain = ja.factor_graph(3, [(ja.graphs.lattice(5, periodic=False).edges, differ)])
    forbidden = ja.belief_propagation(chain, clamp=([1, 1, 0, 0, 0], 2))
    assert not forbidden.converged and np.isnan(forbidden.means).all()
    compilations.clear()
    clamp = [0, 0, 1, 0, 1], [0, 0, 1, 0, 2]
    beliefs = ja.belief_propagation(chain, clamp=clamp)
    assert not compilations and beliefs.converged
    np.testing.assert_allclose(beliefs.means, ja.exact.moments(chain, clamp=clamp).means, atol=1e-4)


@pytest.mark.parametrize("options", [{}, pytest.param({"sweeps": 100}, marks=pytest.mark.slow)])
def test_no_part_is_empty(options):
    even, loose = (ja.partition(ja.graphs.lattice(9), 4, imbalance=share) for share in (0, 2))
    assert sorted(even.sizes(ja.solve(0, even, **options).best_state)) == [2, 2, 2, 3]
    assert loose.sizes(ja.solve(0, loose, **options).best_state).min() > 0


@pytest.mark.slow
def test_ln_z_counts_only_the_even_partitions():
    states = np.array([*itertools.product(range(3), repeat=7)])
    even = states[np.ptp([(states == part).sum(1) for part in range(3)], axis=0) <= 1]
    found = ja.ais(0, ja.partition(ja.graphs.lattice(7), 3), 1.0)
    assert abs(found.log_z - logsumexp(-(even != np.roll(even, 1, 1)).sum(1))) < 5 * found.stderr


@pytest.mark.slow
def test_a_walk_that_accepts_nothing_says_so():
    with pytest.warns(UserWarning, match="smaller step"):
        ja.sample(0, ja.hastings(lambda x: jnp.sum(x**2) * 1e4, ja.random_walk(), np.zeros(5)), 1.0, samples=100)


@pytest.mark.parametrize("slow_step", ["eliminated_optima", "presolve"])
def test_ctrl_c_before_the_search_gives_the_best_so_far(monkeypatch, slow_step):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(f"jaxanneal.solving.solver.{slow_step}", interrupted)
    model = glass(0, ja.graphs.lattice((40, 40)))
    found = ja.solve(0, model)
    assert found.stopped == "interrupt" and found.best_energy == model.host_energy(found.best_state) < 0


@pytest.mark.slow
def test_sophia_trains():
    rows = [[0, 0, 1], [1, 1, 0]]
    history = ja.fit(0, ja.rbm(0, 3, 2, scale=0.3), rows, optax.contrib.sophia(0.05), steps=100).history
    assert history.log_likelihood[-1] > history.log_likelihood[0] + 0.3


@pytest.mark.parametrize(
    "optimizer",
    [optax.contrib.dpsgd(0.1, 1.0, 1.0, 0), optax.chain(optax.clip(1.0), optax.lookahead(optax.sgd(0.1), 5, 0.5))],
)
def test_an_optimiser_that_cannot_be_served_says_what_it_needs(optimizer):
    with pytest.raises(TypeError, match=r"gradient for each row.*lookahead must be outermost"):
        ja.fit(0, ja.rbm(0, 3, 2), [[0, 0, 1], [1, 1, 0]], optimizer, steps=2)
