"""Compiled functions whose memory is bounded.

JAX keeps every program that it has compiled. Each holds megabytes and dozens of memory maps, of which Linux allows a
process 65,530.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax

KEPT = 48  # programs of one function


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
                jitted.clear_cache()
            return jitted(*args)

        vars(call)["lower"] = jitted.lower
        return call

    return decorate
