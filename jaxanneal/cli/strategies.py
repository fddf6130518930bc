"""How a search spends its runs."""

import functools
import itertools
import time

import jax
import numpy as np

from jaxanneal.cli.methods import Method, Run, default_replicas
from jaxanneal.cli.search import Search, leaders
from jaxanneal.models import Ising, Model
from jaxanneal.recombination import Merge, merge_all, merger

_FIRST_SWEEPS, _GROWTH, _LONGEST_RUN, _ENDLESS = 64, 4, 2**22, 10**8
_MERGED, _AGREED, _MERGED_DEGREE, _MERGED_SPINS = 128, 4, 16, 2**22
_REHEATS = ((0.7, 250), (0.55, 250), (1.0, 300), (0.7, 1000))  # the heat, and the sweeps
_POPULATION_FROM = 8  # seconds in a run, which then pays for compiling another driver


def run_once(search: Search, method: Method, sweeps: int | None, start: np.ndarray | None) -> None:
    """One run. Its best replicas are recombined where that is likely to gain, by a rule that reads no clock."""
    run, model = search.attempt(method, sweeps or method.sweeps, start=start), search.problem.model
    if _is_sparse(model) and not search.reason() and len(leaders(run)) < _AGREED:
        count = int(np.clip(_MERGED_SPINS // max(run.states.shape[1], 1), 2, _MERGED))
        search.offer(merge_all(merger(model), run.states[np.argsort(run.energies, kind="stable")[:count]]))  # type: ignore[arg-type]


def repeat(search: Search, method: Method, sweeps: int | None, start: np.ndarray | None) -> None:
    """Independent runs until the deadline, of `sweeps` or else ever longer."""
    length = sweeps or (_FIRST_SWEEPS if method.cools else _ENDLESS)
    for index in itertools.count():
        began = time.perf_counter()
        search.attempt(method, length, start=start)
        if search.reason():
            return
        if method.cools and sweeps is None:
            room = 0.9 * search.seconds_left / (time.perf_counter() - began)
            # The time of the first run is mostly compilation.
            growth = _GROWTH if room > (_GROWTH**2 if index else 0.5) else room if index else 1
            length = int(np.clip(length * growth, _FIRST_SWEEPS, _LONGEST_RUN))


def refining_replicas(model: Ising) -> int:
    """Few enough to leave time for long runs, but enough to fill the vector registers."""
    most = default_replicas(model)
    return (
        min(most, (32 if model.num_sites > 4096 else 64) * jax.device_count())
        if jax.default_backend() == "cpu"
        else most
    )


def refine(search: Search, method: Method, model: Ising) -> None:
    """Anneal ever longer until the deadline. After each run, improve its answer for as long as that keeps gaining.

    To improve a state, copies of it are reheated part of the way and cooled, and their better patches merged back.
    """
    merge = functools.cache(lambda: merger(model))
    length, rate = _FIRST_SWEEPS, 0.0  # the rate is the best yet in sweeps per second, so it leaves out compilation

    def anneal(sweeps: int, **options: object) -> tuple[Run, float]:
        nonlocal rate
        began = time.perf_counter()
        run = search.attempt(method, sweeps, **options)
        rate = max(rate, run.sweeps / (time.perf_counter() - began))
        return run, run.sweeps / rate

    while True:
        earlier = search.state
        run, seconds = anneal(length, population=length > _POPULATION_FROM * rate > 0 and search.runs > 1)
        if search.reason():
            return
        state = _absorb(search, merge(), run.states[run.energies.argmin()], run.states, run.energies, seconds)
        energy, began = search.offer(state), time.perf_counter()
        gained = began
        for heat, sweeps in itertools.cycle(_REHEATS):
            if search.reason() or time.perf_counter() - gained > max(seconds / 2, gained - began, 0.05):
                break
            run, taken = anneal(sweeps, heat=heat, start=state)
            state = _absorb(search, merge(), state, run.final_states, run.energies, taken)
            state = merge()(state, run.states[run.energies.argmin()])
            if (found := search.offer(state)) < energy:
                energy, gained = found, time.perf_counter()
        if earlier is not None:
            search.offer(merge()(earlier, state))
        if search.reason():
            return
        length = int(np.clip(min(length * _GROWTH, 0.6 * search.seconds_left * rate), _FIRST_SWEEPS, _LONGEST_RUN))


def _absorb(
    search: Search, merge: Merge, state: np.ndarray, others: np.ndarray, energies: np.ndarray, seconds: float
) -> np.ndarray:
    """Merge `others` into `state`, best first, for no longer than it took to make them."""
    until = time.perf_counter() + (seconds if _is_sparse(search.problem.model) else 0)
    for other in others[np.argsort(energies)]:
        state = merge(state, other)
        if time.perf_counter() > until or search.reason():
            break
    return state


def _is_sparse(model: Model) -> bool:
    return (
        isinstance(model, Ising)
        and model.graph is not None
        and 2 * model.graph.num_edges <= _MERGED_DEGREE * model.num_sites
    )
