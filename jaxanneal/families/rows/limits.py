"""Bounds on linear rows.

`Limits` has them as the user gave them. `WholeRows` has equivalent rows in whole numbers, which a device can keep
running sums of without rounding or drift.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array
from jaxanneal._runtime.pytrees import Content
from jaxanneal.families.rows.matrix import Rows

_ROOM = 2**31 - 2**24  # the most that a row's whole numbers may add up to
_TOLERANCE = 1e-9  # of a row's smallest coefficient
_TYPED_DIGITS = 8  # characters up to which a decimal was probably typed, and so rounded only once


class Limits(Content):
    """lower <= A x <= upper on 0/1 states.

    `labels` are the numbers by which the rows are reported. `rounding` is how far each row's numbers may have been
    moved before they came here, or None if not at all.
    """

    def __init__(
        self, rows: Rows, lower: Array, upper: Array, labels: Array | None = None, rounding: Array | None = None
    ) -> None:
        self.rows = rows
        self.lower = np.array(lower, float)
        self.upper = np.array(upper, float)
        self.labels = np.arange(rows.count) if labels is None else np.array(labels)
        self.rounding = np.array(rounding, float) if rounding is not None and np.any(rounding) else None
        self._seal(rows.digest, self.lower, self.upper, self.labels, self._allowance)

    @property
    def _allowance(self) -> np.ndarray:
        return np.zeros(self.rows.count) if self.rounding is None else self.rounding

    def joined(self, other: "Limits") -> "Limits":
        """These rows and then the other's, whose labels count on from the largest of these."""
        first = self.rows
        second = other.rows
        entries = (np.r_[first.owners, second.owners + first.count], np.r_[first.sites, second.sites])
        rows = Rows(*entries, np.r_[first.values, second.values], first.count + second.count, second.num_sites)
        labels = np.r_[self.labels, other.labels + self.labels.max(initial=-1) + 1]
        rounding = np.r_[self._allowance, other._allowance]
        return Limits(rows, np.r_[self.lower, other.lower], np.r_[self.upper, other.upper], labels, rounding)

    def widened(self, num_sites: int) -> "Limits":
        return Limits(self.rows.widened(num_sites), self.lower, self.upper, self.labels, self.rounding)

    @functools.cached_property
    def tolerance(self) -> np.ndarray:
        """By how much each row may miss its bounds and still hold, which allows for rounding."""
        return float64_tolerance(self.rows) + self._allowance

    def broken(self, states: np.ndarray) -> np.ndarray:
        """Which rows states [k, n] violate, [k, rows], in float64."""
        rows = self.rows
        if len(states) < 8 or len(states) * len(rows.sites) < 2**20:  # SciPy is slow to import
            loads = np.reshape([rows.total(rows.values * x[rows.sites]) for x in states], (len(states), rows.count))
        else:
            from scipy.sparse import csr_array

            loads = (csr_array((rows.values, (rows.owners, rows.sites)), (rows.count, rows.num_sites)) @ states.T).T
        return (loads > self.upper + self.tolerance) | (loads < self.lower - self.tolerance)

    @functools.cached_property
    def whole(self) -> "WholeRows":
        rows, lower, upper, tolerance = _tightened(self)
        unit, exact = _units(rows, float64_tolerance(self.rows))
        scaled = rows.values / unit[rows.owners]
        coarse = np.rint(scaled)
        shift = np.where(exact, 0, 29 - np.ceil(np.log2(rows.lengths + 1))).astype(np.int32)
        lowest = rows.total(np.minimum(np.floor(scaled), 0)) - 1
        highest = rows.total(np.maximum(np.ceil(scaled), 0)) + 1
        bounds = np.clip(np.stack([lower - tolerance, upper + tolerance]) / unit, lowest, highest)
        rounded = np.where(exact, [np.ceil(bounds[0]), np.floor(bounds[1])], np.rint(bounds))
        fine = np.where(exact[rows.owners], 0, np.rint(np.ldexp(scaled - coarse, shift[rows.owners])))
        fine_bounds = np.where(exact, 0, np.rint(np.ldexp(bounds - rounded, shift)))
        limbs = Bounds._make(np.vstack([rounded, fine_bounds, shift]).astype(np.int32))
        margin = np.where(exact, 0, np.ceil(rows.total(abs(scaled - coarse))) + 1)
        sides = np.isfinite(lower).astype(int) + np.isfinite(upper)
        return WholeRows(rows.holding(coarse), None if exact.all() else rows.holding(fine), limbs, margin, sides)

    def __repr__(self) -> str:
        return f"Limits({self.rows.count} rows, {self.rows.num_sites} sites)"


def float64_tolerance(rows: Rows) -> np.ndarray:
    """By how much each row may miss its bounds, if its numbers were given in float64."""
    sizes = abs(rows.values)
    margin = _TOLERANCE * rows.reduce(np.minimum, sizes, 0) + 2.0**-52 * np.sqrt(rows.lengths) * rows.total(sizes)
    return np.where(rows.total(sizes % 1) == 0, np.minimum(margin, 0.25), margin)


class Bounds(NamedTuple):
    """Each row's bounds as coarse + fine / 2^shift, [rows]."""

    lower: Array
    upper: Array
    fine_lower: Array
    fine_upper: Array
    shift: Array

    def broken(self, coarse: jax.Array, fine: jax.Array | int) -> jax.Array:
        """Which of the loads [..., rows] are out of bounds."""
        over = coarse - self.upper - jnp.right_shift(self.fine_upper - fine, self.shift)
        return (over > 0) | (coarse - self.lower + jnp.right_shift(fine - self.fine_lower, self.shift) < 0)


