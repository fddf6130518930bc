"""The one loop under `solve`."""

import contextlib
from typing import Any

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.compiling import seconds_compiling
from jaxanneal.core.finite import FiniteModel
from jaxanneal.families.permutations.tsp import TSP
from jaxanneal.solving.incumbent import Incumbent
from jaxanneal.solving.replica_counts import default_replicas
from jaxanneal.solving.search import Search
from jaxanneal.solving.stopping import Clock, Stopping
from jaxanneal.solving.strategies import Strategy, default_strategy

_UNTIMED_SHARE = 0.1  # the most of a time limit that the untimed search may be expected to take
_UNTIMED_FROM = 0.1  # the share of the limit that passes before it is made, so that an easy target is not kept waiting


def spend(search: Search, strategy: Strategy | None, start: PyTree) -> None:
    """Make the runs that `strategy` plans, until it has no more or the search has a reason to end.

    However short the time limit, the loop goes on until there is an answer. With no `strategy` the model's own is
    used, and a long time limit also makes room for the search that `solve` would make without a limit.
    """
    owes_untimed_search = strategy is None and search.deadline is not None
    strategy = strategy or default_strategy(search.task.model, search)
    search.begin(strategy.method(search), start)
    with contextlib.closing(strategy.plans(search)) as plans:
        run: Any = None
        while search.state is None or not search.reason():
            try:
                plan = plans.send(run)
            except StopIteration:
                break
            if search.state is not None and search.reason():  # the strategy's own work may have used up the time
                break
            run = search.make_run(plan)
            if owes_untimed_search and not search.reason() and _has_time_for_untimed_search(search):
                owes_untimed_search = False
                _search_untimed(search, start)
    if search.state is None:
        raise ValueError(f"{type(strategy).__name__}.plans ended before it had planned a run or offered a state")


def _has_time_for_untimed_search(search: Search) -> bool:
    """It may have more replicas than the timed runs, and so may have to be compiled as they were."""
    method = search.method
    if search.time_limit is None or not method.cools or not isinstance(search.task.model, FiniteModel | TSP):
        return False
    widening = max((search.request.replicas or default_replicas(search.task.kernel)) / method.replicas, 1)
    seconds = widening * search.seconds_for(search.request.sweeps or 2 * method.default_sweeps) + seconds_compiling()
    latest = (1 - _UNTIMED_FROM) * search.time_limit
    return seconds < _UNTIMED_SHARE * search.time_limit and 2 * seconds < search.seconds_left < latest


def _search_untimed(search: Search, start: PyTree) -> None:
    """It has the same key, so its answer is the very one that `solve` would give without a limit."""
    stopping = Stopping(
        Incumbent(search.task, bound=search.best.bound), Clock(), search.stopping.target, outer=search.reason
    )
    untimed = Search(search.request, search.key, stopping)
    untimed.offer_first_answers(start)
    if not untimed.reason():
        spend(untimed, None, start)
    if untimed.state is not None:
        search.offer(untimed.state, untimed.energy)
    search.log.sweeps += untimed.sweeps
