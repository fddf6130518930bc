"""DIMACS clauses: `.cnf`, and `.wcnf` with a header or with `h` for hard."""

import dataclasses
import itertools
import math
import re
from typing import Any, NamedTuple

import numpy as np

from jaxanneal._runtime.arrays import ArrayLike
from jaxanneal.families.rows.clauses import from_literals
from jaxanneal.io.base import Problem, counted
from jaxanneal.io.formats.dimacs_graphs import DIMACS_COMMENT
from jaxanneal.io.lines import Lines, quote
from jaxanneal.io.triplets import LARGEST_VALUE, MAX_VARIABLES, check_size, parse_counts

_NUMBERS = re.compile(r"[-+.\deEh\s]*", re.ASCII)
_SATLIB_END = re.compile(r"^\s*%\s*\n\s*0\s*\Z", re.MULTILINE)


class ExactTerms(NamedTuple):
    """Each of `literals` is a factor of the term that `owners` names: k for x[k - 1], and -k for 1 - x[k - 1].

    `weights` holds Python's own numbers, one for each term.
    """

    owners: np.ndarray
    literals: np.ndarray
    weights: np.ndarray

    def total(self, state: ArrayLike) -> float:
        """The weight of the terms that are 1. It is an int if it is whole and too large for a float."""
        zeros = np.asarray(state)[abs(self.literals) - 1] != (self.literals > 0)
        weights = self.weights[np.bincount(self.owners, zeros, len(self.weights)) == 0].tolist()
        if not all(weight % 1 == 0 for weight in weights):
            return math.fsum(weights)
        total = sum(map(int, weights))
        return total if abs(total) > 2**53 else float(total)


@dataclasses.dataclass(frozen=True)
class ClauseProblem(Problem):
    """`exact` holds the soft clauses if their weights add up to more than float64 can count."""

    exact: ExactTerms | None = dataclasses.field(default=None, repr=False)
    kind: str = dataclasses.field(default="clauses", kw_only=True)

    def objective(self, state: ArrayLike) -> float:
        energy = self.model.host_energy(state)
        return energy if self.exact is None else self.exact.total(state)

    def precision(self, state: ArrayLike) -> float:
        return super().precision(state) if self.exact is None else 0.0

    def describe(self, state: ArrayLike) -> dict[str, Any]:
        """Any hard clauses that are false are `violated`, by their place in the file from 1."""
        violated = (self.model.violated(state) + 1).tolist()
        return super().describe(state) | ({"violated": violated} if violated else {})


def read_clauses(lines: Lines, format: str) -> ClauseProblem:
    lines.comment = DIMACS_COMMENT
    opening = lines.expect("its first clause")
    size = None
    count = None
    top = np.inf
    if opening[0] in "pP":
        format, size, count, top = _header(lines, opening)
    values, numbers, long = _read_numbers(lines, [opening] * (size is None), top if format == "wcnf" else None)

    ends = values == 0
    if format == "wcnf":  # a 0 that follows the end of a clause is the next one's weight
        since = np.arange(len(ends)) - np.maximum.accumulate(np.where(ends, -2, np.arange(len(ends))))
        ends &= since % 2 == 1
    if len(ends) and not ends[-1]:
        has_a_literal = format == "cnf" or (len(ends) > 1 and not ends[-2])
        if count != ends.sum() + 1 or not has_a_literal:
            raise lines.error("the last clause does not end with 0; the file may be truncated", numbers[-1])
        values = np.append(values, 0)
        numbers = np.append(numbers, numbers[-1])
        ends = np.append(ends, True)
    if count is not None and ends.sum() != count:
        cause = "; it is truncated" * bool(ends.sum() < count)
        raise lines.error(f"the file has {counted(ends.sum(), 'clause')} but its header says {count:,}{cause}")
    is_weight = np.roll(ends, 1) & (format == "wcnf")
    weights = values[is_weight] if format == "wcnf" else np.ones(ends.sum())
    _refuse(lines, is_weight & (values < 0), numbers, "a weight must be from 0 up, and this one is negative")
    too_large = (values > LARGEST_VALUE) & (values < np.inf)
    _refuse(lines, is_weight & too_large, numbers, f"a weight must be from 0 to {LARGEST_VALUE:g}")
    is_literal = ~ends & ~is_weight
    _refuse(
        lines,
        is_literal & ~(np.isfinite(values) & (values == np.rint(values))),
        numbers,
        "a literal must be a whole number; a 0 may be missing before it",
    )
    most, source = (MAX_VARIABLES, "the limit") if size is None else (size, "the number in the header")
    _refuse(lines, is_literal & (abs(values) > most), numbers, f"a literal names a variable past {most:,}, {source}")

    literals = values[is_literal].astype(np.int64)
    hard = weights == np.inf
    size = int(abs(literals).max(initial=0)) if size is None else size
    owners = np.cumsum(ends)[is_literal]
    model = from_literals(owners, literals, weights, hard, size)
    exact = None
    if weights[~hard].sum() >= 2.0**53:
        whole = [long.get(place, values[place]) for place in np.flatnonzero(is_weight).tolist()]
        exact = ExactTerms(owners, -literals, np.where(hard, 0, np.array(whole, object)))
    summary = f"{counted(len(weights), 'clause')} ({hard.sum():,} hard) on {counted(size, 'variable')}"
    return ClauseProblem(model, "min", format, exact, summary=summary)


