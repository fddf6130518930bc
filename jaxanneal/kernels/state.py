"""The replicas that a kernel moves, and what drivers do with them at every sweep."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Self

import jax
import jax.numpy as jnp

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.control import select
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core import noise

if TYPE_CHECKING:
    from jaxtyping import Float, Integer

    from jaxanneal.kernels.base import Kernel


DESCENT_SWEEPS = 10_000  # only rounding can keep a descent going so long


@pytree
class State:
    """Replicas inside a kernel. Every leaf has the replica axis last. `State.at(position)` makes a new one.

    Attributes:
        position: where each replica is, in the kernel's own form.
        energy: its running energy, without the kernel's offset, [R].
        stream: its index among all replicas on all devices, [R]. `state.keys(key)` turns these into noise.
        held: what is clamped, or None.
        data: the kernel's own running data, such as fields or counts. It goes wherever its position is copied.

    >>> import jax.numpy as jnp, jaxanneal as ja
    >>> state = ja.kernels.State.at(jnp.zeros((10, 4)))  # 10 sites in 4 replicas
    >>> state.stream.tolist(), state.replace(energy=jnp.ones(4)).energy.tolist()
    ([0, 1, 2, 3], [1.0, 1.0, 1.0, 1.0])
    """

    position: PyTree
    energy: Float[jax.Array, " replicas"]
    stream: Integer[jax.Array, " replicas"]
    held: PyTree = None
    data: PyTree = None

    @classmethod
    def at(cls, position: PyTree, *, held: PyTree = None, data: PyTree = None) -> Self:
        """Replicas at `position`. The driver fills in their energies."""
        replicas = jax.tree.leaves(position)[0].shape[-1]
        return cls(position, jnp.zeros(replicas), jnp.arange(replicas, dtype=jnp.uint32), held, data)

    def replace(self, **fields: PyTree) -> Self:
        return dataclasses.replace(self, **fields)

    def keys(self, key: jax.Array) -> jax.Array:
        """A key for each replica, [R], which does not depend on the device that it is on."""
        return noise.keys(key, self.stream)


def as_columns(values: Array, size: int, replicas: int) -> jax.Array:
    """A user's values, [n] or [R, n], as [n, R]."""
    return jnp.broadcast_to(values, (replicas, size)).T


def advance(kernel: Kernel, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
    """Call `kernel.step`, bring the energies up to date, and broadcast the share of moves to [R]."""
    returned = kernel.step(key, state, temperature)
    if not isinstance(returned, tuple) or not isinstance(returned[0], State):
        raise TypeError(f"{type(kernel).__name__}.step must return a pair: the new State and the share of moves made")
    state = returned[0] if kernel.tracks_energy else kernel.refresh(returned[0])
    return state, jnp.broadcast_to(jnp.asarray(returned[1], float), state.stream.shape)


@with_default_promotion
def keep_better(best: State | None, state: State) -> State:
    """For each replica, whichever of the two states has the lower running energy.

    >>> import jax.numpy as jnp, jaxanneal as ja
    >>> old = ja.kernels.State.at(jnp.array([[1, 1]])).replace(energy=jnp.array([0.0, 5.0]))
    >>> new = ja.kernels.State.at(jnp.array([[2, 2]])).replace(energy=jnp.array([3.0, 3.0]))
    >>> ja.kernels.keep_better(old, new).position.tolist()
    [[1, 2]]
    """
    if best is None:
        return state
    # Ties go to the newer state, which may be ahead by less than float32 can show.
    better = state.energy <= best.energy
    position, energy, data = select(
        better, (state.position, state.energy, state.data), (best.position, best.energy, best.data)
    )
    return best.replace(position=position, energy=energy, data=data)


@bounded_jit(static=(3,))
def states_and_energies(kernel: Kernel, start: PyTree, clamp: PyTree, rows: int) -> tuple[PyTree, jax.Array]:
    """The states that a kernel makes of a prepared start and clamp, [rows, n], and their energies."""
    state = kernel.init(jax.random.key(0), rows, start, clamp)
    return kernel.positions(state), kernel.energies(state)


def rows_implied(size: int, start: PyTree, clamp: PyTree) -> int | None:
    """The number of replicas that a checked start and clamp ask for, if they do."""
    shapes = {leaf.shape[:-1] for leaf in jax.tree.leaves((start, clamp))} - {()}
    if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
        raise ValueError(f"start and clamp must have shape [{size}] or [replicas, {size}], with the same replicas")
    return shapes.pop()[0] if shapes else None
