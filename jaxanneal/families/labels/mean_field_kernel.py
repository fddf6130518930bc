"""The kernel of `mean_field_anneal` for labels, and the part of it that factor graphs share."""

import abc
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal import schedules
from jaxanneal._runtime.arrays import Array, PyTree, check_choice
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import per_replica, pytree
from jaxanneal.core import noise as noises
from jaxanneal.core.joining import beside_replicas
from jaxanneal.drivers.anneal import AnnealResult
from jaxanneal.families.labels.building import lay_out_labels
from jaxanneal.families.labels.kernel import LabelKernel
from jaxanneal.families.labels.mean_field import LabelEquations, refuse_tap
from jaxanneal.families.labels.potts import Potts
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.state import State

_START = 0.1  # the log odds of the labels of a random start
_SURE = 20.0  # those of a start that the user gives


class OfChances(abc.ABC):
    """A kernel whose data are the chances of the labels, [n, labels, R]. Its position is each site's likeliest."""

    noise: Array | float

    @property
    @abc.abstractmethod
    def _site_biases(self) -> Array:
        """[n, labels], in the order of the position."""

    @abc.abstractmethod
    def _heat_bath(self) -> Kernel:
        """The stochastic kernel of the same model."""

    def cooling_range(self) -> tuple[jax.Array, jax.Array]:
        hot, cold = schedules.temperature_range(self._heat_bath())
        return 2 * hot, cold

    def resumed(self, earlier: AnnealResult) -> Array:
        return earlier.final_states

    def split(self, positions: PyTree) -> tuple[jax.Array, jax.Array]:
        return positions

    def _leaning(self, state: State, start: PyTree) -> State:
        """A fresh state, with chances that lean toward its labels."""
        lean = self._chosen(state) * (_START if start is None else _SURE)
        return state.replace(data=jax.nn.softmax(lean, 1, where=self._allowed(state)))

    def _chosen(self, state: State) -> jax.Array:
        return jax.nn.one_hot(state.position, self._site_biases.shape[1], axis=1)

    def _allowed(self, state: State) -> jax.Array:
        allowed = beside_replicas(jnp.asarray(self._site_biases), 2) > -jnp.inf
        return allowed if state.held is None else jnp.where(state.held[:, None], self._chosen(state) > 0, allowed)

    def _push(self, key: jax.Array, state: State) -> jax.Array:
        """The noise that one sweep adds to f/T."""
        shape = self._site_biases.shape[:2]
        visits = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
        return jnp.multiply(self.noise, noises.independent(noises.uniform, key, state.stream)(visits))

    def _moved_to(self, means: jax.Array, state: State) -> tuple[State, jax.Array]:
        """The new state, and how many sites' worth of chance has moved, [R]."""
        moved = abs(means - state.data).sum((0, 1)) / 2
        return state.replace(position=means.argmax(1).astype(state.position.dtype), data=means), moved


@pytree
class LabelMeanField(OfChances, LabelKernel):
    noise: Array | float = per_replica(default=0.0)
    damping: Array | float = per_replica(default=0.0)

    keeps_last_state = True
    tracks_energy = False

    @with_default_promotion
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        return self._leaning(super().init(key, replicas, start, clamp), start)

    @with_default_promotion
    def positions(self, state: State) -> PyTree:
        return super().positions(state), jnp.moveaxis(state.data[self.layout.ranks], -1, 0)

    @property
    def _site_biases(self) -> Array:
        return self.layout.biases

    def _heat_bath(self) -> Kernel:
        return LabelKernel(self.layout, "gibbs", "systematic")

    def _step(self, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
        order_key = noises.sweep_key(key, np.array(1)) if self.scan == "random" else None
        equations = LabelEquations(self.layout)
        means = equations.sweep(
            state.data, self._allowed(state), temperature, self.damping, self._push(key, state), order_key
        )
        state, moved = self._moved_to(means, state)
        return state, self._share(moved, state)


def label_mean_field(
    model: Potts, scan: str = "systematic", sweep: str = "auto", tap: bool = False, **settings: Any
) -> LabelMeanField:
    refuse_tap(tap)
    check_choice("sweep for the means of labels", sweep, ("auto", "coloured"))
    return LabelMeanField(lay_out_labels(model, "coloured"), "gibbs", scan, **settings)
