"""QAPLIB's files: n, then the flows and the distances, and sometimes the linear costs."""

import dataclasses
import re
from typing import Any

import numpy as np

from jaxanneal._runtime.arrays import ArrayLike
from jaxanneal.families.permutations.assignment import MOST_ITEMS, QuadraticAssignment, quadratic_assignment
from jaxanneal.io.base import Problem, counted
from jaxanneal.io.lines import Lines, Numbers

_PLAIN = re.compile(r"[-+.\deE\s]+")


@dataclasses.dataclass(frozen=True)
class AssignmentProblem(Problem):
    """Its solution lists each item's place from 1, as QAPLIB's own solutions do."""

    model: QuadraticAssignment
    kind: str = dataclasses.field(default="qap", kw_only=True)

    def objective(self, state: ArrayLike) -> float:
        return self.model.host_energy(state)

    def describe(self, state: ArrayLike) -> dict[str, Any]:
        return {"solution": (np.asarray(state) + 1).tolist()}

    def _state_of(self, solution: np.ndarray) -> np.ndarray:
        return solution.astype(int) - 1


def is_qaplib(meant: list[str], suffix: str) -> bool:
    """Whether a file starts with a lone n, and has either two matrices' worth of numbers or QAPLIB's suffix."""
    if len(meant) < 2 or not re.fullmatch(r"[0-9]{1,9}", meant[0]) or not _PLAIN.fullmatch(meant[1]):
        return False
    size = int(meant[0])
    is_whole = sum(len(line.split()) for line in meant[1:]) == 2 * size**2
    is_wide = len(meant[1].split()) > 3  # so it is no list of terms or cities
    has_suffix = suffix in (".dat", ".qap")
    return is_wide + is_whole + has_suffix >= 2


def read_qaplib(lines: Lines) -> AssignmentProblem:
    opening = next(filter(None, map(lines.meaning, lines.peek())), "").split()
    numbers = Numbers(lines)
    size = numbers.count("the number of items", 1, MOST_ITEMS)
    cells = size**2
    left = numbers.available(3 * cells + 1)
    if len(opening) == 2 and left == 2 * cells + 1:
        numbers.take(1, "the header")  # some copies give the best known cost there
    names = ["the flows", "the distances"] + ["the linear costs"] * (left == 3 * cells)
    matrices = [numbers.take(cells, name).reshape(size, size) for name in names]
    numbers.check_ended(f"two matrices of {size} by {size}")
    summary = f"{counted(size, 'item')}{', with linear costs' * (len(names) == 3)}, as a quadratic assignment"
    return AssignmentProblem(quadratic_assignment(*matrices), "min", "qaplib", summary=summary)
