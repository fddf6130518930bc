"""Whatever `solve` is given, in one form."""

import dataclasses
import functools
import os
from collections.abc import Callable, Hashable, Iterator, Mapping

import jax
import numpy as np

import jaxanneal as ja  # its names load when used, so only dimod's users import dimod
from jaxanneal._runtime.arrays import Clamp, PyTree
from jaxanneal.core.model import Model, as_model, in_float64, is_ready_made
from jaxanneal.drivers.replicas import prepare_alike
from jaxanneal.families.spins.ising import Ising
from jaxanneal.families.spins.kernel import is_default_metropolis
from jaxanneal.io import Problem, read_problem
from jaxanneal.io.base import LabelledProblem
from jaxanneal.kernels import Kernel, as_kernel, metropolis
from jaxanneal.kernels.binding import model_of, unbound
from jaxanneal.kernels.choice import as_search_kernel
from jaxanneal.kernels.state import states_and_energies
from jaxanneal.meanfield.bifurcation import beats_annealing
from jaxanneal.solving.first_answers import first_answers, polished, repaired
from jaxanneal.solving.recombination import Recombination, default_recombination

Solvable = Model | Kernel | Problem | str | os.PathLike[str]

_FLOAT32_SUM = 2.0**-21  # the usual relative error of a sum in float32 whose terms do not cancel


