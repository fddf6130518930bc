"""The rows that each step of training sees."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Data, as_finite, is_traced
from jaxanneal.core import noise
from jaxanneal.learning.data import as_numbers
from jaxanneal.learning.tables import Table
from jaxanneal.learning.training.shuffling import shuffled


class Batches(NamedTuple):
    """The batch of `size` rows for each step of training.

    Each batch computes its own part of its epoch's permutation, so nothing is carried from step to step.

    Attributes:
        bounds: the running sums of the rows' weights, or None if the rows have none.
    """

    key: jax.Array
    rows: Table
    size: int
    bounds: jax.Array | None

    def at(self, step: Array) -> Array:
        rows = self.rows
        size = self.size
        if self.bounds is not None:
            source = noise.independent(noise.fraction, self.key, jnp.arange(size, dtype=jnp.uint32))
            marks = (jnp.arange(size) + source(jnp.uint32(step))) / size
            return rows.take(jnp.searchsorted(self.bounds, marks * self.bounds[-1]))
        if size == len(rows):
            return rows.whole()
        epoch, place = jnp.divmod(step, len(rows) // size)
        return rows.take(shuffled(noise.sweep_key(self.key, epoch), place * size + jnp.arange(size), len(rows)))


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
