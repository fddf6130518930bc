"""Max-cut and QUBO files as models."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from jaxanneal._arrays import as_count, check_choice
from jaxanneal.io.lines import Lines, open_lines, quote
from jaxanneal.io.triplets import Triplets, parse_counts, read_triplets
from jaxanneal.models.encodings import maxcut, qubo
from jaxanneal.models.ising import Ising, as_states

FORMATS = ("gset", "sparse", "bqp", "qubo")
_SUFFIXES = {".sparse": "sparse", ".gset": "gset", ".mc": "gset", ".rud": "gset"}


@dataclasses.dataclass(frozen=True)
class Problem:
    """A file's problem.

    Attributes:
        model: its energy is the file's objective where `sense` is "min", and minus that where it is "max".
        sense: "min" or "max".
        format: the format that the file was read as.
    """

    model: Ising
    sense: str
    format: str
    _entries: Triplets = dataclasses.field(repr=False)

    def objective(self, state: Any) -> float:
        """The cut or the QUBO value of one state, summed in float64 from the file's own entries."""
        values = np.asarray(as_states("state", state, self.model.num_sites, self.model.binary))
        left, right = values[self._entries.graph.edges.T]
        return float(self._entries.values @ (left * right if self.model.binary else left != right))


def read(path: str | os.PathLike[str], format: str | None = None, *, problem: int = 1, maximize: bool = False) -> Ising:
    """The model in a file, whose lowest energy is the file's best solution. See `read_problem`."""
    return read_problem(path, format, problem=problem, maximize=maximize).model


def read_problem(
    path: str | os.PathLike[str], format: str | None = None, *, problem: int = 1, maximize: bool = False
) -> Problem:
    """Read a file, which may be gzipped.

    Args:
        format: "gset", "sparse", "bqp" or "qubo". By default the header and the file's name decide.
        problem: which of the problems in a "bqp" file, from 1.
        maximize: maximise a "sparse" or "qubo" file. The other two are always maximised.

    Raises:
        FormatError: naming the file, the line and the cause.
    """
    if format is not None:
        check_choice("format", format, FORMATS)
    problem = as_count("problem", problem)
    with open_lines(path) as lines:
        header = lines.expect("its header").split()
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
    return _SUFFIXES.get(Path(lines.name.lower().removesuffix(".gz").removesuffix(".txt")).suffix)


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
        return Problem(maxcut(entries.values, graph=graph), "max", format, entries)
    if format != "qubo":  # these store half of a symmetric matrix
        entries = entries._replace(values=entries.values * np.where(graph.edges[:, 0] == graph.edges[:, 1], 1, 2))
    if maximize or format == "bqp":
        return Problem(qubo(-entries.values, graph=graph), "max", format, entries)
    return Problem(qubo(entries.values, graph=graph), "min", format, entries)
