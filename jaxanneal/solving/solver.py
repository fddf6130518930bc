"""`solve`, and what it returns."""

import dataclasses
import math
import os
import reprlib
import time

import numpy as np

from jaxanneal._arrays import Clamp, KeyLike, PyTree, as_array, as_count, as_key, check_choice, is_traced
from jaxanneal._cache import caching
from jaxanneal.devices import use_every_core
from jaxanneal.drivers.anneal import Trace
from jaxanneal.drivers.replicas import prepare_alike
from jaxanneal.solving.methods import METHODS
from jaxanneal.solving.search import Search
from jaxanneal.solving.shapes import simplified
from jaxanneal.solving.strategies import spend
from jaxanneal.solving.task import Solvable, as_task


@dataclasses.dataclass(frozen=True, eq=False)
class Solution:
    """What `solve` found.

    Attributes:
        best_state: the best state, in NumPy, [n].
        best_energy: its energy, summed in float64.
        objective: the same in a file's own terms, such as the cut. Without a file it is the energy.
        feasible: whether the state meets the model's constraints and has a finite energy.
        stopped: why the search ended: "schedule", "target", "time-limit", "interrupt", or "optimum" where a
            bound proves it.
        seconds: how long the call took.
        method, replicas: what was used.
        runs, sweeps: how many were made in all.
        trace: the course of the best run from random starts, or None if none cooled.
        best_energies: each replica's lowest in that run, or None.
        violated: the rows or hard clauses that the state violates, from 0. It is the state with the fewest.
    """

    best_state: PyTree
    best_energy: float
    objective: float
    feasible: bool
    stopped: str
    seconds: float
    method: str
    replicas: int
    runs: int
    sweeps: int
    trace: Trace | None
    best_energies: np.ndarray | None
    violated: tuple[int, ...] = ()

    def __repr__(self) -> str:
        rows = f", violated={reprlib.repr(self.violated)}" * bool(self.violated)
        return f"Solution(objective={self.objective:.15g}, feasible={self.feasible}{rows}, stopped={self.stopped!r})"


def solve(
    key: KeyLike,
    problem: Solvable,
    *,
    time_limit: float | None = None,
    target: float | None = None,
    method: str = "auto",
    sweeps: int | None = None,
    replicas: int | None = None,
    start: PyTree = None,
    clamp: Clamp | None = None,
    progress: bool = False,
    cache: bool | str | os.PathLike[str] = False,
) -> Solution:
    """Find the lowest energy that a budget allows. Ctrl-C ends the search and returns the best so far.

    With no `time_limit` it makes one run, sized for the problem, and a key always gives the same answer. If JAX has
    not started yet, it calls `configure_cpu` first. It runs on the host, so use `anneal` under `jit` or `vmap`.

    Args:
        key: a PRNG key or a seed.
        problem: a model, a kernel, an `io.Problem`, or the path of a file.
        time_limit: keep improving the answer for this many seconds, which include reading and compiling.
        target: stop once the objective is this or better.
        method: "anneal", "population", "tempering", "mean-field" for spins and labels, or "bifurcate" for spins.
            "auto" anneals, but begins with bifurcation on a large, dense glass.
        sweeps: in a run. By default 1,000, more for tours and tempering, or fitted to `time_limit`.
        replicas: in a run. By default 256, and fewer for tours, huge problems and under a `time_limit`.
        start: a state, several, or an earlier result. The answer is never worse.
        clamp: `(mask, values)`, [n]. Sites where the mask is True are held at those values.
        progress: show a progress bar.
        cache: keep compiled programs on disk for later processes: as `configure_cache`, for this call.

    >>> import jaxanneal as ja
    >>> ja.solve(0, ja.maxcut(1, graph=ja.graphs.lattice((6, 6))))
    Solution(objective=-72, feasible=True, stopped='schedule')
    """
    began = time.perf_counter()
    check_choice("method", method, tuple(METHODS))
    sweeps = None if sweeps is None else as_count("sweeps", sweeps)
    replicas = None if replicas is None else as_count("replicas", replicas)
    time_limit, target = _as_number("time_limit", time_limit), _as_number("target", target)
    if time_limit is not None and time_limit <= 0:
        raise ValueError(f"time_limit must be a positive number of seconds, not {time_limit:g}")
    if is_traced(key, problem, start, clamp):
        raise TypeError("solve runs on the host, so it cannot be used under jit or vmap; use anneal there")
    use_every_core()
    key, whole = as_key(key), as_task(problem, clamp)
    deadline = None if time_limit is None else began + time_limit
    with caching(cache):
        task, expand, start = simplified(whole, method, getattr(start, "best_state", start))
        search = Search(task, key, deadline, None if target is None else whole.sign * target, progress, whole.sign)
        with search.watched():
            if clamp is not None:
                prepare_alike(task.kernel, None, clamp, "comparing")
            used = spend(task.model, search, method, sweeps, replicas, start)
    state = expand(search.state)
    energy = search.energy if task is whole else whole.energy(state, search.energy)
    shown = search.shown
    return Solution(
        state,
        energy + 0.0,
        whole.sign * energy + 0.0,  # so that it is never -0
        search.feasible,
        search.reason() or "schedule",
        time.perf_counter() - began,
        method if method != "auto" else shown.method if shown else "anneal",
        used,
        search.runs,
        search.sweeps,
        shown and shown.trace,
        shown and shown.energies,
        search.violated,
    )


def _as_number(name: str, value: float | None) -> float | None:
    if value is not None and (as_array(name, value).ndim or not math.isfinite(value)):
        raise ValueError(f"{name} must be one finite number, not {value!r}")
    return None if value is None else float(value)
