"""`jaxanneal solve`: from a file to a report."""

import argparse
import sys
import time
import warnings
from typing import Any

from jaxanneal.cli.outputs import check_outputs, deliver, is_tour, objective_name
from jaxanneal.cli.signals import undisturbed
from jaxanneal.cli.starts import read_start
from jaxanneal.io import read_problem
from jaxanneal.io.base import TourProblem
from jaxanneal.solving import solver
from jaxanneal.solving.solution import CompilationWarning, Solution

MAX_SPINS = 2**30  # variables times replicas
_LARGE = 20_000  # variables from which the wait before the first sweep is announced


def solve(options: argparse.Namespace) -> dict[str, Any]:
    """Solve, print and save. Returns the report."""
    began = time.perf_counter()
    check_outputs(options)
    if options.plot is not None:
        from jaxanneal.cli import picture  # it needs matplotlib

        picture.check_picture(options.plot)
    problem = read_problem(
        options.file,
        options.format,
        kind=options.kind,
        problem=options.problem,
        maximize=options.maximize,
        colours=options.colours,
        parts=options.parts,
        imbalance=options.imbalance,
        evidence=options.evidence,
    )
    if is_tour(options.output) and not isinstance(problem, TourProblem):
        raise ValueError("an --output that ends in .tour is for tours, which this file does not ask for")
    start = options.start and read_start(options.start, problem)
    most = MAX_SPINS // max(problem.model.size, 4096) // (16 if isinstance(problem, TourProblem) else 1)
    if (options.replicas or 0) > most:
        raise ValueError(f"--replicas {options.replicas} is over the limit of {most:,} for this file")

    if sys.stderr.isatty() or problem.model.size >= _LARGE:
        print(f"jaxanneal: {problem.summary}; preparing and compiling, which may take some seconds", file=sys.stderr)
    left = options.time_limit and max(began + options.time_limit - time.perf_counter(), 1e-9)
    given = {name: getattr(options, name) for name in ("target", "method", "sweeps", "replicas", "top")}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CompilationWarning)
        found = solver.solve(
            options.seed,
            problem,
            time_limit=left,
            start=start,
            progress=sys.stderr.isatty(),
            cache=False if options.no_cache else None,
            **given,
        )
    report = {
        "objective": _plain(found.objective),
        **({"precision": found.precision} if found.is_imprecise else {}),
        **_bound_and_gap(found),
        "sense": problem.sense,
        "feasible": found.feasible,
        **problem.describe(found.best_state),
        "seconds": round(time.perf_counter() - began, 3),
        "compile_seconds": round(found.compile_seconds, 3),
        "stopped": found.stopped,
        "format": problem.format,
        "kind": problem.kind,
        "read": problem.summary,
        **({"penalties": found.penalties} if found.penalties else {}),
        "method": found.method,
        "seed": options.seed,
        "replicas": found.replicas,
        "runs": found.runs,
        "sweeps": found.sweeps,
    }
    if options.top > 1:
        report["top"] = [
            {"objective": _plain(problem.objective(state)), "solution": problem.describe(state)["solution"]}
            for state in found.top_states
        ]
    with undisturbed():
        deliver(report, options)
    if options.plot is not None:
        name = objective_name(report)
        picture.save_picture(options.plot, problem, found, name, f"{options.file.name}: {name} {found.objective:.10g}")
    for warning in caught:
        print(f"jaxanneal: {warning.message}", file=sys.stderr)
    if options.target is not None and report["stopped"] != "target":
        print(f"jaxanneal: the target {options.target:.15g} was not reached", file=sys.stderr)
    return report


def _plain(objective: float) -> float:
    return int(objective) if objective % 1 == 0 else objective


def _bound_and_gap(found: Solution) -> dict[str, float]:
    """The gap is the share of the objective, or of the bound if that is larger, by which a better answer could gain."""
    if found.bound is None:
        return {}
    size = max(abs(found.objective), abs(found.bound))
    gap = {"gap": abs(found.objective - found.bound) / size if size else 0.0} if found.feasible else {}
    return {"bound": _plain(found.bound), **gap}
