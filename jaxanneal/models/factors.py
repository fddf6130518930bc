"""A concrete model as a sum of small tables, in float64. That is the form in which the host can enumerate it."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxanneal.models.base import in_float64
from jaxanneal.models.ising import Ising
from jaxanneal.models.partition import Partition
from jaxanneal.models.potts import Potts
from jaxanneal.models.rows.constraints import Constrained
from jaxanneal.models.rows.matrix import Rows
from jaxanneal.models.rows.polynomials import Polynomial
from jaxanneal.models.sites import FiniteModel


class Factor(NamedTuple):
    """A term on a few `sites`. Its `table` has an axis for each, which runs over the model's alphabet."""

    sites: tuple[int, ...]
    table: np.ndarray


@functools.singledispatch
def energy_factors(model: FiniteModel) -> Iterator[Factor]:
    """Factors whose sum is the model's energy, less its offset."""
    raise TypeError(f"{type(model).__name__} is not known to be a sum of small tables")


@energy_factors.register
def _of_spins(model: Ising) -> Iterator[Factor]:
    model = in_float64(model)
    values = model.alphabet.astype(float)
    for site, bias in enumerate(model.biases):
        yield Factor((site,), -bias * values)
    couplings = np.asarray(model.couplings)
    if model.graph is None:
        edges = np.argwhere(np.triu(couplings, 1))
        couplings = couplings[*edges.T]
    else:
        edges = model.graph.edges
    yield from map(Factor, map(tuple, edges.tolist()), -couplings[:, None, None] * np.outer(values, values))


@energy_factors.register
def _of_labels(model: Potts) -> Iterator[Factor]:
    model = in_float64(model)
    for site, biases in enumerate(np.asarray(model.biases)):
        yield Factor((site,), -biases)
    shared = np.eye(model.levels) if model.compatibility is None else model.compatibility
    for edge, coupling in zip(model.graph.edges.tolist(), np.asarray(model.couplings), strict=True):
        yield Factor(tuple(edge), -coupling * (shared if model.couplings.ndim == 1 else 1))


@energy_factors.register
def _of_products(model: Polynomial) -> Iterator[Factor]:
    values = model.alphabet.astype(float)
    for coefficient, (sites, signs) in zip(np.asarray(model.coefficients, float), _each_row(model.terms), strict=True):
        factors = [values if sign > 0 else 1 - values for sign in signs]
        yield Factor(sites, functools.reduce(np.multiply.outer, factors, np.array(coefficient)))


@energy_factors.register
def _of_objective(model: Constrained) -> Iterator[Factor]:
    return energy_factors(model.objective)


@energy_factors.register
def _of_cut(model: Partition) -> Iterator[Factor]:
    for edge, weight in zip(model.graph.edges.tolist(), np.asarray(model.weights, float), strict=True):
        yield Factor(tuple(edge), weight * (1 - np.eye(model.parts)))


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
        yield Factor(tuple(range(model.size)), (sizes > model.capacity).astype(np.int32))


def has_factors(model: FiniteModel) -> bool:
    return energy_factors.dispatch(type(model)) is not energy_factors.dispatch(object)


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
