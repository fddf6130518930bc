"""What the kernels share whose position is simply the model's states, [n, R]."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core import noise
from jaxanneal.kernels.binding import BoundKernel
from jaxanneal.kernels.state import State, as_columns, rows_implied


@pytree
class PlainKernel(BoundKernel):
    """A subclass defines `step` and `energy`. If it keeps running data, it also defines `refresh`."""

    model: Any
    uses_streams = tracks_energy = True

    @property
    def size(self) -> int:
        return self.model.size

    def prepare(self, start: ArrayLike | None, clamp: Clamp | None) -> tuple[PyTree, PyTree, int | None]:
        start = None if start is None else self.model.as_states("start", start)
        clamp = None if clamp is None else self.model.as_clamp(clamp)
        return start, clamp, rows_implied(self.size, start, clamp)

    @with_default_promotion
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        stream = jnp.arange(replicas, dtype=jnp.uint32)
        values = self._uniform(key, stream) if start is None else as_columns(start, self.size, replicas)
        held = None if clamp is None else as_columns(clamp[0], self.size, replicas)
        if held is not None:
            values = jnp.where(held, as_columns(clamp[1], self.size, replicas), values)
        return self.refresh(State(values.astype(self.model.alphabet.dtype), jnp.zeros(replicas), stream, held))

    @with_default_promotion
    def positions(self, state: State) -> jax.Array:
        return state.position.T

    def log_volume(self, clamp: PyTree) -> Array | float:
        return np.log(len(self.model.alphabet)) * (self.size - (0 if clamp is None else clamp[0].sum()))

    def draw_at_infinity(self, key: jax.Array, state: State) -> State:
        return self.refresh(state.replace(position=unless_held(state, self._uniform(key, state.stream))))

    def _uniform(self, key: jax.Array, stream: jax.Array) -> jax.Array:
        alphabet = self.model.alphabet
        bits = noise.independent(noise.raw, key, stream)(jnp.arange(self.size, dtype=jnp.uint32))
        return jnp.asarray(alphabet)[bits % len(alphabet)]


def unless_held(state: State, values: jax.Array) -> jax.Array:
    """New `values` [n, R], with the clamped sites left as they are."""
    values = values.astype(state.position.dtype)
    return values if state.held is None else jnp.where(state.held, state.position, values)
