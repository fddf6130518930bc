"""The optimiser that `fit` uses if it is given none. docs/methods.md says how its settings were chosen.

Its rate does not depend on the length of the run, so a run can be resumed or stopped at any step. In place of a rate
that falls to zero at the end, it keeps a running average of the parameters, and that is the trained machine.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxanneal._runtime.arrays import PyTree
from jaxanneal.learning.equilibrium.tracking import between
from jaxanneal.learning.machines.base import as_trainable
from jaxanneal.learning.training.whitening import whitened

if TYPE_CHECKING:
    from optax import GradientTransformation

_WARM_UP = 50  # steps
_DECAY = 1500  # steps after which the rate has halved
_RECENCY = 8  # in the average, step t has the weight t to this power


class Pace(NamedTuple):
    """The steps in all, those since the last step back, and the number of steps back."""

    steps: jax.Array
    since: jax.Array
    steps_back: jax.Array


class Average(NamedTuple):
    machine: Any
    steps: jax.Array


@functools.lru_cache
def default_optimizer(rate: float, penalty: float) -> GradientTransformation:
    """Whitened Adam on the loss plus `penalty` times half the squares of the couplings."""
    import optax

    def penalised(gradient: Any, machine: Any) -> Any:
        return as_trainable(machine).with_penalty(gradient, penalty) if penalty else gradient

    adam = optax.scale_by_adam(b2=0.99)
    return optax.chain(optax.stateless(penalised), whitened(adam), _paced(rate), _averaging())


def _paced(rate: float) -> GradientTransformation:
    """Steps down the gradient, at a rate that warms up, decays, and halves at each step back."""
    import optax

    def update(updates: Any, pace: Pace, _: Any) -> tuple[Any, Pace]:
        now = rate * jnp.minimum((pace.since + 1) / _WARM_UP, 1) / (1 + pace.steps / _DECAY)
        now *= 0.5**pace.steps_back
        return jax.tree.map(lambda leaf: -now * leaf, updates), Pace(pace.steps + 1, pace.since + 1, pace.steps_back)

    return optax.GradientTransformation(lambda _: Pace(*[jnp.int32(0)] * 3), update)  # type: ignore[arg-type]


def _averaging() -> GradientTransformation:
    import optax

    def update(updates: Any, average: Average, machine: Any) -> tuple[Any, Average]:
        share = (_RECENCY + 1) / (average.steps + _RECENCY + 1)
        moved = between(average.machine, optax.apply_updates(machine, updates), share)
        return updates, Average(moved, average.steps + 1)

    return optax.GradientTransformation(lambda machine: Average(machine, jnp.int32(0)), update)  # type: ignore[arg-type]


def average_in(state: PyTree, machine: Any) -> Any:
    """The trained machine, given this optimiser's state and the latest parameters."""
    return as_trainable(state[-1].machine).after_update(machine)


def steps_back_in(state: PyTree) -> jax.Array:
    return state[-2].steps_back


def stepped_back(state: PyTree, fresh: PyTree) -> PyTree:
    """A `fresh` state that goes on from the step of `state`, at half its rate."""
    pace = state[-2]
    return *fresh[:-2], Pace(pace.steps, jnp.int32(0), pace.steps_back + 1), fresh[-1]
