"""Times a solver in a new process: its first answer, counted from the start of that process, and then warm ones.

A solver is a function `build(*arguments)` that imports what it needs, builds its model, and returns `answer(seed)`.
"""

import itertools
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np

CORES = len(os.sched_getaffinity(0))
LIMIT = 10  # seconds for a search
LONG_CALL = 5  # seconds; a solver that compiles nothing does not repeat so long a call


class Answer(NamedTuple):
    seconds: float
    value: Any


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def answers(build, *arguments, seed=0, repeats=1, compiles=True):
    """The first answer, and then `repeats` warm ones."""
    return in_new_process(_answers, time.perf_counter(), build, arguments, seed, repeats, compiles)


def _answers(launched, build, arguments, seed, repeats, compiles):
    answer = build(*arguments)

    def timed(turn):
        began = time.perf_counter()
        value = answer(100 * seed + turn)
        return Answer(time.perf_counter() - began, value)

    call = timed(0)
    first = Answer(time.perf_counter() - launched, call.value)
    if not compiles and call.seconds > LONG_CALL:
        return [first, call]
    return [first, *map(timed, range(1, repeats + 1))]


def our_library():
    import jaxanneal as ja

    ja.configure_cpu()
    return ja


def our_search(load, target, limit=LIMIT):
    """`solve` on the model that `load()` gives. Its answer is an energy, which is inf if the state is infeasible."""
    ja = our_library()
    model = load()

    def answer(seed):
        found = ja.solve(seed, model, target=target, time_limit=limit)
        return found.best_energy if found.feasible else np.inf

    return answer


def read(name, **options):
    from common import data

    import jaxanneal as ja

    return ja.io.read(data(name), **options)


_attempts = []  # forked workers inherit this, so an attempt need not be picklable


def _attempt(seed, deadline):
    return _attempts[-1](seed, deadline)


def restarts(attempt, target, seconds=LIMIT, value=float):
    """A solver that calls `attempt(seed, deadline)` on every core, until the time is up or one reaches the target.

    Its answer is the result of the lowest `value`.
    """
    _attempts.append(attempt)
    pool = multiprocessing.get_context("fork").Pool(CORES)

    def answer(seed):
        deadline = time.perf_counter() + seconds
        results = []
        for first in itertools.count(10**6 * seed, CORES):
            results += pool.starmap(_attempt, [(first + core, deadline) for core in range(CORES)])
            results = [min(results, key=value)]
            if value(results[0]) <= target or time.perf_counter() > deadline:
                return results[0]

    return answer


def seconds(number):
    """Two digits, or all those before the point."""
    return np.format_float_positional(number, max(2, len(f"{number:.0f}")), fractional=False, trim="-")


def times(found):
    """The first time and the median warm time, as two cells."""
    return [seconds(found[0].seconds), seconds(np.median([answer.seconds for answer in found[1:]]))]


def race(build, *arguments, best, seeds=1, compiles=True, counts=False):
    """Two cells, first and warm, for the median seed: the seconds to `best`, or else by how much it was missed.

    A miss is in per cent, unless the values are `counts`.
    """

    def rank(answer):
        return max(answer.value - best - 1e-6, 0), answer.seconds

    def cell(answers):
        excess, taken = sorted(map(rank, answers))[len(answers) // 2]
        if excess == np.inf:
            return "*infeasible*"
        if excess:
            return f"*+{excess:.0f}*" if counts else f"*+{seconds(100 * excess / abs(best))}%*"
        return seconds(taken)

    runs = [answers(build, *arguments, seed=seed, compiles=compiles) for seed in range(seeds)]
    return [cell(column) for column in zip(*runs, strict=True)]


def first_and_warm(*solvers):
    """The headings of two columns for each solver."""
    return [heading for solver in solvers for heading in (f"{solver}, first", "Warm")]
