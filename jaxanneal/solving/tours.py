"""The strategy for tours: many short runs side by side, whose edges are then recombined."""

import time

import numpy as np

from jaxanneal._arrays import PyTree
from jaxanneal._crossover import Crossover
from jaxanneal.devices import hardware
from jaxanneal.solving.methods import METHODS
from jaxanneal.solving.search import Search

_CITIES, _FEWEST, _MOST = 2**17, 8, 64  # in all the replicas; and replicas
_SHORTEST, _GROWTH, _ELDERS = 20, 2, 8


def breed(search: Search, crossover: Crossover, sweeps: int | None, replicas: int | None, start: PyTree) -> int:
    """One population or, with a deadline, ever longer annealed ones, each joined by the answers of those before."""
    kernel = search.task.kernel
    usual = hardware().replicas(
        int(np.clip(_CITIES // kernel.size // _FEWEST * _FEWEST, _FEWEST, _MOST)), 32 * kernel.size
    )
    method = METHODS["anneal"](search.task, replicas or usual)
    start, elders, rate = search.begin(start, method.replicas), list[np.ndarray](), 0.0
    whole = kernel.default_sweeps * min(kernel.default_replicas, usual) // usual
    length = sweeps or (whole if search.deadline is None else min(_SHORTEST, method.shortest))
    while True:
        began = time.perf_counter()
        run = search.attempt(method, length, start=start)
        if search.reason():
            return method.replicas
        rate, began = max(rate, length / (time.perf_counter() - began)), time.perf_counter()
        players = np.r_[run.states[np.argsort(run.energies, kind="stable")[:_MOST]], [search.state, *elders[-_ELDERS:]]]
        elders.append(crossover.play(players, search.reason))
        search.offer(elders[-1])
        if search.reason() or search.deadline is None:
            return method.replicas
        room = 0.8 * (search.seconds_left - (time.perf_counter() - began)) * rate
        length = sweeps or int(max(min(_GROWTH * length, room), 1))
