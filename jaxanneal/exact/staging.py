"""Elimination under JAX's transformations.

A compiled plan has some dozens of operations for each step, so a long one would take minutes to compile. A long plan
therefore calls back to NumPy. The gradient of ln Z is written out: it is the chance of each entry of the tables. Only
higher derivatives need the compiled plan.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, PyTree, is_traced
from jaxanneal._runtime.host import float_type
from jaxanneal.exact import elimination
from jaxanneal.exact.plans import plan_of
from jaxanneal.families.factors.factor_graph import FactorGraph

_MOST_COMPILED_STEPS = 24


# Each of these three is at T = 1. With `whole`, a traced plan is compiled whole, however long it is. A call back to
# NumPy would round the tables to float32.


def log_z_of(graph: FactorGraph, whole: bool) -> Array:
    return _traced_log_z(graph) if is_traced(graph) and not whole else _log_z(graph)


def marginals_of(graph: FactorGraph, whole: bool) -> tuple[Array, Array]:
    """ln Z, and the chance of each label of each variable."""
    return (_traced_sums(graph) if is_traced(graph) and not whole else _sums(graph, of_factors=False))[:2]


def draws_of(graph: FactorGraph, whole: bool, fractions: Array, maximum: bool = False) -> tuple[Array, Array]:
    """ln Z or the highest gain, and labels [n, samples]."""

    def draw(graph: FactorGraph, fractions: Array) -> PyTree:
        steps = plan_of(graph.scopes)
        total, laws = elimination.eliminate(graph, steps, elimination.maximum if maximum else elimination.log_sum)
        return total, elimination.draws(steps, laws, fractions if is_traced(fractions) else np.asarray(fractions))

    if whole or not is_traced(graph, fractions):
        return draw(graph, fractions)
    shapes = _floats(()), jax.ShapeDtypeStruct(fractions.shape, np.int32)
    return _staged(draw, shapes, jax.lax.stop_gradient(graph), fractions)


def _log_z(graph: FactorGraph) -> Array:
    without_laws = functools.partial(elimination.log_sum, keep_law=False)
    return elimination.eliminate(graph, plan_of(graph.scopes), without_laws).total


def _sums(graph: FactorGraph, of_factors: bool = True) -> PyTree:
    steps = plan_of(graph.scopes)
    total, laws = elimination.eliminate(graph, steps, elimination.log_sum)
    with np.errstate(invalid="ignore"):  # where no state is feasible
        return total, *elimination.marginals(graph, steps, laws, of_factors)


@jax.custom_jvp
def _traced_log_z(graph: FactorGraph) -> jax.Array:
    return _staged(_log_z, _floats(()), graph)


@_traced_log_z.defjvp
def _slope_of_log_z(primals: PyTree, tangents: PyTree) -> tuple[jax.Array, jax.Array]:
    total, _, entries = _traced_sums(*primals)
    changes = (jnp.sum(chances * change) for chances, change in zip(entries, tangents[0].tables, strict=True))
    return total, sum(changes, -tangents[0].offset)


@jax.custom_jvp
def _traced_sums(graph: FactorGraph) -> PyTree:
    shapes = _floats(()), _floats(graph.scopes.exists.shape), [_floats(table.shape) for table in graph.tables]
    return _staged(_sums, shapes, graph)


_traced_sums.defjvp(lambda primals, tangents: jax.jvp(jax.jit(_sums), primals, tangents))


def _staged(function: Callable[..., PyTree], shapes: PyTree, graph: FactorGraph, *others: Array) -> PyTree:
    """`function(graph, *others)`, whose results have `shapes`: in JAX if the plan is short, and otherwise in NumPy."""

    def on_host(*arguments: PyTree) -> PyTree:
        found = function(*jax.tree.map(np.asarray, arguments))
        return jax.tree.map(lambda leaf, shape: np.asarray(leaf, shape.dtype), found, shapes)

    if not is_traced(graph, others):
        return jax.device_put(on_host(graph, *others))
    if len(plan_of(graph.scopes)) > _MOST_COMPILED_STEPS:
        return jax.pure_callback(on_host, shapes, graph, *others, vmap_method="sequential")
    return jax.tree.map(lambda leaf, shape: jnp.asarray(leaf, shape.dtype), function(graph, *others), shapes)


def _floats(shape: tuple[int, ...]) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, float_type())
