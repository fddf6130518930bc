"""Markov and Bayesian networks in the UAI format, and their evidence."""

import dataclasses
import math
import os
import re
from typing import Any

import numpy as np

from jaxanneal._runtime.arrays import ArrayLike
from jaxanneal.families.factors.conversion import cut_out, holding
from jaxanneal.families.factors.factor_graph import FactorGraph, factor_graph
from jaxanneal.families.labels.potts import MOST_LABELS
from jaxanneal.io.base import Problem, Request, counted
from jaxanneal.io.lines import Lines, Numbers, open_lines, quote
from jaxanneal.io.triplets import MAX_ENTRIES, MAX_VARIABLES

_MOST_IN_A_SCOPE = 30
_ROUNDING = 0.02  # by which a row of chances may miss 1, as 0.33 0.33 0.33 does
_NAMED_SCOPE = re.compile(r"([3-9]|\d\d)( \d+){3,}   # \S.*")  # as pyAgrum writes one with two parents or more
_AS_WRITTEN = "or give --format uai to read the tables in the standard's order"


@dataclasses.dataclass(frozen=True)
class NetworkProblem(Problem):
    """Its objective is the energy: minus ln of the product of the potentials."""

    model: FactorGraph
    kind: str = dataclasses.field(default="network", kw_only=True)

    def objective(self, state: ArrayLike) -> float:
        return self.model.host_energy(state)


def read_uai(lines: Lines, request: Request) -> NetworkProblem:
    has_named_scopes = any(map(_NAMED_SCOPE.fullmatch, lines.peek()))
    kind, *rest = lines.expect("its header").split()
    if kind.upper() not in ("MARKOV", "BAYES"):
        raise lines.error(f"expected MARKOV or BAYES, found {quote(kind)}")
    numbers = Numbers(lines, rest)
    size = numbers.count("the number of variables", 1, MAX_VARIABLES)
    levels = numbers.whole(size, "a variable's number of labels", 1, MOST_LABELS)
    scopes = [_scope(numbers, size) for _ in range(numbers.count("the number of factors", 0, MAX_ENTRIES))]
    factors = [(scope, _table(numbers, number, tuple(levels[scope].tolist()))) for number, scope in enumerate(scopes)]
    numbers.check_ended("the last table")
    if kind.upper() == "BAYES" and request.format is None:
        _check_order(factors, has_named_scopes)
    model = factor_graph(levels, factors)
    notes = [counted(size, "variable"), counted(len(factors), "factor")]
    if request.evidence is not None:
        held, labels = _read_evidence(request.evidence, levels)
        model = _given(model, held, labels)
        notes.append(f"{held.sum():,} observed")
    summary = ", ".join([*notes, f"as a {'Markov' if kind.upper() == 'MARKOV' else 'Bayesian'} network"])
    return NetworkProblem(model, "min", "uai", summary=summary)


def _check_order(factors: list[tuple[np.ndarray, np.ndarray]], has_named_scopes: bool) -> None:
    """Refuse a Bayesian network whose tables are laid out as some libraries do, and not as the standard says."""
    if has_named_scopes:
        raise ValueError(
            "the names after the scopes show that pyAgrum wrote this file, and in its tables the first parent changes "
            f"fastest; reverse the parents in each scope and delete the names, {_AS_WRITTEN}"
        )
    for number, (scope, table) in enumerate(factors):
        chances = np.exp(table)
        if len(scope) > 1 and not _is_near_one(chances.sum(-1)):
            with_child_slowest = chances.reshape(table.shape[-1], -1).sum(0)
            if _is_near_one(with_child_slowest) or _is_near_one(chances.sum(0)):
                raise ValueError(
                    f"the rows of table {number} do not sum to 1, but its columns do, as in pgmpy's order; "
                    f"write each table with its child last in the scope and changing fastest, {_AS_WRITTEN}"
                )


def _is_near_one(sums: np.ndarray) -> bool:
    return bool((abs(sums - 1) <= _ROUNDING).all())


def _scope(numbers: Numbers, size: int) -> np.ndarray:
    scope = numbers.whole(numbers.count("the size of a scope", 0, _MOST_IN_A_SCOPE), "a scope's variable", 0, size - 1)
    if len(set(scope.tolist())) < len(scope):
        raise numbers.error("this scope names a variable twice")
    return scope


def _table(numbers: Numbers, number: int, shape: tuple[int, ...]) -> np.ndarray:
    """The logarithms of a factor's potentials. The last variable of its scope changes fastest."""
    if (count := numbers.count("the size of a table", 1, MAX_ENTRIES)) != math.prod(shape):
        raise numbers.error(f"table {number} has {count:,} entries, but its scope needs {math.prod(shape):,}")
    potentials = numbers.take(count, f"table {number}")
    if potentials.min() < 0:
        raise numbers.error(f"table {number} has a negative entry, but must hold potentials and not their logarithms")
    with np.errstate(divide="ignore"):
        return np.log(potentials).reshape(shape)


def _read_evidence(path: str | os.PathLike[str], levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the observed variables, and their labels. Older files start with the number of cases, which is 1."""
    held = np.zeros(len(levels), bool)
    labels = np.zeros(len(levels), int)
    with open_lines(path) as lines:
        if (cases := _cases_in(lines)) > 1:
            raise lines.error(f"the file holds {cases} cases of evidence; give one at a time, in a file of its own")
        numbers = Numbers(lines)
        words = numbers.available(2 * len(levels) + 3)
        count = numbers.count("the number of observed variables", 0, len(levels))
        if count == 1 and words % 2 == 0:
            count = numbers.count("the number of observed variables", 0, len(levels))
        for _ in range(count):
            variable = numbers.count("an observed variable", 0, len(levels) - 1)
            label = numbers.count(f"the label of variable {variable}", 0, levels[variable] - 1)
            if held[variable] and labels[variable] != label:
                raise numbers.error(f"variable {variable} is observed twice, with different labels")
            held[variable] = True
            labels[variable] = label
        numbers.check_ended("the last observed variable, but only one case can be read")
    return held, labels


def _cases_in(lines: Lines) -> int:
    """How many cases an evidence file holds. Several are a count of them, and then a count and its pairs for each."""
    rows = [text.split() for text in map(lines.meaning, lines.peek()) if text]
    words = [word for row in rows for word in row]
    if not words or not all(map(str.isdecimal, words)):
        return 1
    count = int(words[0])
    starts = [1]
    while starts[-1] < len(words):
        starts.append(starts[-1] + 1 + 2 * int(words[starts[-1]]))
    fits_several = starts[-1] == len(words) and len(starts) == 1 + count
    fits_one = len(words) == 1 + 2 * count
    has_a_line_for_each = np.cumsum([len(row) for row in rows]).tolist() == starts
    return count if fits_several and (has_a_line_for_each or not fits_one) else 1


def _given(model: FactorGraph, held: np.ndarray, labels: np.ndarray) -> FactorGraph:
    """The observed variables stay, with one label allowed. They leave the other factors, which narrows the graph."""
    groups: Any = [*cut_out(model.groups, held, labels), *holding(model.levels, held, labels), ((), -model.offset)]
    try:
        return factor_graph(model.levels, groups)
    except ValueError:
        raise ValueError("the evidence has probability 0 in this network") from None
