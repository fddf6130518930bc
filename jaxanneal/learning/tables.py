"""Rows of data that can be taken in batches inside a compiled loop. Sparse ones become dense a batch at a time."""

import abc
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.pytrees import pytree, static

ENTRIES_AT_ONCE = 2**22  # numbers in one block of rows, which bounds the memory of a pass over a table


class Table(abc.ABC):
    """Checked rows, in the form that a machine works on."""

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abc.abstractmethod
    def take(self, rows: Array) -> jax.Array:
        """Some rows, dense."""

    @abc.abstractmethod
    def sums(self, function: Callable[[Array, Array], Array]) -> jax.Array:
        """The sum down each column of `function(entry, its column)`."""

    def __len__(self) -> int:
        return self.shape[0]

    def whole(self) -> Array:
        return self.take(np.arange(len(self)))

    def means(self) -> jax.Array:
        return self.sums(lambda values, _: values.astype(float)) / len(self)

    def variances(self, means: jax.Array) -> jax.Array:
        return self.sums(lambda values, columns: (values - means[columns]) ** 2) / len(self)

    def base_rates(self) -> jax.Array:
        """The mean of each column of spins, as if it had one more of each sign, so that none is certain."""
        return jnp.clip(self.means() * (len(self) / (len(self) + 2)), 1e-7 - 1, 1 - 1e-7)

    def evenly_spaced(self, count: int) -> jax.Array:
        """`count` rows from all over the table. If it has fewer, they repeat."""
        return self.take(np.arange(count) * len(self) // count)

    def blocks(self, width: int) -> np.ndarray:
        """The row numbers in equal blocks, which fit in memory at `width` entries a row.

        The last block is filled up with repeats of the last row.
        """
        count = min(-(-len(self) * max(width, self.shape[1]) // ENTRIES_AT_ONCE), len(self)) or 1
        return np.minimum(np.arange(-(-len(self) // count) * count), len(self) - 1).reshape(count, -1)

    def total(
        self, function: Callable[[jax.Array, jax.Array], PyTree], weights: Array | None, width: int = 0
    ) -> PyTree:
        """The sum over blocks of `function(rows, their weights)`. By default the weights are equal, and add up to 1."""
        blocks = self.blocks(width)
        weights = jnp.full(len(self), 1 / len(self)) if weights is None else weights
        if len(blocks) == 1:
            return function(jnp.asarray(self.whole()), jnp.asarray(weights))

        def part(block: tuple[Array, Array]) -> PyTree:
            return function(self.take(block[0]), jnp.asarray(block[1]))

        def add(total: PyTree, block: tuple[Array, Array]) -> tuple[PyTree, None]:
            return jax.tree.map(jnp.add, total, part(block)), None

        shares = jnp.pad(weights, (0, blocks.size - len(self)))
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(part, (blocks[0], shares[: blocks.shape[1]])))
        return lax.scan(add, zeros, (blocks, shares.reshape(blocks.shape)))[0]


@pytree
class Dense(Table):
    values: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape  # type: ignore[return-value]

    def take(self, rows: Array) -> jax.Array:
        return jnp.asarray(self.values)[rows]

    def whole(self) -> Array:
        return self.values

    def sums(self, function: Callable[[Array, Array], Array]) -> jax.Array:
        return function(jnp.asarray(self.values), np.arange(self.shape[1])).sum(0)  # type: ignore[return-value]


@pytree
class Sparse(Table):
    """Compressed rows. Every entry that they leave out is `background`."""

    values: Array
    columns: Array
    starts: Array
    width: int = static()
    longest: int = static()
    background: int = static()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.width

    def take(self, rows: Array) -> jax.Array:
        starts = jnp.asarray(self.starts)
        values = jnp.asarray(self.values)
        dense = jnp.full((len(rows), self.width), self.background, values.dtype)
        if not self.longest:
            return dense
        places = starts[rows, None] + jnp.arange(self.longest)
        columns = jnp.where(places < starts[rows + 1, None], jnp.asarray(self.columns)[places], self.width)
        return dense.at[jnp.arange(len(rows))[:, None], columns].set(values[places], mode="drop")

    def sums(self, function: Callable[[Array, Array], Array]) -> jax.Array:
        others = function(jnp.full(self.width, self.background), np.arange(self.width))
        stored = jax.ops.segment_sum(function(jnp.asarray(self.values), self.columns), self.columns, self.width)
        return stored + (len(self) - jnp.bincount(self.columns, length=self.width)) * others


def thinned(rows: Array, most: int) -> jax.Array:
    """At most so many of the rows, evenly spaced."""
    return jnp.asarray(rows)[:: -(-len(rows) // most)]
