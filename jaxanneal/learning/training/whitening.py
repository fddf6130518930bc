"""Taking an optimiser's steps in the coordinates of centred and whitened units.

A plain step is limited by the few directions in which the units vary most. There, a small change of every coupling
adds up to a large change in the weight of a mode. Shortening the steps in those directions lets all the others be long.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal.learning.conditionals.base import matmul
from jaxanneal.learning.machines.base import as_trainable
from jaxanneal.learning.tables import thinned

if TYPE_CHECKING:
    from jaxtyping import Float
    from optax import GradientTransformation

_MOST_DAMPING = 1.0  # the variance of a fair spin
_LEAST_HIDDEN_DAMPING = 0.1  # the means of hidden units can vary far less than the data do
_MEMORY = 20  # steps over which the means and variances are averaged
_TURN = 0.1  # the rate at which the directions follow the batches
_MOST_ROWS = 128  # of a batch that are looked at


class Axes(NamedTuple):
    """The running mean and leading principal axes of a layer of units.

    Steps along the axes are shortened until they vary no more than the last one, or than `least_damping`.
    """

    means: Float[jax.Array, " units"]
    directions: Float[jax.Array, "units rank"]
    variances: Float[jax.Array, " rank"]
    least_damping: Float[jax.Array, ""]

    @staticmethod
    def start(units: int, rank: int, least_damping: float) -> Axes:
        """Cosines, which are orthogonal, along which nothing is shrunk yet."""
        waves = np.cos(np.pi / units * (np.arange(units)[:, None] + 0.5) * np.arange(min(rank, units)))
        directions = jnp.asarray(waves / np.linalg.norm(waves, axis=0), float)
        return Axes(jnp.zeros(units), directions, jnp.zeros(waves.shape[1]), jnp.full((), least_damping, float))

    def following(self, values: Float[jax.Array, "rows units"], steps: jax.Array) -> Axes:
        """After one more batch. The directions turn by Sanger's rule, which needs only matmuls."""
        means = self.means + (values.mean(0) - self.means) / jnp.minimum(steps + 1, _MEMORY)
        centred = (values - means) / len(values) ** 0.5
        along = matmul(centred, self.directions)
        covariance = matmul(along.T, along)
        variances = jnp.diagonal(covariance)
        pull = matmul(centred.T, along) - matmul(self.directions, jnp.triu(covariance))
        turned = _normalised(self.directions + _TURN * pull / (variances + _MOST_DAMPING))
        overlaps = jnp.triu(matmul(turned.T, turned), 1)
        directions = _normalised(turned - matmul(turned, overlaps))  # Gram and Schmidt, to first order
        return Axes(means, directions, self.variances + (variances - self.variances) / _MEMORY, self.least_damping)

    def shrink(self, values: jax.Array, axis: int = 0) -> jax.Array:
        """A vector or a matrix, with its axis of these units shortened along each direction."""
        if not self.variances.size:
            return values
        damping = jnp.clip(self.variances[-1], self.least_damping, _MOST_DAMPING)
        removed = self.directions * (1 - jnp.sqrt(damping / (self.variances + damping)))
        if axis:
            return values - matmul(matmul(values, self.directions), removed.T)
        return values - matmul(removed, matmul(self.directions.T, values))


class WhitenedState(NamedTuple):
    inner: PyTree
    axes: list[Axes]
    steps: jax.Array


def whitened(optimizer: GradientTransformation) -> GradientTransformation:
    """An optax optimiser that makes the steps of `optimizer` in the coordinates of centred and whitened units.

    It chains like any other. `fit` and `learning.step` give it the batch, from which it follows each layer's means and
    leading principal axes. Adam then bears a rate near `machine.learning_rate`. Chain any weight decay before it.

    >>> import optax, jaxanneal as ja
    >>> rows, adam = [[0, 0, 0, 0], [1, 1, 1, 1]], ja.learning.whitened(optax.adam(0.05))
    >>> bool(ja.fit(0, ja.rbm(0, 4, 2), rows, adam, steps=600).history.log_likelihood[-1] > -0.8)  # the best is -ln 2
    True
    """
    import optax

    def start(machine: Any) -> WhitenedState:
        layers = enumerate(as_trainable(machine).whitened_layers)
        axes = [Axes.start(*layer, _LEAST_HIDDEN_DAMPING if depth else _MOST_DAMPING) for depth, layer in layers]
        return WhitenedState(optimizer.init(machine), axes, jnp.int32(0))

    def update(
        gradient: Any, state: WhitenedState, machine: Any, *, batch: Array, **_: Any
    ) -> tuple[Any, WhitenedState]:
        trainable = as_trainable(machine)
        activities = trainable.activities(thinned(batch, _MOST_ROWS))
        axes = [each.following(values, state.steps) for each, values in zip(state.axes, activities, strict=True)]
        # The change of coordinates is linear, so its transpose takes the gradient there.
        transpose = jax.vjp(lambda step: trainable.from_whitened(step, axes), gradient)[1]
        step, inner = optimizer.update(transpose(gradient)[0], state.inner, machine)
        return trainable.from_whitened(step, axes), WhitenedState(inner, axes, state.steps + 1)

    return optax.GradientTransformationExtraArgs(start, update)  # type: ignore[arg-type]


def _normalised(columns: jax.Array) -> jax.Array:
    return columns / jnp.sqrt(jnp.sum(columns**2, 0))
