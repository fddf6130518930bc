"""Small models of each kind, with energies and feasibility worked out in exact fractions."""

import itertools
from fractions import Fraction

import numpy as np

import jaxanneal as ja


class Case:
    """A model, and the energy of every state in the order of `tests.truth.p_value`: inf where it is not feasible."""

    def __init__(self, model, energy, rows=()):
        self.model, self.levels = model, tuple(model.alphabet)
        self.states = np.array(list(itertools.product(self.levels, repeat=model.size)), int)
        self.objectives = np.array([float(energy(state.tolist())) for state in self.states])
        self.feasible = np.array([all(row(state.tolist()) for row in rows) for state in self.states])
        self.energies = np.where(self.feasible, self.objectives, np.inf)

    def law(self, temperature, clamp=None):
        allowed = self.feasible & (clamp is None or (~clamp[0] | (self.states == clamp[1])).all(1))
        weights = allowed * np.exp(
            -np.where(allowed, self.objectives - self.objectives[allowed].min(), 0) / temperature
        )
        return weights / weights.sum()

    def log_z(self, temperature):
        return np.logaddexp.reduce(-self.objectives[self.feasible] / temperature)


def exactly(number):
    return Fraction(str(number))


def product_energy(terms):
    return lambda x: sum(exactly(c) * int(np.prod([x[site] for site in term])) for term, c in terms.items())


def products(terms, binary=True):
    return Case(ja.polynomial(terms, binary=binary), product_energy(terms))


def random_terms(seed, size=6, scale=1.0):
    random = np.random.default_rng(seed)
    terms = {
        tuple(random.integers(size, size=degree).tolist()): scale * random.normal()
        for degree in [0, 1, 1, 2, 2, 2, 3, 3, 4, 5]
    }
    return terms | {(size - 1, 0, 1): scale}


def formula(clauses, weights, hard):
    def true(clause):
        return lambda x: any(x[abs(literal) - 1] == (literal > 0) for literal in clause)

    def energy(x):
        return sum(
            exactly(w)
            for clause, w, firm in zip(clauses, weights, hard, strict=True)
            if not firm and not true(clause)(x)
        )

    return Case(ja.clauses(clauses, weights, hard=hard), energy, [true(c) for c in itertools.compress(clauses, hard)])


def programme(terms, A, lower, upper):
    def holds(row, low, high):
        def check(x):
            load = sum(exactly(a) * value for a, value in zip(row, x, strict=True))
            return (low == -np.inf or exactly(low) <= load) and (high == np.inf or load <= exactly(high))

        return check

    model = ja.constrained(ja.polynomial(terms), A, lower, upper)
    return Case(model, product_energy(terms), list(map(holds, A, lower, upper)))


INF, TERMS = np.inf, random_terms(0)
CLAUSES = [[1, -2, 3], [-1, 4], [2, 5, -6], [-3], [4, 4, -5], [6, -6], [-4, -5, 1, 2], [], [3, 6]]
WEIGHTS = [1, 2, 0.5, 1.5, 1, 3, 2, 1, 0.7]
PERMUTATION = np.r_[np.eye(3).repeat(3, 1), np.tile(np.eye(3), 3)].astype(int).tolist()
CASES = {
    "products": lambda: products(TERMS),
    "spins": lambda: products(random_terms(1, scale=0.5), binary=False),
    "huge terms that cancel": lambda: products(TERMS | {(0,): -1e9, (1,): -1e9, (0, 1): 1e9, (2, 3): 1e-6}),
    "soft clauses": lambda: formula(CLAUSES, WEIGHTS, [False] * 9),
    "hard clauses": lambda: formula(CLAUSES, WEIGHTS, [True, False, True, False, True, True, False, False, True]),
    "knapsacks": lambda: programme(TERMS, [[3, 5, 2, 7, 4, 1], [1, -2, 2, 0, 3, 1]], [-INF, 0], [11, 3]),
    "groups": lambda: programme(
        random_terms(2, 7),
        [[1, 1, 1, 0, 0, 0, 0], [0, 0, 0, -2, -2, -2, -2], [1, 0, 0, 1, 1, 0, 0]],
        [1, -4, -INF],
        [1, -4, 2],
    ),
    "a permutation": lambda: programme(random_terms(3, 9), PERMUTATION, [1] * 6, [1] * 6),
    "pairs": lambda: programme(
        TERMS, [[1, 1, 0, 0, 0, 0], [0, 1, 0, 1, 0, 0], [0, 0, 1, 0, 0, -1]], [0, 1, 0], [1, 2, 1]
    ),
    "an equation": lambda: programme(TERMS, [[1, 2, 3, 4, 5, 6]], [10], [10]),
    "decimals": lambda: programme(
        TERMS, [[0.1, 0.2, 0.3, 0.4, 0.1, 0.7], [1e-6, 0, 2e-6, 0, 3e-6, 1e-6]], [0.3, -INF], [0.8, 4e-6]
    ),
    "1e-6 beside 1e9": lambda: programme(
        TERMS, [[1e9, 1e-6, 1e-6, 1, 0, 1e3], [0, 1e9, 3, 1e9, 1, -1e9]], [1e-6, 3], [1e9, 1e9 + 3]
    ),
    "a big M": lambda: programme(
        TERMS, [[1, 1, 2, 0, 0, -1e9], [0, 0.123456789012345, 0, 0.7071067811865476, 0.3, 0]], [-INF, 0.2], [1, 1.1]
    ),
}
