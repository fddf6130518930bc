"""Dropping barren variables, which add only a constant to ln Z.

A variable is barren if it is in just one factor, whose sum over that variable does not depend on the others. In a
Bayesian network, those are the variables with no observed descendant.
"""

import collections

import numpy as np

from jaxanneal._runtime.arrays import Array, is_traced
from jaxanneal.families.factors.factor_graph import FactorGraph, Scopes

_ROUNDING = 1e-5  # in a sum of chances that were written with six digits


def without_barren_variables(graph: FactorGraph, temperature: Array) -> FactorGraph:
    """A graph with the same ln Z at that temperature, in which each barren variable has one label and no factor."""
    if is_traced(graph, temperature) or temperature == np.inf:
        return graph
    factors_of = collections.defaultdict(set)
    for group, scopes in enumerate(graph.scopes.groups):
        for row, scope in enumerate(scopes.tolist()):
            for variable in scope:
                factors_of[variable].add((group, row))

    levels = graph.levels.copy()
    offset = graph.offset
    kept = [np.ones(len(scopes), bool) for scopes in graph.scopes.groups]
    waiting = list(factors_of)
    while waiting:
        variable = waiting.pop()
        if len(factors_of[variable]) != 1:
            continue
        ((group, row),) = factors_of[variable]
        scope = graph.scopes.groups[group][row].tolist()
        log_sums = np.logaddexp.reduce(np.asarray(graph.tables[group][row]) / float(temperature), scope.index(variable))
        if np.isfinite(log_sums).all() and np.ptp(log_sums) <= _ROUNDING:
            offset = offset - float(temperature) * log_sums.mean()
            levels[variable] = 1
            kept[group][row] = False
            for other in scope:
                factors_of[other].remove((group, row))
            waiting += scope

    groups = [(scopes[own], tables[own]) for (scopes, tables), own in zip(graph.groups, kept, strict=True) if own.any()]
    return FactorGraph(tuple(tables for _, tables in groups), offset, Scopes(levels, [scopes for scopes, _ in groups]))
