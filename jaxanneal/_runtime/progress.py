"""Progress bars. Each belongs to one call, also inside compiled code."""

import functools
import itertools
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxanneal._runtime import unstable
from jaxanneal._runtime.arrays import Array

if TYPE_CHECKING:
    from tqdm import tqdm

NO_BAR = np.int32(0)
_handles = itertools.count(1)
_bars: dict[int, "tqdm"] = {}  # compiled code cannot hold a bar, so it carries the handle of its own


def open_bar(total: int, unit: str = "sweep") -> "tqdm":
    from tqdm.auto import tqdm  # slow to import in a notebook, and seldom needed

    return tqdm(total=total, unit=unit)


def move_bar(handle: Array | np.int32, done: Array, total: int, unit: str = "sweep") -> jax.Array:
    """Move a bar from inside a compiled loop, and return its handle for the next turn.

    The handle `NO_BAR` opens a new bar.

    Neither array is ever batched, so there is one bar under `vmap`.
    """
    return unstable.call_host(functools.partial(_move, total, unit), handle, done)


def _move(total: int, unit: str, handle: Array, done: Array) -> np.int32:
    number = int(handle) or next(_handles)
    bar = _bars.pop(number) if handle else open_bar(total, unit)
    bar.update(int(done) - bar.n)
    if int(done) < total:
        _bars[number] = bar
    else:
        bar.close()
    return np.int32(number)
