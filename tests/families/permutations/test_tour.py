import itertools

import jax
import numpy as np
import pytest
import scipy.stats
from scipy.special import softmax

import jaxanneal as ja
from tests import truth

KEY = jax.random.key(0)


def problem(size, kind, seed=0):
    """A model, and its distances computed here."""
    random = np.random.default_rng(seed)
    if kind == "coordinates":
        points = random.random((size, 2))
        return ja.tsp(points), np.linalg.norm(points[:, None] - points, axis=-1)
    matrix = random.random((size, size)) * (1 - np.eye(size))
    matrix = matrix if kind == "asymmetric" else (matrix + matrix.T) / 2
    return ja.tsp(distances=matrix), matrix


def lengths(matrix, tours):
    tours = np.asarray(tours)
    assert (np.sort(tours) == np.arange(len(matrix))).all()
    return matrix[tours, np.roll(tours, -1, -1)].sum(-1)


def all_tours(size):
    return np.array(list(itertools.permutations(range(size))))


@pytest.mark.parametrize(
    ("size", "kind"),
    [
        (1, "coordinates"),
        (2, "asymmetric"),
        (3, "coordinates"),
        (3, "asymmetric"),
        (4, "symmetric"),
        (9, "coordinates"),
        (9, "asymmetric"),
    ],
)
@pytest.mark.slow
def test_small_problems_match_brute_force(size, kind):
    tours = all_tours(size)
    for seed in range(5):
        model, matrix = problem(size, kind, seed)
        result = ja.anneal(KEY, model, sweeps=200)
        np.testing.assert_allclose(result.energies, lengths(matrix, result.states), rtol=1e-5)
        assert result.best_energy == pytest.approx(lengths(matrix, tours).min(), rel=1e-5)


@pytest.mark.slow
def test_coincident_cities():
    assert ja.anneal(KEY, ja.tsp(np.ones((9, 2))), sweeps=50).best_energy == 0
    assert ja.anneal(KEY, ja.tsp(np.tile([[0, 0], [3, 0], [3, 4]], (3, 1))), sweeps=50).best_energy == 12
    corners = np.tile([[0, 0], [1, 0], [1, 1], [0, 1]], (12, 1))  # more copies than a city has neighbours
    assert ja.anneal(KEY, ja.tsp(corners), sweeps=300).best_energy == 4


def p_value(kernel, matrix, temperature=0.5):
    tours = all_tours(5)
    drawn = np.asarray(ja.sample(KEY, kernel, temperature, samples=1, burn_in=60, replicas=8000).values[0])
    counts = (drawn[:, None] == tours).all(-1).sum(0)
    return scipy.stats.chisquare(counts, 8000 * softmax(-lengths(matrix, tours) / temperature)).pvalue


@pytest.mark.parametrize("kind", ["coordinates", "asymmetric"])
def test_samples_follow_the_boltzmann_law(kind):
    assert p_value(*problem(5, kind), temperature=0.7) > truth.FALSE_ALARM


@pytest.mark.slow
def test_the_neighbour_search_would_not_and_so_is_kept_from_sample():
    model, matrix = problem(7, "coordinates")
    every = lengths(matrix, all_tours(7))
    expected = softmax(-every / 0.3) @ every
    truth.assert_mean(ja.sample(KEY, model, 0.3, samples=2000).energies.mean(0), expected)
    searching = ja.tour_moves(model).for_annealing()
    with pytest.raises(ValueError, match="break the Boltzmann law"):
        ja.sample(KEY, searching, 0.3, samples=1)
    with pytest.raises(AssertionError):
        truth.assert_mean(ja.anneal(KEY, searching, np.full(2000, 0.3)).trace.energy[100::50], expected)


@pytest.mark.parametrize("annealing", [False, True])
@pytest.mark.parametrize(("size", "kind"), [(40, "symmetric"), (40, "asymmetric"), (1100, "coordinates")])
@pytest.mark.slow
def test_every_move_changes_the_length_by_what_it_claims(size, kind, annealing):
    model, matrix = problem(size, kind)
    kernel = ja.tour_moves(model).for_annealing() if annealing else ja.tour_moves(model)
    state, step = jax.jit(kernel.init, static_argnums=1)(KEY, 4), jax.jit(type(kernel).step)
    for key in jax.random.split(KEY, 10):
        state, acceptance = step(kernel, key, state, np.array([0.01, 0.1, 1, np.inf]))
    np.testing.assert_allclose(state.energy, lengths(matrix, kernel.positions(state)), atol=1e-5 * size)
    assert 0 < acceptance[3] > acceptance[0]


@pytest.mark.slow
def test_a_circle_at_any_scale_from_any_start_on_any_devices():
    angles = 2 * np.pi * np.random.default_rng(0).permutation(60) / 60
    circle, perimeter = np.c_[np.cos(angles), np.sin(angles)], 120 * np.sin(np.pi / 60)
    for scale in (1e-12, 1, 1e8):
        found = ja.anneal(KEY, ja.tsp(scale * (circle + 1e6)), sweeps=50, replicas=5, start=np.arange(60))
        assert found.best_energy / scale == pytest.approx(perimeter, rel=1e-5)
    alone = ja.anneal(
        KEY, ja.tsp(scale * (circle + 1e6)), sweeps=50, replicas=5, start=np.arange(60), devices=jax.devices()[:1]
    )
    np.testing.assert_array_equal(alone.final_states, found.final_states)


@pytest.mark.slow
def test_coordinates_can_be_vmapped():
    points = np.random.default_rng(0).random((3, 7, 2))
    best = jax.vmap(lambda p: ja.anneal(KEY, ja.tsp(p), sweeps=50).best_energy)(points)
    np.testing.assert_allclose(best, [ja.energy(ja.tsp(p), all_tours(7)).min() for p in points], rtol=1e-5)


def test_great_circles():
    octant = ja.tsp([[0, 0], [0, 90], [90, 17]], metric="great-circle")
    assert ja.energy(octant, [0, 1, 2]) == pytest.approx(1.5 * np.pi * 6371.0088)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ja.tsp(), "exactly one"),
        (lambda: ja.tsp([1, 2, 3]), "a row for each city"),
        (lambda: ja.tsp([[0, np.nan]]), "NaN"),
        (lambda: ja.tsp(distances=np.ones((2, 3))), "square"),
        (lambda: ja.energy(ja.tsp(np.eye(3)), [1, 2, 3]), "numbered from 0"),
        (lambda: ja.anneal(KEY, ja.tsp(np.eye(3)), start=[0, 1, 1]), "each city once"),
        (lambda: ja.anneal(KEY, ja.tsp(np.eye(3)), clamp=([1, 0, 0], 0)), "cannot be clamped"),
        (lambda: ja.mean_field(ja.tsp(np.eye(3)), 1.0), "ising, qubo or maxcut"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()
