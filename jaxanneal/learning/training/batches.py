"""The rows that each step of training sees."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, Data, as_finite, is_traced
from jaxanneal._runtime.devices import hardware
from jaxanneal.core.noise import sweep_key
from jaxanneal.learning.data import as_numbers
from jaxanneal.learning.tables import Table
from jaxanneal.learning.training.shuffling import shuffled


class Batches(NamedTuple):
    """The batch of `size` rows for each step of training.

    A CPU shuffles the rows once in each epoch, and carries that `order` along. On an accelerator, that would mean
    waiting for the host to hear whether an epoch has ended. So there, each batch computes its own part of the
    permutation.

    Attributes:
        bounds: the running sums of the rows' weights, or None if the rows have none.
    """

    key: jax.Array
    rows: Table
    size: int
    bounds: jax.Array | None

    def order(self, step: Array) -> jax.Array | None:
        if self.size == len(self.rows) or self.bounds is not None or not hardware().cpu:
            return None
        return jax.random.permutation(jax.random.fold_in(self.key, step // self._in_epoch), len(self.rows))

    def renewed(self, order: jax.Array | None, step: Array) -> jax.Array | None:
        return None if order is None else lax.cond(step % self._in_epoch == 0, self.order, lambda _: order, step)

    def at(self, order: jax.Array | None, step: Array) -> Array:
        rows = self.rows
        size = self.size
        first = step % self._in_epoch * self.size
        if self.bounds is not None:
            marks = (jnp.arange(size) + 1 - jax.random.uniform(jax.random.fold_in(self.key, step), (size,))) / size
            return rows.take(jnp.searchsorted(self.bounds, marks * self.bounds[-1]))
        if order is not None:
            return rows.take(lax.dynamic_slice_in_dim(order, first, size))
        if size == len(rows):
            return rows.whole()
        return rows.take(shuffled(sweep_key(self.key, step // self._in_epoch), first + jnp.arange(size), len(rows)))

    @property
    def _in_epoch(self) -> int:
        return len(self.rows) // self.size


def as_weights(weights: ArrayLike, rows: int) -> Array:
    weights = as_finite("weights", as_numbers("weights", weights))
    if weights.shape != (rows,):
        raise ValueError(f"weights has shape {list(weights.shape)}; give one for each of the {rows} rows")
    if not is_traced(weights) and (weights.min() < 0 or not weights.any()):
        raise ValueError("weights must be zero or positive, and not all zero")
    return weights


def running_sums(weights: Array) -> Array:
    return jnp.cumsum(weights) if is_traced(weights) else np.cumsum(weights / weights.sum())


def is_stream(data: Data) -> bool:
    """Whether `data` yields batches, and is no table itself."""
    return isinstance(data, Iterable) and not isinstance(data, Sequence | Mapping) and not hasattr(data, "shape")


def endless(stream: Iterable[Data]) -> Iterator[Data]:
    """The batches of an iterator, or those of a loader over and over, until a pass has none."""
    empty = False
    while not empty:
        empty = True
        for batch in stream:
            empty = False
            yield batch
        empty |= isinstance(stream, Iterator)
