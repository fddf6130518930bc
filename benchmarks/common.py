"""What the benchmarks share: the public data, a timer, and verdicts against targets."""

import csv
import json
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np

import jaxanneal as ja

_missed = []


def data(name):
    if "JAXANNEAL_DATA" not in os.environ:
        sys.exit("set JAXANNEAL_DATA to the folder of public instances; docs/performance.md gives its layout")
    return Path(os.environ["JAXANNEAL_DATA"], name)


def best_known(name, problem=1):
    with data("BEST.tsv").open() as file:
        rows = csv.DictReader(file, delimiter="\t")
        return next(float(row["best"]) for row in rows if (row["file"], int(row["problem"])) == (name, problem))


def start():
    ja.configure_cpu()
    print(f"JAX {jax.__version__}, Python {platform.python_version()}, {jax.device_count()} x {jax.default_backend()}")


def once(function):
    """The seconds that one call takes, and its result."""
    began = time.perf_counter()
    result = jax.block_until_ready(function())
    return time.perf_counter() - began, result


def timed(function, repeats=3):
    """The median seconds of a call after one that compiles, and its result."""
    result = once(function)[1]
    return float(np.median([once(function)[0] for _ in range(repeats)])), result


def solve(name, *flags, problem=1):
    """The seconds of a cold `jaxanneal solve` process, its report, and its relative gap to the best known value."""
    command = [
        sys.executable,
        "-m",
        "jaxanneal",
        "solve",
        data(name),
        "--problem",
        problem,
        "--json",
        "--no-cache",
        *flags,
    ]
    seconds, output = once(lambda: subprocess.check_output(list(map(str, command))))
    report, best = json.loads(output), best_known(name, problem)
    print(f"{name} problem {problem}: {report['objective']} of {best:.0f} in {seconds:.1f} s", flush=True)
    return seconds, report, (report["objective"] - best) / abs(best) * (1 if report["sense"] == "min" else -1)


def verdict(target, met):
    print(f"{'met' if met else 'MISSED'}: {target}", flush=True)
    if not met:
        _missed.append(target)


def finish():
    sys.exit(bool(_missed))
