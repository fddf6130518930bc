"""`jaxanneal solve`: from a file to a report."""

import argparse
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from jaxanneal._atomic import write_atomically
from jaxanneal.io import Problem, read_problem, read_tour, write_tour
from jaxanneal.io.base import TourProblem
from jaxanneal.solving import solver

MAX_SPINS = 2**30  # variables times replicas
_SHOWN = 100
_OBJECTIVES = {"gset": "cut", "tsplib": "length", "csv": "length"}


def solve(options: argparse.Namespace) -> dict[str, Any]:
    """Solve, print and save. Returns the report."""
    began = time.perf_counter()
    _check_outputs(options)
    if options.plot is not None:
        from jaxanneal.cli import picture  # it needs matplotlib

        picture.check_picture(options.plot)
    problem = read_problem(options.file, options.format, problem=options.problem, maximize=options.maximize)
    start = _check_tours(problem, options)
    most = MAX_SPINS // max(problem.model.size, 4096) // (16 if isinstance(problem, TourProblem) else 1)
    if (options.replicas or 0) > most:
        raise ValueError(f"--replicas {options.replicas} is over the limit of {most:,} for this file")

    left = options.time_limit and max(began + options.time_limit - time.perf_counter(), 1e-9)
    given = {name: getattr(options, name) for name in ("target", "method", "sweeps", "replicas")}
    found = solver.solve(
        options.seed,
        problem,
        time_limit=left,
        start=start,
        progress=sys.stderr.isatty(),
        cache=not options.no_cache,
        **given,
    )
    report = {
        "objective": int(found.objective) if found.objective.is_integer() else found.objective,
        "sense": problem.sense,
        "feasible": found.feasible,
        **problem.describe(found.best_state),
        "seconds": round(time.perf_counter() - began, 3),
        "stopped": found.stopped,
        "format": problem.format,
        "method": found.method,
        "seed": options.seed,
        "replicas": found.replicas,
        "runs": found.runs,
        "sweeps": found.sweeps,
    }
    try:
        print(json.dumps(report) if options.json else _describe(report), flush=True)
    finally:  # if one destination fails, the other still gets the result
        if _is_tour(options.output):
            tour = np.array(report["solution"]) - min(report["solution"])
            write_tour(options.output, tour, comment=f"Length {report['objective']}")
        elif options.output is not None:
            write_atomically(options.output, (json.dumps(report) + "\n").encode())
    if options.plot is not None:
        name = _OBJECTIVES.get(problem.format, "value")
        picture.save_picture(options.plot, problem, found, name, f"{options.file.name}: {name} {found.objective:.10g}")
    if options.target is not None and report["stopped"] != "target":
        print(f"jaxanneal: the target {options.target:.15g} was not reached", file=sys.stderr)
    return report


def _is_tour(output: Path | None) -> bool:
    return output is not None and output.suffix.lower() == ".tour"


def _check_tours(problem: Problem, options: argparse.Namespace) -> np.ndarray | None:
    """Refuse the flags for tours on other problems. Returns the tour to start from, if any."""
    if not isinstance(problem, TourProblem) and (options.start or _is_tour(options.output)):
        raise ValueError("--start and an --output that ends in .tour are for tours, which this file does not ask for")
    start = options.start and read_tour(options.start)
    if start is not None and len(start) != problem.model.size:
        raise ValueError(f"--start {options.start} has {len(start)} cities, but the problem has {problem.model.size}")
    return start


def _check_outputs(options: argparse.Namespace) -> None:
    """Fail before the work, not after it."""
    outputs = {flag: path for flag, path in {"--output": options.output, "--plot": options.plot}.items() if path}
    for flag, path in outputs.items():
        folder = path.resolve().parent
        if path.is_dir():
            raise ValueError(f"{flag} {path} is a folder; name a file")
        if not folder.is_dir() or not os.access(path if path.exists() else folder, os.W_OK):
            raise ValueError(f"{flag} {path} cannot be written: its folder is missing, or it is read-only")
        if path.exists() and path.samefile(options.file):
            raise ValueError(f"{flag} {path} is the problem file; name another")
    if len({path.resolve() for path in outputs.values()}) < len(outputs):
        raise ValueError("--output and --plot name the same file")


def _describe(report: dict[str, Any]) -> str:
    solution = " ".join(map(str, report["solution"][:_SHOWN]))
    if "names" in report:  # quoted, so that no name can pass for two or drive the terminal
        solution = ", ".join(map(repr, report["names"][:_SHOWN]))
    what = _OBJECTIVES.get(report["format"], "value")
    unit = " km" if report.get("metric") == "great-circle" else ""
    if len(report["solution"]) > _SHOWN:
        solution += f" ... (all {len(report['solution'])} with --json or --output)"
    ending = {"schedule": "", "interrupt": ", interrupted"}.get(report["stopped"], f", reached the {report['stopped']}")
    return (
        f"{what}: {report['objective']}{unit} ({report['sense']}imised)\n"
        f"{report['replicas']} replicas x {report['sweeps']} sweeps in {report['seconds']:.2f} s{ending}\n"
        f"solution: {solution}"
    )
