"""The path on which `ais` estimates an RBM's ln Z: from independent visible units, with the hidden ones summed out."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._arrays import Array, pytree
from jaxanneal.drivers.ais import Path
from jaxanneal.drivers.replicas import Replicas
from jaxanneal.kernels import State
from jaxanneal.learning.base import matmul, round_at_random
from jaxanneal.sweeps import noise


@pytree
class MarginalPath(Path):
    """p(v) = exp(((1 - x) base + x biases)'v) prod 2 cosh(x (W'v + hidden_biases)), for x from 0 to 1.

    A position is the visible spins, [visible, R].
    """

    couplings: Array
    biases: Array
    hidden_biases: Array
    base: Array
    least_steps: ClassVar[int] = 10_000  # a trained machine has deep modes, however small it is

    @property
    def size(self) -> int:
        return sum(self.couplings.shape)

    @property
    def work(self) -> int:
        return 4 * self.size + self.couplings.size // 16

    def temperatures(self, steps: int) -> Array:
        return 1 / np.linspace(0, 1, steps + 1)[1:]

    def start(self, spread: Replicas, key: jax.Array) -> State:
        stream = spread.streams()
        return State(self._draw(key, stream, jnp.asarray(self.base)[:, None], 0), jnp.zeros(len(stream)), stream)

    def move(self, key: jax.Array, state: State, old: jax.Array, new: jax.Array) -> tuple[State, jax.Array]:
        fields = matmul(self.couplings.T, state.position) + self.hidden_biases[:, None]
        gain = jnp.sum(_log_2cosh(new * fields) - _log_2cosh(old * fields), 0)
        gain += (new - old) * matmul(self.biases - self.base, state.position)
        hidden = self._draw(key, state.stream, new * fields, len(self.base))
        fields = new * matmul(self.couplings, hidden) + (self.base + new * (self.biases - self.base))[:, None]
        return dataclasses.replace(state, position=self._draw(key, state.stream, fields, 0)), gain

    def finish(self, state: State) -> tuple[jax.Array, jax.Array]:
        return state.position.T.astype(jnp.int8), _log_2cosh(self.base).sum() + len(self.hidden_biases) * np.log(2)

    def _draw(self, key: jax.Array, stream: jax.Array, fields: jax.Array, first: int) -> jax.Array:
        uniform = noise.independent(noise.uniform, key, stream)(first + jnp.arange(len(fields), dtype=jnp.uint32))
        return round_at_random(jnp.tanh(fields), uniform)


def _log_2cosh(x: Array) -> jax.Array:
    return jnp.logaddexp(x, -x)
