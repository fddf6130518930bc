"""What the library tells its user: warnings, advice on missing packages, and progress bars."""

import contextlib
import contextvars
import functools
import inspect
import itertools
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxanneal._runtime import unstable
from jaxanneal._runtime.arrays import Array

if TYPE_CHECKING:
    from tqdm import tqdm

_OWN_CODE = str(Path(__file__).parents[1]) + os.sep, contextlib.__file__
_is_quiet: contextvars.ContextVar[bool] = contextvars.ContextVar("is_quiet", default=False)
NO_BAR = np.int32(0)
_handles = itertools.count(1)
_bars: dict[int, "tqdm"] = {}  # compiled code cannot hold a bar, so it carries the handle of its own


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Drop the library's warnings in this thread. `warnings.catch_warnings` would change the filters of all threads."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """`warnings.warn`, from the first caller outside the package, however many of its functions lie between."""
    if _is_quiet.get():
        return
    frame = inspect.currentframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_OWN_CODE):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


@contextlib.contextmanager
def needs(extra: str) -> Iterator[None]:
    """Around an import, turns a missing package into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"{error.name} is not installed; it comes with: pip install 'jaxanneal[{extra}]'"
        raise ModuleNotFoundError(advice, name=error.name) from None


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
