"""Planted Ising models and their samples."""

import numpy as np

import jaxanneal as ja
from support.inverse_peer import regressions


def regular(random, size, degree):
    """A random regular graph, by pairing stubs until there is no loop or repeated edge."""
    while True:
        edges = np.sort(random.permutation(np.repeat(np.arange(size), degree)).reshape(-1, 2))
        if (edges[:, 0] < edges[:, 1]).all() and len(np.unique(edges, axis=0)) == len(edges):
            return edges


def draw(model, count):
    return np.asarray(ja.sample(0, model, 1.0, samples=1, replicas=count, burn_in=300).values).reshape(count, -1)


def planted_model():
    random = np.random.default_rng(0)
    return ja.ising(random.choice([-0.4, 0.4], 200), graph=regular(random, 100, 4))


def planted_spins():
    """Samples of a planted model, and the relative error of a matrix of couplings."""
    model = planted_model()
    true = model.matrix()
    return draw(model, 5120), lambda matrix: np.linalg.norm(matrix - true) / np.linalg.norm(true)


def best_strength(samples, error):
    return min((0.005, 0.01, 0.02, 0.04, 0.1), key=lambda each: error(regressions(samples, each, "liblinear")))
