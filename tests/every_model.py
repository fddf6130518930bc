"""A small random model of each kind, with all its states and their energies, written out in float64.

Some terms are `scale` times the others, as under a penalty. An infeasible state has the energy inf.
"""

import itertools
from typing import NamedTuple

import numpy as np

import jaxanneal as ja


class Case(NamedTuple):
    model: object
    states: np.ndarray
    energies: np.ndarray


def every_state(*values):
    return np.array([*itertools.product(*values)])


def qubo(random, scale):
    x = every_state(*[(0, 1)] * 7)
    Q = random.normal(size=(7, 7))
    model = ja.qubo(Q + scale * (np.ones((7, 7)) - 6 * np.eye(7)), offset=9 * scale)
    return Case(model, x, ((x @ Q) * x).sum(1) + scale * (x.sum(1) - 3) ** 2)


def ising(random, scale):
    s = every_state(*[(-1, 1)] * 6)
    graph = ja.graphs.complete(6)
    couplings, biases = random.normal(size=15), random.normal(size=6)
    model = ja.ising(couplings - 2 * scale, biases, graph=graph, offset=6 * scale)
    return Case(model, s, scale * s.sum(1) ** 2 - s[:, graph.edges].prod(2) @ couplings - s @ biases)


def potts(random, scale):
    x = every_state(*[range(3)] * 5)
    edges = ja.graphs.lattice(5).edges
    tables, biases = random.normal(size=(5, 3, 3)) - scale * np.eye(3), random.normal(size=(5, 3))
    gains = tables[range(5), x[:, edges[:, 0]], x[:, edges[:, 1]]].sum(1) + biases[range(5), x].sum(1)
    return Case(ja.potts(tables, biases, graph=edges, levels=3), x, -gains)


def factor_graph(random, scale):
    levels = np.array([2, 3, 2, 4, 2])
    x = every_state(*map(range, levels))
    factors = [(scope, random.normal(size=levels[scope])) for scope in ([0, 1, 2], [2, 3], [3, 4, 0], [4])]
    factors += [([1], np.full(3, scale)), ([3], np.full(4, -scale))]
    factors[1][1][0, 2] = -np.inf
    return Case(ja.factor_graph(levels, factors), x, -sum(table[*x.T[scope]] for scope, table in factors))


def polynomial(random, scale, values=(-1, 1)):
    x = every_state(*[values] * 6)
    terms = {term: random.normal() for size in (1, 2, 3) for term in itertools.combinations(range(6), size)}
    terms[0, 1, 2] += scale
    terms[()] = -min(values) * scale
    energies = sum(weight * x[:, term].prod(1) for term, weight in terms.items())
    return Case(ja.polynomial(terms, binary=min(values) == 0), x, energies)


def constrained(random, scale):
    objective, x, energies = polynomial(random, scale, (0, 1))
    A = random.integers(1, 9, (2, 6))
    holds = ((x @ A.T >= 5) & (x @ A.T <= 22)).all(1)
    return Case(ja.constrained(objective, A, 5, 22), x, np.where(holds, energies, np.inf))


def clauses(random, scale):
    x = every_state(*[(0, 1)] * 6)
    literals = (random.random((14, 6)).argsort(1)[:, :3] + 1) * random.choice([-1, 1], (14, 3))
    weights = random.random(14) * np.where(np.arange(14) < 3, scale, 1)
    is_false = (x[:, abs(literals) - 1] != (literals > 0)).all(2)
    model = ja.clauses(literals, weights, hard=np.arange(14) == 13, size=6)
    return Case(model, x, np.where(is_false[:, 13], np.inf, is_false @ weights))


def independent_set(random, scale):
    x = every_state(*[(0, 1)] * 7)
    weights = random.random(7) - scale * (np.arange(7) == 0)
    model = ja.independent_set(ja.graphs.lattice(7), weights)
    return Case(model, x, np.where((x & np.roll(x, 1, 1)).any(1), np.inf, -x @ weights))


def partition(random, scale):
    x = every_state(*[range(3)] * 7)
    edges = ja.graphs.complete(7).edges
    weights = random.random(21) + scale * (np.arange(21) == 0)
    sizes = np.stack([(x == part).sum(1) for part in range(3)])
    cuts = (x[:, edges[:, 0]] != x[:, edges[:, 1]]) @ weights
    return Case(ja.partition(edges, 3, weights=weights), x, np.where(np.ptp(sizes, axis=0) <= 1, cuts, np.inf))


def assignment(random, scale):
    p = np.array([*itertools.permutations(range(5))])
    flows, distances, costs = random.random((3, 5, 5))
    costs += scale * np.arange(-2, 3)  # every state has each place once, so these cancel
    energies = (flows * distances[p[:, :, None], p[:, None]]).sum((1, 2)) + costs[range(5), p].sum(1)
    return Case(ja.quadratic_assignment(flows, distances, costs), p, energies)


def tour(random, scale):
    tours = np.array([(0, *rest) for rest in itertools.permutations(range(1, 6)) if rest[0] < rest[-1]])
    distances = random.random((6, 6)) + scale
    distances = distances + distances.T
    return Case(ja.tsp(distances=distances), tours, distances[tours, np.roll(tours, 1, 1)].sum(1))


def dense_memory(random, scale):
    s = every_state(*[(-1, 1)] * 7)
    patterns = random.choice([-1, 1], (3, 7))
    return Case(ja.dense_memory(patterns), s, -7 / 3 * ((s @ patterns.T / 7) ** 3).sum(1))


def _choose_two(parameters, x):
    return parameters["costs"] @ x + parameters["penalty"] * (x.sum() - 2) ** 2


def energy_model(random, scale):
    x = every_state(*[(0, 1)] * 6)
    costs = random.normal(size=6)
    model = ja.energy_model(_choose_two, {"costs": costs, "penalty": scale}, 6)
    return Case(model, x, x @ costs + scale * (x.sum(1) - 2) ** 2)


ENUMERABLE = [qubo, ising, potts, factor_graph, polynomial, constrained, clauses, independent_set, partition]
ENUMERABLE += [assignment, dense_memory, energy_model]
KINDS = [*ENUMERABLE, tour]
