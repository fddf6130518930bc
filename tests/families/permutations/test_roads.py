"""Tours with missing roads, fixed edges and shared places."""

import itertools

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse.csgraph
from scipy.spatial.distance import cdist

import jaxanneal as ja

pytestmark = pytest.mark.slow


def shortest(matrix):
    """The optimum, by an integer programme that forbids each subtour it meets."""
    (i, j), cities = np.nonzero(np.triu(np.isfinite(matrix), 1)), np.arange(len(matrix))[:, None]
    rules = [scipy.optimize.LinearConstraint((i == cities) | (j == cities), 2, 2)]
    while True:
        found = scipy.optimize.milp(matrix[i, j], constraints=rules, integrality=1, bounds=(0, 1))
        used = scipy.sparse.coo_array((found.x.round(), (i, j)), matrix.shape).toarray()
        count, part = scipy.sparse.csgraph.connected_components(used, directed=False)
        if count == 1:
            return found.fun
        rules += [scipy.optimize.LinearConstraint((part[i] == k) != (part[j] == k), 2) for k in range(count)]


@pytest.mark.parametrize("seed", range(3))
def test_any_mark_for_a_missing_road_gives_the_same_shortest_tour(seed):
    random = np.random.default_rng(seed)
    points, order, roads = 100 * random.random((40, 2)), random.permutation(40), np.eye(40, dtype=bool)
    roads[order, np.roll(order, 1)] = roads[tuple(random.integers(0, 40, (2, 45)))] = True
    matrices = [np.where(roads | roads.T, cdist(points, points), mark) for mark in (np.inf, 1e5, 1e9, 1e25)]
    first, *others = (ja.anneal(0, ja.tsp(distances=matrix)) for matrix in matrices)
    assert first.best_energy == pytest.approx(shortest(matrices[0]), rel=1e-5)
    assert all((other.best_state == first.best_state).all() for other in others)


def test_a_map_with_no_tour_is_infeasible():
    star = np.where(np.minimum.outer(range(5), range(5)) == 0, 1, np.inf)
    found = ja.solve(0, ja.tsp(distances=star), sweeps=20)
    assert (found.feasible, found.objective) == (False, np.inf)


@pytest.mark.parametrize("symmetric", [True, False])
def test_fixed_edges_give_the_shortest_tour_that_has_them(symmetric):
    matrix = np.random.default_rng(0).integers(1, 99, (8, 8))
    matrix, fixed = matrix + symmetric * matrix.T, [(0, 1), (1, 2), (6, 4)]
    tours = np.array([(0, *rest) for rest in itertools.permutations(range(1, 8))])
    steps = np.stack([tours, np.roll(tours, -1, 1)], -1)
    lengths = matrix[steps[..., 0], steps[..., 1]].sum(1)
    has = [(steps == edge).all(-1).any(1) | symmetric * (steps == edge[::-1]).all(-1).any(1) for edge in fixed]
    model = ja.tsp(distances=matrix, fixed=fixed)
    assert ja.anneal(0, model, sweeps=200).best_energy == lengths[np.all(has, 0)].min() > lengths.min()
    np.testing.assert_array_equal(ja.feasible(model, tours), np.all(has, 0))
    with pytest.raises(ValueError, match="can only search"):
        ja.sample(0, model, 1.0, samples=1)


def test_crowds_at_a_few_places_are_toured_as_those_places():
    angles = np.random.default_rng(0).integers(0, 12, 60_000) * np.pi / 6
    model = ja.tsp(np.c_[np.cos(angles), np.sin(angles)])
    found = ja.solve(0, model, sweeps=100, start=np.arange(60_000))
    assert found.objective == pytest.approx(24 * np.sin(np.pi / 12))
    assert ja.tour_moves(model).for_annealing().work < 100_000


def test_a_large_manhattan_tour_is_measured_alike_in_the_loop():
    model = ja.tsp(np.random.default_rng(0).integers(0, 999, (1100, 2)), metric="MAN_2D")
    run = ja.anneal(0, model, sweeps=10)
    assert run.trace.energy[-1] == ja.energy(model, run.final_states).mean()
