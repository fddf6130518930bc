"""`jaxanneal solve`: from a file to a report."""

import argparse
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from jaxanneal.cli.search import Search
from jaxanneal.devices import configure_cpu
from jaxanneal.io import read_problem
from jaxanneal.io.atomic import write_atomically

MAX_SPINS = 2**30  # variables times replicas
_REPLICAS, _DEFAULT_SPINS = 256, 2**26
_SHOWN = 100


def solve(options: argparse.Namespace) -> dict[str, Any]:
    """Solve, print and save. Returns the report."""
    began = time.perf_counter()
    if options.output is not None:
        _check_output(options.output, options.file)
    problem = read_problem(options.file, options.format, problem=options.problem, maximize=options.maximize)
    size = problem.model.num_sites
    replicas = options.replicas or int(np.clip(_DEFAULT_SPINS // max(size, 1) // 16 * 16, 16, _REPLICAS))
    if max(size, 4096) * replicas > MAX_SPINS:
        raise ValueError(f"--replicas {replicas} is over the limit of {MAX_SPINS // max(size, 4096):,} for this file")

    configure_cpu()
    search = Search(problem, options.time_limit and began + options.time_limit, options.target)
    search.run(options.method, options.seed, options.sweeps, replicas)
    report = {
        "objective": int(search.objective) if search.objective.is_integer() else search.objective,
        "sense": problem.sense,
        "solution": np.asarray(search.state).tolist(),
        "seconds": round(time.perf_counter() - began, 3),
        "stopped": search.reason() or "schedule",
        "format": problem.format,
        "method": options.method,
        "seed": options.seed,
        "replicas": replicas,
        "runs": search.runs,
        "sweeps": search.sweeps,
    }
    try:
        print(json.dumps(report) if options.json else _describe(report), flush=True)
    finally:  # if one destination fails, the other still gets the result
        if options.output is not None:
            write_atomically(options.output, (json.dumps(report) + "\n").encode())
    if options.target is not None and report["stopped"] != "target":
        print(f"jaxanneal: the target {options.target:.15g} was not reached", file=sys.stderr)
    return report


def _check_output(output: Path, source: Path) -> None:
    """Fail before the work, not after it."""
    folder = output.resolve().parent
    if output.is_dir():
        raise ValueError(f"--output {output} is a folder; name a file")
    if not folder.is_dir() or not os.access(output if output.exists() else folder, os.W_OK):
        raise ValueError(f"--output {output} cannot be written: its folder is missing, or it is read-only")
    if output.exists() and output.samefile(source):
        raise ValueError(f"--output {output} is the problem file; name another")


def _describe(report: dict[str, Any]) -> str:
    solution = " ".join(map(str, report["solution"][:_SHOWN]))
    if len(report["solution"]) > _SHOWN:
        solution += f" ... (all {len(report['solution'])} with --json or --output)"
    ending = {"schedule": "", "interrupt": ", interrupted"}.get(report["stopped"], f", reached the {report['stopped']}")
    return (
        f"{'cut' if report['format'] == 'gset' else 'value'}: {report['objective']} ({report['sense']}imised)\n"
        f"{report['replicas']} replicas x {report['sweeps']} sweeps in {report['seconds']:.2f} s{ending}\n"
        f"solution: {solution}"
    )
