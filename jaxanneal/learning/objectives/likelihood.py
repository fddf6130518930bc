"""The log-likelihood, and the gradient of its negative: free minus clamped moments."""

import dataclasses
from typing import Any, ClassVar, TypeVar

import jax

from jaxanneal._runtime.arrays import Array, Data, KeyLike, PyTree, also_named, as_key
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal.learning.machines.base import Learner, as_rows, as_trainable, as_visible, is_cheap
from jaxanneal.learning.objectives.base import Objective
from jaxanneal.learning.objectives.estimated_likelihood import estimated
from jaxanneal.learning.objectives.row_terms import Effort
from jaxanneal.learning.statistics import Exact, Sampled, Statistics
from jaxanneal.learning.tables import Dense, Table

_Learner = TypeVar("_Learner")


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Likelihood(Objective):
    """Minus the mean log-likelihood. Its gradient is the moments of a free phase less those of a clamped one.

    Attributes:
        free, clamped: the statistics of each phase, as `statistics` and `clamped` are for `fit`.

    >>> import jaxanneal as ja
    >>> coin = ja.boltzmann_machine(0, outputs=1, hidden=0, scale=0)
    >>> result = ja.fit(0, coin, [1, 1, 1, 0], objective=ja.Likelihood(ja.Exact()), steps=300)
    >>> round(float(result.machine.biases[0]), 2)  # atanh(1/2)
    0.55
    """

    free: Statistics | None = None
    clamped: Statistics | None = None

    follows_likelihood: ClassVar[bool] = True

    @property
    def persistent(self) -> bool:
        return getattr(self.free, "start", None) == "persistent"

    def settled(self, machine: Learner, rows: int) -> Objective:
        free, clamped = as_trainable(machine).choose_statistics(rows, self.free, self.clamped, training=True)
        return dataclasses.replace(self, free=free, clamped=clamped)

    def loss(self, machine: Learner, batch: Array) -> jax.Array:
        return -mean_log_likelihood(machine, Dense(batch))

    def gradient(self, key: jax.Array, machine: Learner, batch: Array, chains: PyTree) -> tuple[Learner, PyTree]:
        return contrast(key, machine, batch, self, chains)

    def start(self, machine: Learner, batch: Array) -> PyTree:
        return None if self.free is None else as_trainable(machine).first_chains(batch, self.free)

    def has_loss(self, machine: Learner, rows: int) -> bool:
        return self.free == self.clamped == Exact() or is_cheap(machine, rows)

    def exact_gradient(self, machine: Learner, batch: Array) -> Learner:
        return _EXACT.gradient(jax.random.key(0), machine, batch, None)[0]

    def score(self, key: jax.Array, machine: Learner, rows: Table) -> jax.Array:
        if self.has_loss(machine, len(rows)):
            return mean_log_likelihood(machine, rows)
        return estimated(Effort(128, 600), Effort(8, 64), key, machine, rows)[0].log_likelihood

    def mixed(self, key: jax.Array, machine: Learner, batch: Array, chains: PyTree, steps: int) -> jax.Array | None:
        if not self.persistent or not isinstance(self.free, Sampled):
            return None
        return as_trainable(machine).have_chains_mixed(key, batch, self.free, chains, steps)


_EXACT = Likelihood(Exact(), Exact())


@bounded_jit()
def contrast(key: jax.Array, machine: Learner, batch: Array, phases: Any, chains: PyTree = None) -> PyTree:
    """The gradient on a batch, and the chains after it."""
    return as_trainable(machine).likelihood_gradient(key, batch, phases.free, phases.clamped, chains)


@also_named(model="machine")
def gradient(
    key: KeyLike,
    machine: _Learner,
    data: Data,
    *,
    statistics: Statistics | None = None,
    clamped: Statistics | None = None,
) -> _Learner:
    """The gradient of minus `log_likelihood`, which is that of the conditional KL divergence, shaped like `machine`.

    It is <s_i s_j>_free - <s_i s_j>_clamped for a coupling, and likewise with <s_i> for a bias. The free phase holds
    the inputs, and the clamped phase the outputs too. `data`, `statistics` and `clamped` are as for `fit`.

    >>> import jax, jaxanneal as ja
    >>> coin = ja.boltzmann_machine(jax.random.key(0), outputs=1, hidden=0, scale=0)
    >>> ja.gradient(jax.random.key(1), coin, [1, 1, 1, 0]).biases.tolist()
    [-0.5]
    """
    visible = as_visible(machine, data)
    objective = Likelihood(*as_trainable(machine).choose_statistics(len(visible), statistics, clamped, training=False))
    if getattr(statistics, "start", None) in ("persistent", "renewed"):
        raise ValueError("persistent chains must be carried between steps; use fit, or ja.learning.step")
    return objective.gradient(as_key(key), machine, visible, None)[0]


@also_named(model="machine")
def log_likelihood(machine: Learner, data: Data) -> jax.Array:
    """The exact mean of ln Q(y|x) over `data`, in nats.

    It enumerates the outputs and hidden units, less a last layer with no connections inside it; for an RBM, the
    smaller layer. The limit is 25 units. With Gaussian units it is ln of a density. An Ising or a Potts model has all
    its states enumerated.

    >>> import jax, jaxanneal as ja
    >>> coin = ja.boltzmann_machine(jax.random.key(0), outputs=1, hidden=0, scale=0)
    >>> round(float(ja.log_likelihood(coin, [1, 0])), 4)
    -0.6931
    """
    return mean_log_likelihood(machine, as_rows(machine, data))


@bounded_jit()
def mean_log_likelihood(machine: Learner, rows: Table) -> jax.Array:
    return as_trainable(machine).mean_log_likelihood(rows)
