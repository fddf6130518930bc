"""Refusing derivatives that do not exist.

No gradient flows through the decisions of a Markov chain. JAX would report such a gradient as zero, in silence.
"""

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from jaxanneal._runtime import unstable
from jaxanneal._runtime.arrays import PyTree, is_traced
from jaxanneal._runtime.promotion import is_inside_the_library, with_default_promotion

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _refuse() -> NoReturn:
    raise TypeError(
        "no gradient flows through this part of a run. It does through the log_z of ais and population_anneal, and "
        "the mean of what sample, or tempering on your own ladder, records; there, jit must be outside grad. For "
        "anything else, give the run jax.lax.stop_gradient of its arguments, and differentiate ja.energy at its states"
    )


_poison = unstable.untransposable(_refuse)  # JAX transposes it only if the derivative that is asked for depends on it


def _is_traced_float(leaf: PyTree) -> bool:
    return isinstance(leaf, unstable.Tracer) and jnp.issubdtype(leaf.dtype, jnp.floating)


def without_gradient(outputs: PyTree, inputs: PyTree, at_once: bool) -> PyTree:
    """`outputs`, changed so that differentiating them by `inputs` is an error.

    The error comes where the derivative is used or, with `at_once`, as soon as the inputs are differentiated. A run
    that returns samples needs `at_once`: its states are integers, which have no derivative that could carry the error.
    """

    @jax.custom_jvp
    def guard(leaves: list[jax.Array], sources: list[jax.Array]) -> list[jax.Array]:
        return leaves

    def differentiate(primals: PyTree, tangents: PyTree) -> PyTree:
        moving = [tangent.sum() for tangent in tangents[1] if not isinstance(tangent, SymbolicZero)]
        leaves = guard(*primals)  # for a derivative of this derivative
        if not moving:
            return leaves, tangents[0]
        if at_once:
            _refuse()
        return leaves, [_poison(jnp.asarray(sum(moving))).astype(x.dtype) * jnp.ones_like(x) for x in primals[0]]

    guard.defjvp(differentiate, symbolic_zeros=True)
    leaves = [leaf for leaf in jax.tree.leaves(outputs) if jnp.issubdtype(leaf.dtype, jnp.floating)]
    sources = list(filter(_is_traced_float, jax.tree.leaves(inputs)))
    guarded = dict(zip(map(id, leaves), guard(leaves, sources), strict=True))
    return jax.tree.map(lambda leaf: guarded.get(id(leaf), leaf), outputs)


def detached(tree: PyTree) -> PyTree:
    """`lax.stop_gradient`, which leaves concrete values on the host."""
    return jax.tree.map(lambda leaf: jax.lax.stop_gradient(leaf) if _is_traced_float(leaf) else leaf, tree)


def is_differentiated(tree: PyTree) -> bool:
    """Whether a derivative by `tree` is being taken now. One that is taken later, of a jitted function, is not seen."""
    seen: list[bool] = []

    @jax.custom_jvp
    def probe(leaves: list[jax.Array]) -> list[jax.Array]:
        return leaves

    def note(primals: PyTree, tangents: PyTree) -> PyTree:
        seen.extend(not isinstance(tangent, SymbolicZero) for tangent in tangents[0])
        return probe(primals[0]), tangents[0]

    probe.defjvp(note, symbolic_zeros=True)
    if leaves := list(filter(_is_traced_float, jax.tree.leaves(tree))):
        probe(leaves)
    return any(seen)


def refusing_gradients(method: _Method) -> _Method:
    """For a kernel's `step` or `energy`. If a user calls it, a gradient through its results is an error.

    It also runs `with_default_promotion`.
    """

    @with_default_promotion
    def guarded(*args: PyTree, **options: PyTree) -> PyTree:
        inputs = args, options
        if not is_traced(inputs):
            return method(*args, **options)
        args, options = detached(inputs)
        return without_gradient(method(*args, **options), inputs, at_once=False)

    @functools.wraps(method)
    def call(*args: PyTree, **options: PyTree) -> PyTree:
        return method(*args, **options) if is_inside_the_library() else guarded(*args, **options)

    return cast(_Method, call)
