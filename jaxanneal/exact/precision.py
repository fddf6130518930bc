"""Keeping the digits of small terms beside large ones, as under a penalty.

A concrete model is summed in float64. A traced model has already been rounded to JAX's type of float.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, PyTree, is_inside_a_trace, is_traced
from jaxanneal._runtime.host import float_type, to_device
from jaxanneal.core.model import in_float64, largest_term
from jaxanneal.families.functions.energy_model import EnergyModel

_LARGE = 2**13  # from this size on, float32 keeps only three decimals of a number


def precisely(function: Callable[..., PyTree], model: Any, *args: PyTree) -> PyTree:
    """`function(model, *args)`, in float64 where that is possible. Concrete results stay in float64, on the host."""
    is_tracing = is_traced(model, args) or is_inside_a_trace()
    if is_tracing and not needs_float64_under_a_trace(model):
        return function(model, *args)
    usual = float_type()
    try:
        with jax.enable_x64():
            result = function(in_float64(model), *_with_floats(np.float64, args))
            return _with_floats(usual, result) if is_tracing else jax.device_get(result)
    except TypeError:
        if not isinstance(model, EnergyModel):
            raise
        return function(model, *args)  # the user's function mixes in types of its own


def needs_float64_under_a_trace(model: Any) -> bool:
    """Whether float32 would blur a concrete model. Other models keep to JAX's own type, which compiles sooner."""
    is_in_float32 = not is_traced(model) and float_type() == np.float32
    return is_in_float32 and model.rounding > 0 and largest_term(model) >= _LARGE


def as_result(log_z: Array) -> Any:
    """A JAX scalar, unless float32 would blur the difference of two such numbers. It then stays NumPy's float64."""
    if not is_traced(log_z) and _LARGE <= abs(float(log_z)) < np.inf:
        return np.float64(log_z)
    return to_device(log_z)


def _with_floats(dtype: Any, tree: PyTree) -> PyTree:
    def convert(leaf: Any) -> Array:
        leaf = leaf if is_traced(leaf) else np.asarray(leaf)
        return leaf.astype(dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

    return jax.tree.map(convert, tree)
