"""`solve`, and what it returns."""

import dataclasses
import math
import os
import reprlib
import time
from collections.abc import Callable

import jax
import numpy as np

from jaxanneal._runtime.arrays import Clamp, KeyLike, PyTree, as_array, as_count, as_key, check_choice, is_traced
from jaxanneal._runtime.cache import caching
from jaxanneal._runtime.devices import use_every_core
from jaxanneal._runtime.keywords import also_named
from jaxanneal._runtime.pytrees import alias
from jaxanneal.drivers.anneal import Trace
from jaxanneal.drivers.replicas import prepare_alike
from jaxanneal.solving.budget import spend
from jaxanneal.solving.methods import METHODS, Run
from jaxanneal.solving.presolve import presolve
from jaxanneal.solving.search import Request, Search
from jaxanneal.solving.strategies.base import Strategy
from jaxanneal.solving.strategies.choice import default_strategy
from jaxanneal.solving.task import Solvable, Task, as_task


@dataclasses.dataclass(frozen=True, eq=False)
class Solution:
    """What `solve` found. Its arrays are NumPy's.

    Attributes:
        best_state: the best state, [n].
        best_energy: its energy, summed in float64.
        objective: the same in a file's own terms, such as the cut. Without a file it is the energy.
        feasible: whether the state meets the model's constraints and has a finite energy.
        violated: the rows or hard clauses that the state violates, numbered from 0. No state found violates fewer.
        stopped: why the search ended: "schedule", "target", "time-limit", "interrupt", or "optimum" where a
            bound proves it.
        seconds: how long the call took.
        method, replicas: what was used.
        runs, sweeps: how many were made in all.
        best_states: each replica's best state in one run, [R, n]. That is the best run from random states or, if there
            was none, the last run. Recombination may have made `best_state` better than all of them. If no run was
            needed, this holds `best_state` alone. Also named `states`.
        best_energies: their energies, [R]. Also named `energies`.
        final_states: where the replicas of that run ended, [R, n].
        trace: the course of that run, or None if it did not cool.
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
    best_energies: np.ndarray
    violated: tuple[int, ...] = ()
    best_states: PyTree = None
    final_states: PyTree = None

    states = alias("best_states")
    energies = alias("best_energies")

    def __repr__(self) -> str:
        rows = f", violated={reprlib.repr(self.violated)}" * bool(self.violated)
        return f"Solution(objective={self.objective:.15g}, feasible={self.feasible}{rows}, stopped={self.stopped!r})"


@also_named(model="problem")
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
    strategy: Strategy | None = None,
) -> Solution:
    """Find the lowest energy that a budget allows. Ctrl-C ends the search and returns the best so far.

    With no `time_limit` it makes one run, sized for the problem, and a key always gives the same answer. If JAX has
    not started yet, it calls `configure_cpu` first. It runs on the host, so use `anneal` under `jit` or `vmap`.

    Args:
        key: a PRNG key or a seed.
        problem: a model, a kernel, an `io.Problem`, or the path of a file. Also named `model`.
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
        strategy: how to spend the runs, such as `solving.Reheating(patience=2)`. By default the model's type decides.

    >>> import jaxanneal as ja
    >>> ja.solve(0, ja.maxcut(1, graph=ja.graphs.lattice((6, 6))))
    Solution(objective=-72, feasible=True, stopped='schedule')
    """
    began = time.perf_counter()
    check_choice("method", method, tuple(METHODS))
    sweeps = None if sweeps is None else as_count("sweeps", sweeps)
    replicas = None if replicas is None else as_count("replicas", replicas)
    time_limit = _as_number("time_limit", time_limit)
    target = _as_number("target", target)
    if time_limit is not None and time_limit <= 0:
        raise ValueError(f"time_limit must be a positive number of seconds, not {time_limit:g}")
    if is_traced(key, problem, start, clamp):
        raise TypeError("solve runs on the host, so it cannot be used under jit or vmap; use anneal there")
    if strategy is not None and not isinstance(strategy, Strategy):
        raise TypeError(f"strategy must be a ja.solving.Strategy, such as ja.solving.Reheating(), not {strategy!r}")
    use_every_core()
    key = as_key(key)
    whole = as_task(problem, clamp)
    with caching(cache):
        task, start, expand = presolve(whole, method, getattr(start, "best_state", start))
        search = Search(
            task,
            Request(method, sweeps, replicas),
            key,
            deadline=None if time_limit is None else began + time_limit,
            target=None if target is None else whole.sign * target,
            progress=progress,
            sign=whole.sign,
        )
        with search.watched():
            if clamp is not None:
                prepare_alike(task.kernel, None, clamp, "comparing")
            spend(search, strategy or default_strategy(task.model, search), start)
    return _solution(search, whole, expand, began)


def _solution(search: Search, whole: Task, expand: Callable[[PyTree], PyTree], began: float) -> Solution:
    """The outcome of a search, in the terms of the `whole` task. `expand` undoes the presolve."""
    state = expand(search.state)
    energy = search.energy if search.task is whole else whole.energy(state, search.energy)
    run = search.best_fresh_run or search.last_run
    if run is None:
        alone = jax.tree.map(lambda leaf: leaf[None], search.state)
        run = Run(alone, np.array([energy]), 0, alone)
    return Solution(
        best_state=state,
        best_energy=energy + 0.0,  # so that it is never -0
        objective=whole.sign * energy + 0.0,
        feasible=search.feasible,
        violated=search.violated,
        stopped=search.reason() or "schedule",
        method=run.method if search.request.method == "auto" else search.request.method,
        replicas=search.method.replicas,
        runs=search.runs,
        sweeps=search.sweeps,
        best_states=expand(run.states),
        best_energies=run.energies,
        final_states=expand(run.final_states),
        trace=run.trace,
        seconds=time.perf_counter() - began,
    )


def _as_number(name: str, value: float | None) -> float | None:
    if value is not None and (as_array(name, value).ndim or not math.isfinite(value)):
        raise ValueError(f"{name} must be one finite number, not {value!r}")
    return None if value is None else float(value)
