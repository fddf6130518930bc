"""Branches and loops that depend on data.

An accelerator would wait for the host at each of them. So there, both sides are computed and one is masked.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.devices import hardware


def select(flag: jax.Array, new: PyTree, old: PyTree) -> PyTree:
    """`jnp.where` on each pair of leaves."""
    return jax.tree.map(lambda new, old: old if new is old else jnp.where(flag, new, old), new, old)


def when(flag: jax.Array, change: Callable[..., PyTree], *values: PyTree) -> PyTree:
    """`change(*values)` if `flag` is set, and otherwise `values`."""
    return (
        lax.cond(flag, change, lambda *same: same, *values) if hardware().cpu else select(flag, change(*values), values)
    )


def repeat(
    first: PyTree, last: PyTree, most: int, body: Callable[[jax.Array, PyTree], PyTree], carry: PyTree
) -> PyTree:
    """`lax.fori_loop` from `first` to `last`, which are at most `most` apart."""
    if hardware().cpu:
        return lax.fori_loop(first, last, body, carry)
    return lax.fori_loop(0, most, lambda turn, old: select(first + turn < last, body(first + turn, old), old), carry)
