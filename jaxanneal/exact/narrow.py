"""The best states of a narrow model, by elimination in NumPy, for `solve`. It compiles nothing.

The runners-up come from Lawler's method. A pass with a maximum leaves each variable's regret: what a label loses
against the best one, given the variables that were eliminated later. A state's energy is the optimum plus the sum of
its regrets. So each state is a parent state with one more deviation from the best label, and with best labels
from there on.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxanneal._runtime.arrays import Clamp
from jaxanneal.exact.elimination import draws, eliminate, maximum, maximum_with_regrets, rows_of_laws
from jaxanneal.exact.plans import MOST_IN_ALL, Step, fits, order_of, plan_of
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


class _Deviations(NamedTuple):
    """For each: the parent's column, the variable's turn, its new label, and the loss against the optimum."""

    parents: np.ndarray
    turns: np.ndarray
    labels: np.ndarray
    losses: np.ndarray

    def best(self, count: int) -> "_Deviations":
        kept = np.argsort(self.losses, stable=True)[:count]
        return _Deviations(*(field[kept] for field in self))


def best_states(steps: list[Step], regrets: list[np.ndarray], count: int) -> np.ndarray:
    """Up to `count` feasible states as labels [k, n], best first."""
    order = np.concatenate([step.variables[:, 0] for step in reversed(steps)])  # the variable of each turn
    newest = _Deviations(np.zeros(1, int), np.full(1, -1), np.zeros(1, int), np.zeros(1))
    parents = states = _completed(steps, regrets, np.full((len(order), 1), -1, np.int16))
    losses = newest.losses
    while len(newest.losses):
        newest = _deviations(steps, regrets, parents, newest, count)
        kept = np.argsort(np.r_[losses, newest.losses], stable=True)[:count]
        newest = newest.best(int(np.sum(kept >= len(losses))))
        given = np.where(np.argsort(order)[:, None] < newest.turns, parents[:, newest.parents], -1)
        given[order[newest.turns], np.arange(len(newest.turns))] = newest.labels
        parents = _completed(steps, regrets, given)
        states = np.c_[states, parents][:, kept]
        losses = np.r_[losses, newest.losses][kept]
    return states.T


def _completed(steps: list[Step], regrets: list[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Give the best label to each entry of `labels` [n, k] that is -1."""
    for step, regret in zip(reversed(steps), reversed(regrets), strict=True):
        own = step.variables[:, 0]
        labels[own] = np.where(labels[own] < 0, rows_of_laws(step, regret, labels).argmin(1), labels[own])
    return labels


def _deviations(
    steps: list[Step], regrets: list[np.ndarray], parents: np.ndarray, earlier: _Deviations, count: int
) -> _Deviations:
    """The `count` cheapest ways for `parents` [n, k] to deviate after their `earlier` deviations."""
    found = earlier.best(0)
    first_turn = 0
    for step, regret in zip(reversed(steps), reversed(regrets), strict=True):
        own = step.variables[:, 0]
        turns = first_turn + np.arange(len(own))
        first_turn += len(own)
        losses = rows_of_laws(step, regret, parents) + earlier.losses
        is_another_label = np.arange(step.shape[0])[:, None] != parents[own, None]
        bound = found.losses[-1] if len(found.losses) == count else np.inf
        is_wanted = is_another_label & (turns[:, None, None] > earlier.turns) & (losses < bound)
        rows, labels, columns = np.nonzero(is_wanted)
        more = columns, turns[rows], labels, losses[is_wanted]
        found = _Deviations(*map(np.append, found, more)).best(count)
    return found
