"""Users' functions and states as pytrees, checked once when a kernel is built."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from jaxanneal._runtime import unstable
from jaxanneal._runtime.arrays import Array, ArrayLike, PyTree, as_array, is_traced


def bind(function: Callable[..., Any], *examples: PyTree) -> Callable[..., Any]:
    """`function` as a pytree. Traced values that it closes over become leaves, so that drivers can see them."""
    closed, shapes = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*examples)
    if is_traced(closed.consts) and (replay := unstable.with_closure_as_leaves(closed, jax.tree.structure(shapes))):
        return replay
    leaves = jax.tree.leaves(function)
    is_pytree = all(isinstance(leaf, jax.Array | np.ndarray) for leaf in leaves)
    return function if is_pytree else Partial(function.__call__ if isinstance(function, Partial) else function)


def as_state(state: PyTree) -> PyTree:
    """A pytree of JAX arrays, in which a list of numbers is one array."""

    def is_array(node: object) -> bool:
        return isinstance(node, list) and all(np.isscalar(item) or is_array(item) for item in node)

    def convert(leaf: ArrayLike) -> jax.Array:
        given = as_array("start", leaf)
        array = jnp.asarray(given)
        _check_fit(given, array.dtype)
        return array.astype(array.dtype)  # a weak type would differ from that of the states to come

    state = jax.tree.map(convert, state, is_leaf=is_array)
    if not jax.tree.leaves(state):
        raise ValueError("start must hold at least one array")
    return state


def as_start(start: PyTree, outline: PyTree) -> tuple[PyTree, int | None]:
    """`start` as one state like `outline` or a row of them, and the number of rows."""
    start = as_state(start)
    if jax.tree.map(lambda _: 0, start) == jax.tree.map(lambda _: 0, outline):
        pairs = list(zip(jax.tree.leaves(start), jax.tree.leaves(outline), strict=True))
        if any(jnp.issubdtype(new.dtype, jnp.floating) > jnp.issubdtype(own.dtype, jnp.floating) for new, own in pairs):
            raise TypeError("start holds floats where the kernel's states hold whole numbers; convert it")
        for rows in ((), pairs[0][0].shape[:1]):
            if all(new.shape == rows + own.shape for new, own in pairs):
                for new, own in pairs:
                    _check_fit(new, own.dtype)
                return cast_like(start, outline), rows[0] if rows else None
    wanted, given = (jax.tree.map(lambda leaf: list(leaf.shape), state) for state in (outline, start))
    raise ValueError(f"start has shape {given}, but must have {wanted}, with or without a first axis of replicas")


def cast_like(new: PyTree, old: PyTree) -> PyTree:
    return jax.tree.map(lambda own, leaf: jnp.asarray(leaf, own.dtype), old, new)


def fits(values: Array, dtype: np.dtype) -> bool:
    """Whether a type of whole numbers or booleans is known to hold all of `values`."""
    return not is_traced(values) and bool((np.asarray(values).astype(dtype) == np.asarray(values)).all())


def _check_fit(values: Array, dtype: np.dtype) -> None:
    if not (jnp.issubdtype(dtype, jnp.floating) or is_traced(values) or fits(values, dtype)):
        raise ValueError(
            f"start holds numbers that the states' type, {dtype}, cannot; build the kernel on a wider start"
        )


def widen(state: PyTree, move: Callable[[jax.Array, PyTree], PyTree], name: str) -> PyTree:
    """`state`, converted to floats wherever `move` returns floats, and to wider integers wherever it returns those.

    Otherwise a start of [0, 0] would round a random walk, and a start of bytes would wrap label 300 to 44.
    """
    new = jax.eval_shape(move, jax.random.key(0), state)
    wanted, given = (jax.tree.map(lambda leaf: list(leaf.shape), tree) for tree in (state, new))
    if wanted != given:
        raise ValueError(f"{name} returns a state of shape {given}, but start has {wanted}; they must agree")

    def widened(own: jax.Array, leaf: jax.ShapeDtypeStruct) -> jax.Array:
        floats = [jnp.issubdtype(array.dtype, jnp.floating) for array in (own, leaf)]
        if floats == [False, False]:
            return own.astype(jnp.promote_types(own.dtype, leaf.dtype))
        return own.astype(leaf.dtype) if floats == [False, True] or own.dtype == bool else own

    return jax.tree.map(widened, state, new)


def check_energy(energy: Callable[[PyTree], ArrayLike], state: PyTree) -> None:
    if not callable(energy):
        raise TypeError(f"energy must be a function of one state, not {type(energy).__name__}")
    returned = jax.eval_shape(lambda x: jnp.asarray(energy(x)), state)
    if returned.size != 1:
        raise ValueError(f"energy must return one number for one state, not shape {list(returned.shape)}; sum it")
