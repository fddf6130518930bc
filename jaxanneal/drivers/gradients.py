"""No gradient flows through a Markov chain's decisions, and one that is asked for must not come back as zero."""

from typing import NoReturn

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxanneal._arrays import PyTree


def _refuse() -> NoReturn:
    raise TypeError(
        "no gradient flows through this part of a run. It does through the log_z of ais and population_anneal, and "
        "the mean of what sample, or tempering on your own ladder, records; there, jit must be outside grad. For "
        "anything else, give the run jax.lax.stop_gradient of its arguments, and differentiate ja.energy at its states"
    )


# A linear map that is NaN forwards and an error backwards. JAX transposes it only if something depends on it.
_poison = Primitive("no_gradient")
_poison.def_impl(lambda tangent: tangent * jnp.nan)
_poison.def_abstract_eval(lambda tangent: tangent)
mlir.register_lowering(_poison, mlir.lower_fun(_poison.impl, multiple_results=False))
batching.defvectorized(_poison)
ad.deflinear2(_poison, lambda cotangent, _: _refuse())


def _is_traced_float(leaf: PyTree) -> bool:
    return isinstance(leaf, jax.core.Tracer) and jnp.issubdtype(leaf.dtype, jnp.floating)


def without_gradient(outputs: PyTree, inputs: PyTree, at_once: bool) -> PyTree:
    """`outputs`, whose derivatives by `inputs` are an error: where they are used, or `at_once`.

    Whole numbers have no derivative to spoil, so a run whose states are there to be averaged must refuse at once.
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
        return leaves, [_poison.bind(sum(moving)).astype(x.dtype) * jnp.ones_like(x) for x in primals[0]]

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
