"""Greedy answers, forced variables, permutation matrices and the k best answers."""

import itertools

import numpy as np
import pytest
import scipy.sparse

import jaxanneal as ja
from tests import row_truth, truth


def rows_of(lists, size):
    owners = np.repeat(np.arange(len(lists)), [len(row) for row in lists])
    return scipy.sparse.csr_array((np.ones(len(owners)), (owners, np.concatenate(lists))), (len(lists), size))


def greedy_cover(costs, A):
    uncovered = np.ones(A.shape[0])
    total = 0
    while uncovered.any():
        column = np.argmax(uncovered @ A / costs)
        total += costs[column]
        uncovered *= 1 - A[:, column]
    return total


def test_a_cover_is_no_worse_than_greedy_before_any_sweep():
    random = np.random.default_rng(0)
    costs = random.integers(1, 100, 300)
    A = rows_of([random.choice(300, 5, replace=False) for _ in range(400)], 300)
    greedy = greedy_cover(costs, A.toarray())
    found = ja.solve(0, ja.constrained(costs, A, lower=1), target=greedy)
    assert found.feasible and found.objective <= greedy and found.sweeps == 0


def test_an_independent_set_as_rows_is_feasible_before_any_sweep():
    edges = truth.glass(60).graph.edges
    found = ja.solve(0, ja.constrained(-np.ones(60), rows_of(edges, 60), upper=1), target=-4)
    assert found.feasible and found.objective <= -4 and found.sweeps == 0


@pytest.mark.slow
def test_a_latin_square_with_givens_is_completed():
    x = np.arange(6**3).reshape(6, 6, 6)
    lines = [line for axes in ((0, 1, 2), (1, 2, 0), (2, 0, 1)) for line in x.transpose(axes).reshape(-1, 6)]
    givens = [[x[0, k, k]] for k in range(6)] + [[x[3, 2, 5]]]
    found = ja.solve(0, ja.constrained(np.zeros(x.size), rows_of(lines + givens, x.size), 1, 1))
    square = found.best_state.reshape(x.shape).argmax(2)
    assert found.feasible and square[3, 2] == 5
    assert (np.arange(6) == np.sort(square, 0).T).all() and (np.sort(square, 1) == np.arange(6)).all()


@pytest.mark.slow
def test_a_permutation_matrix_with_a_side_row_reaches_the_optimum():
    random = np.random.default_rng(0)
    costs, needs = random.integers(1, 50, (2, 49))
    x = np.arange(49).reshape(7, 7)
    A = np.r_[rows_of([*x, *x.T], 49).toarray(), needs[None]]
    model = ja.constrained(costs, A, np.r_[np.ones(14), 0], np.r_[np.ones(14), 150])
    chosen = x[np.arange(7), [*itertools.permutations(range(7))]]
    assert ja.solve(0, model).objective == costs[chosen].sum(1)[needs[chosen].sum(1) <= 150].min()


@pytest.mark.slow
def test_choosing_three_of_seventy_again_with_new_numbers_compiles_nothing(compilations):
    triples = np.array([*itertools.combinations(range(70), 3)])
    start = np.arange(70) < 3
    for seed in range(2):
        compilations.clear()
        Q = np.random.default_rng(seed).normal(size=(70, 70))
        found = ja.solve(seed, ja.constrained(ja.qubo(Q), np.ones((1, 70)), 3, 3), start=start)
        assert found.objective == pytest.approx(Q[triples[:, :, None], triples[:, None]].sum((1, 2)).min())
        start = found
    assert not compilations


@pytest.mark.enumerates
@pytest.mark.parametrize("name", ["products", "knapsacks", "hard clauses", "an equation"])
def test_the_best_answers_of_a_small_model_are_the_very_best(name):
    case = row_truth.CASES[name]()
    found = ja.solve(0, case.model, top=8)
    np.testing.assert_allclose(found.top_energies, np.sort(case.objectives[case.feasible])[:8], atol=1e-6)
    assert len(np.unique(found.top_states, axis=0)) == len(found.top_energies)
    assert ja.feasible(case.model, found.top_states).all()


@pytest.mark.slow
def test_a_search_finds_the_runners_up():
    model = truth.glass(14)
    found = ja.solve(0, model, top=10)
    np.testing.assert_allclose(found.top_energies, np.sort(truth.energies(model, truth.all_states(14)))[:10], 1e-6)
    assert (found.top_states[0] == found.best_state).all()


@pytest.mark.enumerates
def test_a_tour_counts_once_and_an_infeasible_model_has_no_answers():
    assert len(ja.solve(0, ja.tsp(np.random.default_rng(0).random((5, 2))), top=100).top_states) == 12
    assert ja.solve(0, ja.constrained([1, 1], [[2, 2]], 1, 1), top=3).top_states.shape == (0, 2)
    with pytest.raises(ValueError, match="over the limit"):
        ja.solve(0, truth.glass(4), top=10**6)
