"""Sparse rows over sites: the static structure of products, clauses and constraints."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, as_array, as_count, as_finite, is_traced
from jaxanneal._runtime.pytrees import Content

MOST_SITES = 10**7


class Rows(Content):
    """A sparse matrix [count, num_sites], row by row. Entry k is `values[k]`, at (`owners[k]`, `sites[k]`)."""

    def __init__(self, owners: Array, sites: Array, values: Array, count: int, num_sites: int) -> None:
        self.owners = np.array(owners, np.int32)
        self.sites = np.array(sites, np.int32)
        self.values = np.array(values, float)
        self.count = count
        self.num_sites = num_sites
        self._seal(self.owners, self.sites, self.values, np.array([count, num_sites]))

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return np.bincount(self.owners, minlength=self.count)

    def total(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum of one value for each of its entries."""
        return np.bincount(self.owners, values, self.count).astype(float)

    def reduce(self, function: np.ufunc, values: np.ndarray, empty: float) -> np.ndarray:
        """For each row, `function` reduced over one value for each of its entries. An empty row gets `empty`."""
        used = self.lengths > 0
        result = np.full(self.count, empty, values.dtype)
        result[used] = function.reduceat(values, (np.cumsum(self.lengths) - self.lengths)[used])
        return result

    def take(self, kept: np.ndarray) -> "Rows":
        """The rows for which the mask `kept` is True."""
        own = kept[self.owners]
        owners = (np.cumsum(kept) - 1)[self.owners[own]]
        return Rows(owners, self.sites[own], self.values[own], int(kept.sum()), self.num_sites)

    def holding(self, values: np.ndarray) -> "Rows":
        """A matrix with the same pattern and other values."""
        return Rows(self.owners, self.sites, values, self.count, self.num_sites)

    def widened(self, num_sites: int) -> "Rows":
        return Rows(self.owners, self.sites, self.values, self.count, num_sites)

    def dot(self, bits: jax.Array) -> jax.Array:
        """The loads [count] of one 0/1 state in int32, for rows of whole numbers."""
        terms = self.values.astype(np.int32) * bits.astype(jnp.int32)[self.sites]
        return jax.ops.segment_sum(terms, self.owners, self.count, indices_are_sorted=True)

    def __repr__(self) -> str:
        return f"Rows({self.count} rows, {self.num_sites} sites, {len(self.sites)} entries)"


def flattened(name: str, lists: Sequence[Iterable[int]] | Array, cure: str) -> tuple[np.ndarray, np.ndarray]:
    """Join some lists of whole numbers. Returns the index of each number's list, and the numbers."""
    try:
        lengths = [len(each) for each in lists]  # type: ignore[arg-type]
        numbers = np.ravel(lists) if isinstance(lists, Array) else np.array([*itertools.chain(*lists)])
    except (TypeError, ValueError):
        numbers = np.array([None])
    if numbers.size and (numbers.dtype.kind not in "iu" or numbers.shape != (sum(lengths),)):
        raise TypeError(f"{name} must be sequences of whole numbers; {cure}")
    if abs(numbers).max(initial=0) > MOST_SITES:
        raise ValueError(f"{name} name variable {abs(numbers).max()}, which is over the limit of {MOST_SITES:,}")
    return np.repeat(np.arange(len(lengths)), lengths), numbers.astype(np.int64)


def as_size(size: int | None, needed: int) -> int:
    if size is not None and not needed <= as_count("size", size, 0) <= MOST_SITES:
        raise ValueError(f"size must be from {needed}, the variables that are named, to {MOST_SITES:,}, not {size}")
    return needed if size is None else int(size)


def as_rows(name: str, matrix: Any) -> Rows:
    """A dense or SciPy sparse matrix, or one row. The numbers are unchanged."""
    if hasattr(matrix, "tocsr"):
        entries = (matrix.reshape(1, -1) if matrix.ndim == 1 else matrix).astype(float).tocsr(copy=True)
        entries.sum_duplicates()
        entries = entries.tocoo()
        kept = as_finite(name, entries.data) != 0
        return Rows(entries.row[kept], entries.col[kept], entries.data[kept], *entries.shape)
    if is_traced(matrix := as_array(name, matrix)):
        raise TypeError(f"{name} cannot be traced; build the rows outside jit and vmap, and trace the objective")
    if matrix.ndim not in (1, 2):
        raise ValueError(f"{name} must be a matrix [rows, n] or one row [n], not of shape {list(matrix.shape)}")
    matrix = np.atleast_2d(as_finite(name, matrix))
    owners, sites = np.nonzero(matrix)
    return Rows(owners, sites, matrix[owners, sites], *matrix.shape)
