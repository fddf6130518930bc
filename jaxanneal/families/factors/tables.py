"""A model as a sum of small tables. The host enumerates that form, and `local` makes a factor graph of it."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxanneal._runtime.arrays import Array, is_traced
from jaxanneal.core.finite import FiniteModel
from jaxanneal.core.model import in_float64
from jaxanneal.families.labels.partition import Partition
from jaxanneal.families.labels.potts import Potts
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.matrix import Rows
from jaxanneal.families.rows.polynomials import Polynomial
from jaxanneal.families.spins.ising import Ising

Groups = list[tuple[np.ndarray, Array]]
"""For each shape of table: the variables of its factors, [factors, variables in each], and their tables."""


class Factor(NamedTuple):
    """A term on a few `sites`. Its `table` has an axis for each, which runs over the model's alphabet."""

    sites: tuple[int, ...]
    table: np.ndarray


@functools.singledispatch
def gain_tables(model: FiniteModel) -> Groups:
    """Tables whose sum is minus the model's energy, less its offset. They are traced if the model is."""
    raise TypeError(f"{type(model).__name__} is not known to be a sum of small tables")


@gain_tables.register
def _of_spins(model: Ising) -> Groups:
    values = model.alphabet.astype(float)
    if model.graph is None:
        matrix = model.matrix()
        edges: np.ndarray = np.argwhere(np.triu(np.ones(matrix.shape) if is_traced(matrix) else matrix, 1))
        couplings = matrix[*edges.T]
    else:
        edges = model.graph.edges
        couplings = model.couplings
    sites = np.arange(model.size)[:, None]
    return [(sites, model.biases[:, None] * values), (edges, couplings[:, None, None] * np.outer(values, values))]


@gain_tables.register
def _of_labels(model: Potts) -> Groups:
    tables = model.couplings
    if tables.ndim == 1:
        tables = tables[:, None, None] * (np.eye(model.levels) if model.compatibility is None else model.compatibility)
    return [(np.arange(model.size)[:, None], model.biases), (model.graph.edges, tables)]


@gain_tables.register
def _of_products(model: Polynomial) -> Groups:
    terms = model.terms
    values = model.alphabet.astype(float)
    starts = np.cumsum(terms.lengths) - terms.lengths
    groups = []
    for length in np.unique(terms.lengths):
        rows = np.flatnonzero(terms.lengths == length)
        entries = starts[rows, None] + np.arange(length)
        tables = -model.coefficients[rows]
        for signs in terms.values[entries].T:
            factor = np.where(signs[:, None] > 0, values, 1 - values)
            tables = tables[..., None] * np.expand_dims(factor, tuple(range(1, tables.ndim)))
        groups.append((terms.sites[entries], tables))
    return groups


@gain_tables.register
def _of_objective(model: Constrained) -> Groups:
    return gain_tables(model.objective)


@gain_tables.register
def _of_cut(model: Partition) -> Groups:
    return [(model.graph.edges, model.weights[:, None, None] * (np.eye(model.parts) - 1))]


def energy_factors(model: FiniteModel) -> Iterator[Factor]:
    """Factors in float64, whose sum is a concrete model's energy, less its offset."""
    for variables, tables in gain_tables(in_float64(model)):
        yield from map(Factor, map(tuple, variables.tolist()), -np.asarray(tables))


@functools.singledispatch
def violation_factors(model: FiniteModel) -> Iterator[Factor]:
    """For each constraint, a factor that is 1 where it is violated and 0 elsewhere."""
    return iter(())


@violation_factors.register
def _of_rows(model: Constrained) -> Iterator[Factor]:
    limits = model.limits
    lowest = limits.lower - limits.tolerance
    highest = limits.upper + limits.tolerance
    for row, (sites, values) in enumerate(_each_row(limits.rows)):
        loads = np.zeros(1)
        for value in values[::-1]:
            loads = np.concatenate([loads, loads + value])
        yield Factor(
            sites, ((loads < lowest[row]) | (loads > highest[row])).astype(np.int32).reshape((2,) * len(sites))
        )


@violation_factors.register
def _of_capacities(model: Partition) -> Iterator[Factor]:
    for is_in_part in np.eye(model.parts, dtype=np.int8):
        sizes = functools.reduce(np.add.outer, [is_in_part] * model.size, np.zeros((), np.int8))
        yield Factor(tuple(range(model.size)), model.misfits(sizes).astype(np.int32))


def has_factors(model: FiniteModel) -> bool:
    return gain_tables.dispatch(type(model)) is not gain_tables.dispatch(object)


def table_entries(model: FiniteModel) -> np.ndarray:
    """How many entries each factor of the model has, found without building any."""
    if isinstance(model, Constrained):
        return np.r_[table_entries(model.objective), 2.0 ** np.minimum(model.limits.rows.lengths, 64)]
    if isinstance(model, Polynomial):
        return 2.0 ** np.minimum(model.terms.lengths, 64)
    if isinstance(model, Partition):
        whole = float(model.parts) ** min(model.size, 64)
        return np.repeat([model.parts**2, whole], [model.graph.num_edges, model.parts])
    assert isinstance(model, Ising | Potts)
    edges = model.size * (model.size - 1) // 2 if model.graph is None else model.graph.num_edges
    return np.repeat([len(model.alphabet), len(model.alphabet) ** 2], [model.size, edges])


def _each_row(rows: Rows) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    ends = np.cumsum(rows.lengths)
    for begin, end in zip(ends - rows.lengths, ends, strict=True):
        yield tuple(rows.sites[begin:end].tolist()), rows.values[begin:end]
