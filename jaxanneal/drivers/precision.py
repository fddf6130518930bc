"""Using float64 for a run or for parts of its result, where float32 would lose the digits that matter."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np

from jaxanneal._runtime.arrays import PyTree, as_temperature, is_inside_a_trace, is_traced
from jaxanneal._runtime.host import float_type, to_device
from jaxanneal.core.model import Model, in_float64, largest_term
from jaxanneal.kernels import Kernel
from jaxanneal.kernels.binding import model_of

_Driver = TypeVar("_Driver", bound=Callable[..., Any])
_STIFF = 2**17  # a term over the temperature, from which float32 moves a Boltzmann weight by 1%
_LARGE_OFFSET = 256  # times the other terms, from which float32 keeps under five digits of them
_VISIBLE = 1e-4  # the share of an energy by which rounding may move it before all are summed again


def in_enough_precision(driver: _Driver) -> _Driver:
    """Run `driver(key, problem, temperatures)` in float64 if float32 would change the Boltzmann law.

    That happens under a large penalty. The result is then in NumPy, which keeps its digits.
    """
    signature = inspect.signature(driver)
    name, parameter = [*signature.parameters.items()][2]

    @functools.wraps(driver)
    def call(key: Any, problem: Any, *args: Any, **options: Any) -> Any:
        temperatures = args[0] if args else options.get(name, parameter.default)
        is_given = temperatures is not None and temperatures is not parameter.empty
        if not is_given or is_traced(key, problem, args, options) or not _is_stiff(problem, name, temperatures):
            return driver(key, problem, *args, **options)
        with jax.enable_x64():
            binding = getattr(problem, "binding", None)
            if binding is not None and binding.build is not None:
                problem = binding.build(in_float64(binding.model), *binding.options)
            problem = in_float64(problem)
            return jax.device_get(driver(key, problem, *args, **options))

    return cast(_Driver, call)


def _is_stiff(problem: Any, name: str, temperatures: Any) -> bool:
    model = model_of(problem)
    if model is None or float_type() == np.float64 or is_inside_a_trace() or getattr(model, "batched", False):
        return False
    temperatures = np.asarray(as_temperature(name, temperatures))
    limit = _STIFF * temperatures.min(initial=np.inf, where=temperatures > 0)
    return model.rounding * 2**23 > limit and largest_term(model) > limit


def rescored(problem: Model | Kernel, result: PyTree) -> PyTree:
    """`result` with its best state, and the energies that rounding may have moved, from the model's `host_energy`."""
    model = model_of(problem)
    if (
        model is None
        or is_traced(model, result.best_energy)
        or result.best_energy.dtype == np.float64
        or not (rounding := model.rounding)
    ):
        return result
    states = np.asarray(result.best_states)
    rough = np.asarray(result.best_energies)
    near = (rough <= rough.min() + 2 * rounding) | (rounding > _VISIBLE * abs(rough.min()))
    energies = rough.astype(float)
    known = dict[bytes, float]()
    for row in np.flatnonzero(near & np.isfinite(rough)):
        if (name := states[row].tobytes()) not in known:
            known[name] = model.host_energy(states[row])
        energies[row] = known[name]
    winner = energies.argmin()
    energies = energies.astype(rough.dtype)
    name = "best_energies" if "best_energies" in vars(result) else "energies"
    fields = {"best_state": states[winner], "best_energy": energies[winner], name: energies}
    return dataclasses.replace(result, **to_device(fields))


def with_fine_energies(problem: Model | Kernel, result: PyTree) -> PyTree:
    """`result` with the energies of its samples in float64 on the host, if a large offset would blur them."""
    offset = getattr(model_of(problem), "offset", None)
    if offset is None or is_traced(offset, result.energies) or not offset or not result.energies.size:
        return result
    rest = np.asarray(result.energies_less_offset)
    if rest.dtype == np.float64 or abs(offset) <= _LARGE_OFFSET * abs(rest).max():
        return result
    return dataclasses.replace(result, energies=rest.astype(float) + float(offset))
