"""Reading the file of `--start`, which is any that `--output` writes."""

import csv
import json
from pathlib import Path
from typing import Any

import numpy as np

from jaxanneal.io import Problem, read_tour
from jaxanneal.io.base import TourProblem
from jaxanneal.io.lines import open_lines


def read_start(path: Path, problem: Problem) -> np.ndarray:
    """The state in a JSON report, a table of answers or a `.tour` file."""
    with open_lines(path) as lines:
        text = "\n".join(lines.verbatim()).strip()
    try:
        if text.startswith("{"):
            return _state_in(json.loads(text), problem)
        if text.lstrip('"').startswith(("variable", "stop")):
            return _state_in(_as_report(text.splitlines()), problem)
        if not isinstance(problem, TourProblem):
            raise ValueError("it is not a report or a table from --output, and this problem is no tour")
    except (TypeError, ValueError, RecursionError, csv.Error) as error:
        raise ValueError(f"--start {path}: {error}") from None
    tour = read_tour(path)
    if len(tour) != problem.model.size:
        raise ValueError(f"--start {path} has {len(tour)} cities, but the problem has {problem.model.size}")
    return tour


def _as_report(lines: list[str]) -> dict[str, Any]:
    """A spreadsheet may have changed the separator, and the order of the rows."""
    rows = [row for row in csv.reader(lines, delimiter=max(",;\t", key=lines[0].count)) if any(map(str.strip, row))]
    if min(map(len, rows)) < 2:
        raise ValueError("a row of the table has no value; it may be truncated")
    numbers, values = np.array([row[:2] for row in rows[1:]], float).reshape(-1, 2).T
    if (np.sort(numbers) != np.arange(1, len(numbers) + 1)).any():
        raise ValueError("the first column must number the rows from 1")
    return {"solution": values[np.argsort(numbers)]}


def _state_in(report: dict[str, Any], problem: Problem) -> np.ndarray:
    if "solution" not in report:
        raise ValueError("it has no solution")
    if "names" in report and problem.labels is not None and report["names"] != [*map(str, problem.labels)]:
        raise ValueError("its variables have other names, so it answers another problem")
    return problem.state_of(report["solution"])
