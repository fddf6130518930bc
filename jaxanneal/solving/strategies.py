"""How a search spends its runs."""

import functools
import itertools
import time

import numpy as np

from jaxanneal._arrays import PyTree
from jaxanneal._crossover import Crossover
from jaxanneal.devices import hardware, local_devices
from jaxanneal.kernels import Kernel
from jaxanneal.kernels.constrained import RowSearch
from jaxanneal.models import Model
from jaxanneal.models.base import in_float64
from jaxanneal.models.colouring import FewestColours
from jaxanneal.models.constraints import Constrained
from jaxanneal.models.tsp import TSP
from jaxanneal.recombination import Merge, merge_all, merger
from jaxanneal.solving.blocks import PARENTS, Blocks, blocks_for
from jaxanneal.solving.colours import find_fewest
from jaxanneal.solving.focus import scout_and_focus
from jaxanneal.solving.methods import METHODS, Method, Run, default_replicas
from jaxanneal.solving.search import Search, leaders
from jaxanneal.solving.tours import breed

_GROWTH, _LONGEST_RUN, _ENDLESS = 4, 2**22, 10**8
_MERGED, _AGREED, _MERGED_SPINS = 128, 4, 2**22
_PLAYED = 2**17  # spins in all the replicas, up to which a tournament costs less than the run before it
_REHEATED = 1000  # sweeps
_REHEATS = ((0.7, 250), (0.55, 250), (1.0, 300), (0.7, 1000))  # the heat, and the sweeps
_SCOUTS = 128  # replicas on a constrained model, when there is no deadline
_LONG_HEAT = 0.85  # a long run soon forgets its random start
_POPULATION_FROM = 8  # seconds in a run, which then pays for compiling another driver


@functools.singledispatch
def spend(
    model: Model | None, search: Search, name: str, sweeps: int | None, replicas: int | None, start: PyTree
) -> int:
    """Search by the strategy that suits the task and the budget. Returns the number of replicas in a run."""
    task = search.task
    merge = None if model is None else merger(model, task.clamp)
    refines = search.deadline is not None and name in ("auto", "anneal") and sweeps is None and merge is not None
    method = METHODS[name](task, replicas or (refining_replicas(task.kernel) if refines else None))
    start = search.begin(start, method.replicas)
    if refines and merge is not None:
        refine(search, method, merge, start)
    elif search.deadline is None:
        run_once(search, method, merge, sweeps, start)
    else:
        repeat(search, method, sweeps, start)
    return method.replicas


spend.register(FewestColours, find_fewest)


@spend.register(Constrained)
def _spend_on_rows(
    model: Constrained, search: Search, name: str, sweeps: int | None, replicas: int | None, start: PyTree
) -> int:
    task = search.task
    if name not in ("auto", "anneal") or sweeps is not None or not isinstance(task.kernel, RowSearch):
        return spend.dispatch(Model)(model, search, name, sweeps, replicas, start)
    usual = min(default_replicas(task.kernel), hardware().replicas(_SCOUTS, model.size))
    method = METHODS["anneal"](task, replicas or (usual if search.deadline is None else refining_replicas(task.kernel)))
    scout_and_focus(search, method, task.kernel, search.begin(start, method.replicas))
    return method.replicas


@spend.register(TSP)
def _spend_on_tours(
    model: TSP, search: Search, name: str, sweeps: int | None, replicas: int | None, start: PyTree
) -> int:
    if name not in ("auto", "anneal") or not Crossover.suits(model):
        return spend.dispatch(Model)(model, search, name, sweeps, replicas, start)
    return breed(search, Crossover(in_float64(model)), sweeps, replicas, start)