@dataclasses.dataclass(frozen=True)
class Task:
    """A problem to solve.

    Attributes:
        given: the model or the kernel that the drivers get.
        model: the model, if it is known. A kernel on the user's own energy has none.
        problem: what a file held, if the model came from one.
        clamp: the sites to hold, if any.
        is_free_to_choose: False if the user gave a kernel. Its moves may keep something that other states would not.
        known_answers: gives the `first_answers`, if they come from another form of the problem.
    """

    given: Model | Kernel
    model: Model | None
    problem: Problem | None
    clamp: Clamp | None
    is_free_to_choose: bool = True
    known_answers: Callable[[Callable[[], object]], Iterator[np.ndarray]] | None = None

    @functools.cached_property
    def kernel(self) -> Kernel:
        return unbound(as_search_kernel(self.given))

    @functools.cached_property
    def floor(self) -> float:
        return -np.inf if self.model is None else self.model.floor

    @functools.cached_property
    def can_prove(self) -> bool:
        """Whether float64 is fine enough for enumeration or the `floor` to prove a state the best."""
        return self.model is not None and self.model.host_rounding < 0.5

    @functools.cached_property
    def recombination(self) -> Recombination | None:
        return None if self.model is None else default_recombination(self.model, self.clamp)

    @functools.cached_property
    def is_dense_glass(self) -> bool:
        """Whether short runs should be bifurcations."""
        return (
            self.model is not None and self.given is self.model and self.clamp is None and beats_annealing(self.model)
        )

    @property
    def sign(self) -> int:
        """Energy per unit of objective."""
        return -1 if self.problem is not None and self.problem.sense == "max" else 1

    def energy(self, state: PyTree, rough: float) -> float:
        """The energy of one state in float64. `rough` is the kernel's own figure for it."""
        if self.problem is not None:
            return self.sign * self.problem.objective(state)
        if self.model is not None:
            return self.model.host_energy(state)
        with jax.enable_x64():
            kernel = in_float64(self.kernel)
            state = in_float64(state)
            try:
                placed, energies = jax.device_get(states_and_energies(kernel, kernel.prepare(state, None)[0], None, 1))
            except TypeError:  # the kernel mixes in types of its own, so float32 is all that it has
                return rough
        honoured = jax.tree.all(jax.tree.map(lambda rows, row: np.array_equal(rows[0], row), placed, state))
        return float(energies[0]) if honoured else rough

    def precision(self, state: PyTree, energy: float) -> float:
        """How far rounding may have moved the `energy` of `state`."""
        if self.problem is not None:
            return self.problem.precision(state)
        if self.model is not None:
            return self.model.host_rounding
        # The user's own function may work in float32 whatever it is given. Its value then has no further digits.
        is_exact = energy % 1 == 0 and abs(energy) < 2**24
        in_float32 = np.isfinite(energy) and np.float32(energy) == np.float64(energy)
        return _FLOAT32_SUM * abs(energy) if in_float32 and not is_exact else 0.0

    def first_answers(self, stop: Callable[[], object]) -> Iterator[np.ndarray]:
        """States that are built on the host before anything is compiled. The slower ones end early on `stop()`."""
        if self.known_answers is not None:
            return self.known_answers(stop)
        if self.model is None or not self.is_free_to_choose:
            return iter(())
        return first_answers(self.model, self.clamp, stop)

    def repaired(self, state: np.ndarray, stop: Callable[[], object]) -> np.ndarray:
        """An infeasible state after any greedy repair."""
        if self.model is None or not self._has_shortcuts:
            return state
        return repaired(self.model, state, self.clamp, stop)

    def polished(self, state: np.ndarray) -> np.ndarray:
        """A feasible state after the improvements on the host that sweeps cannot make."""
        if not self._has_shortcuts or self.clamp is not None:
            return state
        state = polished(self.given, state)
        return state if self.problem is None else self.problem.polished(state)

    @property
    def _has_shortcuts(self) -> bool:
        return self.model is not None and is_ready_made(self.model) and self.is_free_to_choose

    def feasible(self, states: PyTree, energies: np.ndarray) -> np.ndarray:
        """Whether each of some states meets the model's constraints and has a finite energy."""
        return np.isfinite(energies) & (self.model is None or np.asarray(self.model.feasible(states)))

    def violated(self, state: PyTree) -> tuple[int, ...]:
        return () if self.model is None else tuple(self.model.violated(state).tolist())

    def sample(self, state: np.ndarray) -> dict[Hashable, int] | None:
        """The value of each of the user's labels, if there are any."""
        if self.problem is None or self.problem.labels is None:
            return None
        return dict(zip(self.problem.labels, self.problem.describe(state)["solution"], strict=True))

    def as_start(self, start: PyTree) -> PyTree:
        """The user's start as states. It may be an earlier result or, if there are labels, a sample."""
        start = getattr(start, "best_state", start)
        if self.problem is None or self.problem.labels is None:
            return start
        start = start.first.sample if hasattr(start, "first") else start  # the best of dimod's SampleSet
        if not isinstance(start, Mapping):
            return start
        if missing := [label for label in self.problem.labels if label not in start]:
            raise ValueError(f"start has no value for {missing[0]!r}; give one for each variable")
        return self.problem.state_of([start[label] for label in self.problem.labels])

    def place(self, start: PyTree) -> tuple[PyTree, np.ndarray]:
        """The user's starts with the clamp put in, [rows, n], and their energies."""
        start, clamp, rows = prepare_alike(self.kernel, start, self.clamp, "comparing")
        return jax.device_get(states_and_energies(self.kernel, start, clamp, rows or 1))


def as_task(problem: Solvable, clamp: Clamp | None) -> Task:
    if isinstance(problem, str | os.PathLike):
        problem = read_problem(problem)
    elif any(kind.__module__.startswith("dimod.") for kind in type(problem).__mro__):
        problem = ja.interop.dimod.as_problem(problem)
    elif isinstance(problem, Ising) and problem.labels is not None:
        problem = LabelledProblem(dataclasses.replace(problem, labels=None), "min", "dictionary", problem.labels)
    if isinstance(problem, Problem):
        return Task(problem.model, problem.model, problem, clamp)
    if isinstance(problem, Kernel) or (callable(problem) and not isinstance(problem, Model)):
        return Task(problem, model_of(as_kernel(problem, metropolis)), None, clamp, is_default_metropolis(problem))
    return Task(problem, as_model(problem), None, clamp)
