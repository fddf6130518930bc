"""The strategy that `solve` picks for a model."""

import functools

from jaxanneal.core.model import Model
from jaxanneal.solving.search import Search
from jaxanneal.solving.strategies.base import Strategy
from jaxanneal.solving.strategies.plain import IndependentRuns, SingleRun
from jaxanneal.solving.strategies.reheating import Reheating


@functools.singledispatch
def default_strategy(model: Model | None, search: Search) -> Strategy:
    """The strategy that `solve` uses for a model, looked up by the model's type.

    Add yours with `default_strategy.register(YourModel, lambda model, search: YourStrategy())`.
    A model that has none gets a `SingleRun`. Under a time limit it gets `Reheating` if it has a recombination, and
    otherwise `IndependentRuns`.

    >>> import jaxanneal as ja
    >>> class Grid(ja.Ising):
    ...     pass
    >>> _ = ja.solving.default_strategy.register(Grid, lambda model, search: ja.solving.SingleRun(agreeing=2))
    >>> Grid in ja.solving.default_strategy.registry
    True
    """
    return general_strategy(search)


def general_strategy(search: Search) -> Strategy:
    if search.deadline is None:
        return SingleRun()
    if search.request.anneals and search.request.sweeps is None and search.task.recombination is not None:
        return Reheating()
    return IndependentRuns()
