"""Choosing the first couplings of a small machine that has false minima."""

import dataclasses
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array
from jaxanneal.learning.machines.base import as_trainable, is_cheap
from jaxanneal.learning.objectives.likelihood import Likelihood
from jaxanneal.learning.statistics import Exact
from jaxanneal.learning.training.step import advance, begin

if TYPE_CHECKING:
    from optax import GradientTransformation

_TRIAL_STEPS = 200
_ALIKE = 0.1  # nats within which an earlier start is preferred


def best_start(machine: Any, batch: Array, optimizer: "GradientTransformation") -> Any:
    """`machine`, or the same with its couplings shuffled if a short exact run from there ends clearly better.

    The trials are thrown away. Only their start is kept, since that decides which minimum training reaches.
    """
    count = as_trainable(machine).settings.starts
    if count == 1 or not is_cheap(machine, len(batch)):
        return machine
    objective = Likelihood(Exact(), Exact())

    def shuffled(order: jax.Array) -> Any:
        return dataclasses.replace(machine, couplings=jnp.asarray(machine.couplings)[order])

    def trial(order: jax.Array) -> jax.Array:
        state = begin(shuffled(order), batch, optimizer, objective)
        state = lax.fori_loop(0, _TRIAL_STEPS, lambda _, old: advance(jax.random.key(0), old, batch, optimizer), state)
        return objective.loss(state.machine, batch)

    own = np.arange(machine.couplings.size)
    orders = jnp.array([own, *np.random.default_rng(0).permuted(np.tile(own, (count - 1, 1)), axis=1)])
    losses = lax.map(trial, orders)
    return shuffled(orders[jnp.argmax(losses <= losses.min() + _ALIKE)])
