"""Small models of labels, and their energies and laws in float64 NumPy, from the arguments and not from the library."""

import numpy as np
import scipy.special

import jaxanneal as ja
from tests import truth

EDGES = np.array([(0, 1), (2, 1), (2, 3), (3, 0), (3, 1), (1, 0)])
KINDS = ["scalar", "weights", "shared table", "symmetric table", "own tables"]
CLAMP = np.array([0, 0, 1, 0], bool), np.array([0, 0, 2, 0])


class Case:
    """Most tables are asymmetric, one pair is joined both ways, and site 1 may not have label 0."""

    def __init__(self, kind, seed=0, levels=3, edges=EDGES):
        random, count = np.random.default_rng(seed), len(edges)
        weights = (
            0.7 if kind == "scalar" else random.normal(size=(count, levels, levels) if kind == "own tables" else count)
        )
        table = random.normal(size=(levels, levels)) if kind.endswith("table") else None
        table = (table + table.T) / 2 if kind == "symmetric table" else table
        self.edges, self.biases = edges, random.normal(size=(edges.max() + 1, levels))
        self.biases[1, 0] = -np.inf
        self.model = ja.potts(weights, self.biases, graph=edges, levels=levels, compatibility=table, offset=1.5)
        shared = np.eye(levels) if table is None else table
        self.tables = weights if kind == "own tables" else (weights * np.ones(count))[:, None, None] * shared

    @property
    def states(self):
        return truth.all_states(len(self.biases), range(self.biases.shape[1])).astype(int)

    def energies(self, states):
        states = np.asarray(states)
        pairs = sum(
            table[states[..., i], states[..., j]] for table, (i, j) in zip(self.tables, self.edges, strict=True)
        )
        return 1.5 - pairs - self.biases[np.arange(len(self.biases)), states].sum(-1)

    def log_weights(self, temperature, clamp=None):
        energies = self.energies(self.states)
        allowed = np.isfinite(energies) & (clamp is None or ~((self.states != clamp[1]) & clamp[0]).any(1))
        return np.where(allowed, -np.where(allowed, energies, 0) / temperature, -np.inf)

    def law(self, temperature, clamp=None):
        return scipy.special.softmax(self.log_weights(temperature, clamp))

    def p_value(self, states, temperature, clamp=None):
        return truth.p_value(states, self.law(temperature, clamp), self.biases.shape[1])
