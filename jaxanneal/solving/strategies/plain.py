"""The two strategies that suit any model: one run, and independent runs until the deadline."""

import dataclasses

import numpy as np

from jaxanneal.solving.incumbent import leaders
from jaxanneal.solving.methods import Plan
from jaxanneal.solving.replica_counts import replicas_for_long_runs
from jaxanneal.solving.search import Search
from jaxanneal.solving.strategies.base import Plans, Strategy, require_deadline

_ENDLESS = 10**8  # sweeps that outlast any time limit
_LARGE = 4096  # variables


@dataclasses.dataclass(frozen=True)
class SingleRun(Strategy):
    """One run, whose best states are then recombined. It reads no clock, so a key always gives the same answer.

    Attributes:
        agreeing: if this many replicas share the lowest energy, it is probably the optimum, and nothing is merged.
        most_merged: the most states to merge. Worse ones add little.
        most_merged_sites: the most sites in all those states, which keeps the merging shorter than the run.

    >>> import jaxanneal as ja
    >>> torus = ja.maxcut(1, graph=ja.graphs.lattice((7, 7)))
    >>> ja.solve(0, torus, strategy=ja.solving.SingleRun(agreeing=8)).runs
    1
    """

    agreeing: int = 4
    most_merged: int = 128
    most_merged_sites: int = 2**22

    def plans(self, search: Search) -> Plans:
        run = yield Plan(search.request.sweeps or search.method.default_sweeps, search.start)
        recombination = search.task.recombination
        if recombination is not None and recombination.gains_from_many and len(leaders(run.energies)) < self.agreeing:
            count = np.clip(self.most_merged_sites // max(run.states.shape[1], 1), 2, self.most_merged)
            search.recombine(run.best_first[:count])


@dataclasses.dataclass(frozen=True)
class IndependentRuns(Strategy):
    """Independent runs until the deadline. Unless the user has fixed `sweeps`, each is longer than the last.

    Attributes:
        growth: how many times longer each run is. When two more such runs would not fit, one run takes all the time.
        share_of_time: the share of the time left that this last run may take, so that it finishes cooling.
        longest: the most sweeps in a run.

    >>> import jaxanneal as ja
    >>> torus = ja.maxcut(1, graph=ja.graphs.lattice((7, 7)))
    >>> ja.solve(0, torus, time_limit=60, target=-84, strategy=ja.solving.IndependentRuns(growth=2)).stopped
    'target'
    """

    growth: float = 4
    share_of_time: float = 0.9
    longest: int = 2**22

    def replicas(self, search: Search) -> int | None:
        """A large problem's replicas all end at much the same energy, so it gains more from longer runs."""
        kernel = search.task.kernel
        return replicas_for_long_runs(kernel) if search.request.anneals and kernel.size > _LARGE else None

    def plans(self, search: Search) -> Plans:
        require_deadline(self, search)
        method = search.method
        sweeps = search.request.sweeps or (method.shortest if method.cools else _ENDLESS)
        while True:
            yield Plan(sweeps, search.start)
            if method.cools and search.request.sweeps is None:
                sweeps = int(np.clip(self._next_length(search, sweeps), method.shortest, self.longest))

    def _next_length(self, search: Search, sweeps: int) -> float:
        fitting = search.sweeps_in(self.share_of_time * search.seconds_left)
        if search.runs == 1:  # its time was mostly compilation, so far more fits than the rate says
            return sweeps * self.growth if fitting > sweeps / 2 else sweeps
        return sweeps * self.growth if fitting > sweeps * self.growth**2 else fitting
