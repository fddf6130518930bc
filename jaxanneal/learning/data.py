"""Users' tables as spins."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._arrays import Array, ArrayLike, Data, Matrix, as_array, is_traced, namespace
from jaxanneal.learning.base import Machine, check_machine


def as_table(name: str, values: Matrix, width: int) -> Array:
    """`values` as [rows, width]. A vector is one row or, where the width is 1, one column."""
    table = as_array(name, values.toarray() if hasattr(values, "tocoo") else values)
    if table.ndim == 1 and width in (1, len(table)):
        table = table[:, None] if width == 1 else table[None]
    if table.ndim != 2 or table.shape[1] != width:
        cure = "give one row per pattern, or build the machine with that many units"
        if table.ndim > 2:
            cure = "flatten each pattern with reshape(len(data), -1)"
        elif table.ndim == 1:
            cure = f"turn class labels into columns with jax.nn.one_hot(labels, {width})"
        raise ValueError(f"{name} has shape {list(table.shape)}, but the machine needs [rows, {width}]; {cure}")
    if not len(table):
        raise ValueError(f"{name} has no rows")
    return table


def as_spins(name: str, values: ArrayLike, width: int, known: Array | bool = True) -> Array:
    """A table of 0/1, bool or -1/+1 as int8 spins. Entries that are not `known` may hold anything, and become 0."""
    table = as_table(name, values, width)
    if table.dtype != bool and not is_traced(table, known):
        seen = table if known is True else table[np.broadcast_to(known, table.shape)]
        zero, negative = seen == 0, seen == -1
        stray = seen[~(zero | negative | (seen == 1))]
        if stray.size:
            cure = "drop or fill missing values" if np.isnan(stray[0]) else "threshold it, as in data > data.max() / 2"
            raise ValueError(f"{name} contains {stray[0]}, but must be binary (0/1, bool or -1/+1); {cure}")
        if zero.any() and negative.any():
            raise ValueError(f"{name} has both -1 and 0; write off as one of them throughout")
    return (2 * (table > table.dtype.type(0)).astype(np.int8) - 1) * known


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


def as_visible(machine: Machine, data: Data) -> Array:
    """`y` or `(x, y)` as spins [rows, inputs + outputs]."""
    inputs, outputs = split(machine, data)
    return beside(inputs, as_spins("data" if inputs is None else "y", outputs, machine.outputs))


def base_rates(spins: Array) -> jax.Array:
    """The mean of each column, as if it had one more of each sign, so that none is certain."""
    return jnp.asarray(spins.sum(0, dtype=np.int32) / (len(spins) + 2), float)
