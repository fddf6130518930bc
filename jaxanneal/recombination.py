"""Making one better state from several, on the host and in float64."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxanneal._arrays import is_traced
from jaxanneal.models.ising import Ising, as_states, check_model, in_spins

Merge = Callable[[np.ndarray, np.ndarray], np.ndarray]


def recombine(model: Ising, states: Any) -> np.ndarray:
    """One state [n] that is at least as good as each of `states` [R, n].

    Where two states differ, each connected patch of the difference can be taken from either, whatever is done with
    the other patches. States are merged so in pairs, then pairs of pairs. Without biases, a state's negation is tried
    too. The gain is largest on big, sparse graphs of low dimension, and nil on dense ones. Not for `jit` or `vmap`.

    >>> import jaxanneal as ja
    >>> chain = ja.ising(1.0, 0.1, graph=ja.graphs.lattice(5, periodic=False))
    >>> ja.recombine(chain, [[-1, 1, 1, 1, 1], [1, 1, 1, 1, -1]]).tolist()
    [1, 1, 1, 1, 1]
    """
    check_model(model)
    states = as_states("states", states, model.num_sites, model.binary)
    if is_traced(model, states):
        raise TypeError("recombine runs on the host, so it cannot be used under jit or vmap; call it on the results")
    if states.ndim != 2 or not len(states):
        raise ValueError(f"states must be [R, {model.num_sites}] with one row or more, not {list(states.shape)}")
    return merge_all(merger(model), np.asarray(states))


def merge_all(merge: Merge, states: np.ndarray) -> np.ndarray:
    half = len(states) // 2
    return (
        merge(merge_all(merge, states[:half]), merge_all(merge, states[half:])) if half else states[0].astype(np.int8)
    )


def merger(model: Ising) -> Merge:
    """`merge(first, second)` of two states. A patch that ties comes from the second."""
    from scipy.sparse import csgraph, csr_array  # slow to import

    off, size = model.levels[0], model.num_sites
    model = in_spins(jax.tree.map(lambda leaf: np.asarray(leaf, float), model))
    if model.graph is None:
        couplings = csr_array(model.matrix())
    else:
        half = csr_array((model.couplings, model.graph.edges.T), (size, size))
        couplings = half + half.T
    couplings.eliminate_zeros()

    def take(spins: np.ndarray, other: np.ndarray) -> np.ndarray:
        differ = np.flatnonzero(spins != other)
        rows = couplings[differ]
        _, patch = csgraph.connected_components(rows[:, differ], connection="strong")  # quicker, and the same
        costs = spins[differ] * (rows @ ((spins + other) / 2) + model.biases[differ])
        spins[differ[np.bincount(patch, costs)[patch] <= 0]] *= -1
        return spins

    def merge(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        spins, other = (np.where(state > 0, 1.0, -1.0) for state in (first, second))
        if model.biases.any():
            spins = take(spins, other)
        else:
            other *= 1 if spins @ other >= 0 else -1
            spins = take(take(spins, other), -other)
        return np.where(spins > 0, 1, off).astype(np.int8)

    return merge
