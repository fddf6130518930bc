"""Making one better state from several, on the host and in float64."""

import functools
from collections.abc import Callable

import numpy as np

from jaxanneal._arrays import ArrayLike, Clamp, is_traced
from jaxanneal._crossover import Crossover
from jaxanneal._patches import LabelMerge
from jaxanneal.models.base import Model, in_float64
from jaxanneal.models.ising import Ising, in_spins
from jaxanneal.models.potts import Potts
from jaxanneal.models.sites import SiteModel, check_sites
from jaxanneal.models.tsp import TSP, as_tours

Merge = Callable[[np.ndarray, np.ndarray], np.ndarray]


def recombine(model: SiteModel | TSP, states: ArrayLike, *, clamp: Clamp | None = None) -> np.ndarray:
    """One state [n] that is at least as good as each of `states` [R, n].

    Where two states differ, each connected patch of the difference can be taken from either, whatever is done with
    the other patches. States are merged so in pairs, then pairs of pairs. Without biases, a state's negation is tried
    too, and labels that are all alike are renamed to match. Patches of labels are also split by label, and a whole
    region may take a new one. The gain is largest on big, sparse graphs of low dimension, and nil on dense ones.
    Tours trade the edges in which they differ, if they are symmetric, have no fixed edge and have up to 20,000 cities.
    Not for `jit` or `vmap`.

    Args:
        clamp: `(mask, values)` for the sites to hold. Without it, those on which three or more states all agree are.

    >>> import jaxanneal as ja
    >>> chain = ja.ising(1.0, 0.1, graph=ja.graphs.lattice(5, periodic=False))
    >>> ja.recombine(chain, [[-1, 1, 1, 1, 1], [1, 1, 1, 1, -1]]).tolist()
    [1, 1, 1, 1, 1]
    """
    states = (
        as_tours("states", states, model.size)
        if isinstance(model, TSP)
        else check_sites(model).as_states("states", states)
    )
    if is_traced(model, states, clamp):
        raise TypeError("recombine runs on the host, so it cannot be used under jit or vmap; call it on the results")
    if states.ndim != 2 or not len(states):
        raise ValueError(f"states must be [R, {model.size}] with one row or more, not {list(states.shape)}")
    states = np.asarray(states)
    if isinstance(model, TSP):
        if clamp is not None or not Crossover.suits(model):
            raise ValueError("tours recombine only if symmetric, of 5 to 20,000 cities, with no fixed edge or clamp")
        return Crossover(in_float64(model)).play(states)
    clamp = ((states == states[0]).all(0) & (len(states) > 2), states[0]) if clamp is None else clamp
    mask, values = model.as_clamp(clamp)
    if mask.ndim != 1 or (mask & (states != values)).any():
        raise ValueError("there must be one clamp for all the states, and each must agree with it")
    return merge_all(merger(model, clamp), states.astype(model.alphabet.dtype))  # type: ignore[arg-type]


def merge_all(merge: Merge, states: np.ndarray) -> np.ndarray:
    half = len(states) // 2
    return merge(merge_all(merge, states[:half]), merge_all(merge, states[half:])) if half else states[0]


@functools.singledispatch
def merger(model: Model, clamp: Clamp | None = None) -> Merge | None:
    """`merge(first, second)`, a state that is as good as both, or None for a kind of model that has no such thing."""
    return None


def _held(model: SiteModel, clamp: Clamp | None) -> np.ndarray:
    return np.zeros(model.size, bool) if clamp is None else np.atleast_2d(model.as_clamp(clamp)[0]).any(0)


@merger.register(Ising)
def _by_patches(model: Ising, clamp: Clamp | None = None) -> Merge:
    """A patch that ties comes from the second state."""
    off, size = model.levels[0], model.num_sites
    held = _held(model, clamp)

    @functools.cache
    def tables() -> tuple:
        from scipy.sparse import csr_array  # slow to import

        spins = in_spins(in_float64(model))
        if spins.graph is None:
            couplings = csr_array(spins.matrix())
        else:
            half = csr_array((spins.couplings, spins.graph.edges.T), (size, size))
            couplings = half + half.T
        couplings.eliminate_zeros()
        return couplings, spins.biases

    def take(spins: np.ndarray, other: np.ndarray) -> np.ndarray:
        from scipy.sparse import csgraph

        (couplings, biases), differ = tables(), np.flatnonzero(spins != other)
        rows = couplings[differ]
        _, patch = csgraph.connected_components(rows[:, differ], connection="strong")  # quicker, and the same
        costs = np.where(held[differ], np.inf, spins[differ] * (rows @ ((spins + other) / 2) + biases[differ]))
        spins[differ[np.bincount(patch, costs)[patch] <= 0]] *= -1
        return spins

    def merge(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        spins, other = (np.where(state > 0, 1.0, -1.0) for state in (first, second))
        if tables()[1].any():
            spins = take(spins, other)
        else:
            other *= 1 if spins @ other >= 0 else -1
            spins = take(take(spins, other), -other)
        return np.where(spins > 0, 1, off).astype(np.int8)

    return merge


merger.register(Potts, lambda model, clamp=None: LabelMerge(in_float64(model), _held(model, clamp)))


@functools.singledispatch
def tournament(model: Model, clamp: Clamp | None = None) -> Callable[[np.ndarray], np.ndarray] | None:
    """`merge_all` for many small states, with all the pairs of a round at once, or None if the model has none."""
    return None


@tournament.register
def _by_rounds(model: Ising, clamp: Clamp | None = None) -> Callable[[np.ndarray], np.ndarray] | None:
    """Houdayer's move at zero temperature: of each patch in which a pair differs, the lower side survives."""
    if model.graph is None or not model.sparse:
        return None
    from scipy.sparse import csgraph, csr_array  # slow to import

    spins, held, size = in_spins(in_float64(model)), _held(model, clamp)[:, None], model.size
    i, j = model.graph.edges[np.argsort(model.graph.edges[:, 0], kind="stable")].T
    couplings = csr_array(
        (np.tile(spins.couplings, 2), np.c_[model.graph.edges.T, model.graph.edges.T[::-1]]), (size, size)
    )

    def take(own: np.ndarray, other: np.ndarray) -> np.ndarray:
        differ = own != other
        pairs, edges = np.nonzero((differ[i] & differ[j]).T)
        starts = np.r_[0, np.cumsum(np.bincount(pairs * size + i[edges], minlength=own.size))]
        bonds = csr_array((np.ones(len(edges)), pairs * size + j[edges], starts), (own.size, own.size))
        patch = csgraph.connected_components(bonds, directed=False)[1].reshape(-1, size).T
        costs = np.where(held, np.inf, own * (couplings @ ((own + other) / 2) + spins.biases[:, None]))
        return np.where(differ & (np.bincount(patch.ravel(), costs.ravel())[patch] <= 0), other, own)

    def play(states: np.ndarray) -> np.ndarray:
        players = np.where(states.T > 0, 1.0, -1.0)
        while half := players.shape[1] // 2:
            own, other = players[:, :half], players[:, half : 2 * half]
            winners = take(own, other) if spins.biases.any() else take(take(own, other), -other)
            players = np.c_[winners, players[:, 2 * half :]]
        return np.where(players[:, 0] > 0, 1, model.levels[0]).astype(np.int8)

    return play
