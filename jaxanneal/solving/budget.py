"""The one loop under `solve`."""

import contextlib
from typing import Any

from jaxanneal._runtime.arrays import PyTree
from jaxanneal.solving.search import Search
from jaxanneal.solving.strategies.base import Strategy


def spend(search: Search, strategy: Strategy, start: PyTree) -> None:
    """Make the runs that `strategy` plans, until it has no more or the search has a reason to end.

    However short the time limit, the loop goes on until there is an answer.
    """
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
    if search.state is None:
        raise ValueError(f"{type(strategy).__name__}.plans ended before it had planned a run or offered a state")