class WholeRows(NamedTuple):
    """Rows in whole numbers that hold on the same states as the user's.

    A row with one bound is signed so that it is upper.

    Attributes:
        coarse: the coefficients, rounded to each row's own unit.
        fine: the remainders of that rounding, in a far smaller unit. None if every row is exact.
        bounds: the bounds in the same two units.
        margin: by how much the coarse load alone may pass a bound that the row meets, [rows].
        sides: how many of its two bounds each row can violate.
    """

    coarse: Rows
    fine: Rows | None
    bounds: Bounds
    margin: np.ndarray
    sides: np.ndarray

    @property
    def clauses(self) -> np.ndarray:
        """Which rows forbid just one combination of their sites: that with a 1 wherever the coefficient is positive."""
        rows = self.coarse
        is_unit = (rows.total(abs(rows.values) != 1) == 0) & (self.margin == 0) & (rows.lengths > 0)
        return is_unit & (self.sides == 1) & (self.bounds.upper == rows.total(rows.values > 0) - 1)

    def hold(self, state: jax.Array) -> jax.Array:
        return ~self.bounds.broken(self.coarse.dot(state), 0 if self.fine is None else self.fine.dot(state)).any()


def _tightened(limits: Limits) -> tuple[Rows, np.ndarray, np.ndarray, np.ndarray]:
    """The same constraints in a tighter form: the rows, their lower and upper bounds, and their tolerances.

    Bounds that no state can violate are dropped. Each coefficient is capped at the most that its row can be violated
    by, which shrinks a big-M coefficient.
    """
    rows = limits.rows
    tolerance = limits.tolerance
    least, most = (rows.total(side(rows.values, 0)) for side in (np.minimum, np.maximum))
    fixed = limits.lower == limits.upper
    lower = np.where(fixed | (limits.lower - tolerance > least), limits.lower, -np.inf)
    upper = np.where(fixed | (limits.upper + tolerance < most), limits.upper, np.inf)
    turned = np.isfinite(lower) & ((upper == np.inf) | (most == 0))
    lower, upper, most = np.where(turned, [-upper, -lower, -least], [lower, upper, most])
    values = np.where(turned[rows.owners], -rows.values, rows.values)
    gap = np.where((lower == -np.inf) & np.isfinite(upper), most - upper, np.inf)
    capped = np.clip(values, -gap[rows.owners], gap[rows.owners])
    upper = np.where(rows.total(capped != values) > 0, rows.total(np.maximum(capped, 0)) - gap, upper)
    return rows.holding(capped), lower, upper, tolerance


def _units(rows: Rows, tolerance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A unit for each row, and whether all its coefficients are whole multiples of it.

    If not, the unit is a power of two.
    """
    sizes = abs(rows.values)
    total = rows.total(sizes)
    smallest = rows.reduce(np.minimum, sizes, 1)
    unit = np.ldexp(1.0, np.frexp(total)[1] - 30)
    exact = np.zeros(rows.count, bool)
    for trial in (smallest, *10.0 ** -np.arange(13)[:, None]):
        trial = np.broadcast_to(trial, rows.count)
        whole = np.rint(np.minimum(sizes / trial[rows.owners], 2.0**62))
        divisor = np.maximum(rows.reduce(np.gcd, whole.astype(np.int64), 1), 1)
        fits = rows.total(abs(sizes - whole * trial[rows.owners])) <= tolerance / 2
        fits &= ~exact & (rows.total(whole) < _ROOM * divisor.astype(float))
        unit = np.where(fits, trial * divisor, unit)
        exact = exact | fits
        if exact.all():
            break
    return unit, exact


class Typed(NamedTuple):
    """Numbers as the user probably meant them, in float64, and the share of each by which it may still be off."""

    values: np.ndarray
    margin: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        return self.margin * np.where(self.margin > 0, abs(self.values), 0)


def as_typed(values: np.ndarray, dtype: np.dtype) -> Typed:
    """Each number of type `dtype` as the shortest decimal that rounds to it. So 0.1 in float32 becomes 0.1 again.

    Whole numbers, and numbers that the type cannot hold, stay as they are.
    """
    values = np.array(values, float)
    margin = np.zeros(values.shape)
    if not jnp.issubdtype(dtype, jnp.floating) or np.dtype(dtype).itemsize >= 8:
        return Typed(values, margin)
    with np.errstate(over="ignore"):
        rounded = (values != np.rint(values)) & (values.astype(dtype) == values)
    distinct, which = np.unique(values[rounded], return_inverse=True)
    texts = distinct.astype(np.float16 if dtype == np.float16 else np.float32).astype(str)
    decimals = texts.astype(float)
    roundings = np.where(np.strings.str_len(texts) <= _TYPED_DIGITS, 0.5, 2) * (decimals != distinct)
    values[rounded] = decimals[which]
    margin[rounded] = roundings[which] * float(jnp.finfo(dtype).eps)
    return Typed(values, margin)


def rounding_of_rows(owners: np.ndarray, entries: Typed, lower: Typed, upper: Typed) -> np.ndarray:
    """By how much rounding may move each row's load against its bounds, for variables from 0 to 1.

    Only loads near a bound matter, and the entries that make up such a load cannot be much larger than the bound.
    """
    count = len(lower.values)
    positive, negative = (np.bincount(owners, np.maximum(sign * entries.values, 0), count) for sign in (1, -1))
    bound = np.maximum(*(np.where(np.isfinite(side.values), abs(side.values), 0) for side in (lower, upper)))
    margin = np.zeros(count)
    np.maximum.at(margin, owners, entries.margin)
    near_a_bound = margin * (bound + 2 * np.minimum(positive, negative))
    return np.minimum(np.bincount(owners, entries.errors, count), near_a_bound) + np.maximum(lower.errors, upper.errors)
