"""Reading the file of `--start`, which is any that `--output` writes."""

import csv
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from jaxanneal.io import Problem, read_tour
from jaxanneal.io.base import TourProblem
from jaxanneal.io.lines import open_lines

_HEADER = re.compile(r"(.*[,;\t])?\W*(variable|stop)\W*?([,;\t]|$)", re.IGNORECASE | re.MULTILINE)


def read_start(path: Path, problem: Problem) -> np.ndarray:
    """The state in a JSON report, a table of answers or a `.tour` file."""
    with open_lines(path) as lines:
        text = "\n".join(lines.verbatim()).strip()
    try:
        if text.startswith("{"):
            return _state_in(json.loads(text), problem)
        if _HEADER.match(text):
            return _state_in(_as_report(text.splitlines()), problem)
        if not isinstance(problem, TourProblem):
            raise ValueError("it does not begin as a report or a table from --output does, and this problem is no tour")
    except (TypeError, ValueError, RecursionError, csv.Error) as error:
        raise ValueError(f"--start {path}: {error}") from None
    tour = read_tour(path)
    if len(tour) != problem.model.size:
        raise ValueError(f"--start {path} has {len(tour)} cities, but the problem has {problem.model.size}")
    return tour


def _as_report(lines: list[str]) -> dict[str, Any]:
    """A spreadsheet may have changed the separator, and the order of the rows and of the columns."""
    reader = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count))
    header, *rows = ([cell.strip().lower() for cell in row] for row in reader if any(map(str.strip, row)))
    wanted = ("stop", "city") if "stop" in header else ("variable", "value")
    if not set(wanted) <= set(header):
        raise ValueError(f"the table needs the columns {' and '.join(wanted)}")
    columns = [*map(header.index, wanted)]
    if any(len(row) <= max(columns) for row in rows):
        raise ValueError("a row of the table has no value; it may be truncated")
    numbers, values = np.array([[row[column] for row in rows] for column in columns], float)
    if (np.sort(numbers) != np.arange(1, len(numbers) + 1)).any():
        raise ValueError(f"the column {wanted[0]} must number the rows from 1")
    return {"solution": values[np.argsort(numbers)]}


def _state_in(report: dict[str, Any], problem: Problem) -> np.ndarray:
    if "solution" not in report:
        raise ValueError("it has no solution")
    if "names" in report and problem.labels is not None and report["names"] != [*map(str, problem.labels)]:
        raise ValueError("its variables have other names, so it answers another problem")
    return problem.state_of(report["solution"])
