"""Pseudo-Boolean problems in the OPB format: an objective and rows, whose terms may be products of literals."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxanneal._runtime.arrays import ArrayLike
from jaxanneal.families.rows.clauses import from_literals
from jaxanneal.families.rows.constraints import constrained
from jaxanneal.families.spins.ising import as_states
from jaxanneal.io.base import Problem, counted
from jaxanneal.io.formats.cnf import ExactTerms
from jaxanneal.io.lines import Lines, quote
from jaxanneal.io.triplets import LARGEST_VALUE, check_size

_WORD = re.compile(r"(?:min|max|soft)\s*:|[<>=]+|;|[^\s;<>=*]+", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d{1,40}(\.\d+)?", re.ASCII)
_LITERAL = re.compile(r"(~?)x([1-9]\d{0,9})", re.ASCII)
_COMMENT = re.compile(r"^\s*(\*|#|%|//).*")
_COUNTS = re.compile(r"#variable=\s*(\d{1,18})\s+#constraint=\s*(\d{1,18})")
Terms = list[tuple[float, tuple[int, ...]]]


@dataclasses.dataclass(frozen=True)
class PseudoBoolean(Problem):
    """The file's `variables` come first in a state. Each product in a row adds one more, which stands for it."""

    variables: int
    rows: int
    terms: ExactTerms = dataclasses.field(repr=False)
    products: tuple[tuple[int, ...], ...] = dataclasses.field(repr=False)
    kind: str = dataclasses.field(default="programme", kw_only=True)

    def objective(self, state: ArrayLike) -> float:
        return self.terms.total(as_states("state", state, self.model.size, binary=True))

    def precision(self, state: ArrayLike) -> float:
        return 0.0

    def describe(self, state: ArrayLike) -> dict[str, Any]:
        """Rows that are `violated` are given by their place in the file, from 1."""
        violated = [row + 1 if row < self.rows else "a product" for row in self.model.violated(state).tolist()]
        found = {"solution": np.asarray(state)[: self.variables].tolist(), "names": self.labels}
        return found | ({"violated": violated} if violated else {})

    @property
    def labels(self) -> list[str]:
        return [f"x{number + 1}" for number in range(self.variables)]

    def _state_of(self, solution: Any) -> np.ndarray:
        own = np.asarray(as_states("the solution", solution, self.variables, binary=True), int)
        products = [all((literal > 0) == own[abs(literal) - 1] for literal in each) for each in self.products]
        return np.r_[own, np.array(products, int)]


def read_opb(lines: Lines, maximize: bool) -> PseudoBoolean:
    header = _COUNTS.search("\n".join(lines.peek()[:20]))
    size, claimed = map(int, header.groups()) if header else (0, None)
    check_size(lines, size, claimed or 0)
    objective: Terms | None = None
    rows: list[tuple[Terms, float, float]] = []
    for words in _statements(lines):
        if words[0].lower().startswith("soft") or words[0].startswith("["):
            raise lines.error("this is the WBO format, whose soft rows are not supported")
        if not words[0].endswith(":"):
            rows.append(_row(lines, words))
        elif objective is None:
            maximize |= words[0].lower().startswith("max")
            objective = _terms(lines, words[1:])
        else:
            raise lines.error("the file has a second objective, which is not supported")
    if objective is None and not rows:
        raise lines.error("the file has no objective and no row; it is empty")
    if claimed not in (None, len(rows)):
        raise lines.error(f"the file has {counted(len(rows), 'row')} but its header says {claimed:,}; is it truncated?")

    objective = objective or []
    every_term = [*objective, *(term for terms, *_ in rows for term in terms)]
    size = max([size, *(abs(literal) for _, literals in every_term for literal in literals)])
    check_size(lines, size, len(every_term), "the file has")
    A, lower, upper, products = _linear_rows(rows, size)
    owners = np.repeat(np.arange(len(objective)), [len(literals) for _, literals in objective])
    literals = np.array([literal for _, literals in objective for literal in literals], np.int64)
    weights = np.array([weight for weight, _ in objective], object)
    signed = (-1 if maximize else 1) * weights.astype(float)
    # A product of literals is 1 exactly where the clause of their negations is false.
    polynomial = from_literals(owners, -literals, signed, np.zeros(len(weights), bool), A.shape[1])
    model = constrained(polynomial, A, lower, upper) if rows else polynomial
    summary = f"{counted(size, 'variable')}, {counted(len(objective), 'term')} and {counted(len(rows), 'row')}"
    terms = ExactTerms(owners, literals, weights)
    return PseudoBoolean(model, "max" if maximize else "min", "opb", size, len(rows), terms, products, summary=summary)


