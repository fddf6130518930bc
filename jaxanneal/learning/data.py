"""Users' tables, checked and in the form that a machine or a model works on."""

from typing import Any

import jax
import numpy as np

from jaxanneal._arrays import Array, ArrayLike, Data, Matrix, as_array, as_finite, is_traced, namespace
from jaxanneal.learning.base import Machine, check_machine
from jaxanneal.learning.tables import Dense, Sparse, Table
from jaxanneal.models import Model
from jaxanneal.models.ising import Ising
from jaxanneal.models.potts import Potts, as_labels, check_allowed, label_type
from jaxanneal.models.sites import check_sites

Learner = Machine | Ising | Potts
"""What can be trained."""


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
    zero, negative = seen == 0, seen == -1
    for stray in seen[~(zero | negative | (seen == 1))][:1]:
        cure = "threshold it, as in data > data.max() / 2, or use rbm(..., units='gaussian')"
        cure = "drop or fill missing values" if np.isnan(stray) else cure
        raise ValueError(f"{name} contains {stray}, but must be binary (0/1, bool or -1/+1); {cure}")
    if zero.any() and negative.any():
        raise ValueError(f"{name} has both -1 and 0; write off as one of them throughout")


def as_outputs(name: str, machine: Machine, values: ArrayLike, known: Array | bool = True) -> Array:
    """Spins or real numbers, as the machine needs. Entries that are not `known` become 0."""
    if not machine.real_valued:
        return as_spins(name, values, machine.outputs, known)
    table = as_table(name, values, machine.outputs)
    return as_finite(name, namespace(table, known).where(known, table, 0))


def split(machine: Machine, data: Data) -> tuple[Array | None, Any]:
    """`y` or `(x, y)` as the inputs in spins, if the machine has any, and the outputs as given."""
    check_machine(machine)
    if not machine.inputs:
        if isinstance(data, tuple) and len(data) == 2 and np.ndim(data[0]) == 2:
            raise ValueError("this machine has no inputs, so data is one table; join x and y side by side")
        return None, data
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise ValueError(f"this machine has {machine.inputs} inputs, so data must be a pair (x, y)")
    return as_spins("x", data[0], machine.inputs), data[1]


def beside(inputs: Array | None, outputs: Array) -> Array:
    if inputs is None:
        return outputs
    if len(inputs) != len(outputs):
        raise ValueError(f"x has {len(inputs)} rows but y has {len(outputs)}; give one row of each per pattern")
    return namespace(inputs, outputs).concatenate([inputs, outputs], 1)


def as_visible(machine: Learner, data: Data) -> Array:
    """`y` or `(x, y)` as [rows, inputs + outputs], or rows of a model's states."""
    if isinstance(data, Table):
        return data.whole()
    if isinstance(machine, Model):
        check_sites(machine)
    if isinstance(machine, Potts):
        labels = as_labels("data", as_table("data", data, machine.size), machine.size, machine.levels)
        check_allowed("data", labels, machine.biases)
        return labels.astype(label_type(machine.levels))
    if isinstance(machine, Ising):
        spins = as_spins("data", data, machine.size)
        return (spins + 1) // 2 if machine.binary else spins
    inputs, outputs = split(machine, data)
    return beside(inputs, as_outputs("data" if inputs is None else "y", machine, outputs))


def as_rows(machine: Learner, data: Data) -> Table:
    """`as_visible`, which keeps sparse matrices sparse."""
    if isinstance(data, Table):
        return data
    paired = getattr(machine, "inputs", 0) and isinstance(data, tuple | list) and len(data) == 2
    if isinstance(machine, Potts) or not any(map(is_sparse, data if paired else [data])):
        return Dense(as_visible(machine, data))
    import scipy.sparse  # slow to import

    if isinstance(machine, Ising):
        return compress(_sparse_part("data", data, machine.size, False), 0 if machine.binary else -1)
    if not paired:
        split(machine, data)
        return compress(_sparse_part("data", data, machine.outputs, machine.real_valued), machine.real_valued - 1)
    x, y = _sparse_part("x", data[0], machine.inputs, False), _sparse_part("y", data[1], machine.outputs, False)
    beside(np.zeros((x.shape[0], 0)), np.zeros((y.shape[0], 0)))
    return compress(scipy.sparse.hstack([x, y], "csr"), -1)


def _sparse_part(name: str, values: Matrix, width: int, real: bool) -> Matrix:
    """Compressed rows of real numbers, or of ones where a spin is on."""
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
    longest = int(np.diff(matrix.indptr).max())
    return Sparse(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1], longest, background)


def base_rates(spins: Array) -> jax.Array:
    return Dense(spins).base_rates()
