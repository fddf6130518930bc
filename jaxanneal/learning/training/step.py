"""One step of learning, for `fit` and for users' own loops."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from jaxanneal._runtime.arrays import Array, Data, KeyLike, PyTree, as_key
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import alias, pytree, static, summary
from jaxanneal.learning.machines.base import Learner, as_trainable, as_visible
from jaxanneal.learning.objectives.base import Objective
from jaxanneal.learning.objectives.likelihood import Likelihood
from jaxanneal.learning.statistics import Statistics
from jaxanneal.learning.training import optimizers

if TYPE_CHECKING:
    from optax import GradientTransformation


@pytree
class TrainState:
    """All that learning carries from one step to the next.

    Attributes:
        machine: the parameters.
        optimizer_state: optax's.
        chains: what the objective carries, if anything. Persistent chains are [chains, batch, outputs + hidden].
        steps: how many have been made.
        phases: the objective, with the statistics in use. Also named `objective`.
        mismatch: the root mean square of the last gradient.

    >>> import optax, jaxanneal as ja
    >>> ja.learning.init(ja.rbm(0, 2, 1), [[0, 0], [1, 1]], optax.sgd(0.1)).machine
    RBM(visible=2, hidden=1)
    """

    machine: Any
    optimizer_state: PyTree
    chains: PyTree
    steps: jax.Array
    phases: Objective = static()
    mismatch: jax.Array | None = None

    objective = alias("phases")

    def __repr__(self) -> str:
        return summary(self, "machine", "steps")


@with_default_promotion
def init(
    machine: Learner,
    batch: Data,
    optimizer: "GradientTransformation",
    *,
    statistics: Statistics | None = None,
    clamped: Statistics | None = None,
    objective: Objective | None = None,
) -> TrainState:
    """The state for `step`. `batch` is like those to come; persistent chains start from it.

    >>> import optax, jaxanneal as ja
    >>> int(ja.learning.init(ja.rbm(0, 2, 1), [[0, 0], [1, 1]], optax.sgd(0.1)).steps)
    0
    """
    visible = as_visible(machine, batch)
    objective = as_objective(objective, statistics, clamped).settled(machine, len(visible))
    check_persistence(machine, objective, same_batch=False)
    return begin(machine, visible, optimizer, objective)


@with_default_promotion
def step(key: KeyLike, state: TrainState, batch: Data, optimizer: "GradientTransformation") -> TrainState:
    """Estimate the gradient on `batch` and apply it. Wrap the call in `jax.jit` for speed.

    >>> import jax, optax, jaxanneal as ja
    >>> optimizer, batch = optax.sgd(0.5), [1, 1, 1, 0]
    >>> state = ja.learning.init(ja.boltzmann_machine(0, outputs=1, hidden=0, scale=0), batch, optimizer)
    >>> ja.learning.step(jax.random.key(0), state, batch, optimizer).machine.biases.tolist()
    [0.25]
    """
    return advance(as_key(key), state, as_visible(state.machine, batch), optimizer)


def as_objective(objective: Objective | None, statistics: Statistics | None, clamped: Statistics | None) -> Objective:
    if objective is None:
        return Likelihood(statistics, clamped)
    if not isinstance(objective, Objective):
        raise TypeError(f"objective must be ja.Likelihood(), ja.PseudoLikelihood() or your own, not {objective!r}")
    if statistics is not None or clamped is not None:
        raise ValueError("statistics and clamped belong to the likelihood; give them or an objective, not both")
    return objective


def check_persistence(machine: Learner, objective: Objective, same_batch: bool) -> None:
    if objective.persistent and as_trainable(machine).has_inputs and not same_batch:
        raise ValueError(
            "a persistent chain is in equilibrium with one input only, so it cannot follow changing batches; "
            "use start='annealed' or start='data', or fit on the full batch"
        )


def begin(machine: Learner, visible: Array, optimizer: "GradientTransformation", objective: Objective) -> TrainState:
    machine = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), machine)
    chains = objective.start(machine, visible)
    optimizer_state = optimizers.start(optimizer, machine)
    return TrainState(machine, optimizer_state, chains, jnp.zeros((), jnp.int32), objective, jnp.zeros(()))


def advance(key: jax.Array, state: TrainState, visible: Array, optimizer: "GradientTransformation") -> TrainState:
    before = state.machine
    objective = state.phases
    gradient, chains = objective.gradient(key, before, visible, state.chains)
    machine, optimizer_state = optimizers.update(optimizer, objective, gradient, state.optimizer_state, before, visible)
    machine = as_trainable(machine).after_update(before)
    mismatch = None if state.mismatch is None else _root_mean_square(gradient)
    return TrainState(machine, optimizer_state, chains, state.steps + 1, objective, mismatch)


def _root_mean_square(gradient: Learner) -> jax.Array:
    leaves = jax.tree.leaves(gradient)
    return jnp.sqrt(sum(jnp.sum(leaf**2, dtype=float) for leaf in leaves) / sum(map(jnp.size, leaves)))
