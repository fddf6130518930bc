"""Asking a kernel for its range of temperatures."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax

from jaxanneal._runtime.arrays import Array, namespace
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.gradients import detached
from jaxanneal.core.padding import LEAST_SITES, roomy
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.binding import unbound, with_padding
from jaxanneal.kernels.move_costs import typical_and_low
from jaxanneal.kernels.state import State

_Method = TypeVar("_Method", bound=Callable[..., Any])
PROBING_SWEEPS = 20  # the most sweeps in the descent that finds the automatic temperatures
_PROBED_SITES = 4096  # sites, over all replicas, whose costs set the automatic temperatures
# docs/methods.md explains how these ratios were chosen.
_HOT = 0.35  # the hot temperature over the typical cost of leaving a local minimum
_COLD = 0.18  # the cold temperature over a low cost
_LEAST_SPAN = 5.5  # the least ratio of the hot temperature to the cold one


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


def probing_replicas(size: int) -> int:
    """The number does not change with padding."""
    return max(_PROBED_SITES // roomy(size, LEAST_SITES), 1)


def range_from_costs(
    kernel: Kernel, costs_near: Callable[[State], tuple[jax.Array, ...]]
) -> tuple[jax.Array, jax.Array]:
    """Hot and cold, from the costs of leaving the local minima near some random states; see `SiteKernel._costs`."""
    replicas = probing_replicas(kernel.size)
    return ends_for(costs_near(kernel.init(jax.random.key(0), replicas)), replicas)


def ends_for(costs: tuple[Array, ...], replicas: int) -> tuple[jax.Array, jax.Array]:
    summaries = [typical_and_low(each.ravel(), inflated=2 * replicas) for each in costs]
    typical = summaries[0][0]
    low = summaries[-1][1]
    return _HOT * typical, namespace(low).minimum(_COLD * low, _HOT * typical / _LEAST_SPAN)
