"""The strategy protocol."""

import abc
from collections.abc import Generator

from jaxanneal.solving.methods import METHODS, Method, Plan, Run
from jaxanneal.solving.replica_counts import replicas_within
from jaxanneal.solving.search import Search

Plans = Generator[Plan, Run, None]


class Strategy(abc.ABC):
    """How `solve` spends its runs. A subclass defines `plans`.

    The ready strategies are frozen dataclasses whose fields are their settings. Pass one to `solve` as `strategy=`,
    or register it for a kind of model with `default_strategy`. The other members are `replicas` and `method`, which
    have defaults.

    >>> import jaxanneal as ja
    >>> class Twice(ja.solving.Strategy):
    ...     def plans(self, search):
    ...         yield ja.solving.Plan(sweeps=10)
    ...         yield ja.solving.Plan(sweeps=100)
    >>> found = ja.solve(0, ja.maxcut(1, graph=ja.graphs.lattice((7, 7))), strategy=Twice())
    >>> found.runs, found.sweeps
    (2, 110)
    """

    @abc.abstractmethod
    def plans(self, search: Search) -> Plans:
        """A generator that yields a `Plan` for each run, and is sent the outcome: `run = yield Plan(sweeps=100)`.

        `solve` keeps the best state of every run, and closes the generator at the time limit, the target or Ctrl-C.
        If `search.deadline` is None, the generator must end by itself.
        """

    def replicas(self, search: Search) -> int | None:
        """The replicas in each run, unless the user has chosen. None leaves the number to the method."""
        return None

    def method(self, search: Search) -> Method:
        """What makes the runs. By default it is the method that the user named."""
        request = search.request
        replicas = request.replicas or self.replicas(search)
        if request.replicas is None and request.anneals and search.time_limit is not None:
            replicas = replicas_within(search.task, search.time_limit, replicas)
        return METHODS[request.method](search.task, replicas)


def require_deadline(strategy: Strategy, search: Search) -> None:
    if search.deadline is None:
        raise ValueError(f"the strategy {type(strategy).__name__} never ends by itself; give a time_limit")
