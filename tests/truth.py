"""Oracles in float64 NumPy that share no code with the library's energies, and small models to try them on."""

import itertools

import numpy as np
import scipy.special
import scipy.stats

import jaxanneal as ja

FALSE_ALARM = 1e-6  # the chance that one statistical check fails on correct code
SIGMAS = scipy.stats.norm.isf(FALSE_ALARM / 2)


def all_states(size, levels=(-1, 1)):
    return np.array(list(itertools.product(levels, repeat=size)), float).reshape(len(levels) ** size, size)


def energies(model, states):
    states = np.asarray(states, float)
    pairs = np.sum((states @ np.asarray(model.matrix(), float)) * states, -1) / 2
    return float(model.offset) - pairs - states @ np.asarray(model.biases, float)


def boltzmann(model, temperature, clamp=None):
    """The probability of each of `all_states`."""
    states = all_states(model.num_sites, model.levels)
    log_weights = -energies(model, states) / temperature
    if clamp is not None:
        log_weights[((states != clamp[1]) & np.asarray(clamp[0], bool)).any(1)] = -np.inf
    return scipy.special.softmax(log_weights)


def p_value(states, probabilities, levels=2):
    """Pearson's test of independent states against a law. Rare states are pooled; an impossible one gives 0."""
    states = np.asarray(states)
    counts = np.bincount(
        np.maximum(states, 0).astype(int) @ levels ** np.arange(states.shape[1])[::-1], minlength=len(probabilities)
    )
    if counts[probabilities == 0].any():
        return 0.0
    order = np.argsort(probabilities)
    counts, expected = counts[order], probabilities[order] * len(states)
    edges = np.r_[0, np.arange(np.searchsorted(np.cumsum(expected), 20) + 1, len(counts))]
    return scipy.stats.chisquare(np.add.reduceat(counts, edges), np.add.reduceat(expected, edges)).pvalue


def assert_mean(independent, expected):
    """The mean of independent estimates (along axis 0) is within its standard error of the truth."""
    independent = np.asarray(independent, float)
    limit = scipy.stats.t.isf(FALSE_ALARM / 2, len(independent) - 1) * scipy.stats.sem(independent)
    np.testing.assert_array_less(np.abs(independent.mean(0) - expected), limit + 1e-6)


def kaufman_log_z(side, beta):
    """ln Z of the ferromagnet on a side x side torus (B. Kaufman, 1949)."""
    gamma = np.arccosh(np.cosh(2 * beta) / np.tanh(2 * beta) - np.cos(np.pi * np.arange(1, 2 * side) / side))
    gamma = np.r_[2 * beta + np.log(np.tanh(beta)), gamma] * side / 2
    products = [np.prod(2 * f(gamma[parity::2])) for parity in (0, 1) for f in (np.cosh, np.sinh)]
    return side**2 / 2 * np.log(2 * np.sinh(2 * beta)) + np.log(sum(products) / 2)


def kaufman_energy_and_variance(side, beta, step=1e-4):
    below, at, above = (kaufman_log_z(side, beta + shift) for shift in (-step, 0, step))
    return -(above - below) / (2 * step), (above - 2 * at + below) / step**2


def glass(size, seed=0, density=0.6, integer=False, scale=1.0):
    """Random couplings and biases on a random graph that depends on `size` and `density` alone."""
    edges = ja.graphs.complete(size).edges
    graph = ja.Graph(edges[np.random.default_rng(size).random(len(edges)) < density], size)
    random = np.random.default_rng(seed)
    values = random.integers(-3, 4, graph.num_edges + size) if integer else random.normal(size=graph.num_edges + size)
    return ja.ising(scale * values[size:], scale * values[:size], graph=graph)


def assert_local_minima(model, states):
    states = np.asarray(states, float)
    fields = states @ model.matrix() + model.biases
    assert ((2 * states - sum(model.levels)) * fields >= -1e-5 * np.abs(fields).max(initial=0)).all()


def planted(side, scale=1.0):
    """A glass on a lattice of even side, its ground state and that state's energy.

    The black squares of a chessboard share no edge. The planted state satisfies all but the weakest edge of each one.
    """
    random = np.random.default_rng(0)
    sites = np.arange(side**2).reshape(side, side)
    corners = [np.roll(sites, shift, (0, 1)) for shift in [(0, 0), (0, 1), (1, 1), (1, 0)]]
    squares = np.stack(corners, -1)[np.indices((side, side)).sum(0) % 2 == 0]
    edges = np.stack([squares, np.roll(squares, 1, 1)], -1).reshape(-1, 2)
    weights = random.uniform(0.3, 1.5, squares.shape)
    weights[weights == weights.min(1, keepdims=True)] *= -0.8
    state = random.choice([-1, 1], side**2)
    graph, couplings = ja.Graph(edges), scale * weights.ravel() * state[edges].prod(1)
    model = ja.ising(couplings, scale * 0.02 * state, graph=graph)
    return model, state, energies(model, state)
