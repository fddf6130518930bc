"""One step of learning, for `fit` and for users' own loops."""

import dataclasses
import re
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from jaxanneal._arrays import Array, Data, KeyLike, PyTree, as_key, pytree, summary
from jaxanneal.learning.base import Machine
from jaxanneal.learning.data import as_visible
from jaxanneal.learning.likelihood import Phases, choose_phases, contrast
from jaxanneal.learning.restricted import RBM
from jaxanneal.learning.statistics import Exact, Statistics, count_chains

if TYPE_CHECKING:  # optax takes a while to import, which the command line need not pay
    from optax import GradientTransformation

_NEEDS_MORE = (
    "this optimizer needs the loss's value or a second set of parameters (as lbfgs, polyak_sgd, reduce_on_plateau and "
    "lookahead do), but learning has only a gradient; use one such as adam or sgd"
)


@pytree
class TrainState:
    """All that learning carries from one step to the next.

    Attributes:
        machine: the parameters.
        optimizer_state: optax's.
        chains: the persistent chains, if any, [chains, batch, outputs + hidden].
        steps: how many have been made.
        phases: the statistics in use.
    """

    machine: Machine
    optimizer_state: PyTree
    chains: jax.Array | None
    steps: jax.Array
    phases: Phases

    def __repr__(self) -> str:
        return summary(self, "machine", "steps")


def init(
    machine: Machine,
    batch: Data,
    optimizer: "GradientTransformation",
    *,
    statistics: Statistics | None = None,
    clamped: Statistics | None = None,
) -> TrainState:
    """The state for `step`. `batch` is like those to come; persistent chains start from it."""
    visible = as_visible(machine, batch)
    phases = choose_phases(machine, len(visible), statistics, clamped, training=True)
    check_persistence(machine, phases, same_batch=False)
    return begin(machine, visible, optimizer, phases)


def step(key: KeyLike, state: TrainState, batch: Data, optimizer: "GradientTransformation") -> TrainState:
    """Estimate the gradient on `batch` and apply it. Wrap the call in `jax.jit` for speed.

    >>> import jax, optax, jaxanneal as ja
    >>> optimizer, batch = optax.sgd(0.5), [1, 1, 1, 0]
    >>> state = ja.learning.init(ja.boltzmann_machine(0, outputs=1, hidden=0, scale=0), batch, optimizer)
    >>> ja.learning.step(jax.random.key(0), state, batch, optimizer).machine.biases.tolist()
    [0.25]
    """
    return advance(as_key(key), state, as_visible(state.machine, batch), optimizer)


def check_persistence(machine: Machine, phases: Phases, same_batch: bool) -> None:
    if phases.persistent and machine.inputs and not same_batch:
        raise ValueError(
            "a persistent chain is in equilibrium with one input only, so it cannot follow changing batches; "
            "use start='annealed' or start='data', or fit on the full batch"
        )


def begin(machine: Machine, visible: Array, optimizer: "GradientTransformation", phases: Phases) -> TrainState:
    machine, chains = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), machine), None
    if phases.persistent and not isinstance(phases.free, Exact):
        spins = jnp.asarray(visible, float)
        chains = jnp.concatenate([spins[:, machine.inputs :], jnp.tanh(machine.phase(spins).fields)], 1)
        chains = jnp.broadcast_to(chains, (count_chains(phases.free, len(spins), annealed=False), *chains.shape))
    return TrainState(machine, start_optimizer(optimizer, machine), chains, jnp.zeros((), jnp.int32), phases)


def start_optimizer(optimizer: "GradientTransformation", machine: Machine) -> PyTree:
    import optax

    if getattr(optimizer.init, "__module__", None) == optax.lookahead.__module__:  # it would log a warning first
        raise TypeError(_NEEDS_MORE)
    return optimizer.init(machine)


def advance(key: jax.Array, state: TrainState, visible: Array, optimizer: "GradientTransformation") -> TrainState:
    import optax

    if state.chains is not None and state.chains.shape[1] != len(visible):
        raise ValueError(
            f"the persistent chains were made for batches of {state.chains.shape[1]}, not {len(visible)}; "
            "keep the batch size, or start again from the machine"
        )
    gradient, chains = contrast(key, state.machine, visible, state.phases, state.chains)
    try:
        updates, optimizer_state = optimizer.update(gradient, state.optimizer_state, state.machine)
    except (TypeError, AttributeError, ValueError) as error:
        if not re.search(r"'(value|value_fn|grad|fast|slow)'", str(error)):
            raise
        raise TypeError(_NEEDS_MORE) from None
    machine = optax.apply_updates(state.machine, updates)
    if isinstance(state.machine, RBM):  # weight decay must not move the centres
        machine = dataclasses.replace(machine, centres=state.machine.centres)
    return TrainState(machine, optimizer_state, chains, state.steps + 1, state.phases)
