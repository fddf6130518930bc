"""Max-cut and QUBO files."""

import dataclasses

import numpy as np

from jaxanneal._arrays import ArrayLike
from jaxanneal.io.base import Problem
from jaxanneal.io.lines import Lines, quote
from jaxanneal.io.triplets import Triplets, parse_counts, read_triplets
from jaxanneal.models.encodings import maxcut, qubo
from jaxanneal.models.ising import Ising, as_states

_SUFFIXES = {".sparse": "sparse", ".gset": "gset", ".mc": "gset", ".rud": "gset"}


@dataclasses.dataclass(frozen=True)
class BinaryProblem(Problem):
    model: Ising
    _entries: Triplets = dataclasses.field(repr=False)

    def objective(self, state: ArrayLike) -> float:
        values = np.asarray(as_states("state", state, self.model.num_sites, self.model.binary))
        left, right = values[self._entries.graph.edges.T]
        return float(self._entries.values @ (left * right if self.model.binary else left != right))


def read_binary(lines: Lines, first_line: str, format: str | None, problem: int, maximize: bool) -> Problem:
    header = first_line.split()
    stated = format or _detect(lines, header)
    format = stated or "gset"
    count = parse_counts(lines, header, "problems")[0] if format == "bqp" else 1
    if problem > count:
        raise lines.error(f"there is no problem {problem}: the file holds {count}")
    for index in range(1, count + 1):
        if format == "bqp":
            header = lines.expect(f"problem {index} of {count}").split()
        block = _read_qbsolv(lines, header) if format == "qubo" else _read_block(lines, header)
        if index == problem:
            entries = block
    for extra in lines:
        raise lines.error(f"found {quote(extra)} after the last entry that the header counts; correct the header")
    if stated is None and entries.diagonal_line:
        raise lines.error(
            "this diagonal entry could be a loop in a graph or a linear term of a QUBO; "
            "give the format: gset for max-cut, or sparse for a Biq Mac QUBO",
            entries.diagonal_line,
        )
    return _build(entries, format, maximize)


def _detect(lines: Lines, header: list[str]) -> str | None:
    """The format, or None for a header `n m` under a name that does not tell "gset" from "sparse"."""
    if header[0].lower() == "p":
        return "qubo"
    if len(header) == 1 and header[0].isdigit():
        return "bqp"
    return _SUFFIXES.get(lines.suffix)


def _read_block(lines: Lines, header: list[str]) -> Triplets:
    variables, entries = parse_counts(lines, header, "variables entries")
    return read_triplets(lines, variables, entries, first=1)


def _read_qbsolv(lines: Lines, header: list[str]) -> Triplets:
    if [word.lower() for word in header[:2]] != ["p", "qubo"] or len(header) != 6:
        raise lines.error(f"expected 'p qubo 0 variables diagonals couplers', found {quote(' '.join(header))}")
    variables, diagonals, couplers = parse_counts(lines, header[3:], "variables diagonals couplers")
    return read_triplets(lines, variables, diagonals + couplers, first=0)


def _build(entries: Triplets, format: str, maximize: bool) -> Problem:
    graph = entries.graph
    if format == "gset":
        return BinaryProblem(maxcut(entries.values, graph=graph), "max", format, entries)
    if format != "qubo":  # these store half of a symmetric matrix
        entries = entries._replace(values=entries.values * np.where(graph.edges[:, 0] == graph.edges[:, 1], 1, 2))
    if maximize or format == "bqp":
        return BinaryProblem(qubo(-entries.values, graph=graph), "max", format, entries)
    return BinaryProblem(qubo(entries.values, graph=graph), "min", format, entries)
