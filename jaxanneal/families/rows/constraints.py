"""An objective under linear constraints."""

import dataclasses
import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Matrix, as_array, as_finite, is_traced
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core.finite import FiniteModel, over_states
from jaxanneal.core.model import Model
from jaxanneal.families.rows.limits import Limits, Typed, as_typed, rounding_of_rows
from jaxanneal.families.rows.matrix import as_rows
from jaxanneal.families.rows.polynomials import Polynomial, from_pairs, from_products
from jaxanneal.families.spins.ising import Ising, check_model


def _of_objective(name: str) -> property:
    return property(lambda self: getattr(self.objective, name))


@pytree
class Constrained(FiniteModel):
    """An `objective` on the 0/1 states that meet some `limits`, as built by `constrained` or `clauses`.

    Its energy is the objective alone. Its law is Boltzmann's on the feasible states.

    >>> import jaxanneal as ja
    >>> knapsack = ja.constrained([-6, -5, -4], [[5, 3, 3]], upper=6)
    >>> knapsack.limits.upper.tolist(), knapsack.violated([1, 1, 0])
    ([6.0], array([0]))
    """

    objective: Polynomial
    limits: Limits = static()

    num_sites = _of_objective("num_sites")
    alphabet = _of_objective("alphabet")
    batched = _of_objective("batched")
    offset = _of_objective("offset")
    rounding = _of_objective("rounding")
    floor = _of_objective("floor")

    def as_states(self, name: str, values: ArrayLike) -> Array:
        return self.objective.as_states(name, values)

    def energy(self, states: ArrayLike) -> jax.Array:
        return self.objective.energy(states)

    def host_energy(self, state: ArrayLike) -> float:
        return self.objective.host_energy(state)

    def restricted_energy(self, states: jax.Array) -> jax.Array:
        return jnp.where(self.feasible(states), self.energy(states), jnp.inf)

    def centred(self) -> Self:
        return dataclasses.replace(self, objective=self.objective.centred())

    def feasible(self, states: ArrayLike) -> Array:
        states = self.as_states("states", states)
        if is_traced(states):
            return over_states(self.limits.whole.hold, len(self.limits.rows.sites), jnp.asarray(states))
        rows = np.asarray(states).reshape(math.prod(states.shape[:-1]), self.size)
        parts = np.array_split(rows, max(len(rows) * self.limits.rows.count >> 22, 1))
        return ~np.concatenate([self.limits.broken(part).any(1) for part in parts]).reshape(states.shape[:-1])[()]

    def violated(self, state: ArrayLike) -> np.ndarray:
        if (state := self.as_states("state", state)).ndim != 1:
            raise ValueError(f"state must be one state [{self.size}], not of shape {list(state.shape)}")
        return self.limits.labels[self.limits.broken(np.asarray(state)[None])[0]]

    def widened(self, size: int) -> "Constrained":
        """The same model on `size` sites, of which the added ones are in no term or row."""
        return Constrained(self.objective.widened(size), self.limits.widened(size))

    def __repr__(self) -> str:
        return f"Constrained({self.size} sites, {self.objective.terms.count} terms, {self.limits.rows.count} rows)"


@with_default_promotion
def constrained(
    objective: ArrayLike | Model, A: Matrix, lower: ArrayLike = -np.inf, upper: ArrayLike = np.inf
) -> Constrained:
    """Minimise `objective` over the 0/1 states with lower <= A x <= upper. There are no penalties to choose.

    Args:
        objective: a cost for each variable, or a model on 0/1 states from `qubo`, `polynomial`, `clauses` or
            `constrained`, whose own rows then come first. Its numbers may be traced, and those of the rows may not.
        A: the rows, dense or SciPy sparse, [rows, n].
        lower, upper: a bound for each row, or one for all. Equal bounds make an equation, and an infinite one is none.

    >>> import jaxanneal as ja
    >>> knapsack = ja.constrained([-6, -5, -4], [[5, 3, 3]], upper=6)
    >>> ja.solve(0, knapsack).best_state.tolist(), ja.feasible(knapsack, [1, 1, 0]).item()
    ([0, 1, 1], False)
    """
    earlier = objective.limits if isinstance(objective, Constrained) else None
    terms = _as_objective(objective)
    rows = as_rows("A", A)
    # The size of a polynomial is only that of the largest site in it.
    if terms.size > rows.num_sites or (
        terms.size < rows.num_sites and not isinstance(objective, Polynomial | Constrained)
    ):
        raise ValueError(f"the objective has {terms.size} variables but A has {rows.num_sites} columns")
    entries = as_typed(rows.values, A.dtype if hasattr(A, "tocsr") else np.asarray(A).dtype)
    bounds = _as_bounds("lower", lower, rows.count), _as_bounds("upper", upper, rows.count)
    lower, upper = (side.values for side in bounds)
    if (crossed := np.flatnonzero((lower > upper) | (lower == np.inf) | (upper == -np.inf))).size:
        row = crossed[0]
        raise ValueError(f"nothing lies between the bounds of row {row}: lower is {lower[row]:g}, upper {upper[row]:g}")
    limits = Limits(rows.holding(entries.values), lower, upper, None, rounding_of_rows(rows.owners, entries, *bounds))
    return Constrained(terms.widened(rows.num_sites), limits if earlier is None else earlier.joined(limits))


def _as_objective(objective: ArrayLike | Model) -> Polynomial:
    if not isinstance(objective, Model):
        costs = as_finite("objective", objective)
        if costs.ndim != 1:
            raise ValueError(f"objective must be a vector of costs, not of shape {list(costs.shape)}; see ja.qubo")
        return from_products(np.arange(len(costs)), np.arange(len(costs)), costs, len(costs), True)
    terms = from_pairs(check_model(objective)) if isinstance(objective, Ising) else objective
    terms = terms.objective if isinstance(terms, Constrained) else terms
    if not isinstance(terms, Polynomial) or not terms.binary:
        raise TypeError(
            f"the rows are on 0/1 states, but the objective is {objective!r}; write it with ja.qubo or ja.polynomial"
        )
    return terms


def _as_bounds(name: str, bounds: ArrayLike, count: int) -> Typed:
    if is_traced(bounds := as_array(name, bounds)):
        raise TypeError(f"{name} cannot be traced; build the rows outside jit and vmap, and trace the objective")
    if bounds.shape not in ((), (1,), (count,)):
        raise ValueError(f"{name} must be one bound, or {count}, one for each row, not of shape {list(bounds.shape)}")
    if np.isnan(bounds).any():
        raise ValueError(f"{name} contains NaN; a missing bound is -inf or inf")
    return as_typed(np.broadcast_to(bounds, count), bounds.dtype)
