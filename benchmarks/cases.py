"""Problems of each kind, for the benchmarks that compare two releases. They use only long-released names."""

import functools

import numpy as np

import jaxanneal as ja


def glass(side, seed=0, gaussian=False):
    graph = ja.graphs.lattice((side, side))
    random = np.random.default_rng(seed)
    couplings = random.normal(size=graph.num_edges) if gaussian else random.choice([-1, 1], graph.num_edges)
    return ja.ising(couplings, graph=graph)


def dense_qubo(size, seed=0):
    return ja.qubo(np.random.default_rng(seed).normal(size=(size, size)))


def random_cut(size, degree, seed=0):
    return ja.maxcut(1, graph=ja.Graph(np.random.default_rng(seed).integers(size, size=(size * degree // 2, 2)), size))


def knapsack(size, rows=5, seed=0):
    random = np.random.default_rng(seed)
    weights = random.integers(1, 1000, (rows, size))
    return ja.constrained(
        -weights.mean(0).round() - random.integers(500, size=size), weights, upper=weights.sum(1) // 4
    )


def max_sat(size, seed=0):
    random = np.random.default_rng(seed)
    literals = np.argsort(random.random((6 * size, size)))[:, :3] + 1
    return ja.clauses(literals * random.choice([-1, 1], literals.shape), size=size)


def image(side, levels, seed=0):
    biases = np.random.default_rng(seed).normal(size=(side * side, levels))
    return ja.potts(0.8, biases, graph=ja.graphs.lattice((side, side)), levels=levels)


def cities(size, seed=0):
    return ja.tsp(np.random.default_rng(seed).random((size, 2)))


def table(rows, width, seed=0):
    random = np.random.default_rng(seed)
    return (random.random((8, width)) < 0.3)[random.integers(8, size=rows)] ^ (random.random((rows, width)) < 0.05)


FIRST_CALLS = {
    "anneal": lambda: ja.anneal(0, glass(20)).best_energy,
    "sample": lambda: ja.sample(0, glass(20), 2.0, samples=100).energies,
    "tempering": lambda: ja.parallel_tempering(0, glass(10)).best_energy,
    "mean field": lambda: ja.mean_field(glass(20), 2.0).free_energy,
    "fit": lambda: ja.fit(0, ja.rbm(0, 64, 32), table(200, 64), steps=100).machine,
    "solve, dense QUBO": lambda: ja.solve(0, dense_qubo(100)).best_energy,
    "solve, lattice": lambda: ja.solve(0, glass(20)).best_energy,
    "solve, knapsack": lambda: ja.solve(0, knapsack(50)).best_energy,
    "solve, Potts": lambda: ja.solve(0, image(16, 4)).best_energy,
    "solve, tour": lambda: ja.solve(0, cities(100)).best_energy,
}


def thirty_problems():
    """Five problems of each of six kinds, with sizes drawn at random, in a random order."""
    random = np.random.default_rng(0)
    kinds = [
        (dense_qubo, 30, 250),
        (lambda size, seed: random_cut(size, 8, seed), 100, 1000),
        (lambda size, seed: knapsack(size, 2 + size % 7, seed), 30, 120),
        (max_sat, 30, 120),
        (lambda side, seed: image(side, 4, seed), 8, 24),
        (cities, 20, 120),
    ]
    problems = [make(int(random.integers(low, high)), seed) for make, low, high in kinds for seed in range(5)]
    return [problems[index] for index in random.permutation(len(problems))]


WARM_CALLS = {
    "the floor of a call": lambda: functools.partial(ja.anneal, 0, glass(4), sweeps=10),
    "anneal, sparse": lambda: functools.partial(ja.anneal, 0, random_cut(2000, 20), sweeps=300, replicas=256),
    "anneal, lattice": lambda: functools.partial(ja.anneal, 0, glass(20)),
    "anneal, dense": lambda: functools.partial(ja.anneal, 0, dense_qubo(500), sweeps=200),
    "sample": lambda: functools.partial(ja.sample, 0, glass(20), 2.0, samples=100),
    "tempering": lambda: functools.partial(ja.parallel_tempering, 0, glass(10)),
    "fit": lambda: functools.partial(ja.fit, 0, ja.rbm(0, 64, 32), table(200, 64), steps=100),
    "solve, dense QUBO": lambda: functools.partial(ja.solve, 0, dense_qubo(100)),
    "solve, knapsack": lambda: functools.partial(ja.solve, 0, knapsack(100)),
    "solve, clauses": lambda: functools.partial(ja.solve, 0, max_sat(150)),
    "solve, Potts": lambda: functools.partial(ja.solve, 0, image(24, 4)),
    "solve, tour": lambda: functools.partial(ja.solve, 0, cities(100)),
}

HARD_PROBLEMS = {
    "random cut": lambda: random_cut(5000, 5),
    "lattice": lambda: glass(70),
    "knapsack": lambda: knapsack(250, 10),
    "clauses": lambda: max_sat(1000),
    "Potts": lambda: image(64, 8),
    "tour": lambda: cities(1000),
}
