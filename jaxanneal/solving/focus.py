"""The strategy for constrained models: a run that scouts, then a longer one where that found the doubt to lie."""

import time

import numpy as np

from jaxanneal._arrays import PyTree
from jaxanneal.kernels.constrained import RowSearch
from jaxanneal.solving.methods import Method, Run
from jaxanneal.solving.search import Search

_LONGER, _GROWTH = 3, 3  # of a focused run than its scout, and of a pair of them than the last
_MARGIN, _SPAN = 2.0, 10.0  # how much hotter than the scout's news a focused run starts, and how far it cools


def scout_and_focus(search: Search, method: Method, kernel: RowSearch, start: PyTree) -> None:
    """One such pair or, with a deadline, ever longer ones."""
    length, rate = method.sweeps // 2 if search.deadline is None else method.shortest // 2, 0.0

    def anneal(sweeps: int, **options: PyTree) -> Run:
        nonlocal rate
        began = time.perf_counter()
        run = search.attempt(method, sweeps, descend=False, **options)  # it ends cold, and that compiles slowly
        rate = max(rate, run.sweeps / (time.perf_counter() - began))  # the best yet, so without compilation
        return run

    while True:
        scout = anneal(length, start=start)
        if search.reason():
            return
        room = 0.95 * search.seconds_left * rate
        last = search.runs > 1 and room < length * (_LONGER + _GROWTH * (1 + _LONGER))
        sweeps = max(int(room), 2) if last else _LONGER * length
        anneal(sweeps, start=start, **_lessons(scout, kernel, search.state))
        if search.reason() or search.deadline is None:
            return
        length, start = max(method.shortest // 8, 2) if last else _GROWTH * length, None


def _lessons(scout: Run, kernel: RowSearch, best: np.ndarray) -> dict[str, PyTree]:
    """The sites on which good states disagree, and the temperatures from where the first such state appeared."""
    good = np.argsort(scout.energies, kind="stable")[: np.isfinite(scout.energies).sum() // 2]
    if len(good) < 4 or scout.trace is None:
        return {}
    doubtful = (np.r_[scout.states[good], scout.final_states[good]] != best).any(0)
    temperatures = scout.trace.temperature
    hot = min(
        _MARGIN
        * temperatures[
            np.argmax(scout.trace.best_energy <= max(scout.energies[good[-1]], scout.trace.best_energy[-1]))
        ],
        temperatures[0],
    )
    return {"problem": kernel.focused(doubtful), "ends": (hot, hot / _SPAN)}
