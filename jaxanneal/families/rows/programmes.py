"""Programmes over whole numbers, as a file or dimod states them, before they are written in bits."""

import dataclasses
import decimal
import functools
from collections.abc import Hashable, Sequence

import numpy as np
from scipy import sparse

from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.integers import Encoding, encode, rounding_of_fixing

_WIDE_RANGE = 2**8  # values of a variable, from which the search on its bits may stop some steps short of the best
_MOST_LINE_SEARCHES = 5000


@dataclasses.dataclass(frozen=True, eq=False)
class IntegerProgramme:
    """Minimise offset + costs'x + x'Qx, with row_lower <= A x <= row_upper and lower <= x <= upper.

    Attributes:
        steps: the gap between two values of each variable, which is 2 for a spin.
        rounding: by how much each row may miss its bounds, because its numbers were rounded.
    """

    names: Sequence[Hashable]
    offset: float
    costs: np.ndarray
    Q: sparse.csr_array
    A: sparse.csr_array
    row_lower: np.ndarray
    row_upper: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    steps: np.ndarray
    rounding: np.ndarray

    @functools.cached_property
    def encoding(self) -> Encoding:
        return encode(self.names, self.lower, self.upper, self.steps)

    def model(self) -> Constrained:
        return self.encoding.model(
            self.offset, self.costs, self.Q, self.A, self.row_lower, self.row_upper, self.rounding
        )

    def without(self, fixed: np.ndarray) -> "IntegerProgramme":
        """With the variables in the mask `fixed` replaced by their lower bounds."""
        values = np.where(fixed, self.lower, 0)
        kept = np.flatnonzero(~fixed)
        loads = self.A @ values
        return IntegerProgramme(
            names=[self.names[variable] for variable in kept.tolist()],
            offset=self.offset + (self.costs + self.Q @ values) @ values,
            costs=(self.costs + (self.Q + self.Q.T) @ values)[kept],
            Q=self.Q[kept][:, kept],
            A=self.A[:, kept],
            row_lower=self.row_lower - loads,
            row_upper=self.row_upper - loads,
            lower=self.lower[kept],
            upper=self.upper[kept],
            steps=self.steps[kept],
            rounding=self.rounding + rounding_of_fixing(self.A, values, fixed),
        )

    def objective(self, x: np.ndarray) -> float:
        """The objective of whole numbers `x`. It is exact, but for one last rounding if it is not a whole number."""
        pairs = self.Q.tocoo()
        coefficients = np.r_[self.offset, self.costs, pairs.data]
        return exact_sum(coefficients, np.r_[1, x, x[pairs.row] * x[pairs.col]])

    def precision(self, x: np.ndarray) -> float:
        """How far the objective may be off, because some coefficient had more digits than float64 holds."""
        pairs = self.Q.tocoo()
        coefficients = abs(np.r_[self.offset, self.costs, pairs.data])
        terms = coefficients * abs(np.r_[1, x, x[pairs.row] * x[pairs.col]])
        return float(2.0**-53 * terms[coefficients >= 2.0**53].sum())

    def polished(self, x: np.ndarray) -> np.ndarray:
        """A feasible `x` after each variable of wide range has moved in turn to its best value, until none moves.

        The bits of such a variable differ so much in worth that floats cannot price the small ones beside the large.
        """
        wide = np.flatnonzero((self.upper - self.lower > _WIDE_RANGE) & (self.steps == 1))[:_MOST_LINE_SEARCHES]
        if not len(wide):
            return x
        x = x.copy()
        columns = self.A.tocsc()
        both_ways = sparse.csr_array(self.Q + self.Q.T)
        curvatures = self.Q.diagonal()
        loads = self.A @ x.astype(float)
        for _ in range(_MOST_LINE_SEARCHES // len(wide)):
            before = x.copy()
            for variable in wide:
                own = slice(*columns.indptr[variable : variable + 2])
                rows = columns.indices[own]
                least, most = self._room(variable, x[variable], rows, columns.data[own], loads[rows])
                pairs = slice(*both_ways.indptr[variable : variable + 2])
                slope = self.costs[variable] + both_ways.data[pairs] @ x[both_ways.indices[pairs]]
                move = _best_move(slope, curvatures[variable], least, most)
                x[variable] += move
                loads[rows] += move * columns.data[own]
            if (x == before).all():
                break
        return x

    def _room(
        self, variable: int, value: int, rows: np.ndarray, entries: np.ndarray, loads: np.ndarray
    ) -> tuple[float, float]:
        """How far a variable may move down and up, given its rows and their loads."""
        slack = self.rounding[rows] + 2.0**-50 * abs(loads) + 1e-9 * abs(entries)
        ends = np.sort([self.row_lower[rows] - slack - loads, self.row_upper[rows] + slack - loads] / entries, 0)
        least = np.ceil(ends[0].max(initial=self.lower[variable] - value))
        most = np.floor(ends[1].min(initial=self.upper[variable] - value))
        return min(least, 0), max(most, 0)


def _best_move(slope: float, curvature: float, least: float, most: float) -> int:
    vertex = np.clip(np.rint(-slope / (2 * curvature)), least, most) if curvature > 0 else 0
    return int(min((0, vertex, least, most), key=lambda move: move * (slope + curvature * move)))


def exact_sum(coefficients: np.ndarray, counts: np.ndarray) -> float:
    """The sum of decimal `coefficients` times whole `counts`. It is an int if it is whole and too large for a float."""
    if not (coefficients % 1).any() and abs(coefficients) @ abs(counts) < 2.0**53:
        return float(coefficients @ counts)
    used = counts != 0
    with decimal.localcontext(prec=120):
        terms = zip(coefficients[used].tolist(), counts[used].tolist(), strict=True)
        total = sum(decimal.Decimal(repr(coefficient)) * count for coefficient, count in terms)
    return int(total) if total == int(total) and abs(total) > 2**53 else float(total)
