"""Checks on arguments that may be concrete or traced. Shapes are always checked, and values when they are known."""

import functools
import numbers
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import lazy_loader
import numpy as np

from jaxanneal._runtime import unstable
from jaxanneal._runtime.promotion import with_default_promotion

if TYPE_CHECKING:
    import chex as chex
else:  # shapes are checked while tracing, so a call that compiles nothing never pays for this import
    chex = lazy_loader.load("chex")


Array = jax.Array | np.ndarray
ArrayLike = Array | np.generic | float | Sequence[Any]
Matrix = Any  # an ArrayLike, or a SciPy sparse matrix, which is too slow to import for its name
Data = Matrix | tuple[Matrix, Matrix]  # a table, or inputs and outputs
KeyLike = Array | np.integer | int
Clamp = tuple[ArrayLike, ArrayLike]
PyTree = Any
_LARGEST = 1e30  # leaves room below float32's 3e38 for sums over many sites
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def is_traced(*trees: PyTree) -> bool:
    """Whether any leaf of the trees is being traced by `jit`, `vmap` or `grad`."""
    return any(issubclass(kind, unstable.Tracer) for kind in {*map(type, jax.tree.leaves(trees))})


def is_inside_a_trace() -> bool:
    """Whether the caller is inside `jit`, where even operations on constants are traced."""
    return unstable.may_be_tracing() and is_traced(jnp.zeros(()) + 0)


def namespace(*trees: PyTree) -> ModuleType:
    """The array library to compute with: `jax.numpy` under a trace, and otherwise NumPy.

    NumPy keeps float64 and compiles nothing.
    """
    return jnp if is_traced(trees) else np


def as_array(name: str, value: ArrayLike) -> Array:
    """`value` as an array of real numbers or booleans."""
    refuse_mask(name, value)
    try:
        array = np.asarray(value)
    except jax.errors.TracerArrayConversionError:
        array = jnp.asarray(value)  # type: ignore[assignment]
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths; give a rectangular array") from None
    if not any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.bool_, jnp.integer, jnp.floating)):
        raise TypeError(f"{name} must hold real numbers, not {type(value).__name__} of {array.dtype}")
    return array


def refuse_mask(name: str, value: object) -> None:
    """NumPy would use the numbers under the mask of a masked array, or of a list of them."""
    parts = value if isinstance(value, list | tuple) and value and hasattr(value[0], "ndim") else [value]
    if any(hasattr(part, "recordmask") and np.ma.is_masked(part) for part in parts):
        raise ValueError(f"{name} has masked entries, which would be used as numbers; fill them or leave them out")


def as_finite(name: str, value: ArrayLike) -> Array:
    """`value` as floats, refusing NaN and infinity."""
    array = as_array(name, value).astype(float)
    if not is_traced(array):
        if not np.isfinite(array).all():
            raise ValueError(f"{name} contains NaN or inf; replace them with finite numbers")
        if np.abs(array).max(initial=0) > _LARGEST:
            raise ValueError(f"{name} exceeds {_LARGEST:g}, which would overflow float32; scale the problem down")
    return array


def as_temperature(name: str, value: ArrayLike, *, positive: bool = False) -> Array:
    """`value` as temperatures from 0 (unless `positive`) to infinity."""
    array = as_array(name, value).astype(float)
    if not is_traced(array):
        bad = ~(array > 0 if positive else array >= 0)
        if bad.any():
            allowed = "positive" if positive else "zero or positive"
            raise ValueError(f"{name} contains {array[bad][0]}; a temperature must be {allowed}, not negative or NaN")
    return array


def as_label(label: Any) -> Any:
    """An equal label that holds Python's numbers and strings in place of NumPy's, so that it can be saved."""
    if type(label) is tuple:
        return tuple(map(as_label, label))
    return label.item() if isinstance(label, np.generic) else label


def as_count(name: str, value: Any, least: int = 1) -> int:
    """`value` as a Python integer that can size an array or a loop."""
    if is_traced(value):
        raise TypeError(f"{name} cannot be traced; close over it or list it in static_argnames")
    whole = (
        isinstance(value, numbers.Real | np.ndarray | jax.Array) and getattr(value, "ndim", 0) == 0 and value % 1 == 0
    )
    if not whole or not least <= int(value) < 2**31:
        raise ValueError(f"{name} must be a whole number from {least} to 2^31 - 1, not {value!r}")
    return int(value)


def as_key(key: KeyLike) -> jax.Array:
    """A typed PRNG key from a typed key, a raw `PRNGKey` or a seed of any size."""
    if isinstance(key, int | np.integer):
        if key < 0:
            raise ValueError(f"a seed must be zero or positive, not {key}")
        high, low = divmod(int(key), 2**32)
        return jax.random.fold_in(as_key(high), np.uint32(low)) if high else _seeded(low)
    if isinstance(key, Array):
        if key.dtype == np.uint32 and key.shape == (2,):
            return jax.random.wrap_key_data(jnp.asarray(key))
        if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) and key.shape == ():
            return key  # type: ignore[return-value]
    raise TypeError("the first argument must be one key, such as jax.random.key(0); use jax.vmap for several")


def _seeded(seed: int) -> jax.Array:
    """`jax.random.key`. The default kind of key is just its seed, which needs no compilation."""
    if jax.config.jax_default_prng_impl == "threefry2x32":  # type: ignore[attr-defined]
        return jax.random.wrap_key_data(np.array([0, seed], np.uint32))  # type: ignore[arg-type]
    return jax.random.key(np.uint32(seed))


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(map(repr, choices))}")


def also_named(**names: str) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """Let a function take an argument under a second keyword: `also_named(model="problem")`.

    The function is one that users call, so it also runs `with_default_promotion`.
    """

    def decorate(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        @functools.wraps(function)
        def call(*args: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
            for second, first in names.items():
                if second in options:
                    if first in options:
                        raise TypeError(f"{second} is another name for {first}; give only one of them")
                    options[first] = options.pop(second)
            return function(*args, **options)

        return with_default_promotion(call)

    return decorate


def either(**values: Any) -> Any:
    """The value of an argument that has two names, or None if neither was given: `either(sweeps=, steps=)`."""
    given = [value for value in values.values() if value is not None]
    if len(given) > 1:
        raise TypeError(f"{' and '.join(values)} are two names for one argument; give only one of them")
    return given[0] if given else None
