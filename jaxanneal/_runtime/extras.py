"""Optional dependencies."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs(extra: str) -> Iterator[None]:
    """Around an import, turns a missing package into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"{error.name} is not installed; it comes with: pip install 'jaxanneal[{extra}]'"
        raise ModuleNotFoundError(advice, name=error.name) from None
