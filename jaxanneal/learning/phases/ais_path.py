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
from jaxanneal.learning.phases.layers import Layers, Noise


@pytree
class MarginalPath(Path):
    """The laws of a free phase from x = 0 to 1. A position is an array [units, R] for each layer."""

    phase: Layers
    machine: Any
    shift: Array
    least_steps: ClassVar[int] = 10_000  # a trained machine has deep modes, however small it is

    @staticmethod
    def at(temperature: Array, phase: Layers, machine: Any) -> "MarginalPath":
        # A real-valued unit's gain holds ln of its scale, which is no energy.
        scales = jnp.log(machine.spreads).sum() if machine.real_valued else 0
        fields, biases, couplings = jax.tree.map(
            lambda leaf: leaf / temperature, (phase.fields, phase.biases, phase.couplings)
        )
        variance = None if phase.variance is None else phase.variance * temperature
        phase = dataclasses.replace(phase, fields=fields, biases=biases, couplings=couplings, variance=variance)
        return MarginalPath(phase, machine, phase.log_z_at_start()[0] + scales + (phase.gain[0] - scales) / temperature)

    @property
    def size(self) -> int:
        return self.phase.fields.shape[1]

    @property
    def work(self) -> int:
        return 4 * self.size + sum(each.size for each in self.phase.couplings) // 16

    def temperatures(self, steps: int) -> Array:
        return 1 / np.linspace(0, 1, steps + 1)[1:]

    def start(self, spread: Replicas, key: jax.Array) -> State:
        stream = spread.streams()
        values = self.phase.split(jnp.zeros((len(stream), self.size)))
        values = self.phase.sweep(_noise(key, stream), values, jnp.zeros(()))[0]
        return State([value.T for value in values], jnp.zeros(len(stream)), stream)

    def move(self, key: jax.Array, state: State, old: jax.Array, new: jax.Array) -> tuple[State, jax.Array]:
        values, gain = self.phase.step(_noise(key, state.stream), [value.T for value in state.position], old, new)
        return dataclasses.replace(state, position=[value.T for value in values]), gain

    def finish(self, state: State) -> tuple[Array, Array]:
        visible = state.position[0].T
        return self.machine.outward(visible) if self.machine.real_valued else visible.astype(jnp.int8), self.shift


def _noise(key: jax.Array, stream: jax.Array) -> Noise:
    return lambda law, place: noise.independent(law, key, jnp.asarray(place))(stream)