def _statements(lines: Lines) -> Iterator[list[str]]:
    words: list[str] = []
    for line in lines.verbatim():
        for word in _WORD.findall(_COMMENT.sub("", line)):
            if word != ";":
                words.append(word)
            elif words:
                yield words
                words = []
    if words:
        raise lines.error("the last row does not end with ';'; the file may be truncated")


def _row(lines: Lines, words: list[str]) -> tuple[Terms, float, float]:
    if len(words) < 2 or words[-2] not in (">=", "<=", "=") or not _NUMBER.fullmatch(words[-1]):
        raise lines.error(f"a row must end with >=, <= or = and a number, not {quote(' '.join(words[-2:]))}")
    terms = _terms(lines, words[:-2])
    bound = float(words[-1])
    if abs(bound) + sum(abs(weight) for weight, _ in terms) >= 2**53:
        raise lines.error("the numbers in this row add up to over the limit of 2^53")
    return terms, -np.inf if words[-2] == "<=" else bound, np.inf if words[-2] == ">=" else bound


def _terms(lines: Lines, words: list[str]) -> Terms:
    terms: Terms = []
    for word in words:
        if (literal := _LITERAL.fullmatch(word)) and terms:
            terms[-1] = terms[-1][0], (*terms[-1][1], int(literal[2]) * (-1 if literal[1] else 1))
        elif _NUMBER.fullmatch(word) and abs(float(word)) <= LARGEST_VALUE:
            terms.append((float(word) if "." in word else int(word), ()))
        else:
            raise lines.error(f"expected a weight and then literals such as x1 or ~x2, found {quote(word)}")
    return terms


def _linear_rows(rows: list[tuple[Terms, float, float]], size: int) -> tuple[Any, np.ndarray, np.ndarray, tuple]:
    """The file's rows, and after them those that tie a new variable to each product in them; and those products."""
    from scipy.sparse import csr_array  # slow to import

    products: dict[tuple[int, ...], int] = {}

    def one_literal(literals: tuple[int, ...]) -> tuple[int, ...]:
        literals = tuple(sorted(set(literals)))
        return literals if len(literals) < 2 else (products.setdefault(literals, size + len(products) + 1),)

    rows = [([(weight, one_literal(literals)) for weight, literals in terms], *bounds) for terms, *bounds in rows]  # type: ignore[misc]
    for literals, product in products.items():
        rows += [([(1, (product,)), (-1, (literal,))], -np.inf, 0) for literal in literals]
        rows.append(([(-1, (product,)), *((1, (literal,)) for literal in literals)], -np.inf, len(literals) - 1))
    entries = []
    constants = np.zeros(len(rows))
    for row, (terms, *_) in enumerate(rows):
        for weight, literals in terms:
            constants[row] += weight * all(literal < 0 for literal in literals)
            entries += [(row, abs(literal) - 1, weight if literal > 0 else -weight) for literal in literals]
    *places, values = np.array(entries, float).reshape(-1, 3).T
    lower, upper = np.reshape([bounds for _, *bounds in rows], (-1, 2)).T - constants
    return csr_array((values, np.array(places, int)), (len(rows), size + len(products))), lower, upper, tuple(products)
