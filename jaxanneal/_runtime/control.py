"""Branches and loops that depend on data.

An accelerator would wait for the host at each of them. So there, both sides are computed and one is masked.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree, is_traced
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.unstable import largest_of_all_runs


def select(flag: Array, new: PyTree, old: PyTree) -> PyTree:
    """`where` on each pair of leaves."""
    where: PyTree = np.where if isinstance(flag, np.ndarray) and not is_traced(new, old) else jnp.where
    return jax.tree.map(lambda new, old: old if new is old else where(flag, new, old), new, old)


def when(flag: jax.Array, change: Callable[..., PyTree], *values: PyTree) -> PyTree:
    """`change(*values)` if `flag` is set, and otherwise `values`."""
    return (
        lax.cond(flag, change, lambda *same: same, *values) if hardware().cpu else select(flag, change(*values), values)
    )


def seldom(flag: jax.Array, change: Callable[..., PyTree], *values: PyTree) -> PyTree:
    """`when` for a costly change. Under `vmap`, a CPU still skips it whenever no run has the flag set."""
    if not hardware().cpu:
        return when(flag, change, *values)
    return when(largest_of_all_runs(flag), functools.partial(when, flag, change), *values)


def pick(flag: jax.Array, new: PyTree, old: PyTree) -> PyTree:
    """`select` for a single flag and a large tree. A CPU branches, where it would compile a kernel for each leaf."""
    return when(flag, lambda _: (new,), old)[0]


def repeat(
    first: PyTree, last: PyTree, most: int, body: Callable[[jax.Array, PyTree], PyTree], carry: PyTree
) -> PyTree:
    """`lax.fori_loop` from `first` to `last`, which are at most `most` apart."""
    if hardware().cpu:
        return lax.fori_loop(first, last, body, carry)
    return lax.fori_loop(0, most, lambda turn, old: select(first + turn < last, body(first + turn, old), old), carry)


def until_still(sweep: Callable[[jax.Array, PyTree], tuple[PyTree, jax.Array]], start: PyTree, most: int) -> PyTree:
    """Repeat `sweep(turn, value) -> (new value, moved)` until nothing moves, for at most so many turns.

    Every descent is such a loop. An accelerator waits for the host after each turn.
    """

    def once(carry: PyTree) -> PyTree:
        value, _, turn = carry
        value, moved = sweep(turn, value)
        return value, jnp.any(moved), turn + 1

    return lax.while_loop(lambda carry: carry[1] & (carry[2] < most), once, (start, jnp.array(True), 0))[0]
