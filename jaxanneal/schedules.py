"""Schedules: arrays with one temperature per sweep. Any such array of your own works too, and so does a function.

Each function gives `steps` temperatures and holds each for `hold` sweeps. In place of `steps` you may give `sweeps`,
the length of the whole schedule. End points and rates may be traced.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import (
    Array,
    ArrayLike,
    also_named,
    as_count,
    as_finite,
    as_temperature,
    is_traced,
    namespace,
)
from jaxanneal._runtime.host import to_device
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal.core.model import Model
from jaxanneal.kernels import Kernel, as_kernel, metropolis
from jaxanneal.kernels.temperatures import range_of

Schedule = ArrayLike | Callable[[Any], Any]


@with_default_promotion
def geometric(
    start: ArrayLike,
    stop: ArrayLike | None = None,
    *,
    steps: int | None = None,
    hold: int = 1,
    sweeps: int | None = None,
    rate: ArrayLike | None = None,
) -> Array:
    """T_k = start * rate^k, by `rate` or by the last temperature `stop`.

    >>> import jaxanneal as ja
    >>> ja.schedules.geometric(8, 1, steps=4).round(6).tolist()
    [8.0, 4.0, 2.0, 1.0]
    >>> ja.schedules.geometric(8, rate=0.5, steps=2, hold=2).tolist()
    [8.0, 8.0, 4.0, 4.0]
    """
    if (stop is None) == (rate is None):
        raise ValueError("give exactly one of stop and rate, as in geometric(3, 0.1, steps=1000)")
    start = _end("start", start, positive=True)
    steps = _count_steps(steps, sweeps, hold)
    if stop is not None:
        return _held(start * (_end("stop", stop, positive=True) / start) ** np.linspace(0, 1, steps), hold)
    assert rate is not None
    rate = as_finite("rate", rate)
    if rate.ndim or not (is_traced(rate) or 0 < rate <= 1):
        raise ValueError(f"rate must be one number above 0 and at most 1, such as 0.95, not {rate}")
    return _held(start * rate ** np.arange(steps, dtype=float), hold)


@with_default_promotion
def logarithmic(start: ArrayLike, *, steps: int | None = None, hold: int = 1, sweeps: int | None = None) -> Array:
    """T_k = start / (1 + ln k) for k = 1, 2, ...: Geman and Geman's schedule, sure in the limit but slow.

    >>> import jaxanneal as ja
    >>> ja.schedules.logarithmic(1, steps=3).round(3).tolist()
    [1.0, 0.591, 0.477]
    """
    return _held(_end("start", start) / (1 + np.log(np.arange(1, _count_steps(steps, sweeps, hold) + 1))), hold)


@with_default_promotion
def linear(
    start: ArrayLike, stop: ArrayLike = 0.0, *, steps: int | None = None, hold: int = 1, sweeps: int | None = None
) -> Array:
    """Evenly spaced temperatures from `start` to `stop`.

    >>> import jaxanneal as ja
    >>> ja.schedules.linear(2, steps=3).tolist()
    [2.0, 1.0, 0.0]
    """
    progress = np.linspace(0, 1, _count_steps(steps, sweeps, hold))
    return _held(_end("start", start) * (1 - progress) + _end("stop", stop) * progress, hold)


@also_named(model="problem")
def automatic(problem: Model | Kernel, *, steps: int | None = None, hold: int = 1, sweeps: int | None = None) -> Array:
    """The schedule that `anneal` uses by default: geometric over `temperature_range(problem)`.

    >>> import jaxanneal as ja
    >>> schedule = ja.schedules.automatic(ja.ising(1.0, graph=ja.graphs.lattice((8, 8))), sweeps=100)
    >>> schedule.shape, bool(schedule[0] > 1 > schedule[-1])
    ((100,), True)
    """
    ends = range_of(as_kernel(problem, metropolis))
    hot, cold = ends if is_traced(ends) else map(float, ends)
    return geometric(hot, cold, steps=steps, hold=hold, sweeps=sweeps)


@also_named(model="problem")
def temperature_range(problem: Model | Kernel) -> tuple[jax.Array, jax.Array]:
    """A hot temperature, at which local minima are soon left, and a cold one, at which they are not.

    Both come from the costs of moves out of a few local minima. So they scale with the model, do not depend on
    its encoding, ignore a few huge or tiny terms, and work under a trace. The same model always gives the same pair.

    >>> import jaxanneal as ja
    >>> hot, cold = ja.schedules.temperature_range(ja.ising(1.0, graph=ja.graphs.lattice((8, 8))))
    >>> bool(cold < 1 < hot)
    True
    """
    ends = range_of(as_kernel(problem, metropolis))
    return ends if is_traced(ends) else to_device(ends)


def tabulate(schedule: Schedule, sweeps: int | None, usual_sweeps: int, first: Any = 0) -> Array:
    """A user's schedule as a checked array, [sweeps] or [sweeps, R]. A function is read from sweep `first` on."""
    if callable(schedule):
        schedule = _values_of(
            schedule, first + np.arange(as_count("sweeps", usual_sweeps if sweeps is None else sweeps))
        )
    temperatures = as_temperature("schedule", schedule)
    if temperatures.ndim not in (1, 2) or not temperatures.size:
        raise ValueError(
            f"schedule must list one temperature per sweep, or a row of them with one for each replica, "
            f"not have shape {list(temperatures.shape)}"
        )
    if sweeps is not None and as_count("sweeps", sweeps) != len(temperatures):
        raise ValueError(
            f"sweeps is {sweeps} but the schedule has {len(temperatures)} temperatures; "
            "leave sweeps out, and use the schedule's hold= for several sweeps at each"
        )
    return temperatures


def _values_of(function: Callable[[Any], Any], numbers: Array) -> ArrayLike:
    try:
        return jax.vmap(function)(jnp.asarray(numbers))
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):  # it uses `if`, `math` or NumPy on the number
        return [function(number) for number in np.asarray(numbers).tolist()]


def _count_steps(steps: int | None, sweeps: int | None, hold: int) -> int:
    if (steps is None) == (sweeps is None):
        raise TypeError("give exactly one of steps, the number of temperatures, and sweeps, the schedule's length")
    if sweeps is None:
        return as_count("steps", steps)
    steps, left = divmod(as_count("sweeps", sweeps), as_count("hold", hold))
    if left:
        raise ValueError(f"sweeps is {sweeps}, but must be a multiple of hold, which is {hold}")
    return steps


def _end(name: str, value: ArrayLike, *, positive: bool = False) -> Array:
    if isinstance(value, float) and 0 < value < np.inf:
        return np.asarray(value)
    value = as_temperature(name, value, positive=positive)
    if value.ndim or not (is_traced(value) or np.isfinite(value)):
        raise ValueError(f"{name} must be one finite temperature; use jax.vmap for several")
    return value


def _held(temperatures: Array, hold: int) -> Array:
    return namespace(temperatures).repeat(temperatures, as_count("hold", hold))
