"""Asking a kernel for its range of temperatures."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax

from jaxanneal._runtime.compiling.jit import bounded_jit
from jaxanneal._runtime.tracing.refusal import detached
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.shared.binding import unbound, with_padding

_Method = TypeVar("_Method", bound=Callable[..., Any])


def not_compiled(temperature_range: _Method) -> _Method:
    """Mark a `temperature_range` that `range_of` calls as it is. It may then use NumPy, which saves a program."""
    vars(temperature_range)["is_not_compiled"] = True
    return temperature_range


def range_of(kernel: Kernel) -> tuple[Any, Any]:
    """`kernel.temperature_range()`, with no gradient."""
    method = type(kernel).temperature_range
    if getattr(method, "is_not_compiled", False):
        return method(detached(unbound(kernel)))
    return _compiled_range(with_padding(unbound(kernel)))


@bounded_jit()
def _compiled_range(kernel: Kernel) -> tuple[jax.Array, jax.Array]:
    return jax.lax.stop_gradient(kernel).temperature_range()
