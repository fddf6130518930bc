"""dimod's constrained models and polynomials."""

import dataclasses
from collections.abc import Hashable

import dimod
import numpy as np
from scipy import sparse

from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.implied_bounds import with_implied_bounds
from jaxanneal.families.rows.integers import Encoding
from jaxanneal.families.rows.limits import Typed, as_typed
from jaxanneal.families.rows.polynomials import Polynomial, polynomial
from jaxanneal.families.rows.programmes import IntegerProgramme


def from_cqm(cqm: dimod.ConstrainedQuadraticModel) -> tuple[Constrained, list[Hashable], Encoding]:
    """A model on bits, dimod's labels, and an encoding whose `decode` gives their values. Rows are in dimod's order.

    >>> import dimod, jaxanneal as ja
    >>> from jaxanneal.interop.dimod import from_cqm
    >>> cqm, count = dimod.CQM(), dimod.Integer("count", upper_bound=9)
    >>> cqm.set_objective(-count)
    >>> _ = cqm.add_constraint(2 * count <= 11)
    >>> model, labels, encoding = from_cqm(cqm)
    >>> labels, encoding.decode(ja.exact.ground_state(model)).tolist()
    (['count'], [5])
    """
    programme = programme_of(cqm)
    return programme.model(), list(programme.names), programme.encoding


def programme_of(cqm: dimod.ConstrainedQuadraticModel) -> IntegerProgramme:
    if not isinstance(cqm, dimod.ConstrainedQuadraticModel):
        raise TypeError(f"expected a dimod ConstrainedQuadraticModel, not {type(cqm).__name__}")
    labels = list(cqm.variables)
    size = len(labels)
    site = {label: place for place, label in enumerate(labels)}
    kinds = [*map(cqm.vartype, labels)]
    if dimod.REAL in kinds:
        raise ValueError(f"the variable {labels[kinds.index(dimod.REAL)]!r} is continuous, so it cannot be annealed")
    costs = np.zeros(size)
    for label, value in cqm.objective.iter_linear():
        costs[site[label]] = value
    pairs = [(site[first], site[second], value) for first, second, value in cqm.objective.iter_quadratic()]
    entries, row_lower, row_upper, constants = _rows(cqm, site)
    A = _matrix(entries, len(constants.values), size)
    typed = as_typed(A.data, np.dtype(np.float32))
    programme = IntegerProgramme(
        names=labels,
        offset=float(cqm.objective.offset),
        costs=costs,
        Q=_matrix(pairs, size, size),
        A=sparse.csr_array((typed.values, A.indices, A.indptr), A.shape),
        row_lower=row_lower.values - constants.values,
        row_upper=row_upper.values - constants.values,
        lower=np.array([*map(cqm.lower_bound, labels)], float),
        upper=np.array([*map(cqm.upper_bound, labels)], float),
        steps=np.array([1 + (kind is dimod.SPIN) for kind in kinds], int),
        rounding=constants.errors + np.maximum(row_lower.errors, row_upper.errors),
    )
    programme = with_implied_bounds(programme, np.ones(size, bool))
    largest = np.maximum(abs(programme.lower), abs(programme.upper))[A.indices]
    rounding = np.bincount(A.tocoo().row, typed.errors * largest, A.shape[0])
    return dataclasses.replace(programme, rounding=programme.rounding + rounding)


def _rows(cqm: dimod.ConstrainedQuadraticModel, site: dict[Hashable, int]) -> tuple[list, Typed, Typed, Typed]:
    """The entries, and each row's lower bound, upper bound and constant.

    A CQM holds float64, so a number that float32 could hold is taken to have come from float32.
    """
    entries = []
    numbers = []
    for row, (name, constraint) in enumerate(cqm.constraints.items()):
        if constraint.lhs.is_soft():
            raise ValueError(f"the constraint {name!r} is soft; make it hard, or move its penalty into the objective")
        if any(constraint.lhs.quadratic.values()):
            raise ValueError(f"the constraint {name!r} is quadratic, but only linear ones are supported")
        entries += [(row, site[label], value) for label, value in constraint.lhs.iter_linear() if value]
        lower = -np.inf if constraint.sense is dimod.sym.Sense.Le else constraint.rhs
        upper = np.inf if constraint.sense is dimod.sym.Sense.Ge else constraint.rhs
        numbers.append((lower, upper, constraint.lhs.offset))
    lowers, uppers, constants = (as_typed(each, np.dtype(np.float32)) for each in np.reshape(numbers, (-1, 3)).T)
    return entries, lowers, uppers, constants


def _matrix(entries: list[tuple[int, int, float]], *shape: int) -> sparse.csr_array:
    *places, values = np.reshape(entries, (-1, 3)).T
    return sparse.csr_array((values, np.array(places, int)), shape)


def from_poly(poly: dimod.BinaryPolynomial) -> tuple[Polynomial, list[Hashable]]:
    """A model with the same energies and variable type, and the label of each site.

    >>> import dimod
    >>> from jaxanneal.interop.dimod import from_poly
    >>> from_poly(dimod.BinaryPolynomial({"abc": -1, "a": 0.5}, "SPIN"))[1]
    ['a', 'b', 'c']
    """
    if not isinstance(poly, dimod.BinaryPolynomial):
        raise TypeError(f"expected a dimod BinaryPolynomial, not {type(poly).__name__}")
    labels = sorted(poly.variables, key=repr)  # a set's order would change from one process to the next
    site = {label: place for place, label in enumerate(labels)}
    terms = {tuple(site[label] for label in term): float(value) for term, value in poly.items()}
    return polynomial(terms, binary=poly.vartype is dimod.BINARY, size=len(labels)), labels
