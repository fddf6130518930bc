"""Integer programmes: what the readers of LP and MPS files collect, and the problem that it becomes."""

import dataclasses
from array import array
from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import sparse

from jaxanneal._runtime.arrays import ArrayLike
from jaxanneal.families.rows.implied_bounds import with_implied_bounds
from jaxanneal.families.rows.integers import Encoding
from jaxanneal.families.rows.programmes import IntegerProgramme
from jaxanneal.families.spins.ising import as_states
from jaxanneal.io.base import Problem, counted
from jaxanneal.io.lines import Lines, quote
from jaxanneal.io.triplets import LARGEST_VALUE, check_size

INFINITE = 1e20  # a bound from which modelling tools mean that there is none


@dataclasses.dataclass(frozen=True)
class Programme(Problem):
    """The model's states are bits, which `encoding` turns into the variables that `names` lists."""

    encoding: Encoding = dataclasses.field(repr=False)
    names: tuple[Hashable, ...] = dataclasses.field(repr=False)
    row_names: tuple[Hashable, ...] = dataclasses.field(repr=False)
    minimised: IntegerProgramme = dataclasses.field(repr=False)
    kind: str = dataclasses.field(default="programme", kw_only=True)

    def objective(self, state: ArrayLike) -> float:
        return 0 + (1 if self.sense == "min" else -1) * self.minimised.objective(self._decode(state))

    def precision(self, state: ArrayLike) -> float:
        return self.minimised.precision(self._decode(state))

    def polished(self, state: np.ndarray) -> np.ndarray:
        before = self._decode(state)
        after = self.minimised.polished(before)
        return state if (after == before).all() else self.encoding.bits(after)

    def describe(self, state: ArrayLike) -> dict[str, Any]:
        violated = [self.row_names[row] for row in self.model.violated(state)]
        found = {"solution": self._decode(state).tolist(), "names": list(self.names)}
        return found | ({"violated": violated} if violated else {})

    def _state_of(self, solution: Any) -> np.ndarray:
        if solution.shape != (len(self.names),):
            raise ValueError(f"the solution has {solution.size} values, but there are {len(self.names)} variables")
        return self.encoding.bits(solution)

    def _decode(self, state: ArrayLike) -> np.ndarray:
        return self.encoding.decode(as_states("state", state, self.model.size, binary=True))


class Entries:
    """A sparse matrix that grows. Entries at one place are summed."""

    def __init__(self) -> None:
        self.rows = array("q")
        self.columns = array("q")
        self.values = array("d")

    def add(self, row: int, column: int, value: float) -> None:
        self.rows.append(row)
        self.columns.append(column)
        self.values.append(value)

    def matrix(self, *shape: int) -> sparse.csr_array:
        matrix = sparse.csr_array((np.array(self.values), (np.array(self.rows), np.array(self.columns))), shape)
        matrix.eliminate_zeros()
        return matrix


