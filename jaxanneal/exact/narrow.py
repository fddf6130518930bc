"""The best states of a narrow model, by elimination in NumPy, for `solve`. It compiles nothing."""

from typing import Any

import numpy as np

from jaxanneal._runtime.arrays import Clamp
from jaxanneal.exact.elimination import draws, eliminate, maximum, maximum_with_regrets
from jaxanneal.exact.plans import MOST_IN_ALL, fits, order_of, plan_of
from jaxanneal.exact.runners_up import best_states
from jaxanneal.families.factors.conversion import Local, as_factor_graph, is_local
from jaxanneal.families.factors.factor_graph import FactorGraph
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.polynomials import Polynomial

_ENTRIES_PER_SECOND = 3e7  # in elimination with a maximum
_QUICK = 0.25  # seconds of elimination, which is less than any search takes to compile
_SHARE_OF_TIME = 0.2  # of a time limit that elimination may take
_MOST_SITES = 1000  # of a model for which an order is sought, unless it is nearly a tree
_MOST_TREE_SITES = 200_000


def eliminated_optima(model: Any, clamp: Clamp | None, count: int, seconds: float | None) -> np.ndarray | None:
    """The best `count` feasible states [k, n], if elimination is sooner than a search, or well within the `seconds`.

    A search on a factor graph is slow and may miss every feasible state, so it gets all the time that is needed.
    """
    if not isinstance(model, Local) or not _may_be_narrow(model) or not is_local(model):
        return None
    if clamp is not None and (clamp := model.as_clamp(clamp))[0].ndim != 1:
        return None
    if isinstance(model, FactorGraph):
        effort: tuple = () if seconds is None else (min(_ENTRIES_PER_SECOND * max(seconds / 2, _QUICK), MOST_IN_ALL),)
    else:
        effort = min(_ENTRIES_PER_SECOND * max(_SHARE_OF_TIME * (seconds or 0), _QUICK), MOST_IN_ALL), 1
    graph = as_factor_graph(model, clamp)
    if not fits(order_of(graph.scopes, *effort), *effort[:1]):
        return None
    steps = plan_of(graph.scopes, *effort)
    total, laws = eliminate(graph, steps, maximum if count == 1 else maximum_with_regrets)
    if total == -np.inf:
        return None
    labels = draws(steps, laws, np.full((model.size, 1), 1e-3)).T if count == 1 else best_states(steps, laws, count)
    return model.alphabet[labels]


def _may_be_narrow(model: Any) -> bool:
    """A guess from counts alone, so that a wide model loses no time."""
    if isinstance(model, FactorGraph):
        return True
    if isinstance(model, Polynomial | Constrained):
        lengths = (model.objective if isinstance(model, Constrained) else model).terms.lengths
        lengths = np.r_[lengths, model.limits.rows.lengths if isinstance(model, Constrained) else []]
        edges = np.sum(lengths * (lengths - 1) / 2) if lengths.max(initial=0) <= 12 else np.inf
    else:
        edges = np.count_nonzero(model.couplings) / 2 if model.graph is None else model.graph.num_edges
    return 0 < model.size <= _MOST_TREE_SITES and edges <= model.size * (4 if model.size <= _MOST_SITES else 1.05)
