import itertools

import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.exact.on_host import small_optima


def small_models(seed):
    random = np.random.default_rng(seed)
    graph = ja.Graph(random.integers(5, size=(8, 2)), 5)
    simple = ja.graphs.complete(4)
    literals = random.integers(1, 8, (30, 3)) * random.choice([-1, 1], (30, 3))
    terms = {tuple(random.integers(7, size=degree).tolist()): random.normal() for degree in [1, 1, 2, 2, 3, 3, 4, 6]}
    weights = random.integers(-3, 6, (3, 7))
    return [
        ja.qubo(random.normal(size=(7, 7))),
        ja.ising(random.normal(size=8), random.normal(size=5), graph=graph),
        ja.potts(random.normal(size=(6, 3, 3)), random.normal(size=(4, 3)), graph=simple, levels=3),
        ja.potts(random.normal(size=6), graph=simple, levels=3, compatibility=random.normal(size=(3, 3))),
        ja.polynomial(terms),
        ja.polynomial(terms, binary=False),
        ja.clauses(literals, random.random(30), hard=np.arange(30) < 8),
        ja.constrained(random.normal(size=7), weights, lower=[-np.inf, 3, 4], upper=[5, np.inf, 4]),
    ]


def rank(model, state):
    return len(model.violated(state)), round(model.host_energy(state), 9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("clamped", [False, True])
def test_the_optimum_is_the_best_of_every_state_scored_one_by_one(seed, clamped):
    random = np.random.default_rng(seed)
    for model in small_models(seed):
        states = np.array(list(itertools.product(model.alphabet, repeat=model.size)))
        held, values = clamped & (random.random(model.size) < 0.4), random.choice(states)
        found = small_optima(model, (held, values) if clamped else None, 1)[0]
        assert (found[held] == values[held]).all()
        assert rank(model, found) == min(rank(model, state) for state in states if (state == values)[held].all())


def test_a_small_tour_is_the_shortest_that_has_its_fixed_edge():
    distances = np.random.default_rng(0).random((6, 6))
    model = ja.tsp(distances=distances, fixed=[(2, 4)])
    lengths = [
        distances[tour, np.roll(tour, -1)].sum()
        for tour in map(np.array, itertools.permutations(range(6)))
        if tour[0] == 2 and tour[1] == 4
    ]
    assert model.host_energy(small_optima(model, None, 1)[0]) == pytest.approx(min(lengths))


def test_a_large_model_is_left_to_the_search_unless_a_clamp_frees_few_sites():
    ring = ja.ising(-1.0, graph=ja.graphs.lattice(100))
    assert small_optima(ring, None, 1) is None and small_optima(ja.tsp(np.eye(10)), None, 1) is None
    assert small_optima(ring, (np.arange(100) >= 3, 1), 1)[0, :3].tolist() == [-1, 1, -1]
