"""What our own calls cost: the first call, `vmap`, large problems, reading, and two processes."""

import re
import tempfile
import time
from pathlib import Path

import numpy as np

from tables.timing import answers, in_new_process, our_library, seconds, times


def small_call(name):
    our_library()
    import cases
    import jax

    return lambda _: bool(jax.block_until_ready(cases.FIRST_CALLS[name]()) is not None)


def only_jax():
    import jax.numpy as jnp

    return lambda _: float(jnp.ones(3).sum())


def first_calls():
    import cases

    yield ["Call", "First, s", "Warm, s"]
    yield ["One JAX operation, for comparison", *times(answers(only_jax))]
    for name in cases.FIRST_CALLS:
        yield [name, *times(answers(small_call, name))]


def mapped_ratios():
    our_library()
    import batching

    def row(driver, name, mapped):
        found = batching.ratios(driver, name, mapped)[0]
        return [driver, f"{name}, {mapped}", *(f"{found[min(runs, max(found))]:.1f}" for runs in batching.RUNS)]

    return [row(*case) for case in batching.cases(batching.DRIVERS, ("G22", "Potts"), batching.TARGETS)]


def under_vmap():
    from batching import REPLICAS, RUNS

    yield ["Driver", "Mapped", *(f"{runs} x {REPLICAS // runs}" for runs in RUNS)]
    yield from in_new_process(mapped_ratios)


def large_run(make, arguments, replicas, sweeps):
    """The seconds to build the model and make one sweep, the ns of an update after that, and the peak in GB."""
    ja = our_library()
    import cases
    from common import once

    began = time.perf_counter()
    model = getattr(cases, make)(*arguments)
    once(lambda: ja.anneal(0, model, sweeps=1, replicas=replicas).energies)
    set_up = time.perf_counter() - began
    taken = once(lambda: ja.anneal(1, model, sweeps=sweeps, replicas=replicas).energies)[0]
    # getrusage would count the parent's memory too.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9
    return set_up, 1e9 * taken / (sweeps * replicas * model.size), peak


def large_problems():
    problems = {
        "Spin glass, 100 x 100": ("glass", [100], 64, 2000),
        "Spin glass, 1,000 x 1,000": ("glass", [1000], 64, 100),
        "Image of 8 labels, 1,000 x 1,000": ("image", [1000, 8], 8, 20),
    }
    yield ["Problem", "Replicas", "Sweeps", "Set-up, s", "ns an update", "Peak memory, GB"]
    for name, arguments in problems.items():
        yield [name, *arguments[2:], *map(seconds, in_new_process(large_run, *arguments))]


def reading_files():
    from support.reading import measure

    yield ["A million edges as", "`io.read`, s", "`numpy.loadtxt`, s"]
    forms = {"Gset": "gset", "CSV": "edges.csv", "DIMACS": "dimacs", "named nodes": "named.txt"}
    with tempfile.TemporaryDirectory() as folder:
        for name, file in forms.items():
            yield [name, *map(seconds, measure(Path(folder, file), 10**6, memory=False))]


def two_processes():
    from support.hosts import job

    alone, together = job(1), job(2)
    yield ["Driver", "Efficiency", "Bytes exchanged for each sweep"]
    for name, (taken, exchanged) in together.items():
        yield [name, f"{alone[name][0] / taken:.0%}", f"{np.round(exchanged):,.0f}"]


TABLES = first_calls, under_vmap, large_problems, reading_files, two_processes