def _header(lines: Lines, line: str) -> tuple[str, int, int, float]:
    _, format, *words = [*line.lower().split(), ""][: max(len(line.split()), 2)]
    if format not in ("cnf", "wcnf"):
        raise lines.error(f"expected 'p cnf' or 'p wcnf', found {quote(line)}")
    has_top = format == "wcnf" and len(words) == 3
    size, count = parse_counts(lines, words[:2] if has_top else words, "variables clauses")
    check_size(lines, size, count)
    return format, size, count, _exactly(lines, words[2], lines.number) if has_top else np.inf


def _read_numbers(lines: Lines, first: list[str], top: float | None) -> tuple[np.ndarray, np.ndarray, dict[int, float]]:
    """Every number in the rest of the file, the line of each, and by their places those that float64 may have rounded.

    If there is a `top`, a hard clause gets the weight inf. That is one that starts with `h`, or with `top` or more.
    """
    values = [np.zeros(0)]
    numbers = [np.zeros(0, int)]
    texts = first
    places = np.full(len(first), lines.number)
    long = {}
    tail = ""
    total = 0
    while True:
        words = [text.split() for text in texts]
        flat = list(itertools.chain(*words))
        at = np.repeat(places, [*map(len, words)])
        values.append(_as_floats(lines, flat, at, top, values[-1][-1:]))
        numbers.append(at)
        for place in np.flatnonzero((values[-1] >= 2.0**53) & (values[-1] < np.inf)).tolist():
            long[total + place] = _exactly(lines, flat[place], at[place])
        check_size(lines, 0, total := total + len(flat), "the file has")
        if not (block := lines.take()):
            break
        tail = (tail + "\n" + "\n".join(block[-20:]))[-200:]
        texts, places = lines.meant_in(block)
    kept = slice(-1 if _SATLIB_END.search(tail) else None)
    return np.concatenate(values)[kept], np.concatenate(numbers)[kept], long


def _as_floats(lines: Lines, words: list[str], at: np.ndarray, top: float | None, before: np.ndarray) -> np.ndarray:
    try:
        if not _NUMBERS.fullmatch(" ".join(words)):
            raise ValueError
        values = np.array(words if top is None else ["inf" if word == "h" else word for word in words], float)
        if np.isinf(values).sum() != words.count("h"):
            raise ValueError
    except ValueError:
        for word, number in zip(words, at, strict=True):
            if word != "h" or top is None:
                _exactly(lines, word, number)
        raise
    if top is not None:
        opens = np.r_[before.sum(), values[:-1]][: len(values)] == 0
        # These are compared as Python integers, because float64 cannot tell 2^63 - 1 from 2^63.
        for place in np.flatnonzero(opens & (values >= top) & (values < np.inf)):
            values[place] = np.inf if _exactly(lines, words[place], at[place]) >= top else values[place]
    return values


def _exactly(lines: Lines, word: str, number: int) -> float:
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", word, re.ASCII) or len(word) > 40:
        cure = "; hard clauses need a wcnf file" * (word == "h")
        raise lines.error(f"expected a number, found {quote(word)}{cure}", number)
    return int(word) if word.isdigit() else float(word)


def _refuse(lines: Lines, faulty: np.ndarray, numbers: np.ndarray, cause: str) -> None:
    if faulty.any():
        raise lines.error(cause, numbers[faulty.argmax()])
