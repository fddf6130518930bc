"""Compiled functions whose memory is bounded, and remembered set-up on the host.

JAX keeps every program that it has compiled. Each program holds megabytes and dozens of memory maps, and Linux allows
a process only 65,530 maps.
"""

import contextlib
import contextvars
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jax.sharding import Mesh
from jax.tree_util import PyTreeDef

from jaxanneal._runtime import cache, unstable
from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.host import float_type, frozen, to_host
from jaxanneal._runtime.promotion import with_default_promotion

KEPT = 48  # the most programs that one function keeps
_Function = TypeVar("_Function", bound=Callable[..., Any])
_MOST_BYTES = 2**19  # in the leaves; comparing more would take as long as the work that it saves
_REMEMBERED = 8


@dataclasses.dataclass
class Stopwatch:
    """The seconds spent in tracing, compiling and loading programs."""

    seconds: float = 0.0


_stopwatch: contextvars.ContextVar[Stopwatch | None] = contextvars.ContextVar("stopwatch", default=None)


@contextlib.contextmanager
def timing_compilation() -> Iterator[Stopwatch]:
    """Time the library's compilations in this thread."""
    stopwatch = Stopwatch()
    token = _stopwatch.set(stopwatch)
    try:
        yield stopwatch
    finally:
        _stopwatch.reset(token)


def seconds_compiling() -> float:
    """What the running stopwatch shows, or 0 if there is none."""
    stopwatch = _stopwatch.get()
    return 0.0 if stopwatch is None else stopwatch.seconds


@contextlib.contextmanager
def compiling(happened: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """Add the time of a block to the running stopwatch, if `happened()` afterwards. Nested blocks count once."""
    if (stopwatch := _stopwatch.get()) is None:
        yield
        return
    before = stopwatch.seconds
    began = time.perf_counter()
    yield
    if happened():
        stopwatch.seconds = before + time.perf_counter() - began


def bounded_jit(static: tuple[int, ...] = (), donate: tuple[int, ...] = ()) -> Callable[[Callable], Any]:
    """`jax.jit` over positional arguments, which forgets the function's programs when there are `KEPT` of them."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        traces = 0

        @functools.wraps(function)
        def counted(*args: Any) -> Any:
            nonlocal traces
            traces += 1
            return function(*args)

        jit = functools.partial(jax.jit, counted, static_argnums=static, donate_argnums=donate)
        # Only a whole program may have options.
        plain, whole_on_a_cpu = jit(), jit(compiler_options=unstable.CPU_COMPILER_OPTIONS)

        @with_default_promotion
        @functools.wraps(function)
        def call(*args: Any) -> Any:
            nonlocal traces
            if traces > KEPT:
                traces = 0
                unstable.forget_programs(plain, whole_on_a_cpu)
            jitted = whole_on_a_cpu if hardware().cpu and not unstable.may_be_tracing() else plain
            before = traces
            is_kept = cache.is_caching() and _is_all_ours(jax.tree.structure(args))
            with compiling(lambda: traces > before), cache.own_program() if is_kept else contextlib.nullcontext():
                return jitted(*args)

        vars(call)["lower"] = plain.lower
        return call

    return decorate


@functools.lru_cache(maxsize=256)
def _is_all_ours(structure: PyTreeDef) -> bool:
    """Whether a program on such arguments is free of the user's functions and graphs, which would be compiled in."""
    return _is_plain(structure.node_data()) and all(map(_is_all_ours, structure.children()))


def _is_plain(value: object) -> bool:
    if isinstance(value, type):
        return value.__module__.partition(".")[0] in ("jaxanneal", "builtins")
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    if dataclasses.is_dataclass(value):
        return _is_plain([type(value), *vars(value).values()])
    return isinstance(value, int | float | str | Mesh | None)


def remembered(function: _Function) -> _Function:
    """Keep the last few results of `function(tree, *options)`. Trees of NumPy arrays are compared by their content.

    The result must not be changed, and must not share a writeable array with `tree`.
    """
    results: dict[tuple, Any] = {}

    @functools.wraps(function)
    def call(tree: PyTree, *options: Any) -> Any:
        leaves, structure = jax.tree.flatten(tree)
        on_host = all(isinstance(leaf, np.ndarray | np.generic) for leaf in leaves)
        if not on_host or sum(leaf.nbytes for leaf in leaves) > _MOST_BYTES or unstable.may_be_tracing():
            return function(tree, *options)
        content = tuple((leaf.dtype, leaf.shape, leaf.tobytes()) for leaf in leaves)
        name = structure, content, options, float_type(), hardware()
        if (result := results.get(name)) is None:
            if len(results) >= _REMEMBERED:
                results.clear()
            result = results[name] = function(tree, *options)
        return result

    return cast(_Function, call)


def remembered_on_host(function: _Function) -> _Function:
    """`remembered`, for a function in NumPy of any concrete tree. The arrays that it returns are read-only."""

    @remembered
    def on_host(tree: PyTree, *options: Any) -> Any:
        return frozen(function(tree, *options))

    return cast(_Function, functools.wraps(function)(lambda tree, *options: on_host(to_host(tree), *options)))
