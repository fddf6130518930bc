"""`solve`: from a problem and a budget to the best state that can be found."""

import contextlib
import math
import os
import time
from collections.abc import Callable
from typing import cast

import jax
import numpy as np

from jaxanneal._runtime.arrays import (
    Clamp,
    KeyLike,
    PyTree,
    also_named,
    as_array,
    as_count,
    as_key,
    check_choice,
    is_traced,
)
from jaxanneal._runtime.cache import caching
from jaxanneal._runtime.compiling import timing_compilation
from jaxanneal._runtime.devices import Devices, placed, spans_processes, use_every_core
from jaxanneal._runtime.host import fold_in
from jaxanneal._runtime.messages import warn
from jaxanneal.core.finite import check_finite_model
from jaxanneal.drivers.replicas import prepare_alike
from jaxanneal.exact.narrow import eliminated_optima
from jaxanneal.exact.on_host import small_optima
from jaxanneal.families.spins.ising import Ising
from jaxanneal.solving.budget import spend
from jaxanneal.solving.incumbent import Incumbent
from jaxanneal.solving.methods import METHODS
from jaxanneal.solving.penalties.searching import SharedSearch, rows_in
from jaxanneal.solving.placement import on_suitable_devices
from jaxanneal.solving.presolve import Presolved, presolve
from jaxanneal.solving.rows.relaxation import relaxation_bound
from jaxanneal.solving.search import Request, RunLog, Search, time_bar
from jaxanneal.solving.solution import CompilationWarning, Solution, solution_of, with_answers
from jaxanneal.solving.stopping import Clock, ProcessGroup, Stopping
from jaxanneal.solving.strategies import Strategy
from jaxanneal.solving.task import Solvable, Task, as_task
from jaxanneal.solving.top import MOST_ANSWERS, Top

_SHARE_FOR_TOP = 0.2  # of a time limit


@also_named(model="problem")
@placed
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
    cache: bool | str | os.PathLike[str] | None = None,
    strategy: Strategy | None = None,
    callback: Callable[[Solution], object] | None = None,
    devices: Devices = None,
    top: int = 1,
) -> Solution:
    """Find the lowest energy that a budget allows. Ctrl-C ends the search and returns the best so far.

    With no `time_limit` it makes one run, sized for the problem, and a key always gives the same answer. A problem
    with up to 2^20 states is enumerated instead, and a narrow one such as a tree is solved by variable elimination.
    Neither happens if you choose a method, sweeps, replicas, a strategy or a kernel.
    If JAX has not started yet, it calls `configure_cpu` first. It runs on the host, so use `anneal` under `jit` or
    `vmap`.

    Args:
        key: a PRNG key or a seed.
        problem: a model, a kernel, an `io.Problem`, the path of a file, or any of dimod's models. Also named `model`.
        time_limit: keep improving the answer for this many seconds, which include reading and compiling.
        target: stop once the objective is this or better.
        method: "anneal", "population", "tempering", "mean-field" for spins and labels, or "bifurcate" for spins.
            "auto" anneals, but begins with bifurcation on a large, dense glass.
        sweeps: in a run. By default 1,000, more for tours and tempering, or fitted to `time_limit`.
        replicas: in a run. By default 256, and fewer for tours, huge problems and under a `time_limit`.
        start: a state, several, an earlier result, or a dictionary of labelled values. The answer is never worse.
        clamp: `(mask, values)`, [n]. Sites where the mask is True are held at those values.
        progress: show a progress bar.
        cache: where to keep compiled programs for later processes: as `configure_cache`, for this call. It is on
            unless that function, or `JAXANNEAL_CACHE=off` in the environment, has turned it off.
        strategy: how to spend the runs, such as `solving.Reheating(patience=2)`. By default the model's type decides.
        callback: called with a `Solution` each time the best state improves. That happens before the first run, and
            after each run or recombination.
        devices: those to search on, all local ones by default, or the CPU's if the moves suit no accelerator.
            With `jax.devices()`, each process of a job searches
            with its own noise, and all return the best answer. The fields about runs are each process's own.
        top: how many distinct feasible answers to return, as `top_states` and `top_energies`, up to 10,000. They are
            the very best if the problem is enumerated or eliminated, and otherwise the best that were found. A fifth of
            a `time_limit` goes to looking for them.

    >>> import jaxanneal as ja
    >>> ja.solve(0, ja.maxcut(1, graph=ja.graphs.lattice((20, 20))))
    Solution(objective=-800, feasible=True, stopped='schedule')
    """
    began = time.perf_counter()
    check_choice("method", method, tuple(METHODS))
    sweeps = None if sweeps is None else as_count("sweeps", sweeps)
    replicas = None if replicas is None else as_count("replicas", replicas)
    if (top := as_count("top", top)) > MOST_ANSWERS:
        raise ValueError(f"top is {top:,}, over the limit of {MOST_ANSWERS:,}")
    time_limit = _as_number("time_limit", time_limit)
    target = _as_number("target", target)
    if time_limit is not None and time_limit <= 0:
        raise ValueError(f"time_limit must be a positive number of seconds, not {time_limit:g}")
    if is_traced(key, problem, start, clamp):
        raise TypeError("solve runs on the host, so it cannot be used under jit or vmap; use anneal there")
    if strategy is not None and not isinstance(strategy, Strategy):
        raise TypeError(f"strategy must be a ja.solving.Strategy, such as ja.solving.Reheating(), not {strategy!r}")
    if callback is not None and not callable(callback):
        raise TypeError("callback must be a function that takes a Solution")
    use_every_core()
    group = ProcessGroup() if spans_processes(devices) else None
    key = as_key(key) if group is None or not jax.process_index() else fold_in(as_key(key), 2**31 + jax.process_index())
    whole = as_task(problem, clamp)
    request = Request(method, sweeps, replicas)
    start = whole.as_start(start)
    with caching(cache), timing_compilation():
        optima, proof, presolved, interrupted = None, None, Presolved(whole), False
        bound = -math.inf
        try:
            if strategy is None:
                optima, proof = _exact_answers(whole, request, start, top, time_limit)
            if optima is None:
                presolved = presolve(whole, method)
                bound = relaxation_bound(whole.model, clamp, time_limit)
        except KeyboardInterrupt:  # the search then gives its first answer, and ends
            interrupted = True
        task = presolved.task
        if start is not None and task is not whole:
            start = presolved.restrict(np.asarray(check_finite_model(whole.model).as_states("start", start)))
        answers = Top(whole, top)
        searching = None if time_limit is None else time_limit * (1 if top == 1 else 1 - _SHARE_FOR_TOP)

        def report() -> None:
            if callback is not None:
                callback(solution_of(search, whole, presolved, began, "running"))

        best = Incumbent(task, on_improvement=report, proof=None if optima is None else proof, bound=bound)
        clock = Clock(None if searching is None else began + searching, searching)
        target = None if target is None else whole.sign * target
        log = RunLog(None if top == 1 else lambda run: answers.offer(presolved.expand(run.states), run.energies))
        search = Search(
            request, key, Stopping(best, clock, target, group=group, interrupted=interrupted), log, progress
        )
        if optima is None:
            _search(search, strategy, start, whole, presolved)
        else:
            search.offer(optima[0])
        if search.feasible and search.reason() not in ("optimum", "target") and strategy is None:
            search.offer(_polished(search.state, whole, presolved), search.energy)
        search.stopping.agree_with_the_group()
        solution = solution_of(search, whole, presolved, began)
        if top > 1:
            if optima is None:
                deadline = math.inf if time_limit is None else began + time_limit
                answers = _with_runners_up(answers, solution, search, deadline)
            else:
                answers.offer(optima)
            solution = with_answers(solution, answers, began)
    _warn_of_short_limit(solution, time_limit)
    return solution