def run_once(search: Search, method: Method, merge: Merge | None, sweeps: int | None, start: PyTree) -> None:
    """One run. Its best replicas are recombined where that is likely to gain, by a rule that reads no clock."""
    run = search.attempt(method, sweeps or method.sweeps, start=start)
    if merge is not None and _is_sparse(search) and not search.reason() and len(leaders(run.energies)) < _AGREED:
        count = int(np.clip(_MERGED_SPINS // max(run.states.shape[1], 1), 2, _MERGED))
        search.offer(merge_all(merge, run.states[np.argsort(run.energies, kind="stable")[:count]]))


def repeat(search: Search, method: Method, sweeps: int | None, start: PyTree) -> None:
    """Independent runs until the deadline, of `sweeps` or else ever longer."""
    length = sweeps or (method.shortest if method.cools else _ENDLESS)
    for index in itertools.count():
        began = time.perf_counter()
        search.attempt(method, length, start=start)
        if search.reason():
            return
        if method.cools and sweeps is None:
            room = 0.9 * search.seconds_left / (time.perf_counter() - began)
            # The time of the first run is mostly compilation.
            growth = _GROWTH if room > (_GROWTH**2 if index else 0.5) else room if index else 1
            length = int(np.clip(length * growth, method.shortest, _LONGEST_RUN))


def refining_replicas(kernel: Kernel) -> int:
    """Few enough to leave time for long runs, but enough to fill the vector registers."""
    most, few = default_replicas(kernel), (32 if kernel.size > 4096 else 64) * len(local_devices())
    return min(most, few) if hardware().cpu else most


def refine(search: Search, method: Method, merge: Merge, start: PyTree) -> None:
    """Anneal ever longer until the deadline. After each run, improve its answer for as long as that keeps gaining.

    To improve a state, copies of it are reheated part of the way and cooled, and their better patches merged back.
    """
    plays = search.task.tournament is not None and method.replicas * search.task.kernel.size <= _PLAYED
    length = method.shortest * (1 + plays)
    blocks = None if plays else blocks_for(search)
    rate = 0.0  # the best yet in sweeps per second, so it leaves out compilation

    def anneal(sweeps: int, **options: object) -> tuple[Run, float]:
        nonlocal rate
        began = time.perf_counter()
        run = search.attempt(method, sweeps, **options)
        rate = max(rate, run.sweeps / (time.perf_counter() - began))
        return run, run.sweeps / rate

    def longer(growth: float) -> int:
        return int(np.clip(min(length * growth, 0.6 * search.seconds_left * rate), method.shortest, _LONGEST_RUN))

    while True:
        earlier = search.state
        population = length > _POPULATION_FROM * rate > 0 and search.runs > 1
        run, seconds = anneal(
            length, heat=_LONG_HEAT if population else 1, population=population, start=None if search.runs else start
        )
        if search.reason():
            return
        state = run.states[run.energies.argmin()]
        if blocks is not None and blocks.affordable:
            _renormalise(search, blocks, run, seconds)
            length = longer(_GROWTH if search.runs > 1 else _GROWTH**2)
            if search.reason():
                return
            continue
        state = _absorb(search, merge, state, run.states, run.energies, seconds)
        energy, began = search.offer(state), time.perf_counter()
        gained = began
        brief = plays and length < _REHEATED  # then a tournament of fresh replicas gains more than reheating
        for heat, sweeps in itertools.cycle(() if brief else _REHEATS):
            if search.reason() or time.perf_counter() - gained > max(seconds / 2, gained - began, 0.05):
                break
            run, taken = anneal(sweeps, heat=heat, start=state)
            state = _absorb(search, merge, state, run.final_states, run.energies, taken)
            state = merge(state, run.states[run.energies.argmin()])
            if (found := search.offer(state)) < energy:
                energy, gained = found, time.perf_counter()
        if earlier is not None:
            search.offer(merge(earlier, state))
        if search.reason():
            return
        length = longer(1.5 if brief else _GROWTH)


def _renormalise(search: Search, blocks: Blocks, run: Run, seconds: float) -> None:
    """Improve the run's best state by its others, a few at a time, while that gains. Then bring in the best so far."""
    others, earlier = run.states[np.argsort(run.energies, kind="stable")], search.state
    state, energy, misses, gained = others[0], np.inf, 0, time.perf_counter()
    for first in range(1, len(others), PARENTS):
        state = blocks.improve(np.r_[state[None], others[first : first + PARENTS]])
        if (found := search.offer(state)) < energy:
            energy, misses, gained = found, 0, time.perf_counter()
        misses += 1
        if search.reason() or search.runs == 1 or (misses > 2 and time.perf_counter() - gained > seconds / 2):
            break  # the first run is too short for more to pay
    blocks.elders.insert(0, state)
    if not search.reason():
        search.offer(blocks.improve(np.array([search.state, earlier, *blocks.elders[:PARENTS]])))


def _absorb(
    search: Search, merge: Merge, state: np.ndarray, others: np.ndarray, energies: np.ndarray, seconds: float
) -> np.ndarray:
    """Merge `others` into `state`: all if they are small, or else best first, for as long as they took to make."""
    if others.size <= _PLAYED and (play := search.task.tournament) is not None:
        return play(np.r_[others, state[None]])
    until = time.perf_counter() + (seconds if _is_sparse(search) else 0)
    for other in others[np.argsort(energies)]:
        state = merge(state, other)
        if time.perf_counter() > until or search.reason():
            break
    return state


def _is_sparse(search: Search) -> bool:
    return search.task.model is not None and search.task.model.sparse
