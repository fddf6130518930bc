"""Bounded whole numbers, written in bits."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxanneal._runtime.arrays import ArrayLike, as_finite
from jaxanneal.families.rows.constraints import Constrained, constrained
from jaxanneal.families.rows.limits import Limits, float64_tolerance
from jaxanneal.families.rows.matrix import as_rows
from jaxanneal.families.rows.polynomials import from_products

WIDEST = 10**9


class Encoding(NamedTuple):
    """Integer variables as sums of bits: x = lowest + worth @ bits."""

    lowest: np.ndarray
    worth: sparse.csr_array

    def decode(self, states: ArrayLike) -> np.ndarray:
        """States [n] or [k, n] as the programme's own variables."""
        return self.lowest + (self.worth @ np.asarray(states, np.int64).T).T

    def bits(self, values: np.ndarray) -> np.ndarray:
        """A state [n] that `decode` turns into `values`. The bits that are worth most are taken first."""
        left = (values - self.lowest).tolist()
        table = self.worth.tocoo()
        state = np.zeros(table.shape[1], np.int8)
        for entry in np.argsort(-table.data, stable=True).tolist():
            if (worth := int(table.data[entry])) <= left[table.row[entry]]:
                left[table.row[entry]] -= worth
                state[table.col[entry]] = 1
        return state

    def model(
        self,
        offset: float,
        costs: np.ndarray,
        Q: sparse.sparray,
        A: sparse.sparray,
        lower: ArrayLike,
        upper: ArrayLike,
        rounding: ArrayLike = 0.0,
    ) -> Constrained:
        """Minimise offset + costs'x + x'Qx, with lower <= A x <= upper. Each row may miss by its `rounding`."""
        lowest = self.lowest.astype(float)
        size = self.worth.shape[1]
        pairs = sparse.coo_array(self.worth.T @ Q @ self.worth)
        linear = (costs + (Q + Q.T) @ lowest) @ self.worth + pairs.diagonal()
        pairs = sparse.triu(pairs + pairs.T, 1)
        owners = np.r_[np.arange(size), size + np.tile(np.arange(pairs.nnz), 2)]
        values = as_finite("the objective", np.r_[linear, pairs.data, offset + (costs + Q @ lowest) @ lowest])
        objective = from_products(owners, np.r_[np.arange(size), pairs.row, pairs.col], values, size, True)
        model = constrained(objective, A @ self.worth, np.subtract(lower, A @ lowest), np.subtract(upper, A @ lowest))
        limits = model.limits
        rounding = np.add(rounding, rounding_of_fixing(A, lowest, self.worth.sum(1) == 0))
        return Constrained(model.objective, Limits(limits.rows, limits.lower, limits.upper, None, rounding))


def rounding_of_fixing(A: sparse.sparray, shift: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """By how much each row may miss its bounds once A @ `shift` is taken from them, and the `fixed` variables are gone.

    A row's tolerance comes from its coefficients. So a row that is left with none keeps the tolerance that it had.
    """
    rows = as_rows("A", A)
    is_emptied = rows.total(~fixed[rows.sites]) == 0
    return _rounding_of_shift(A, shift) + np.where(is_emptied, float64_tolerance(rows), 0)


def _rounding_of_shift(A: sparse.sparray, shift: np.ndarray) -> np.ndarray:
    """How far float64 may move each row's bounds when A @ `shift` is taken from them."""
    entries = sparse.coo_array(A)
    terms = abs(entries.data * shift[entries.col])
    total, fractional, count = (
        np.bincount(entries.row, each, A.shape[0])
        for each in (terms, terms * ((entries.data % 1 != 0) | (terms % 1 != 0)), terms > 0)
    )
    return np.where((fractional > 0) | (total >= 2.0**53), 2.0**-51 * np.sqrt(count) * total, 0)


def encode(names: Sequence[Hashable], lower: ArrayLike, upper: ArrayLike, steps: ArrayLike = 1) -> Encoding:
    """The bits for variables that run from `lower` to `upper` in `steps`.

    The bits are worth 1, 1, 2, 2, 4, 4 and so on. If each power of two came only once, going from 7 to 8 would take
    four flips.
    """
    lower = np.ceil(np.subtract(lower, 1e-9))
    upper = np.floor(np.add(upper, 1e-9))
    for site in np.flatnonzero(~((lower >= -WIDEST) & (lower <= upper) & (upper <= WIDEST)))[:1]:
        raise ValueError(
            f"the integer variable {names[site]!r} runs from {lower[site] + 0:g} to {upper[site] + 0:g}; "
            f"give it bounds in order, within {WIDEST:,} of 0, or rows that imply them"
        )
    steps = np.broadcast_to(steps, lower.shape)
    spans = (upper - lower).astype(np.int64)
    powers = np.repeat(2 ** np.arange(int(spans.max(initial=0)).bit_length()), 2)
    counts = np.searchsorted(np.cumsum(powers) - powers, spans // steps)
    owners = np.repeat(np.arange(len(counts)), counts)
    places = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    worth = np.minimum(powers[places], (spans // steps)[owners] - (np.cumsum(powers) - powers)[places]) * steps[owners]
    matrix = sparse.csr_array((worth.astype(np.int64), (owners, np.arange(len(owners)))), (len(counts), len(owners)))
    return Encoding(lower.astype(np.int64), matrix)
