"""Warnings that point at the user's own line."""

import contextlib
import contextvars
import inspect
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

_OWN_CODE = str(Path(__file__).parents[1]) + os.sep, contextlib.__file__
_is_quiet: contextvars.ContextVar[bool] = contextvars.ContextVar("is_quiet", default=False)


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
