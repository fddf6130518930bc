"""The best state that a search has found so far."""

import dataclasses
import math
import operator
from collections.abc import Callable

import jax
import numpy as np

from jaxanneal._runtime.arrays import PyTree
from jaxanneal.solving.task import Task

FLOAT32 = 1e-6  # the relative difference below which float32 cannot tell two energies apart


@dataclasses.dataclass
class Incumbent:
    """The best `state` that has been offered, or None, with its `energy` in float64.

    Attributes:
        on_improvement: called after each change.
        proof: how the state is known to be the optimum, such as "enumeration", or None.
        bound: an energy that no feasible state can beat.
    """

    task: Task
    on_improvement: Callable[[], object] | None = None
    proof: str | None = None
    bound: float = -math.inf
    state: PyTree = None
    energy: float = math.nan
    feasible: bool = False
    violated: tuple[int, ...] = ()

    @property
    def floor(self) -> float:
        return max(self.bound, self.task.floor)

    @property
    def is_optimal(self) -> bool:
        return self.feasible and (self.proof is not None or self.energy <= self.floor) and self.task.can_prove

    def offer(self, state: PyTree, rough: float = math.nan) -> float:
        """As `Search.offer`."""
        energy = self.task.energy(state, rough)
        feasible = bool(self.task.feasible(state, np.array(float(energy))))
        violated = () if feasible else self.task.violated(state)
        rank = not feasible, len(violated), energy
        if self.state is None or rank < (not self.feasible, len(self.violated), self.energy):
            self.state, self.energy, self.feasible, self.violated = state, energy, feasible, violated
            if self.on_improvement is not None:
                self.on_improvement()
        return energy

    def offer_best_of(self, states: PyTree, energies: np.ndarray, stop: Callable[[], object]) -> None:
        """Offer each distinct state that may be the best of `states`. If none is feasible, also offer a repair."""
        feasible = self.task.feasible(states, energies)
        if feasible.any():
            rows = leaders(np.where(feasible, energies, np.inf))
        else:
            rows = self._least_violating(states, energies)
        distinct = {b"".join(leaf[row].tobytes() for leaf in jax.tree.leaves(states)): row for row in rows}
        for row in distinct.values():
            state = jax.tree.map(lambda leaf, row=row: leaf[row].copy(), states)
            self.offer(state, float(energies[row]))
            if not feasible.any():
                self.offer(self.task.repaired(state, stop), float(energies[row]))

    def _least_violating(self, states: PyTree, energies: np.ndarray) -> np.ndarray:
        each = (jax.tree.map(operator.itemgetter(row), states) for row in range(len(energies)))
        counts = np.array([len(self.task.violated(state)) for state in each])
        return np.lexsort((energies, counts))[:1]


def leaders(energies: np.ndarray) -> np.ndarray:
    """The replicas that float32 cannot tell from the best."""
    return np.flatnonzero(energies <= energies.min() + FLOAT32 * abs(energies.min()))
