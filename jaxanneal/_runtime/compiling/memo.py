"""Remembering what a pure function returned for small pytrees, so that a call in a loop skips its set-up."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np

from jaxanneal._runtime import unstable
from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.host import float_type, frozen, to_host

_Function = TypeVar("_Function", bound=Callable[..., Any])
_MOST_BYTES = 2**19  # in the leaves; comparing more would take as long as the work that it saves
_KEPT = 8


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
            if len(results) >= _KEPT:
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
