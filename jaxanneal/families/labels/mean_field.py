"""Mean field for labels: m_i = softmax(f_i(m)/T), by colour blocks on every kind of device.

A clamp and a bias of -inf are one thing here: a mask of the labels that each site is `allowed`.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree, as_finite, is_traced
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core.fixed_points import MeanFieldResult, coldness_of, iterate, leading_axis, respond
from jaxanneal.core.joining import beside_replicas
from jaxanneal.core.site_loop import rows
from jaxanneal.families.labels.building import lay_out_labels
from jaxanneal.families.labels.layout import LabelLayout
from jaxanneal.families.labels.potts import Potts
from jaxanneal.families.spins.sweeps.colour_blocks import Stack, neighbours_sum

_NUDGE = 0.1


@pytree
class LabelEquations:
    """On means [n, levels, R] in visiting order. The layout has colour blocks."""

    layout: LabelLayout

    def sweep(
        self,
        means: jax.Array,
        allowed: jax.Array,
        temperature: Array,
        damping: Array | float,
        push: PyTree = None,
        key: jax.Array | None = None,
    ) -> jax.Array:
        """Update each site in turn, keeping the share `damping` of its old means. `push` is added to f/T."""

        def visit(stack: Stack, block: jax.Array, draws: None, means: jax.Array) -> jax.Array:
            read = stack.window(block, draws)[2]
            fields = self._pull(
                means, *jax.tree.map(lambda table: rows(table, block), (stack.neighbours, stack.weights))
            )
            new = label_softmax(
                fields + read(beside_replicas(self.layout.biases, 2)),
                read(allowed),
                temperature,
                0 if push is None else read(push),
            )
            return stack.write(block, means, read(means), new + damping * (read(means) - new))[0]

        blocks: PyTree = self.layout.sweep
        return blocks.each_block(visit, means, key) if len(means) else means

    def residual(self, means: jax.Array, allowed: jax.Array, temperature: Array) -> jax.Array:
        """The largest difference between the two sides, [R]."""
        if not len(means):
            return jnp.zeros(means.shape[-1])
        fields = self.layout.by_site(
            lambda stack: lax.map(lambda slots: self._pull(means, *slots), (stack.neighbours, stack.weights))
        )
        return jnp.max(abs(label_softmax(fields + self.layout.biases[..., None], allowed, temperature) - means), (0, 1))

    def _pull(self, means: jax.Array, neighbours: jax.Array, links: PyTree) -> jax.Array:
        """[sites, levels, R], from tables [sites, slots]."""
        layout = self.layout
        weight, first, stride, sides = links
        levels = layout.levels

        if layout.table is None:
            return neighbours_sum(weight, neighbours, means)
        tables = beside_replicas(layout.table, 1)
        tables = tables.reshape(-1, levels, levels, tables.shape[-1])
        if layout.shares_table:
            totals = (neighbours_sum(side, neighbours, means) for side in sides or [weight])
            pairs = zip(("abr,sbr->sar", "bar,sbr->sar"), totals, strict=False)
            return functools.reduce(
                jnp.add, (jnp.einsum(way, tables[0], each, precision="highest") for way, each in pairs)
            )
        own = weight[..., None, None, None] * jnp.asarray(tables)[first // levels**2]
        own = jnp.where(stride[..., None, None, None] > 1, own, own.swapaxes(2, 3))
        return jnp.einsum("skabr,skbr->sar", own, means[neighbours], precision="highest")


def label_softmax(fields: jax.Array, allowed: jax.Array, temperature: Array, push: Array | float = 0) -> jax.Array:
    highest = jnp.max(lax.stop_gradient(fields), 1, keepdims=True, where=allowed, initial=-jnp.inf)
    exponents = jnp.where(allowed, fields - highest, 0) * coldness_of(temperature)
    return jax.nn.softmax(jnp.where(allowed, exponents + push, -jnp.inf), 1)


def refuse_tap(tap: bool) -> None:
    if tap:
        raise ValueError("tap=True is only for spins; leave it out for labels")


def as_chances(start: ArrayLike | None, shape: tuple[int, ...], tap: bool) -> Array | None:
    """The user's start, checked. It also refuses `tap`."""
    refuse_tap(tap)
    if start is None:
        return None
    start = as_finite("start", start)
    is_a_law = is_traced(start) or (np.allclose(start.sum(-1), 1, atol=1e-3) and (start >= 0).all())
    if start.shape[-2:] != shape or not is_a_law:
        raise ValueError(f"start must hold each site's chances of its labels, {list(shape)}, that sum to 1")
    return start


