"""Energies that are sums of products of any number of variables."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, as_finite, chex, namespace
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core.finite import FiniteModel, as_sitewise, check_finite_model, over_states
from jaxanneal.core.model import summed_in_float64
from jaxanneal.families.rows.matrix import Rows, as_size, flattened
from jaxanneal.families.spins.ising import Ising, as_states, rounding_of


@pytree
class Polynomial(FiniteModel):
    """E(x) = offset + the sum over terms of a coefficient times a product, as built by `polynomial` or `clauses`.

    Attributes:
        coefficients: one for each term.
        offset: a scalar.
        terms: a row for each term, with +1 for a factor x and -1 for a factor 1 - x.
        binary: whether states are 0/1 and not -1/+1.

    >>> import jaxanneal as ja
    >>> model = ja.polynomial({(0, 1, 2): -2, (): 0.5})
    >>> model.coefficients.tolist(), float(model.offset)
    ([-2.0], 0.5)
    """

    coefficients: Array
    offset: Array
    terms: Rows = static()
    binary: bool = static(default=True)

    @property
    def num_sites(self) -> int:
        return self.terms.num_sites

    @property
    def alphabet(self) -> np.ndarray:
        return np.array((0, 1) if self.binary else (-1, 1), np.int8)

    @property
    def batched(self) -> bool:
        return self.coefficients.ndim != 1

    def as_states(self, name: str, values: ArrayLike) -> Array:
        return as_states(name, values, self.num_sites, self.binary)

    def energy(self, states: ArrayLike) -> jax.Array:
        states = as_sitewise("states", states, check_finite_model(self).num_sites)
        return summed_in_float64(
            _energy, self, states if jnp.issubdtype(states.dtype, jnp.floating) else self.as_states("states", states)
        )

    def host_energy(self, state: ArrayLike) -> float:
        factors = np.asarray(self.as_states("state", state), float)[self.terms.sites]
        products = self.terms.reduce(np.multiply, np.where(self.terms.values > 0, factors, 1 - factors), 1)
        return float(np.asarray(self.offset, float) + np.asarray(self.coefficients, float) @ products)

    def flip_costs(self, state: np.ndarray) -> np.ndarray:
        """What a flip of each site of one concrete state would add to the energy, [n]."""
        terms = self.terms
        is_off = (state[terms.sites] > 0) != (terms.values > 0)
        off_in_term = terms.total(is_off)[terms.owners]
        of_bits = np.where(is_off, 1, -1) * (off_in_term == is_off)
        changes = of_bits if self.binary else np.where(off_in_term % 2, 2, -2)
        return np.bincount(terms.sites, self.coefficients[terms.owners] * changes, len(state))

    @functools.cached_property
    def rounding(self) -> float:
        return rounding_of(self.coefficients, self.offset)

    @property
    def floor(self) -> float:
        coefficients = np.asarray(self.coefficients, float)
        return float(self.offset + (np.minimum(coefficients, 0) if self.binary else -abs(coefficients)).sum())

    def feasible(self, states: ArrayLike) -> Array:
        return super().feasible(self.as_states("states", states))

    def widened(self, size: int) -> "Polynomial":
        """The same terms on `size` sites, of which the added ones are in no term."""
        return dataclasses.replace(self, terms=self.terms.widened(size))

    def __repr__(self) -> str:
        degree = self.terms.lengths.max(initial=0)
        levels = "0/1" if self.binary else "-1/+1"
        return f"Polynomial({self.num_sites} sites, {self.terms.count} terms of degree up to {degree}, states {levels})"


@bounded_jit()
def _energy(model: Polynomial, states: jax.Array) -> jax.Array:
    terms = model.terms
    chex.assert_shape(model.coefficients, (terms.count,))
    # Terms of like degree are multiplied out together, padded with factors of 1.
    firsts = np.cumsum(terms.lengths) - terms.lengths
    tiers = np.ceil(np.log2(np.maximum(terms.lengths, 1)))

    def one(state: jax.Array) -> jax.Array:
        factors = state.astype(float)[terms.sites]
        factors = jnp.append(jnp.where(terms.values > 0, factors, 1 - factors), 1)
        total = jnp.zeros(())
        for tier in np.unique(tiers):
            own = np.flatnonzero(tiers == tier)
            places = np.arange(terms.lengths[own].max())
            entries = np.where(places < terms.lengths[own, None], firsts[own, None] + places, len(terms.sites))
            total += jnp.sum(model.coefficients[own] * factors[entries].prod(1))
        return total

    return over_states(one, len(terms.sites), states) + model.offset


@with_default_promotion
def polynomial(terms: Mapping[Any, ArrayLike], *, binary: bool = True, size: int | None = None) -> Polynomial:
    """E(x) = the sum of c x_i x_j x_k ... over `terms`, a mapping {(i, j, k, ...): c} with sites from 0.

    The empty tuple is the constant, and a repeated site follows x x = x or s s = 1. Coefficients may be traced.

    Args:
        binary: states are 0/1, or with False -1/+1.
        size: the number of variables, by default the largest site plus one.

    >>> import jaxanneal as ja
    >>> model = ja.polynomial({(0, 1, 2): -2, (0,): 1, (): 0.5})
    >>> ja.energy(model, [[1, 1, 1], [1, 0, 1]]).tolist()
    [-0.5, 1.5]
    """
    if not isinstance(terms, Mapping):
        raise TypeError(f"terms must be a mapping such as {{(0, 1, 2): -1.0}}, not {type(terms).__name__}")
    owners, sites = flattened("the keys of terms", list(terms), "write (3,) for one site, and number them from 0")
    if sites.min(initial=0) < 0:
        raise ValueError(f"a term names site {sites.min()}, but sites are numbered from 0")
    coefficients = as_finite("the coefficients", list(terms.values()))
    if coefficients.ndim != 1:
        raise ValueError("each coefficient must be one number; use jax.vmap for several models")
    return from_products(owners, sites, coefficients, as_size(size, int(sites.max(initial=-1)) + 1), binary)


def from_products(owners: np.ndarray, sites: np.ndarray, coefficients: Array, size: int, binary: bool) -> Polynomial:
    """The polynomial in which each of `sites` is a factor of the term that `owners` names."""
    codes, powers = np.unique(owners.astype(np.int64) * max(size, 1) + sites, return_counts=True)
    owners, sites = np.divmod(codes if binary else codes[powers % 2 == 1], max(size, 1))
    terms = Rows(owners, sites, np.ones(len(sites)), len(coefficients), size)
    varies = terms.lengths > 0
    offset = namespace(coefficients).asarray(coefficients[~varies].sum())
    return Polynomial(coefficients[varies], offset, terms.take(varies), bool(binary))


def from_pairs(model: Ising) -> Polynomial:
    """An Ising model or a QUBO as a polynomial with the same energies."""
    xp = namespace(model)
    singles = np.arange(model.size)
    edges: np.ndarray
    if model.graph is not None:
        edges = model.graph.edges
        couplings = model.couplings
    else:
        edges = np.argwhere(
            np.triu(np.asarray(model.couplings) != 0 if xp is np else np.ones(model.couplings.shape), 1)
        )
        couplings = model.matrix()[tuple(edges.T)]
    owners = np.r_[singles, model.size + np.arange(edges.size) // 2]
    coefficients = xp.append(model.biases, couplings)
    found = from_products(owners, np.r_[singles, edges.ravel()], -coefficients, model.size, model.binary)
    return dataclasses.replace(found, offset=model.offset)
