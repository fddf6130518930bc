"""Warnings that point at the user's own line."""

import contextlib
import inspect
import os
import warnings
from pathlib import Path

_OWN_CODE = str(Path(__file__).parents[1]) + os.sep, contextlib.__file__


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """`warnings.warn`, from the first caller outside the package, however many of its functions lie between."""
    frame = inspect.currentframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_OWN_CODE):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
