"""Compiled functions whose memory is bounded.

JAX keeps every program that it has compiled. Each program holds megabytes and dozens of memory maps, and Linux allows
a process only 65,530 maps.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxanneal._runtime import unstable

KEPT = 48  # the most programs that one function keeps


def bounded_jit(static: tuple[int, ...] = (), donate: tuple[int, ...] = ()) -> Callable[[Callable], Any]:
    """`jax.jit` over positional arguments, which forgets the function's programs when there are `KEPT` of them."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        traces = 0

        @functools.wraps(function)
        def counted(*args: Any) -> Any:
            nonlocal traces
            traces += 1
            return function(*args)

        jitted: Any = jax.jit(counted, static_argnums=static, donate_argnums=donate)

        @functools.wraps(function)
        def call(*args: Any) -> Any:
            nonlocal traces
            if traces > KEPT:
                traces = 0
                unstable.forget_programs(jitted)
            return jitted(*args)

        vars(call)["lower"] = jitted.lower
        return call

    return decorate
