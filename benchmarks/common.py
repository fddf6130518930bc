"""What the benchmarks share: the public data, a timer, and verdicts against targets."""

import csv
import os
import platform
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


def verdict(target, met):
    print(f"{'met' if met else 'MISSED'}: {target}", flush=True)
    if not met:
        _missed.append(target)


def finish():
    sys.exit(bool(_missed))
