"""The arguments of a run, as its compiled parts take them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from jax.sharding import Mesh

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal.learning.objectives.base import Objective
from jaxanneal.learning.statistics import Exact
from jaxanneal.learning.tables import Table
from jaxanneal.learning.training.cadence import Cadence

if TYPE_CHECKING:
    from optax import GradientTransformation


class Settings(NamedTuple):
    """The arguments of a run that are static, so that a new value compiles again.

    `by_default` says whether the optimiser is the default one, and `every` is the number of steps between records.
    Where a record can change the run, `cadence` says when one is due instead.
    Batches and chains are split over any `mesh`.
    """

    optimizer: "GradientTransformation"
    by_default: bool
    objective: Objective
    batch_size: int
    steps: int
    every: int
    observe: Callable[[Any], PyTree] | None
    progress: bool
    cadence: Cadence | None = None
    mesh: Mesh | None = None
    is_stream: bool = False

    @property
    def is_exact(self) -> bool:
        return all(isinstance(getattr(self.objective, phase, None), Exact) for phase in ("free", "clamped"))


class Stops(NamedTuple):
    """The reasons to end early. Each may be None."""

    tolerance: Array | None
    held_out: Table | None
    patience: int
