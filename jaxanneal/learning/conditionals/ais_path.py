"""The path on which `ais` estimates ln Z of a machine in layers.

It starts from independent units, and has every second layer summed out.
"""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core import noise
from jaxanneal.drivers.ais import Path
from jaxanneal.drivers.replicas import Replicas
from jaxanneal.kernels import State
from jaxanneal.learning.conditionals.layers import Layers, Noise


@pytree
class MarginalPath(Path):
    """The laws of a free machine from x = 0 to 1. A position is an array [units, R] for each layer."""

    layers: Layers
    machine: Any
    shift: Array
    least_steps: ClassVar[int] = Layers.annealing_sweeps

    @staticmethod
    def at(temperature: Array, layers: Layers, machine: Any) -> "MarginalPath":
        # A real-valued unit's gain holds ln of its scale, which is no energy.
        scales = jnp.log(machine.spreads).sum() if machine.real_valued else 0
        fields, biases, couplings = jax.tree.map(
            lambda leaf: leaf / temperature, (layers.fields, layers.biases, layers.couplings)
        )
        variance = None if layers.variance is None else layers.variance * temperature
        layers = dataclasses.replace(layers, fields=fields, biases=biases, couplings=couplings, variance=variance)
        layers = dataclasses.replace(layers, gain=scales + (layers.gain - scales) / temperature)
        return MarginalPath(layers, machine, layers.log_z_at_start()[0])

    @property
    def size(self) -> int:
        return self.layers.fields.shape[1]

    @property
    def work(self) -> int:
        return 4 * self.size + sum(each.size for each in self.layers.couplings) // 16

    def temperatures(self, steps: int) -> Array:
        return 1 / np.linspace(0, 1, steps + 1)[1:]

    def start(self, spread: Replicas, key: jax.Array) -> State:
        stream = spread.streams()
        values = self.layers.split(jnp.zeros((len(stream), self.size)))
        values = self.layers.redraw(_noise(key, stream), values, jnp.zeros(()))[0]
        return State([value.T for value in values], jnp.zeros(len(stream)), stream)

    def move(self, key: jax.Array, state: State, old: jax.Array, new: jax.Array) -> tuple[State, jax.Array]:
        values = [value.T for value in state.position]
        values, gain = self.layers.step(_noise(key, state.stream), values, old[..., None], new[..., None])
        return dataclasses.replace(state, position=[value.T for value in values]), gain

    def finish(self, state: State) -> tuple[Array, Array]:
        visible = state.position[0].T
        return self.machine.outward(visible) if self.machine.real_valued else visible.astype(jnp.int8), self.shift


def _noise(key: jax.Array, stream: jax.Array) -> Noise:
    return lambda law, place: noise.independent(law, key, jnp.asarray(place))(stream)
