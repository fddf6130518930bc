"""Looking for the fewest colours: anneal with one less than the best so far, ever longer while that fails."""

import functools
import time
from typing import Any

import jax
import numpy as np

from jaxanneal._arrays import PyTree
from jaxanneal.devices import hardware, local_devices
from jaxanneal.models.colouring import FewestColours, colouring
from jaxanneal.models.potts import MOST_LABELS, as_labels
from jaxanneal.solving.methods import METHODS, Method, Run
from jaxanneal.solving.search import Search
from jaxanneal.solving.task import as_task
from jaxanneal.sweeps.ordering import ordering

_SHORTEST, _LONGEST = 32, 1500  # sweeps; with a deadline there is no longest
_GROWTH, _WARM = 3, 0.5
_REPLICAS, _ON_A_CORE = 64, 32


def find_fewest(
    model: FewestColours, search: Search, name: str, sweeps: int | None, replicas: int | None, start: PyTree
) -> int:
    sites, greedy, _ = ordering(model.graph)
    starts = greedy[np.argsort(sites)][None]
    if start is not None:
        starts = np.r_[np.atleast_2d(as_labels("start", start, model.size, max(model.size, 2))), starts]
    search.prepared = True
    search.offer_best(_renumbered(starts), np.asarray(model.energy(starts)))
    usual = _REPLICAS if search.deadline is None else _ON_A_CORE * len(local_devices())
    replicas, length = replicas or hardware().replicas(usual, model.size), 2 * _SHORTEST
    method_for = functools.lru_cache(1)(functools.partial(_with_colours, model, name, replicas))
    rate, heats = 0.0, [{"heat": _WARM}, {}] if name in ("auto", "anneal", "population") else [{}]
    while not search.reason() and (colours := min(int(search.energy) - 1, MOST_LABELS)) >= model.floor:
        best, method = search.energy, method_for(colours)
        # A warm run suits random graphs. A hot one, half as long, lets hidden order form and mends its faults.
        for turn, options in enumerate(heats):
            began, count = (
                time.perf_counter(),
                sweeps or int(np.clip(0.95 * search.seconds_left * (rate or 1e9), _SHORTEST, length >> turn)),
            )
            made = search.make_run(method, count, start=_starts(search, colours, method.replicas), **options).sweeps
            rate = max(rate, made / (time.perf_counter() - began))
            if search.reason() or search.energy < best:
                break
        else:
            if search.deadline is None and (sweeps or length >= _LONGEST):
                break
            length *= _GROWTH
    return replicas


def _starts(search: Search, colours: int, replicas: int) -> np.ndarray:
    """Half are random. The others are the best colouring, less its smallest class, which keeps any hidden order."""
    random = np.random.default_rng([search.runs, *jax.random.key_data(search.key).tolist()])
    starts = random.integers(colours, size=(replicas, len(search.state)))
    starts[::2] = np.where(search.state < colours, search.state, starts[::2])
    return starts


def _renumbered(states: np.ndarray) -> np.ndarray:
    """With colours from 0, the commonest first."""

    def renumber(state: np.ndarray) -> np.ndarray:
        return np.argsort(np.argsort(-np.bincount(state), kind="stable"))[state]

    return np.array([*map(renumber, states)])


def _with_colours(model: FewestColours, name: str, replicas: int, colours: int) -> Method:
    """A method whose runs end at a colouring with no conflict, and report in the terms of `model`."""
    method = METHODS[name](as_task(colouring(model.graph, colours), None), replicas)

    def run(key: jax.Array, sweeps: int, stop: Any, **options: Any) -> Run:
        found = method.run(key, sweeps, stop=lambda conflicts: stop(np.inf) or conflicts <= 0, **options)
        states = _renumbered(found.states[found.energies == found.energies.min()])
        return Run(states, np.asarray(model.energy(states)), found.sweeps, None)

    return method._replace(run=run)
