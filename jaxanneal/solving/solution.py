"""What `solve` returns."""

import dataclasses
import math
import reprlib
import time
from collections.abc import Hashable
from typing import Any

import jax
import numpy as np

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.compiling import seconds_compiling
from jaxanneal._runtime.pytrees import alias
from jaxanneal.drivers.anneal import Trace
from jaxanneal.solving.methods import Run
from jaxanneal.solving.presolve import Presolved
from jaxanneal.solving.search import Search
from jaxanneal.solving.task import Task
from jaxanneal.solving.top import Top


class CompilationWarning(UserWarning):
    """Compilation or other set-up took most of a time limit, and left little or none of it for the search.

    >>> import warnings, jaxanneal as ja
    >>> with warnings.catch_warnings(action="ignore", category=ja.solving.CompilationWarning):
    ...     ja.solve(0, ja.maxcut(1, graph=ja.graphs.lattice((15, 15))), time_limit=0.1).stopped
    'time-limit'
    """


@dataclasses.dataclass(frozen=True, eq=False)
class Solution:
    """What `solve` found. Its arrays are NumPy's.

    Attributes:
        best_state: the best state, [n].
        best_energy: its energy, summed in float64.
        objective: the same in a file's own terms, such as the cut. Without a file it is the energy. A file's
            objective is an int if it is a whole number that a float cannot hold.
        precision: how far rounding may have moved the objective. It is printed if it touches a digit that is shown.
        feasible: whether the state meets the model's constraints and has a finite energy.
        violated: the rows or hard clauses that the state violates, numbered from 0. No state found violates fewer.
        stopped: why the search ended: "schedule", "target", "time-limit", "interrupt", or "optimum" where a
            bound, enumeration or elimination proves it. A `callback` sees "running" while the search goes on.
        seconds: how long the call took.
        compile_seconds: how much of that went to compiling programs, or to loading them from the cache.
        method, replicas: what was used. The method is "enumeration" or "elimination" if no search was needed.
        runs, sweeps: how many were made in all.
        best_states: each replica's best state in one run, [R, n]. That is the best run from random states or, if there
            was none, the last run. Recombination may have made `best_state` better than all of them. If no run was
            needed, this holds `best_state` alone. Also named `states`.
        best_energies: their energies, [R]. Also named `energies`.
        final_states: where the replicas of that run ended, [R, n].
        trace: the course of that run, or None if it did not cool. If no run was needed, it has one entry, at T = 0.
        top_states: up to `top` distinct feasible states, best first, [k, n]. There are none if nothing is feasible.
        top_energies: their energies in float64, [k].
        penalties: the rows whose squared penalties were found in a QUBO or an Ising model, in words, or None.
        bound: an objective that no answer can beat, or None. It is the objective itself if that is proved to be
            the optimum. Otherwise a linear programme gets the bound of its relaxation, if that is quick to solve.
        sample: a dictionary from the user's labels to their values, for a model that has labels; or None.

    >>> import jaxanneal as ja
    >>> found = ja.solve(0, ja.qubo([[-1, 3], [0, -2]]))
    >>> found.best_state.tolist(), found.objective, found.stopped, found.method
    ([0, 1], -2.0, 'optimum', 'enumeration')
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
    compile_seconds: float = 0.0
    precision: float = 0.0
    top_states: PyTree = None
    top_energies: np.ndarray | None = None
    penalties: str | None = None
    bound: float | None = None
    sample: dict[Hashable, int] | None = None

    states = alias("best_states")
    energies = alias("best_energies")

    @property
    def is_imprecise(self) -> bool:
        """Whether `precision` is too large to be left unsaid."""
        return bool(self.precision >= 0.5 or self.precision > 1e-12 * abs(self.objective) + 1e-9)

    def __repr__(self) -> str:
        rows = f", violated={reprlib.repr(self.violated)}" * bool(self.violated)
        objective = str(self.objective) if isinstance(self.objective, int) else f"{self.objective:.15g}"
        objective += f" +- {self.precision:.1g}" * self.is_imprecise
        return f"Solution(objective={objective}, feasible={self.feasible}{rows}, stopped={self.stopped!r})"


def solution_of(
    search: Search, whole: Task, presolved: Presolved, began: float, otherwise: str = "schedule"
) -> Solution:
    """The outcome of a search so far, in the terms of the `whole` task.

    `otherwise` is what `stopped` says if the search has no reason to end.
    """
    expand = presolved.expand
    state = jax.tree.map(np.array, expand(search.state))
    energy = search.energy if search.task is whole else whole.energy(state, search.energy)
    run = search.log.best_fresh or search.log.last or _no_run(search, energy)
    states = expand(run.states)
    energies = run.energies
    if presolved.may_gain:
        energies = np.array([whole.energy(each, math.nan) for each in states], energies.dtype)
    return Solution(
        best_state=state,
        best_energy=energy + 0.0,  # so that it is never -0
        objective=whole.sign * energy + 0,
        precision=float(whole.precision(state, energy)),
        feasible=search.feasible,
        violated=search.violated,
        stopped=search.reason() or otherwise,
        method=run.method if search.request.method == "auto" else search.request.method,
        replicas=search.method.replicas if search.runs else search.request.replicas or 1,
        runs=search.runs,
        sweeps=search.sweeps,
        best_states=states,
        best_energies=energies,
        final_states=expand(run.final_states),
        trace=run.trace,
        seconds=time.perf_counter() - began,
        compile_seconds=seconds_compiling(),
        top_states=jax.tree.map(lambda leaf: leaf[None][: int(search.feasible)], state),
        top_energies=np.full(int(search.feasible), float(energy)),
        penalties=search.penalties,
        bound=_bound(search, whole, energy),
        sample=whole.sample(state),
    )


def _bound(search: Search, whole: Task, energy: float) -> float | None:
    if search.best.is_optimal:
        return whole.sign * energy + 0
    return None if search.best.bound == -math.inf else whole.sign * search.best.bound + 0.0


def with_answers(solution: Solution, answers: Top, began: float) -> Solution:
    """`solution` with its runners-up. If one of those is better than its best state, that becomes the best."""
    times: dict[str, Any] = {"seconds": time.perf_counter() - began, "compile_seconds": seconds_compiling()}
    if not len(answers):
        return dataclasses.replace(solution, **times)
    task = answers.task
    state = jax.tree.map(lambda leaf: leaf[0], answers.states)
    energy = task.energy(state, answers.energies[0])
    return dataclasses.replace(
        solution,
        best_state=state,
        best_energy=energy + 0.0,
        objective=task.sign * energy + 0,
        precision=float(task.precision(state, energy)),
        feasible=True,
        violated=(),
        sample=task.sample(state),
        top_states=answers.states,
        top_energies=answers.energies,
        **times,
    )


def _no_run(search: Search, energy: float) -> Run:
    """The best state as if it were a run's."""
    states = jax.tree.map(lambda leaf: leaf[None].copy(), search.state)
    energies = np.array([float(energy) if search.feasible else np.inf])
    columns: list[Any] = [np.zeros(1), energies, energies, np.zeros(1)]
    trace = Trace(*columns)
    return Run(states, energies, 0, states, trace, search.best.proof or "anneal")
