"""Checking the tables that users train on."""

import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Matrix, as_array, as_finite, is_traced, namespace
from jaxanneal.families.spins.ising import as_clamp
from jaxanneal.learning.tables import Sparse


def is_sparse(values: Matrix) -> bool:
    return hasattr(values, "tocoo")


def as_numbers(name: str, values: Matrix) -> Array:
    """`as_array`, which also takes a data frame whose columns differ in type."""
    if not hasattr(values, "iloc") or values.to_numpy().dtype != object:
        return as_array(name, values)
    try:
        return values.astype("Float64").to_numpy(float, na_value=np.nan)
    except (ValueError, TypeError):
        text = [column for column, kind in getattr(values.dtypes, "items", list)() if kind.kind not in "biuf"]
        raise TypeError(f"{name} has columns that are not numbers, {text}; drop them, or use get_dummies") from None


def as_table(name: str, values: Matrix, width: int) -> Array:
    """`values` as [rows, width]. A vector is one row or, where the width is 1, one column."""
    return _shaped(name, as_numbers(name, values.toarray() if is_sparse(values) else values), width)


def _shaped(name: str, table: Matrix, width: int) -> Matrix:
    if table.ndim == 1 and width in (1, table.shape[0]):
        table = table.reshape(-1, width)
    if table.ndim != 2 or table.shape[1] != width:
        cure = "give one row per pattern, or build the machine with that many units"
        if table.ndim > 2:
            cure = "flatten each pattern with reshape(len(data), -1)"
        elif table.ndim == 1:
            cure = f"turn class labels into columns with jax.nn.one_hot(labels, {width})"
        raise ValueError(f"{name} has shape {list(table.shape)}, but the machine needs [rows, {width}]; {cure}")
    if not table.shape[0]:
        raise ValueError(f"{name} has no rows")
    return table


def as_spins(name: str, values: ArrayLike, width: int, known: Array | bool = True) -> Array:
    """A table of 0/1, bool or -1/+1 as int8 spins. Entries that are not `known` may hold anything, and become 0."""
    table = as_table(name, values, width)
    if table.dtype != bool and not is_traced(table, known):
        seen = table if known is True else table[np.broadcast_to(known, table.shape)]
        _check_binary(name, seen)
    return (2 * (table > table.dtype.type(0)).astype(np.int8) - 1) * known


def _check_binary(name: str, seen: Array) -> None:
    zero = seen == 0
    negative = seen == -1
    for stray in seen[~(zero | negative | (seen == 1))][:1]:
        cure = "threshold it, as in data > data.max() / 2, or use rbm(..., units='gaussian')"
        cure = "drop or fill missing values" if np.isnan(stray) else cure
        raise ValueError(f"{name} contains {stray}, but must be binary (0/1, bool or -1/+1); {cure}")
    if zero.any() and negative.any():
        raise ValueError(f"{name} has both -1 and 0; write off as one of them throughout")


def check_same_rows(inputs: int, outputs: int) -> None:
    if inputs != outputs:
        raise ValueError(f"x has {inputs} rows but y has {outputs}; give one row of each per pattern")


def beside(inputs: Array | None, outputs: Array) -> Array:
    if inputs is None:
        return outputs
    check_same_rows(len(inputs), len(outputs))
    return namespace(inputs, outputs).concatenate([inputs, outputs], 1)


def as_sparse(name: str, values: Matrix, width: int, real: bool) -> Matrix:
    """`values` as a CSR matrix: of `real` numbers, or else of ones where a spin is on."""
    import scipy.sparse

    if not is_sparse(values):
        return scipy.sparse.csr_array(as_spins(name, values, width) > 0, dtype=np.int8)
    matrix = scipy.sparse.csr_array(_shaped(name, values, width), copy=True)
    matrix.sum_duplicates()
    if real:
        matrix.data = as_finite(name, matrix.data)
        return matrix
    _check_binary(name, np.r_[matrix.data, [0] * int(matrix.nnz < np.prod(matrix.shape))])
    return (matrix > 0).astype(np.int8)


def compress(matrix: Matrix, background: int) -> Sparse:
    """A CSR matrix as a `Table`, in which every entry that is not stored is `background`."""
    longest = int(np.diff(matrix.indptr).max())
    return Sparse(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1], longest, background)


def as_known(known: ArrayLike, table: Array) -> Array:
    """The user's mask on a table, for one row or for each."""
    mask = as_array("known", known)
    if mask.shape not in (table.shape, table.shape[1:]):
        raise ValueError(
            f"known has shape {list(mask.shape)}; give a mask of {list(table.shape[1:])} or {list(table.shape)}"
        )
    return as_clamp((mask, 1), table.shape[1], binary=True)[0]
