"""Constrained problems, and the QUBOs that dimod makes of them with penalties and slack bits."""

import itertools
import warnings

import dimod
import numpy as np


def portfolio(random, assets):
    factors = random.normal(size=(assets, 5)) / 10
    risk = factors @ factors.T + np.diag(random.uniform(0.01, 0.05, assets))
    objective = dimod.BQM(risk - np.diag(random.uniform(0, 0.2, assets)), "BINARY")
    return objective, [([(asset, 1) for asset in range(assets)], "==", assets // 6)]


def permutation(size):
    grid = np.arange(size**2).reshape(size, size).tolist()
    return [([(site, 1) for site in line], "==", 1) for line in (*grid, *zip(*grid, strict=True))]


def distances(random, size):
    points = random.random((size, 2)) * 100
    return np.rint(np.linalg.norm(points[:, None] - points, axis=2))


def tour(random, cities):
    legs = np.roll(np.eye(cities), 1, 1)
    return dimod.BQM(np.kron(distances(random, cities), legs), "BINARY"), permutation(cities)


def assignment(random, items):
    flows = np.triu(random.integers(10, size=(items, items)) * (random.random((items, items)) < 0.5), 1)
    return dimod.BQM(np.kron(flows, distances(random, items)), "BINARY"), permutation(items)


def colouring(random, nodes, colours=4):
    """The fewest conflicts, on a graph with too many edges to have none."""
    edges = np.triu(random.random((nodes, nodes)) < 12 / nodes, 1)
    objective = dimod.BQM(np.kron(edges, np.eye(colours)), "BINARY")
    return objective, [([(colours * node + k, 1) for k in range(colours)], "==", 1) for node in range(nodes)]


def knapsack(random, items):
    weights = random.integers(10, 100, items)
    profits = weights + random.integers(1, 30, items)
    objective = dimod.BQM(dict(enumerate(-profits)), {}, 0, "BINARY")
    return objective, [(list(enumerate(weights.tolist())), "<=", int(weights.sum()) // 3)]


def bin_packing(random, items, capacity=100):
    weights = random.integers(15, 60, items).tolist()
    bins = range(sum(weights) // capacity + 3)
    objective = dimod.BQM({("used", each): 1 for each in bins}, {}, 0, "BINARY")
    objective.add_linear_from((place, 0) for place in itertools.product(range(items), bins))
    placed = [([((item, each), 1) for each in bins], "==", 1) for item in range(items)]
    loads = ([*(((item, each), weights[item]) for item in range(items)), (("used", each), -capacity)] for each in bins)
    return objective, placed + [(load, "<=", 0) for load in loads]


SIZES = {
    portfolio: (60, 300),
    tour: (10, 25),
    colouring: (40, 200),
    assignment: (8, 20),
    knapsack: (40, 300),
    bin_packing: (12, 40),
}


def as_cqm(objective, rows):
    cqm = dimod.CQM()
    cqm.set_objective(objective)
    for row in rows:
        cqm.add_constraint_from_iterable(*row)
    return cqm


def as_bqm(cqm, penalty):
    """dimod's QUBO, with its variables numbered in a fixed order, since it gives slack bits random names."""
    with warnings.catch_warnings(action="ignore"):
        bqm = dimod.cqm_to_bqm(cqm, penalty)[0]
    return bqm.relabel_variables_as_integers(inplace=False)[0]


def least_safe_penalty(cqm, best, lowest_state):
    """The least penalty under which `lowest_state(bqm)` no longer beats the objective `best` by breaking a row.

    Each state that does so shows how far the penalty must rise, as in Dinkelbach's method.
    """
    penalty = 1e-4
    while True:
        once, twice = as_bqm(cqm, penalty), as_bqm(cqm, 2 * penalty)
        state = lowest_state(once)
        charged = twice.energy(state) - once.energy(state)
        if charged < penalty / 2 or once.energy(state) >= best:
            return penalty
        penalty *= 1.02 * (best - once.energy(state) + charged) / charged