class Draft:
    """A programme while its file is being read. The objective is offset + costs'x + x' products x."""

    def __init__(self, lines: Lines) -> None:
        self.lines = lines
        self.maximise = False
        self.notes: list[str] = []
        self.offset = 0.0
        self.products = Entries()
        self.columns: dict[str, int] = {}
        self.costs: list[float] = []
        self.lower: list[float] = []
        self.upper: list[float] = []
        self.integer: list[bool] = []
        self.entries = Entries()
        self.row_names: list[str] = []
        self.row_lower: list[float] = []
        self.row_upper: list[float] = []

    def column(self, name: str) -> int:
        """The number of a variable. A new one is continuous, from 0 up."""
        if (number := self.columns.get(name)) is None:
            self.lines.check_text(name, self.lines.number)
            check_size(self.lines, len(self.columns) + 1, len(self.entries.values), "the file has")
            number = self.columns[name] = len(self.columns)
            self.costs.append(0.0)
            self.lower.append(0.0)
            self.upper.append(np.inf)
            self.integer.append(False)
        return number

    def add_row(self, name: str, lower: float, upper: float) -> int:
        self.lines.check_text(name, self.lines.number)
        check_size(self.lines, 0, len(self.entries.values), "the file has")
        self.row_names.append(name)
        self.row_lower.append(lower)
        self.row_upper.append(upper)
        return len(self.row_names) - 1

    def coefficient(self, value: float) -> float:
        if not abs(value) <= LARGEST_VALUE:
            raise self.lines.error(f"the coefficient {value:g} is over the limit of {LARGEST_VALUE:g}")
        return value

    def problem(self, format: str, maximize: bool) -> Programme:
        """`maximize` is the user's wish, which overrides a file that says to minimise."""
        size = len(self.columns)
        rows = len(self.row_names)
        if not size:
            raise ValueError("the file has no variables; it is empty or truncated")
        sign = -1 if maximize or self.maximise else 1
        stated = IntegerProgramme(
            list(self.columns),
            sign * self.offset,
            sign * np.array(self.costs),
            sign * self.products.matrix(size, size),
            self.entries.matrix(rows, size),
            row_lower=_as_bounds(self.row_lower),
            row_upper=_as_bounds(self.row_upper),
            lower=_as_bounds(self.lower),
            upper=_as_bounds(self.upper),
            steps=np.ones(size, int),
            rounding=np.zeros(rows),
        )
        for row in np.flatnonzero(~(stated.row_lower <= stated.row_upper))[:1]:
            raise ValueError(f"nothing lies between the bounds of the row {quote(self.row_names[row])}")
        integer = np.array(self.integer)
        slack = ~integer & _are_slacks(stated)
        programme = _without_constants(with_implied_bounds(_as_ranges(stated, slack), integer), ~integer)
        model = programme.model()
        variables = f"{counted(integer.sum(), 'variable')} in {counted(model.size, 'bit')}"
        fixed = ~integer & ~slack
        notes = [f"{counted(fixed.sum(), 'fixed column')} read as constants"] * bool(fixed.any())
        notes += [f"{counted(slack.sum(), 'slack column')} read as the ranges of rows"] * bool(slack.any())
        summary = "; ".join([f"{variables}, and {counted(rows, 'row')}", *notes, *self.notes])
        names = tuple(map(str, programme.names))
        sense = "min" if sign > 0 else "max"
        return Programme(
            model, sense, format, programme.encoding, names, tuple(self.row_names), programme, summary=summary
        )


def _as_bounds(bounds: list[float]) -> np.ndarray:
    return np.where(np.abs(bounds) >= INFINITE, np.copysign(np.inf, bounds), bounds)


def _are_slacks(programme: IntegerProgramme) -> np.ndarray:
    """Which columns can vary, are in just one row, and are not in the objective."""
    is_in_objective = (programme.costs != 0) | (abs(programme.Q).sum(0) + abs(programme.Q).sum(1) > 0)
    return (programme.lower < programme.upper) & ((programme.A != 0).sum(0) == 1) & ~is_in_objective


def _as_ranges(programme: IntegerProgramme, slack: np.ndarray) -> IntegerProgramme:
    """Widen each row by the range of its continuous `slack` columns, and fix those at 0.

    CPLEX and Gurobi write a row with two bounds as an equation with such a column.
    """
    entries = programme.A.tocoo()
    own = slack[entries.col]
    ends = entries.data[own] * np.stack([programme.lower, programme.upper])[:, entries.col[own]]
    least, most = (np.bincount(entries.row[own], end, entries.shape[0]) for end in np.sort(ends, 0))
    return dataclasses.replace(
        programme,
        row_lower=programme.row_lower - most,
        row_upper=programme.row_upper - least,
        lower=np.where(slack, 0, programme.lower),
        upper=np.where(slack, 0, programme.upper),
    )


def _without_constants(programme: IntegerProgramme, continuous: np.ndarray) -> IntegerProgramme:
    """Tools carry a constant on a continuous column that is fixed. Any other continuous column is refused."""
    free = np.flatnonzero(continuous & ((programme.lower != programme.upper) | np.isinf(programme.lower)))
    if len(free):
        raise ValueError(
            f"the variable {quote(str(programme.names[free[0]]))} is continuous"
            + f", as are {len(free) - 1:,} more" * (len(free) > 1)
            + "; only binary and bounded integer variables can be annealed"
        )
    return programme.without(continuous) if continuous.any() else programme
