"""Stochastic machines in JAX.

A model is an energy, a kernel makes one sweep of it, and a driver runs a kernel over temperatures. Start reading at
`core.model`, `kernels.base` and `drivers.anneal`. docs/architecture.md describes the layers.

`__init__.pyi` lists the public names. Each is imported when first used, so that the command starts quickly.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("plot")  # it needs an extra, and `from jaxanneal import *` must not
