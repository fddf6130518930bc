"""From a file of any format to a model."""

import os

from jaxanneal._arrays import as_count, check_choice
from jaxanneal.io.base import Problem
from jaxanneal.io.binary import read_binary
from jaxanneal.io.lines import open_lines
from jaxanneal.io.tables import read_table
from jaxanneal.io.tsplib import is_tsplib, read_tsplib
from jaxanneal.models import Model

FORMATS = ("gset", "sparse", "bqp", "qubo", "tsplib", "csv")
_SUFFIXES = {".tsp": "tsplib", ".atsp": "tsplib", ".tour": "tsplib", ".csv": "csv", ".tsv": "csv"}


def read(path: str | os.PathLike[str], format: str | None = None, *, problem: int = 1, maximize: bool = False) -> Model:
    """The model in a file, whose lowest energy is the file's best solution. See `read_problem`."""
    return read_problem(path, format, problem=problem, maximize=maximize).model


def read_problem(
    path: str | os.PathLike[str], format: str | None = None, *, problem: int = 1, maximize: bool = False
) -> Problem:
    """Read a file, which may be gzipped.

    Args:
        format: "gset", "sparse", "bqp", "qubo", "tsplib" or "csv". By default the header and the file's name decide.
        problem: which of the problems in a "bqp" file, from 1.
        maximize: maximise a "sparse" or "qubo" file. "gset" and "bqp" always are, and tours never.

    Raises:
        FormatError: naming the file, the line and the cause.
    """
    if format is not None:
        check_choice("format", format, FORMATS)
    problem = as_count("problem", problem)
    with open_lines(path) as lines:
        format = format or _SUFFIXES.get(lines.suffix)
        if format == "csv":
            found = read_table(lines)
        else:
            first_line = lines.expect("its header")
            if format != "tsplib" and (format or not is_tsplib(first_line)):
                return read_binary(lines, first_line, format, problem, maximize)
            found = read_tsplib(lines, first_line)
    if problem > 1:
        raise ValueError(f"there is no problem {problem}: {path} holds 1")
    if maximize:
        raise ValueError("a tour is always minimised; leave maximize out")
    return found
