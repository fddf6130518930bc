"""Running the library's own code the same way, whatever strict checks the caller has asked JAX for.

The library relies on NumPy's rules of broadcasting and promotion, so it turns those back on for itself. Inside a
`shard_map`, each device runs alone. So JAX is told that nothing varies between the devices while the library runs, and
afterwards that each result varies wherever an argument did.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
from jax import lax

from jaxanneal._runtime import unstable

_Function = TypeVar("_Function", bound=Callable[..., Any])
_inside: contextvars.ContextVar[bool] = contextvars.ContextVar("inside", default=False)


def is_inside_the_library() -> bool:
    """Whether the caller is the library itself."""
    return _inside.get()


def with_default_promotion(function: _Function) -> _Function:
    """For every function that users call. It also hides from the checks of a `shard_map` that its values vary."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        if _inside.get():
            return function(*args, **options)
        with contextlib.ExitStack() as stack:
            stack.callback(_inside.reset, _inside.set(True))
            config: Any = jax.config
            if (config.jax_numpy_rank_promotion, config.jax_numpy_dtype_promotion) != ("allow", "standard"):
                stack.enter_context(jax.numpy_rank_promotion("allow"))
                stack.enter_context(jax.numpy_dtype_promotion("standard"))
            if jax.sharding.get_abstract_mesh().empty:
                return function(*args, **options)
            return _on_each_device(function, args, options)

    return cast(_Function, call)


def _on_each_device(function: Callable[..., Any], *arguments: Any) -> Any:
    tracers = [leaf for leaf in jax.tree.leaves(arguments) if isinstance(leaf, unstable.Tracer)]
    axes = frozenset[Any]().union(*map(unstable.varying_axes, tracers))
    if not axes:
        return function(*arguments[0], **arguments[1])

    def inward(leaf: Any) -> Any:
        if not isinstance(leaf, unstable.Tracer):
            return leaf
        if missing := axes - unstable.varying_axes(leaf):  # a gradient by this leaf is then summed over the devices
            leaf = lax.pcast(leaf, tuple(missing), to="varying")
        return unstable.as_varying(leaf, frozenset())

    def outward(leaf: Any) -> Any:
        return unstable.as_varying(leaf, axes) if isinstance(leaf, unstable.Tracer) else leaf

    args, options = jax.tree.map(inward, arguments)
    return jax.tree.map(outward, function(*args, **options))
