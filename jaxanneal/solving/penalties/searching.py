"""Sharing a search between a QUBO and the rows that were found in it. A wrong guess costs only time."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.host import fold_in
from jaxanneal.core.model import is_ready_made
from jaxanneal.families.spins.ising import Ising
from jaxanneal.solving.budget import spend
from jaxanneal.solving.incumbent import Incumbent
from jaxanneal.solving.methods import Run
from jaxanneal.solving.neighbours import changes_of
from jaxanneal.solving.penalties.finding import Quadratic, find_rows
from jaxanneal.solving.placement import on_suitable_devices
from jaxanneal.solving.presolve import Presolved, presolve
from jaxanneal.solving.search import RunLog, Search
from jaxanneal.solving.stopping import Stopping
from jaxanneal.solving.task import Task, as_task

if TYPE_CHECKING:
    from jaxanneal.solving.penalties.rows_form import RowsForm

_TRIAL = 0.07  # the share of a time limit for each guess of the rows, and for the first plain search
_GUESSES = 3
_DESCENT_WORK = 2**24  # couplings that the steps of a descent on the host may read in all


def rows_in(whole: Task, search: Search) -> RowsForm | None:
    """The rows of the penalties in the user's own model, if it seems to have any, and `solve` is free to use them."""
    model = whole.model
    is_open = whole.given is model and whole.clamp is None and search.request.method == "auto"
    if not is_open or not isinstance(model, Ising) or not is_ready_made(model):
        return None
    qubo = Quadratic.of(model)
    if not (rows := find_rows(qubo, search.reason)):
        return None
    from jaxanneal.solving.penalties.rows_form import RowsForm  # SciPy is slow to import

    return RowsForm.of(qubo, rows)


@dataclasses.dataclass
class SharedSearch:
    """Makes searches of either form of the user's `model`, and hands all that they find to the `search`.

    `presolved` converts between the model's states and those of that search, in whose terms `start` is.
    """

    search: Search
    model: Ising
    presolved: Presolved
    start: PyTree

    def run(self, form: RowsForm) -> None:
        """Try the rows, and then the plain search. The better of the two gets any time that is left."""
        search = self.search
        if self.start is not None:
            search.best.offer_best_of(*search.task.place(self.start), search.reason)
        with_rows = math.inf
        for _ in range(_GUESSES):
            search.penalties = str(form)
            energy, better_guess = self._search_rows(form, _TRIAL)
            with_rows = min(energy, with_rows)
            if better_guess is None or energy > search.energy:
                break
            form = better_guess
        plain = self._search_plainly(_TRIAL)
        if search.deadline is not None:
            if with_rows <= plain + search.task.model.host_rounding:
                self._search_rows(form, 1)
            self._search_plainly(1)

    def _search_rows(self, form: RowsForm, share: float) -> tuple[float, RowsForm | None]:
        """Returns the energy of its best state after a descent on the QUBO, and the rows there if they are others.

        A descent leaves the rows if a target was guessed wrongly, or if a penalty is too weak.
        """
        inner = presolve(as_task(form.model, None), "auto")

        def as_users(states: np.ndarray) -> np.ndarray:
            return self.model.alphabet[form.expand(inner.expand(states))]

        start = self.start
        if start is not None:
            start = inner.restrict((self.presolved.expand(np.asarray(start)) > 0)[..., form.kept].astype(np.int8))
        part = self._search_part(inner.task, share, start, lambda states: self.presolved.restrict(as_users(states)))
        if part.state is None:
            return math.inf, None
        state = _descended(self.model, as_users(part.state))
        found = form.through(state > 0)
        has_left = part.feasible and (found.targets != form.targets).any()
        return self.search.offer(self.presolved.restrict(state)), found if has_left else None

    def _search_plainly(self, share: float) -> float:
        return self._search_part(self.search.task, share, self.start, lambda states: states).energy

    def _search_part(self, task: Task, share: float, start: PyTree, convert: Callable[[PyTree], PyTree]) -> Search:
        """Search `task` for a share of the time limit. `convert` turns its states into those of the whole search."""
        search = self.search

        def log(run: Run) -> None:
            search.method = part.method
            run = run._replace(states=convert(run.states), final_states=convert(run.final_states))
            if task is not search.task:  # a state that breaks a row has a finite energy in the QUBO
                energies = np.array(run.energies, float)
                lost = ~np.isfinite(energies)
                energies[lost] = [*map(search.task.model.host_energy, run.states[lost])]
                run = run._replace(energies=energies)
            search.log.add(run, True, -math.inf)

        best = Incumbent(task, on_improvement=lambda: search.offer(convert(part.state)))
        stopping = Stopping(best, search.clock.part(share), search.stopping.target, outer=search.reason)
        key = fold_in(search.key, 2**30 + search.runs) if search.deadline is not None else search.key
        part = Search(search.request, key, stopping, RunLog(log), search.progress)
        if not search.reason():
            if share == 1 or search.deadline is None:  # they could take all the time of a trial
                part.offer_first_answers(start)
            with on_suitable_devices(task):
                spend(part, None, start)
        return part


def _descended(model: Ising, state: np.ndarray) -> np.ndarray:
    """`state` after the best single flips, for as long as they gain."""
    state = state.copy()
    for _ in range(_DESCENT_WORK // model.couplings.size + 2):
        changes = np.asarray(changes_of(model, state))
        site, value = np.unravel_index(changes.argmin(), changes.shape)
        if changes[site, value] >= -model.host_rounding:
            break
        state[site] = model.alphabet[value]
    return state
