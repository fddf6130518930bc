"""Where an answer goes: the terminal, and `--output`."""

import argparse
import csv
import io
import json
import math
import os
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from jaxanneal.io import write_tour
from jaxanneal.io.problems import holds_a_problem
from jaxanneal.io.writing import is_read_only, is_stream, write_atomically

Report = dict[str, Any]
OBJECTIVES = {"maxcut": "cut", "tsp": "length", "qubo": "value", "ising": "energy", "colouring": "colours"}
OBJECTIVES |= {"clauses": "false weight", "programme": "objective", "qap": "cost", "partition": "cut"}
OBJECTIVES |= {"independent-set": "weight", "clique": "weight", "network": "energy"}
_SHOWN = 100
_FORMULA = re.compile(r"(?!-\d+$)[-=+@\t\r]")  # a spreadsheet would run a cell that starts so


def objective_name(report: Report) -> str:
    return "conflicts" if "colours" in report else OBJECTIVES[report["kind"]]


def is_tour(output: Path | None) -> bool:
    return output is not None and output.suffix.lower() == ".tour"


def check_outputs(options: argparse.Namespace) -> None:
    """Fail before the work, not after it."""
    outputs = {flag: path for flag, path in {"--output": options.output, "--plot": options.plot}.items() if path}
    for flag, path in outputs.items():
        if path.is_dir():
            raise ValueError(f"{flag} {path} is a folder; name a file")
        folder = path.resolve().parent
        has_room = is_stream(path) or (folder.is_dir() and os.access(folder, os.W_OK))
        if not has_room or is_read_only(path):
            raise ValueError(
                f"{flag} {path} cannot be written: its folder is missing, or it or its folder is read-only"
            )
        if path.is_file() and path.samefile(options.file):
            raise ValueError(f"{flag} {path} is the problem file; name another")
        if path.is_file() and options.evidence and path.samefile(options.evidence):
            raise ValueError(f"{flag} {path} is the evidence file; name another")
        if path.is_file() and options.start and path.samefile(options.start) and not _may_replace_start(flag, path):
            raise ValueError(f"{flag} {path} is the tour to start from; name another")
        if path.is_file() and not is_stream(path) and not _is_an_answer(path) and holds_a_problem(path):
            raise ValueError(f"{flag} {path} holds a problem, which would be lost; name another, or delete it first")
    if len({path.resolve() for path in outputs.values()}) < len(outputs):
        raise ValueError("--output and --plot name the same file")


def _may_replace_start(flag: str, path: Path) -> bool:
    return flag == "--output" and (is_tour(path) or _is_an_answer(path))


def _is_an_answer(path: Path) -> bool:
    """Whether the command wrote this file as a report or a table. A table of answers could also be read as edges."""
    with path.open("rb") as file:
        return file.read(20).startswith((b'{"objective"', b'"variable","value"', b'"stop","city"'))


def deliver(report: Report, options: argparse.Namespace) -> None:
    """Print and save. If one fails, the other gets the whole answer."""
    try:
        _print(_as_json(report) if options.json else _describe(report))
    finally:
        try:
            if options.output is not None:
                _save(options.output, report)
        except OSError:
            if not options.json and len(report["solution"]) > _SHOWN:
                _print(_as_json(report))
            raise


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def _save(path: Path, report: Report) -> None:
    if is_tour(path):
        write_tour(
            path, np.array(report["solution"]) - min(report["solution"]), comment=f"Length {report['objective']}"
        )
    else:
        write_atomically(path, (_as_csv(report) if path.suffix.lower() == ".csv" else _as_json(report) + "\n").encode())


def _as_json(report: Report) -> str:
    return json.dumps(report if math.isfinite(report["objective"]) else report | {"objective": None})


def _as_csv(report: Report) -> str:
    """A row for each variable, or for each stop of a tour."""
    order, value = ("stop", "city") if report["kind"] == "tsp" else ("variable", "value")
    columns = {order: range(1, len(report["solution"]) + 1), value: report["solution"]}
    for rank, answer in enumerate(report.get("top", [])[1:], 2):
        columns[f"{value} {rank}"] = answer["solution"]
    if "names" in report:
        columns["name"] = ["'" * bool(_FORMULA.match(name)) + name for name in report["names"]]
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return text.getvalue()


def _describe(report: Report) -> str:
    solution = " ".join(map(str, report["solution"][:_SHOWN]))
    if "names" in report:  # quoted, so that no name can pass for two or drive the terminal
        pairs = zip(report["names"][:_SHOWN], report["solution"], strict=False)
        solution = ", ".join(repr(name) + f": {value}" * (report["kind"] != "tsp") for name, value in pairs)
    unit = " km" if report.get("metric") == "great-circle" else ""
    if "precision" in report:
        unit = f" +- {report['precision']:.1g}{unit}"
    if len(report["solution"]) > _SHOWN:
        solution += f" ... (all {len(report['solution'])} with --json or --output)"
    ending = {"schedule": "", "interrupt": ", interrupted"}.get(report["stopped"], f", reached the {report['stopped']}")
    effort = f"{report['replicas']} replicas x {report['sweeps']} sweeps"
    effort = {"enumeration": "tried every state", "elimination": "eliminated every variable"}.get(
        report["method"], effort
    )
    compiling = f" ({report['compile_seconds']:.2f} s of it compiling)" * (report["compile_seconds"] >= 0.005)
    return (
        f"{objective_name(report)}: {report['objective']}{unit} ({report['sense']}imised)"
        f"{'' if report['feasible'] else ', NOT FEASIBLE'}\n"
        f"{_gap(report)}"
        f"{effort} in {report['seconds']:.2f} s{compiling}{ending}\n"
        f"solution: {solution}\n"
        f"{_runners_up(report.get('top', []))}"
        f"{_violations(report.get('violated', []))}"
        f"read: {report['read']}"
        f"{_penalties(report)}"
    )


def _penalties(report: Report) -> str:
    return f"\npenalties: {report['penalties']}" if "penalties" in report else ""


def _gap(report: Report) -> str:
    """Nothing is said of a proved optimum, whose bound is its objective."""
    if "bound" not in report or report["stopped"] == "optimum":
        return ""
    gap = f", a gap of {report['gap']:.2%}" if "gap" in report else ""
    return f"bound: {report['bound']:.10g}{gap}\n"


def _runners_up(answers: list[Report]) -> str:
    lines = []
    for rank, answer in enumerate(answers[1:_SHOWN], 2):
        more = " ..." * (len(answer["solution"]) > _SHOWN)
        lines.append(
            f"answer {rank} ({answer['objective']}): {' '.join(map(str, answer['solution'][:_SHOWN]))}{more}\n"
        )
    return "".join(lines) + f"... (all {len(answers)} with --json or --output)\n" * (len(answers) > _SHOWN)


def _violations(rows: list[object]) -> str:
    more = f" ... (all {len(rows)} with --json)" * (len(rows) > _SHOWN)
    return f"violated: {', '.join(map(repr, rows[:_SHOWN]))}{more}\n" * bool(rows)
