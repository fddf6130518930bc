"""Packing and covering problems, whose rows need no adaptive weights.

In such a problem the objective is linear, each row forbids one combination of its variables, and each variable has a
safe value that no row objects to. A violated row is then mended by making its cheapest variable safe, which violates no
other row. So the cost of that change is an exact penalty: each state of the penalised model stands for a feasible
state that is at least as good.
"""

import dataclasses
import functools

import numpy as np

from jaxanneal._runtime.arrays import Array, namespace
from jaxanneal.core.finite import sum_into
from jaxanneal.core.graphs import Graph, simplify
from jaxanneal.core.model import in_float64
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.limits import Limits
from jaxanneal.families.rows.matrix import Rows
from jaxanneal.families.rows.polynomials import Polynomial
from jaxanneal.families.spins.ising import Ising


@dataclasses.dataclass(frozen=True)
class Monotone:
    """Such a problem in the variables y = x xor `safe`: minimise offset - gains . y, with no row all on.

    Attributes:
        rows: the variables of each row.
        safe: each variable's safe value, [n].
        gains: what each variable gains by leaving it, [n].
    """

    rows: Rows
    safe: np.ndarray
    gains: Array
    offset: Array

    @property
    def is_pairwise(self) -> bool:
        return bool((self.rows.lengths == 2).all())

    @functools.cached_property
    def graph(self) -> Graph:
        """The pairs of a pairwise problem."""
        return simplify(Graph(self.rows.sites.reshape(-1, 2), self.rows.num_sites))[0]

    def as_qubo(self) -> Ising:
        """The penalised model of a pairwise problem, in y."""
        penalties = namespace(self.gains).maximum(self.gains[self.graph.edges].min(1), 0)
        return Ising(-penalties, self.gains, self.offset, self.graph, binary=True)

    def as_polynomial(self) -> Polynomial:
        """The penalised model of a concrete problem, in y."""
        rows = self.rows
        sites = np.arange(rows.num_sites)
        entries = np.r_[rows.owners, rows.count + sites], np.r_[rows.sites, sites]
        terms = Rows(*entries, np.ones(len(entries[0])), rows.count + rows.num_sites, rows.num_sites)
        penalties = np.maximum(self.gains[self._cheapest], 0)
        return Polynomial(np.r_[penalties, -self.gains], self.offset, terms)

    def repaired(self, states: np.ndarray) -> np.ndarray:
        """States [..., n] in y, as feasible states in x whose energies are no higher than the penalised ones."""
        rows = self.rows

        def repair(state: np.ndarray) -> np.ndarray:
            state = state > 0
            state[self._cheapest[rows.total(state[rows.sites]) == rows.lengths]] = False
            return (state ^ self.safe).astype(np.int8)

        return np.apply_along_axis(repair, -1, states)

    @functools.cached_property
    def _cheapest(self) -> np.ndarray:
        """The variable of each row that has the least gain."""
        order = np.argsort(self.gains, stable=True)
        return order[self.rows.reduce(np.minimum, np.argsort(order)[self.rows.sites], 0)]


def as_monotone(model: Constrained) -> Monotone | None:
    """The model in that form, or None if it is not such a problem."""
    terms = model.objective.terms
    if (terms.lengths != 1).any() or (found := _clauses_of(model.limits)) is None:
        return None
    rows, safe = found
    objective = model.objective if namespace(model) is not np else in_float64(model.objective)
    # A term is its coefficient times x or 1 - x.
    slopes = sum_into(terms.sites, objective.coefficients * terms.values, model.size)
    at_safe = objective.coefficients * (safe[terms.sites] == (terms.values > 0))
    return Monotone(rows, safe, np.where(safe, 1, -1) * slopes, objective.offset + at_safe.sum())


@functools.lru_cache(maxsize=8)
def _clauses_of(limits: Limits) -> tuple[Rows, np.ndarray] | None:
    """The rows that some state violates, and each variable's safe value. None if the rows are not of this kind."""
    whole = limits.whole
    binding = whole.sides > 0
    rows = whole.coarse.take(binding)
    if not rows.count or not whole.clauses[binding].all():
        return None
    safe = np.bincount(rows.sites, rows.values < 0, rows.num_sites) > 0
    return None if (safe[rows.sites] != (rows.values < 0)).any() else (rows, safe)
