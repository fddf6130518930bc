"""Reading arrays inside a compiled loop, in ways that let XLA keep the loop one kernel."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.unstable import BEFORE_0_12, as_one_step

UNROLL = 4  # slots in a chunk of a sparse row; the loop over neighbours takes one chunk at a time


Index = jax.Array | np.uint32


def rows(array: Array, index: Index) -> jax.Array:
    """`array[index]`. One unsigned index becomes a bare dynamic slice, which keeps a loop a single kernel."""
    return jnp.asarray(array)[index] if jnp.ndim(index) else lax.dynamic_index_in_dim(array, index, keepdims=False)


def apart(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """`function`, changed so that XLA finishes it before anything uses its result."""
    if BEFORE_0_12:  # there, a barrier does not stop fusion
        return as_one_step(function)
    return lambda *args: lax.optimization_barrier(function(*args))


def negated_row(array: jax.Array, index: jax.Array) -> jax.Array:
    """`-array[index]`, read once and before any later write to the array.

    It is negated because LLVM would unroll a plain copy of 64 replicas, and then move them one at a time.
    """
    if index.ndim:
        return lax.optimization_barrier(-rows(array, index))
    return apart(lambda array, index: -rows(array, index))(array, index)


class Reader:
    """Reads scalars inside one loop body, so that XLA takes each read to depend on the one before.

    XLA does not make one kernel of a body that could read large arrays in parallel. So each index has a zero added to
    it that is computed from the last read. XLA cannot see that it is zero, but LLVM can, so it costs nothing.
    """

    def __init__(self) -> None:
        self.zero: Index = np.uint32(0)

    def __call__(self, array: Array, index: Index) -> jax.Array:
        return self.after(lax.optimization_barrier(rows(array, index + self.zero)))

    def after(self, value: jax.Array) -> jax.Array:
        """Make later reads wait for `value`."""
        self.zero = self.zero_after(value)
        return value

    @staticmethod
    def zero_after(value: jax.Array) -> jax.Array:
        return ~(value.astype(jnp.uint32) | 1) & 1


class Gatherer(Reader):
    """A `Reader` that adds no dependency, for code that is batched over the replicas."""

    def __call__(self, array: Array, index: Index) -> jax.Array:
        return rows(array, index)
