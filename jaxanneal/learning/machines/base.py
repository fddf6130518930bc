"""What training needs from the thing that it trains."""

import abc
import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxanneal._runtime.arrays import Array, ArrayLike, Data, PyTree
from jaxanneal.learning.conditionals.base import Conditional
from jaxanneal.learning.conditionals.sites import as_digits
from jaxanneal.learning.conditionals.spins import Spins
from jaxanneal.learning.equilibrium.renewal import MOST_ANCHORS, Renewed
from jaxanneal.learning.machines.site_laws import SiteLaws
from jaxanneal.learning.statistics import Exact, MeanField, Sampled, Statistics
from jaxanneal.learning.tables import Table, thinned

WHITENED_DIRECTIONS = 32
AFFORDABLE = 2**18  # terms of an exact sum that take about as long as one step of sampling

Learner = Any
"""What a user trains: a `Machine`, or a model whose sites are all visible. Gradients and updates have its structure."""


class Defaults(NamedTuple):
    """The settings of `fit` that follow from what is trained. docs/methods.md says how they were chosen.

    Attributes:
        rate: the highest of the default optimiser.
        prior: the precision of a Gaussian prior on each coupling. Over the number of rows, it is the L2 penalty.
        most_penalty: its limit, so that a table of a few rows can still be learned.
        steps: with sampled statistics.
        batch: the rows in a batch.
        chains, sweeps: the number of renewed chains, and their sweeps in a step.
        starts: how many first couplings are tried, where a trial is cheap.
    """

    rate: float
    prior: float = 0
    most_penalty: float = 0
    steps: int = 1000
    batch: int = 128
    chains: int = 128
    sweeps: int = 2
    starts: int = 1

    @staticmethod
    def for_layers(visible: int, hidden: int) -> "Defaults":
        """For dense couplings between two layers of so many features. Noise in more couplings needs a lower rate."""
        count = visible * hidden
        rate = min(1.15 / (visible**0.25 * hidden**0.75), 0.07)
        return Defaults(rate, prior=12, most_penalty=2e-4 * count**0.5, steps=min(max(10**9 // count, 2000), 5000))


class Trainable(abc.ABC):
    """The methods that training and inference call. A `Machine` has them, and `as_trainable` wraps a model in them."""

    @property
    @abc.abstractmethod
    def model(self) -> Any:
        """The same energy as a model, for `sample`, `anneal` and the other drivers."""

    @abc.abstractmethod
    def check(self) -> None:
        """Raise ValueError if this is a batch of machines or models, as `vmap` returns."""

    @property
    def num_couplings(self) -> int:
        return self.couplings.size  # type: ignore[attr-defined]

    @property
    def has_inputs(self) -> bool:
        """Whether the free phase depends on the batch."""
        return False

    @property
    def levels(self) -> int:
        """The number of values that a discrete variable takes."""
        return 2

    # Data

    @abc.abstractmethod
    def check_dense(self, data: Data) -> Array:
        """The user's data as checked rows, with any inputs first."""

    @abc.abstractmethod
    def check_rows(self, data: Data) -> Table:
        """The same as a `Table`, in which sparse data stays sparse."""

    @abc.abstractmethod
    def evidence(self, data: Data | None, known: ArrayLike | None) -> tuple[Array, Array | None]:
        """The arguments of `conditional`, from the user's rows and mask. Either may be None."""

    @abc.abstractmethod
    def as_marginals(self, means: jax.Array) -> jax.Array:
        """The means of a conditional as the user's chances of each output or label. It is linear, up to clipping."""

    @abc.abstractmethod
    def as_draws(self, states: jax.Array) -> jax.Array:
        """States [count, k] of a conditional as the user's outputs."""

    def labelled(self, rows: jax.Array) -> jax.Array:
        """The modelled columns of checked rows, as labels from 0."""
        return as_digits(rows)

    # Conditionals

    @abc.abstractmethod
    def conditional(self, rows: jax.Array, known: jax.Array | None = None) -> Conditional:
        """The law of what the evidence leaves free."""

    def free(self, rows: jax.Array | None = None) -> Conditional:
        """The free phase. Only a machine with inputs needs `rows`, and has a pattern for each."""
        return self.conditional(jnp.zeros((1, 0)))

    @abc.abstractmethod
    def clamped(self, rows: jax.Array) -> Spins:
        """The clamped phase, which is the law of any hidden units given each row."""

    @abc.abstractmethod
    def anchors(self, key: jax.Array, rows: jax.Array) -> jax.Array:
        """Rows of data as chains of the free phase, [rows, 1, k]."""

    @abc.abstractmethod
    def site_laws(self) -> SiteLaws:
        """The law of each visible unit given the others. It raises ValueError if that has no closed form."""

    # The likelihood

    @abc.abstractmethod
    def exact_cost(self, rows: int) -> int:
        """The number of terms in the exact likelihood of so many rows."""

    def mean_log_likelihood(self, rows: Table) -> jax.Array:
        """The exact mean over the rows."""

        def of_block(block: jax.Array, weights: jax.Array) -> jax.Array:
            free = self.free(block).exact_log_z() if self.has_inputs else 0
            return jnp.sum(weights * (self.clamped(block).exact_log_z() - free))

        shared = 0 if self.has_inputs else self.free().exact_log_z()[0]
        return rows.total(of_block, None, rows.shape[1] + getattr(self, "hidden", 0)) - shared

    def independent_log_likelihood(self, rows: Table, weights: Array | None, scored: Table | None) -> jax.Array:
        """The mean log-likelihood of independent columns, fitted to weighted `rows`, on those or on `scored` ones."""
        shares = self.label_shares(rows, weights)
        seen = shares if scored is None else self.label_shares(scored, None)
        return jnp.sum(seen * jnp.log(smoothed(shares, len(rows))))

    def label_shares(self, rows: Table, weights: Array | None) -> jax.Array:
        """Of each label in each modelled column, [columns, levels]."""

        def of_block(block: jax.Array, weights: jax.Array) -> jax.Array:
            return jnp.tensordot(weights, jax.nn.one_hot(self.labelled(block), self.levels), 1, precision="highest")

        return rows.total(of_block, weights, rows.shape[1] * self.levels)

    # The gradient

    @abc.abstractmethod
    def choose_statistics(
        self, rows: int, free: Statistics | None, clamped: Statistics | None, training: bool
    ) -> tuple[Statistics, Statistics]:
        """The statistics of the free and the clamped phase for a batch of `rows`, with nothing left to "auto"."""

    def first_chains(self, batch: Array, free: Statistics) -> PyTree:
        """The chains that the first step starts from, or None if steps carry none."""
        if isinstance(free, Exact) or free.start not in ("persistent", "renewed"):
            return None
        if free.start == "persistent":
            return self.first_persistent_chains(batch, free)
        anchors = self.anchors(jax.random.key(0), thinned(batch, MOST_ANCHORS))
        return Renewed.at(self.free(), anchors, free.chains or self.settings.chains)

    @abc.abstractmethod
    def first_persistent_chains(self, batch: Array, free: Sampled | MeanField) -> PyTree:
        """Chains at the rows of the batch."""

    @abc.abstractmethod
    def likelihood_gradient(
        self, key: jax.Array, batch: Array, free: Statistics, clamped: Statistics, chains: PyTree
    ) -> tuple[Learner, PyTree]:
        """The free moments less the clamped ones, and the chains for the next step."""

    @abc.abstractmethod
    def have_chains_mixed(
        self, key: jax.Array, batch: Array, free: Sampled, chains: PyTree, steps: int
    ) -> jax.Array | None:
        """Whether persistent chains follow the law after a run of `steps`. None means that it was not checked."""

    # Updates

    @property
    @abc.abstractmethod
    def settings(self) -> Defaults:
        """What `fit` uses unless it is told otherwise."""

    @property
    def learning_rate(self) -> float:
        """The highest rate of the default optimiser."""
        return self.settings.rate

    def before_training(self, rows: Table, default_optimizer: bool) -> Learner:
        """The parameters from which `fit` starts."""
        return self

    def after_update(self, before: Learner) -> Learner:
        """The new parameters, with whatever an optimiser may not change restored from `before`."""
        return self

    def with_penalty(self, gradient: Learner, strength: float) -> Learner:
        """The gradient with that of an L2 penalty on the couplings added."""
        couplings = jnp.nan_to_num(self.model.couplings, neginf=0)
        return dataclasses.replace(gradient, couplings=gradient.couplings + strength * couplings)

    @property
    def whitened_layers(self) -> list[tuple[int, int]]:
        """For each layer that `whitened` centres: its number of features, and of directions to shrink."""
        return []

    def activities(self, rows: jax.Array) -> list[jax.Array]:
        """The mean features of those layers given each row."""
        return []

    def from_whitened(self, step: Learner, axes: list[Any]) -> Learner:
        """A step in the coordinates of centred and whitened features, as one in the parameters. It is linear."""
        return step


def smoothed(shares: jax.Array, rows: int) -> jax.Array:
    """The shares [columns, levels] of so many rows, as if there were half a row more of each label."""
    return (rows * shares + 0.5) / (rows + shares.shape[1] / 2)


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
