"""Annealing of spins with the replicas packed into bits."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxanneal._arrays import Array
from jaxanneal.kernels.base import Packing, State
from jaxanneal.sweeps.packed import as_words, count_bits, stored, unpack


class Words(NamedTuple):
    """A bit for each spin that is down, [n, R/32]."""

    bits: jax.Array

    def where(self, flags: jax.Array, other: "Words") -> "Words":
        return Words(other.bits ^ (other.bits ^ self.bits) & stored(as_words(flags)))


@dataclasses.dataclass(frozen=True)
class PackedSpins(Packing):
    """Made and used within one trace. A state's data are its unsatisfied edges and its free sites."""

    kernel: Any

    @property
    def fits(self) -> Array:
        return self.kernel.layout.packed.fits

    def enter(self, state: State) -> State:
        words, count = as_words(state.position, 1), len(state.stream)
        held = None if state.held is None else (as_words(state.held), jnp.sum(~state.held, 0))
        return State(
            Words(words), state.energy, state.stream, held, self.kernel.layout.packed.unsatisfied(words)[:count]
        )

    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        layout, old, count = self.kernel.layout, state.position.bits, len(state.stream)
        held, free = state.held or (None, layout.sweep.visits)
        new = layout.packed.run(layout.sweep.visits, self.kernel.whole_limits(key, state, temperature), held, old)
        unsatisfied, flips = layout.packed.unsatisfied(new)[:count], count_bits(new ^ old)[:count]
        energy = state.energy + 2 * layout.sweep.unit * (unsatisfied - state.data)
        return state.replace(position=Words(new), energy=energy, data=unsatisfied), flips / jnp.maximum(free, 1)

    def leave(self, state: State, before: State) -> State:
        down = unpack(state.position.bits[: self.kernel.size], len(state.stream))
        return before.replace(position=jnp.where(down, jnp.int8(-1), jnp.int8(1)), energy=state.energy)
