"""The best k states of a narrow model, exactly, by Lawler's method on the tables of an elimination.

A pass with a maximum leaves each variable's regret: what a label loses against the best one, given the variables that
were eliminated later. A state's energy is the optimum plus the sum of its regrets. So each state is a parent state with
one more deviation from the best label, and with best labels from there on.
"""

from typing import NamedTuple

import numpy as np

from jaxanneal.exact.elimination import rows_of_laws
from jaxanneal.exact.plans import Step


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
