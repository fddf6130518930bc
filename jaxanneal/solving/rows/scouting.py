"""The strategy for constrained models: a short run that scouts, and then a longer run that uses what it found."""

import dataclasses

import numpy as np

from jaxanneal._runtime.devices import hardware
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.kernels.constrained import RowSearch
from jaxanneal.solving.methods import Plan, Run
from jaxanneal.solving.replica_counts import default_replicas, replicas_for_long_runs
from jaxanneal.solving.search import Search
from jaxanneal.solving.strategies import Plans, Strategy, default_strategy, general_strategy

_FEWEST_GOOD = 4  # good states that a scout must find before the next run trusts them


@dataclasses.dataclass(frozen=True)
class Scouting(Strategy):
    """Pairs of runs on a constrained model: one pair or, under a time limit, ever longer pairs.

    The scout cools over the whole range of temperatures. The focused run starts near the temperature at which the scout
    first found a good state. Its exchanges, which turn one variable on and another off, skip the settled variables. In
    a knapsack, those are the items that every good state of the scout packs, or that none does.

    Attributes:
        longer: how many times longer a focused run is than its scout.
        growth: how many times longer each pair is than the last.
        hotter: the focused run's first temperature, as a multiple of the one at which the scout found a good state.
        span: the focused run's first temperature over its last.
        share_of_time: the share of the time left that the last focused run may take.
        most_replicas: the replicas in a run on a CPU, if there is no time limit.

    >>> import jaxanneal as ja
    >>> knapsack = ja.constrained([-6, -5, -4], [[5, 3, 3]], upper=6)
    >>> ja.solve(0, knapsack, strategy=ja.solving.Scouting(longer=2)).best_state.tolist()
    [0, 1, 1]
    """

    longer: int = 3
    growth: int = 3
    hotter: float = 2.0
    span: float = 10.0
    share_of_time: float = 0.95
    most_replicas: int = 128

    def replicas(self, search: Search) -> int:
        kernel = search.task.kernel
        if search.deadline is not None:
            return replicas_for_long_runs(kernel)
        return min(default_replicas(kernel), hardware().replicas(self.most_replicas, kernel.size))

    def plans(self, search: Search) -> Plans:
        method = search.method
        sweeps = (method.default_sweeps if search.deadline is None else method.shortest) // 2
        start = search.start
        while True:
            # These runs end cold, so they need no descent, which would be slow to compile.
            scout = yield Plan(sweeps, start, descend=False)
            if search.feasible and not np.isfinite(scout.energies).any():
                start = search.state
            fitting = search.sweeps_in(self.share_of_time * search.seconds_left)
            through_next_pair = sweeps * (self.longer + self.growth * (1 + self.longer))
            is_last = search.runs > 1 and fitting < through_next_pair
            focused = Plan(max(int(fitting), 2) if is_last else self.longer * sweeps, start, descend=False)
            yield self._focus(focused, scout, search)
            if search.deadline is None:
                return
            sweeps = max(method.shortest // 8, 2) if is_last else self.growth * sweeps
            start = None

    def _focus(self, plan: Plan, scout: Run, search: Search) -> Plan:
        """`plan`, restricted to the variables and the temperatures that the scout left undecided."""
        kernel = search.task.kernel
        good = np.argsort(scout.energies, kind="stable")[: np.isfinite(scout.energies).sum() // 2]
        if len(good) < _FEWEST_GOOD or scout.trace is None or not isinstance(kernel, RowSearch):
            return plan
        undecided = (np.r_[scout.states[good], scout.final_states[good]] != search.state).any(0)
        good_energy = max(scout.energies[good[-1]], scout.trace.best_energy[-1])
        first_good = np.argmax(scout.trace.best_energy <= good_energy)
        hot = float(min(self.hotter * scout.trace.temperature[first_good], scout.trace.temperature[0]))
        return dataclasses.replace(plan, problem=kernel.focused(undecided), temperatures=(hot, hot / self.span))


@default_strategy.register
def _for_constraints(model: Constrained, search: Search) -> Strategy:
    suits = search.request.anneals and search.request.sweeps is None and isinstance(search.task.kernel, RowSearch)
    return Scouting() if suits else general_strategy(search)
