"""What training needs from the thing that it trains."""

import abc
import functools
from collections.abc import Callable
from typing import Any, ClassVar

import jax

from jaxanneal._runtime.arrays import Array, Data, PyTree
from jaxanneal.learning.machines.conditionals import Conditionals
from jaxanneal.learning.statistics.moments import Sampled, Statistics
from jaxanneal.learning.tables import Table

AFFORDABLE = 2**18  # terms of an exact sum that take about as long as one step of sampling

Learner = Any
"""What a user trains: a `Machine`, or a model whose sites are all visible. Gradients and updates have its structure."""


class Trainable(abc.ABC):
    """The methods that training calls. A `Machine` has them itself, and `as_trainable` wraps a model in them."""

    cure_for_stuck_chains: ClassVar[str] = "start='annealed'"
    """The setting of `Sampled` to recommend if persistent chains have not mixed."""

    @property
    @abc.abstractmethod
    def model(self) -> Any:
        """The same energy as a model, for `sample`, `anneal` and the other drivers."""

    # Data

    @abc.abstractmethod
    def check_dense(self, data: Data) -> Array:
        """The user's data as checked rows, with any inputs first."""

    @abc.abstractmethod
    def check_rows(self, data: Data) -> Table:
        """The same as a `Table`, in which sparse data stays sparse."""

    # Updates

    @property
    @abc.abstractmethod
    def learning_rate(self) -> float:
        """A rate that suits Adam."""

    def before_training(self, rows: Table, default_optimizer: bool) -> Learner:
        """The parameters from which `fit` starts."""
        return self

    def paced(self, updates: Learner) -> Learner:
        """The default optimiser's updates, with each part scaled to suit it."""
        return updates

    def default_updates(
        self, gradient: Learner, chains: PyTree, adam: Callable[[Learner], tuple[Learner, PyTree]]
    ) -> tuple[Learner, PyTree]:
        """The default optimiser's updates and its new state. `adam(gradient)` gives Adam's own."""
        updates, state = adam(gradient)
        return self.paced(updates), state

    def default_batch(self, rows: int) -> int:
        """The size of a batch from a table of so many rows, for the default optimiser and objective."""
        return rows

    @property
    def num_couplings(self) -> int:
        return self.couplings.size  # type: ignore[attr-defined]

    def after_update(self, before: Learner) -> Learner:
        """The new parameters, with whatever an optimiser may not change restored from `before`."""
        return self

    @property
    def has_inputs(self) -> bool:
        """Whether the free phase depends on the batch."""
        return False

    # The likelihood

    @abc.abstractmethod
    def exact_cost(self, rows: int) -> int:
        """The number of terms in the exact likelihood of so many rows."""

    @abc.abstractmethod
    def mean_log_likelihood(self, rows: Table) -> jax.Array:
        """The exact mean over the rows."""

    @abc.abstractmethod
    def held_out_score(self, key: jax.Array, rows: Table, exact: bool) -> jax.Array:
        """The mean log-likelihood or, where that is too slow, a stand-in. `exact` says that training is exact."""

    @abc.abstractmethod
    def choose_statistics(
        self, rows: int, free: Statistics | None, clamped: Statistics | None, training: bool
    ) -> tuple[Statistics, Statistics]:
        """The statistics of the free and the clamped phase for a batch of `rows`, with nothing left to "auto"."""

    @abc.abstractmethod
    def first_chains(self, batch: Array, free: Statistics) -> PyTree:
        """The chains that the first step starts from, or None if steps carry none."""

    @abc.abstractmethod
    def likelihood_gradient(
        self, key: jax.Array, batch: Array, free: Statistics, clamped: Statistics, chains: PyTree
    ) -> tuple[Learner, PyTree]:
        """The free moments less the clamped ones, and the chains for the next step."""

    def have_chains_mixed(
        self, key: jax.Array, batch: Array, free: Sampled, chains: PyTree, steps: int
    ) -> jax.Array | None:
        """Whether persistent chains follow the law after a run of `steps`. None means that it was not checked."""
        return None

    # The pseudo-likelihood

    @abc.abstractmethod
    def conditionals(self) -> Conditionals:
        """The law of each visible unit given the others. It raises ValueError if that has no closed form."""

    @abc.abstractmethod
    def check(self) -> None:
        """Raise ValueError if this is a batch of machines or models, as `vmap` returns."""


@functools.singledispatch
def as_trainable(learner: Learner) -> Trainable:
    """A machine itself, or a model in the wrapper that is registered for its type."""
    hint = "; pass its .machine" if hasattr(learner, "machine") else ""
    raise TypeError(
        "expected a machine from boltzmann_machine or rbm, or a model from energy_model, potts, ising, qubo or maxcut, "
        f"not {type(learner).__name__}{hint}"
    )


as_trainable.register(Trainable, lambda learner: learner)


def as_visible(learner: Learner, data: Data) -> Array:
    """Check `learner`, and return `data` as dense rows for it."""
    trainable = as_trainable(learner)
    trainable.check()
    return data.whole() if isinstance(data, Table) else trainable.check_dense(data)


def as_rows(learner: Learner, data: Data) -> Table:
    """Check `learner`, and return `data` as a `Table` for it."""
    trainable = as_trainable(learner)
    trainable.check()
    return data if isinstance(data, Table) else trainable.check_rows(data)


def is_cheap(learner: Learner, rows: int) -> bool:
    """Whether the exact likelihood of so many rows takes no longer than a step of sampling."""
    return as_trainable(learner).exact_cost(rows) <= AFFORDABLE
