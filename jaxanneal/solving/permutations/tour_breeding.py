"""The strategy for tours: many short runs side by side, whose edges are then recombined."""

import dataclasses
import time

import numpy as np

from jaxanneal._runtime.devices import hardware
from jaxanneal.families.permutations.tsp import TSP
from jaxanneal.solving.methods import Plan
from jaxanneal.solving.search import Search
from jaxanneal.solving.strategies import Plans, Strategy, default_strategy, general_strategy


@dataclasses.dataclass(frozen=True)
class TourBreeding(Strategy):
    """Anneal a population of tours and recombine it. Under a time limit, do so again with ever longer runs.

    Attributes:
        cities: the most cities in all the replicas on a CPU. Recombination gains more from many tours than from long
            runs, but its time grows with their total.
        fewest_tours, most_tours: the limits on the number of replicas. At most `most_tours` are recombined.
        first_sweeps: the length of the first run under a time limit.
        growth: how many times longer each run is than the last.
        share_of_time: the share of the time left that a run may take, after allowing for its recombination.
        earlier_answers: how many answers of earlier runs join each recombination.
        frozen: sweeps near T = 0 at the end of each run. They replace a descent, which is slow to compile.

    >>> import numpy as np, jaxanneal as ja
    >>> cities = ja.tsp(np.indices((4, 4)).reshape(2, -1).T)
    >>> ja.solve(0, cities, strategy=ja.solving.TourBreeding(most_tours=16)).objective
    16.0
    """

    cities: int = 2**17
    fewest_tours: int = 8
    most_tours: int = 64
    first_sweeps: int = 20
    growth: float = 2
    share_of_time: float = 0.8
    earlier_answers: int = 8
    frozen: int = 4

    def replicas(self, search: Search) -> int:
        size = search.task.kernel.size
        fitting = self.cities // size // self.fewest_tours * self.fewest_tours
        return hardware().replicas(int(np.clip(fitting, self.fewest_tours, self.most_tours)), 32 * size)

    def plans(self, search: Search) -> Plans:
        sweeps = self._first_length(search)
        answers: list[np.ndarray] = []  # newest first
        while True:
            run = yield Plan(
                search.request.sweeps or sweeps + self.frozen, search.start, descend=False, frozen=self.frozen
            )
            began = time.perf_counter()
            tours = np.r_[run.best_first[: self.most_tours], [search.state, *answers[: self.earlier_answers]]]
            answers.insert(0, search.recombine(tours))
            if search.deadline is None:
                return
            recombining = time.perf_counter() - began
            fitting = search.sweeps_in(self.share_of_time * (search.seconds_left - recombining))
            sweeps = int(max(min(self.growth * sweeps, fitting), 1))

    def _first_length(self, search: Search) -> int:
        if search.deadline is not None:
            return min(self.first_sweeps, search.method.shortest)
        # The work of a default `anneal`, shared among more replicas.
        kernel = search.task.kernel
        replicas = self.replicas(search)
        return kernel.default_sweeps * min(kernel.default_replicas, replicas) // replicas


@default_strategy.register
def _for_tours(model: TSP, search: Search) -> Strategy:
    suits = search.request.anneals and search.task.recombination is not None
    return TourBreeding() if suits else general_strategy(search)
