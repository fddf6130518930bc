"""What a file holds."""

import abc
import dataclasses
import os
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxanneal._runtime.arrays import ArrayLike, as_array
from jaxanneal.core.model import Model
from jaxanneal.families.permutations.tsp import TSP, as_tours, tour_length

MAX_CITIES = 1_000_000
MAX_TABLED_CITIES = 10_000  # with listed distances or fixed edges, which need a matrix
KINDS = ("maxcut", "qubo", "ising", "tsp", "colouring", "qap", "independent-set", "clique", "partition")


class Request(NamedTuple):
    """What the user has said about a file."""

    format: str | None = None
    kind: str | None = None
    problem: int = 1
    maximize: bool = False
    colours: int | None = None
    parts: int | None = None
    imbalance: float | None = None
    evidence: str | os.PathLike[str] | None = None


def counted(count: int, thing: str, things: str | None = None) -> str:
    return f"{count:,} {thing if count == 1 else things or thing + 's'}"


@dataclasses.dataclass(frozen=True)
class Problem(abc.ABC):
    r"""A file's problem.

    Attributes:
        model: its energy is the file's objective where `sense` is "min", and minus that where it is "max".
        sense: "min" or "max".
        format: the format that the file was read as.
        kind: one of `io.KINDS`, or "clauses", "programme" or "network".
        summary: what was read, in words.

    >>> import pathlib, jaxanneal as ja
    >>> _ = pathlib.Path("path.gset").write_text("3 2\n1 2 1\n2 3 5\n")
    >>> problem = ja.io.read_problem("path.gset")
    >>> problem.kind, problem.objective([1, -1, 1]), problem.describe([1, -1, 1])
    ('maxcut', 6.0, {'solution': [1, -1, 1]})
    """

    model: Model
    sense: str
    format: str
    kind: str = dataclasses.field(default="", kw_only=True)
    summary: str = dataclasses.field(default="", kw_only=True, repr=False)

    @abc.abstractmethod
    def objective(self, state: ArrayLike) -> float:
        """The cut, value, length, colours, conflicts or weight of one state, from the file's own entries.

        It is a float, unless it is a whole number that only an int can hold.
        """

    def precision(self, state: ArrayLike) -> float:
        """A bound on the rounding error in `objective`."""
        return self.model.host_rounding

    def polished(self, state: np.ndarray) -> np.ndarray:
        """A feasible state after any improvement that is easier in the file's terms than in the model's."""
        return state

    def describe(self, state: ArrayLike) -> dict[str, Any]:
        """`solution`, which is the state as the file would write it, and whatever else explains it."""
        return {"solution": np.asarray(state).tolist()}

    def state_of(self, solution: ArrayLike) -> np.ndarray:
        """The state whose `solution` this is. It raises ValueError if there is none."""
        state = self._state_of(as_array("the solution", solution))
        self.model.host_energy(state)
        if self.kind != "tsp" and not np.array_equal(self.describe(state)["solution"], solution):  # type: ignore[arg-type]
            raise ValueError("the solution has a value that its variable cannot take")
        return state

    def _state_of(self, solution: Any) -> np.ndarray:
        return solution.astype(int)

    @property
    def labels(self) -> Sequence[Hashable] | None:
        """The name of each entry of a solution, if they have names."""
        return getattr(self, "names", None)


@dataclasses.dataclass(frozen=True)
class LabelledProblem(Problem):
    """A model from a dictionary or from another library, with the label of each site."""

    names: Sequence[Hashable] = dataclasses.field(repr=False)

    def objective(self, state: ArrayLike) -> float:
        return self.model.host_energy(state)


@dataclasses.dataclass(frozen=True)
class TourProblem(Problem):
    """Cities that the file numbers from `first`, and their `names` if it has any."""

    model: TSP
    first: int = 1
    names: tuple[str, ...] | None = dataclasses.field(default=None, repr=False)
    kind: str = dataclasses.field(default="tsp", kw_only=True)

    def objective(self, state: ArrayLike) -> float:
        return float(tour_length(self.model, state))

    def describe(self, state: ArrayLike) -> dict[str, Any]:
        tour = as_tours("state", state, self.model.num_cities)
        tour = np.roll(tour, -tour.argmin())
        names = {} if self.names is None else {"names": [self.names[city] for city in tour]}
        metric = self.model.metric if self.model.distances is None else "EXPLICIT"
        return {"solution": (tour + self.first).tolist(), **names, "metric": metric}

    def _state_of(self, solution: Any) -> np.ndarray:
        return np.asarray(as_tours("the solution", solution - self.first, self.model.num_cities))

    @property
    def labels(self) -> None:
        return None
