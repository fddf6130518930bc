"""Stochastic machines in JAX.

A model is an energy, a kernel makes one sweep of it, and a driver runs a kernel over temperatures. Start reading at
`models.base`, `kernels.base` and `drivers.loop`. docs/architecture.md describes the layers.

`__init__.pyi` lists the public names. Each is imported when first used, so that the command starts quickly.
"""

import importlib
from typing import Any

import lazy_loader

from jaxanneal._runtime import aliases as _aliases

__version__ = "0.1.0"
_public_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("plot")  # it needs an extra, and `from jaxanneal import *` must not
_aliases.install()


def __getattr__(name: str) -> Any:
    if name in _aliases.MOVED and name not in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    return _public_name(name)