def uneven_start(start: Array | None, biases: Array, allowed: jax.Array, temperature: jax.Array) -> jax.Array:
    """Means [R, n, levels]. By default they are uneven, so that no symmetry can trap them."""
    if start is None:
        uneven = jnp.sin(jnp.arange(biases.size, dtype=float) ** 1.5).reshape(biases.shape)
        lean = biases / temperature[:, None, None] + _NUDGE * (uneven + 2 * (np.arange(biases.shape[1]) == 0))
        start = jax.nn.softmax(lean, where=allowed)
    return jnp.where(allowed.sum(-1, keepdims=True) == 1, allowed, start)


def implicit_logs(model: Any, temperature: jax.Array, means: jax.Array, allowed: jax.Array) -> tuple[jax.Array, ...]:
    """Solved means [R, n, levels] and their logarithms, with the derivatives of the fixed point.

    `model` has `pull` and `biases`. In u = ln m, the entropy and its derivative stay finite where a mean rounds to 0.
    """
    u = jnp.log(jnp.maximum(means, jnp.finfo(means.dtype).tiny))
    logs = jax.nn.log_softmax(_implicit(model, temperature, u, allowed.astype(means.dtype)))
    return means + jnp.where(allowed, jnp.exp(logs) - lax.stop_gradient(jnp.exp(logs)), 0), logs


def solve_labels(
    model: Potts, temperature: Array, start: ArrayLike | None, tap: bool, clamp: Clamp | None, controls: PyTree
) -> MeanFieldResult:
    start = as_chances(start, model.biases.shape, tap)
    clamp = None if clamp is None else model.as_clamp(clamp)
    shape = leading_axis(temperature.shape, () if clamp is None else clamp[0].shape[:-1], np.shape(start)[:-2])  # type: ignore[arg-type]
    system = LabelEquations(lay_out_labels(lax.stop_gradient(model), "coloured"))
    return _solve(shape, model, temperature, system, start, clamp, controls)


@bounded_jit(static=(0,))
def _solve(
    shape: tuple[int, ...],
    model: Potts,
    temperature: Array,
    system: LabelEquations,
    start: PyTree,
    clamp: PyTree,
    controls: PyTree,
) -> MeanFieldResult:
    count = shape[0] if shape else 1
    layout = system.layout
    temperature = jnp.broadcast_to(temperature, count)
    allowed = model.biases > -jnp.inf
    model = dataclasses.replace(model, biases=jnp.where(allowed, model.biases, 0))
    if clamp is not None:
        allowed = jnp.where(clamp[0][..., None], model.features(clamp[1]) > 0, allowed)
    allowed = jnp.broadcast_to(allowed, (count, *model.biases.shape))
    start = uneven_start(start, model.biases, allowed, temperature)
    inward = (jnp.moveaxis(array, 0, -1)[layout.sites] for array in (start, allowed))
    problem: PyTree = lax.stop_gradient((system, *inward, temperature, controls))
    means, outcome = iterate(*problem)
    means, logs = implicit_logs(model, temperature, jnp.moveaxis(means[layout.ranks], -1, 0), allowed)
    terms = jax.vmap(model.pull)(means) / 2 + model.biases - temperature[:, None, None] * logs
    result = MeanFieldResult(means, -jnp.sum(means * terms, (1, 2)) + model.offset, *outcome)
    return result if shape else jax.tree.map(lambda leaf: leaf[0], result)


def _argument(model: Potts, temperature: jax.Array, means: jax.Array) -> jax.Array:
    return (jax.vmap(model.pull)(means) + model.biases) / temperature[:, None, None]


@jax.custom_jvp
def _implicit(model: Potts, temperature: jax.Array, u: jax.Array, allowed: jax.Array) -> jax.Array:
    """`u`, with the derivative that it has as a solution of u = argument(softmax u), up to a constant at each site."""
    return u


@_implicit.defjvp
def _implicit_jvp(primals: PyTree, tangents: PyTree) -> tuple[jax.Array, jax.Array]:
    model, temperature, _, allowed = primals
    u = _implicit(*primals)
    means = allowed * jax.nn.softmax(u)
    roots = allowed * jnp.exp(jax.nn.log_softmax(u) / 2)
    push = jax.jvp(functools.partial(_argument, means=means), (model, temperature), tuple(tangents[:2]))[1]
    feedback = jax.linearize(lambda means: _argument(model, temperature, means), means)[1]

    def root(y: jax.Array) -> jax.Array:
        return roots * y - means * jnp.sum(roots * y, -1, keepdims=True)

    def transposed(du: jax.Array) -> jax.Array:
        return roots * (du - jnp.sum(means * du, -1, keepdims=True))

    return u, respond(feedback, root, transposed, push)