def _exact_answers(
    task: Task, request: Request, start: PyTree, count: int, time_limit: float | None
) -> tuple[np.ndarray | None, str]:
    """The best `count` states of a small or narrow problem, and how they were found, if the method is left open."""
    if task.model is None or task.given is not task.model or request != Request("auto", None, None):
        return None, ""
    optima, proof = small_optima(task.model, task.clamp, count), "enumeration"
    if optima is None:
        optima, proof = eliminated_optima(task.model, task.clamp, count, time_limit), "elimination"
    if optima is not None and start is not None:  # a wrong start is still an error, although it is not needed
        prepare_alike(task.kernel, start, task.clamp, "comparing")
    return optima, proof


def _polished(state: PyTree, whole: Task, presolved: Presolved) -> PyTree:
    if presolved.may_gain:
        return presolved.restrict(whole.polished(presolved.expand(state)))
    return presolved.task.polished(state)


def _with_runners_up(answers: Top, solution: Solution, search: Search, deadline: float) -> Top:
    best = jax.tree.map(lambda leaf: leaf[None], solution.best_state)
    answers.offer(best, np.array([float(solution.best_energy)]))
    if solution.stopped != "interrupt":
        with contextlib.suppress(KeyboardInterrupt):
            answers.explore(fold_in(search.key, 2**30), lambda: time.perf_counter() > deadline)
    if search.stopping.group is None:
        return answers
    rows = np.arange(answers.count) % max(len(answers), 1)  # every process must send as many
    states, energies = (answers.states, answers.energies) if len(answers) else (best, np.full(1, np.inf))
    sent = jax.tree.map(lambda leaf, like: leaf[rows].astype(like.dtype), states, best), energies[rows]
    shared = Top(answers.task, answers.count)
    for (states, energies), _ in search.stopping.group.gather(sent, 0.0, None)[0]:
        shared.offer(states, energies)
    return shared


def _search(search: Search, strategy: Strategy | None, start: PyTree, whole: Task, presolved: Presolved) -> None:
    task = search.task
    with search.stopping.on_ctrl_c(search.can_answer), on_suitable_devices(task), contextlib.ExitStack() as stack:
        if search.progress and search.deadline is not None:
            search.progress = stack.enter_context(time_bar(search.clock, whole.sign))
        if task.clamp is not None:
            prepare_alike(task.kernel, None, task.clamp, "comparing")
        if strategy is None:
            search.offer_first_answers(start)
        if strategy is None and (form := rows_in(whole, search)) is not None:
            SharedSearch(search, cast(Ising, whole.model), presolved, start).run(form)
        elif search.state is None or not search.reason():
            spend(search, strategy, start)


def _warn_of_short_limit(solution: Solution, time_limit: float | None) -> None:
    if time_limit is not None and solution.stopped == "time-limit" and solution.compile_seconds > time_limit / 2:
        warn(
            f"compilation took {solution.compile_seconds:.1f} s of a time limit of {time_limit:.3g} s, which left time "
            f"for only {solution.sweeps} sweeps; run it again, when it will be compiled, or allow more time",
            CompilationWarning,
        )
    elif solution.stopped == "time-limit" and not solution.sweeps:
        warn(
            "the time limit left no time for a sweep, so the answer is the start or a first guess; allow more time",
            CompilationWarning,
        )


def _as_number(name: str, value: float | None) -> float | None:
    if value is not None and (as_array(name, value).ndim or not math.isfinite(value)):
        raise ValueError(f"{name} must be one finite number, not {value!r}")
    return None if value is None else float(value)
