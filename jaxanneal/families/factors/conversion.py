"""Any model with local terms as a factor graph, which is the form that elimination and belief propagation work on."""

import collections
from typing import Any

import numpy as np

from jaxanneal._runtime.arrays import Array, Clamp, is_traced, namespace
from jaxanneal.core.graphs import Graph
from jaxanneal.core.model import in_float64, is_ready_made
from jaxanneal.families.factors.factor_graph import FactorGraph, Scopes
from jaxanneal.families.factors.tables import Groups, gain_tables, table_entries, violation_factors
from jaxanneal.families.labels.colouring import FewestColours
from jaxanneal.families.labels.potts import Potts
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.polynomials import Polynomial
from jaxanneal.families.spins.encodings import qubo
from jaxanneal.families.spins.ising import Ising

MOST_ENTRIES = 2**27  # in all the tables
Local = Ising | Potts | Polynomial | Constrained | FactorGraph


def is_local(model: object) -> bool:
    """Whether the model is a sum of tables that together fit in memory."""
    if not isinstance(model, Local) or not is_ready_made(model) or isinstance(model, FewestColours):
        return False
    if isinstance(model, Constrained) and is_traced(model.limits):
        return False
    return isinstance(model, FactorGraph) or table_entries(model).sum() <= MOST_ENTRIES


def as_factor_graph(model: Any, clamp: Clamp | None = None) -> FactorGraph:
    """The same energies on labels that index the model's alphabet. Concrete tables are float64, on the host.

    A checked `clamp` forbids the other labels of its sites. If its mask is concrete, it also cuts them out of the
    factors, which may make elimination far cheaper.
    """
    model = model if is_traced(model) else in_float64(model)
    levels = model.levels if isinstance(model, FactorGraph) else np.full(model.size, len(model.alphabet))
    groups = [(variables, tables) for variables, tables in _groups(model) if len(variables)]
    offset = model.offset
    if clamp is not None:
        held: Any = clamp[0] if is_traced(clamp[0]) else np.asarray(clamp[0])
        labels = namespace(clamp).searchsorted(model.alphabet, clamp[1])
        if not is_traced(held):
            groups = cut_out(groups, held, labels)
        groups += holding(levels, held, labels)
    for variables, tables in groups:
        offset = offset - tables.sum() if not variables.shape[1] else offset
    groups = [group for group in groups if group[0].shape[1]]
    return FactorGraph(tuple(tables for _, tables in groups), offset, Scopes(levels, [each for each, _ in groups]))


def as_qubo(model: FactorGraph) -> Ising | None:
    """A concrete factor graph as a model on 0/1 states, if all its factors are finite and on one or two bits."""
    model = in_float64(model)
    if (model.levels != 2).any() or any(table.ndim > 3 or np.isinf(table).any() for table in model.tables):
        return None
    entries = [(np.zeros((0, 2), int), np.zeros(0))]
    offset = model.offset
    for sites, tables in model.groups:
        rows = -tables.reshape(len(tables), -1).T
        offset = offset + rows[0].sum()
        entries.append((sites[:, [-1, -1]], rows[1] - rows[0]))
        if len(rows) == 4:
            entries += [(sites[:, [0, 0]], rows[2] - rows[0]), (sites, rows[3] - rows[2] - rows[1] + rows[0])]
    edges, values = map(np.concatenate, zip(*entries, strict=True))
    return qubo(values, graph=Graph(edges, model.size), offset=offset)


def cut_out(groups: Groups, held: np.ndarray, labels: Array) -> Groups:
    """The factors with the `held` variables set to their `labels`. One that has no others is a constant."""
    parts = []
    for variables, tables in groups:
        patterns, kinds = np.unique(held[variables], axis=0, return_inverse=True)
        for kind, pattern in enumerate(patterns):
            rows = np.flatnonzero(kinds.ravel() == kind)
            fixed = np.flatnonzero(pattern)
            own = namespace(tables, labels).moveaxis(tables[rows], tuple(fixed + 1), tuple(range(1, len(fixed) + 1)))
            parts.append((variables[rows][:, ~pattern], own[np.arange(len(rows)), *labels[variables[rows].T[fixed]]]))
    return parts


def holding(levels: np.ndarray, held: Array, labels: Array) -> Groups:
    """Factors that forbid each `held` variable every label but its own."""
    groups = []
    for count in np.unique(levels):
        sites = np.flatnonzero((levels == count) & (True if is_traced(held) else held))
        is_barred = held[sites, None] & (labels[sites, None] != np.arange(count))
        groups += [(sites[:, None], namespace(is_barred).where(is_barred, -np.inf, 0.0))] * bool(len(sites))
    return groups


def _groups(model: Local) -> Groups:
    if isinstance(model, FactorGraph):
        return model.groups
    by_length = collections.defaultdict(list)
    for factor in violation_factors(model):
        by_length[len(factor.sites)].append(factor)
    groups = gain_tables(model)
    for length, own in by_length.items():
        sites = np.array([factor.sites for factor in own], int).reshape(len(own), length)
        groups.append((sites, np.where([factor.table for factor in own], -np.inf, 0.0)))
    return groups
