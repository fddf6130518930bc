"""Annealing many small models of spins at once, as the parts of one large model."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from jaxanneal._runtime.arrays import KeyLike, as_count, as_key, is_traced
from jaxanneal._runtime.devices import hardware, use_every_core
from jaxanneal._runtime.host import fold_in
from jaxanneal.core.graphs import Graph
from jaxanneal.drivers.anneal import anneal
from jaxanneal.families.spins.ising import Ising, check_model, in_spins, on_a_graph
from jaxanneal.families.spins.kernel import in_common_shape, sites_needed
from jaxanneal.kernels.temperatures import range_of
from jaxanneal.schedules import geometric
from jaxanneal.solving.spins.shortcuts import edges_of

_ROOM = 2**14  # sites in a batch


class Answers(NamedTuple):
    """What `anneal_many` found, in NumPy.

    Attributes:
        best_states: for each model, its best state, [n].
        best_energies: their energies, summed in float64, [models].

    >>> import jaxanneal as ja
    >>> tori = [ja.maxcut(1, graph=ja.graphs.lattice((side, side))) for side in (3, 4, 10)]
    >>> [state.shape for state in ja.anneal_many(0, tori, sweeps=200).best_states]
    [(9,), (16,), (100,)]
    """

    best_states: list[np.ndarray]
    best_energies: np.ndarray


def anneal_many(key: KeyLike, models: Iterable[Ising], *, sweeps: int = 1000, replicas: int | None = None) -> Answers:
    """Anneal models of spins of any sizes and graphs side by side, as the parts of one model.

    Each is scaled to start at its own temperature. Batches have one shape, so the sizes cause no compilation.
    It runs on the host; for models of one graph under `jit`, map `anneal` with `jax.vmap`.

    Args:
        models: from `ising`, `qubo` or `maxcut`.
        sweeps, replicas: for each model, as for `anneal`.

    >>> import jaxanneal as ja
    >>> tori = [ja.maxcut(1, graph=ja.graphs.lattice((side, side))) for side in (3, 4, 10)]
    >>> ja.anneal_many(0, tori, sweeps=200).best_energies.tolist()
    [-12.0, -32.0, -200.0]
    """
    models = [*map(check_model, models)]
    sweeps = as_count("sweeps", sweeps)
    if is_traced(key, models):
        raise TypeError("anneal_many runs on the host, so it cannot be used under jit or vmap; map anneal there")
    use_every_core()
    key = as_key(key)
    models = [*map(on_a_graph, models)]
    states = list[np.ndarray]()
    replicas = hardware().replicas(64, _ROOM) if replicas is None else replicas
    for batch in _batches(models):
        whole, span = _side_by_side(batch)
        kernel = in_common_shape(whole, _ROOM if len(batch) > 1 else None)
        run = anneal(
            fold_in(key, len(states)),
            kernel,
            geometric(1.0, 1 / span, steps=sweeps),
            replicas=replicas,
            descend=True,
        )
        parts = np.split(np.asarray(run.states), np.cumsum([model.size for model in batch]), 1)
        states += map(_best, batch, parts)
    return Answers(states, np.array([*map(Ising.host_energy, models, states)]))


def _batches(models: list[Ising]) -> Iterator[list[Ising]]:
    """The models in order, in groups that fit in one batch. A model that is too large is a group by itself."""
    batch = list[Ising]()
    used = 0.0
    for model in models:
        needed = sites_needed(model)
        if batch and used + needed > _ROOM:
            yield batch
            batch = []
            used = 0.0
        batch.append(model)
        used += needed
    yield from [batch] * bool(batch)


def _side_by_side(models: list[Ising]) -> tuple[Ising, float]:
    """One model made of all these, each scaled so that T = 1 is its hot temperature.

    Also returns a ratio of hot to cold that freezes nine models in ten.
    """
    parts = [*map(in_spins, models)]
    firsts = np.cumsum([0, *(model.size for model in models)])
    hot, cold = np.array([range_of(in_common_shape(part)) for part in parts], float).T
    edges = np.concatenate([edges_of(part) + first for part, first in zip(parts, firsts, strict=False)])
    couplings, biases = (
        np.concatenate([getattr(part, name) / scale for part, scale in zip(parts, hot, strict=True)])
        for name in ("couplings", "biases")
    )
    return Ising(couplings, biases, np.zeros(()), Graph(edges, int(firsts[-1]))), float(np.quantile(hot / cold, 0.9))


def _best(model: Ising, spins: np.ndarray) -> np.ndarray:
    states = np.where(spins > 0, 1, model.levels[0]).astype(np.int8)
    i, j = edges_of(model).T
    return states[np.argmax((states[:, i] * states[:, j]) @ model.couplings + states @ model.biases)]
