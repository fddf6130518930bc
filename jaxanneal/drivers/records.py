"""What drivers keep of a run: samples, and the best states."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree, is_traced, namespace
from jaxanneal._runtime.messages import warn
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core.site_loop import rows
from jaxanneal.drivers.replicas import Replicas
from jaxanneal.kernels import Kernel, State

if TYPE_CHECKING:
    from jaxtyping import Float

Observe = Callable[..., PyTree] | None


@dataclasses.dataclass(frozen=True)
class Paired:
    """As `observe`, records `function(first, second)` of two replicas: 0 and 1, 2 and 3 and so on.

    The values are then [samples, R/2, ...]. In `parallel_tempering`, the two are on one rung of neighbouring ladders.
    `pair_overlap` is the one that records q.

    >>> import jaxanneal as ja
    >>> ring = ja.ising(1.0, graph=ja.graphs.lattice(10))
    >>> ja.sample(0, ring, 1.0, samples=50, replicas=8, observe=ja.observables.pair_overlap).values.shape
    (50, 4)
    """

    function: Callable[[PyTree, PyTree], PyTree]

    def __call__(self, first: PyTree, second: PyTree) -> PyTree:
        return self.function(first, second)


def observed(kernel: Kernel, state: State, observe: Observe) -> PyTree:
    """The users' states, or `observe` of each, with the replica axis last."""
    values = kernel.positions(state)
    if observe is not None:
        # Sums of products overflow in narrow types.
        wide = jax.tree.map(lambda x: x.astype(jnp.int32) if x.dtype in (jnp.int8, jnp.int16) else x, values)
        if is_paired(observe):  # both replicas record it, until `once_for_each_pair`
            halves = (jax.tree.map(operator.itemgetter(slice(first, None, 2)), wide) for first in (0, 1))
            values = jax.tree.map(lambda leaf: jnp.repeat(leaf, 2, 0), jax.vmap(observe)(*halves))
        else:
            values = jax.vmap(observe)(wide)
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1), values)


def is_paired(observe: Observe) -> bool:
    return isinstance(observe, Paired)


def once_for_each_pair(values: PyTree, observe: Observe) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[:, ::2], values) if is_paired(observe) else values


def measure(kernel: Kernel, state: State, observe: Observe) -> PyTree:
    """One sample of every replica: its value, and its energy without the offset."""
    return observed(kernel, state, observe), kernel.measure(state)


def observed_bytes(kernel: Kernel, observe: Observe) -> int:
    """The size of one replica's sample."""
    shapes = jax.eval_shape(lambda: observed(kernel, kernel.init(jax.random.key(0), 2), observe))
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes)) // 2


def blank(function: Callable[[], PyTree], rows: int, replicas: int) -> PyTree:
    """Room for `rows` results of `function`."""
    return jax.tree.map(
        lambda leaf: jnp.zeros((rows, *leaf.shape[:-1], replicas), leaf.dtype), jax.eval_shape(function)
    )


def blank_samples(kernel: Kernel, state: State, observe: Observe, rows: int, replicas: int) -> PyTree:
    """Room for `rows` results of `measure`."""
    values = blank(lambda: observed(kernel, state, observe), rows, replicas)
    return values, jnp.zeros((rows, replicas), state.energy.dtype)


def write(records: PyTree, values: PyTree, row: Array) -> PyTree:
    return jax.tree.map(lambda old, new: lax.dynamic_update_index_in_dim(old, new, row, 0), records, values)


def by_sample(records: PyTree, replicas: int) -> PyTree:
    """[samples, ..., padded replicas] as [samples, R, ...]."""
    return jax.tree.map(
        lambda leaf: leaf[..., :replicas].transpose(0, leaf.ndim - 1, *range(1, leaf.ndim - 1)), records
    )


@pytree
class Sites:
    """Marks the arrays of a result whose last axis is the sites, so that the loop can cut off any idle ones."""

    states: PyTree


def without_idle_sites(result: PyTree, size: int | None) -> PyTree:
    """`result` with the marks removed, and with the marked arrays cut to `size` if that is given."""

    def cut(node: PyTree) -> PyTree:
        if not isinstance(node, Sites):
            return node
        return node.states if size is None else jax.tree.map(lambda leaf: leaf[..., :size], node.states)

    return jax.tree.map(cut, result, is_leaf=lambda node: isinstance(node, Sites))


class Winners(NamedTuple):
    """Each replica's best state and energy, and the best of all."""

    states: Sites
    energies: Float[jax.Array, " replicas"]
    best_state: Sites
    best_energy: Float[jax.Array, ""]


def winners(kernel: Kernel, spread: Replicas, best: State) -> Winners:
    states = Sites(spread.positions(kernel, best))
    energies = spread.collect(best.energy)
    winner = energies.argmin().astype(jnp.uint32)  # before the offset can blur it
    energies += kernel.offset
    return Winners(states, energies, jax.tree.map(lambda leaf: rows(leaf, winner), states), rows(energies, winner))


def are_finite(samples: PyTree) -> Array:
    """Whether all the samples of each chain have a finite energy."""
    return namespace(samples.energies).isfinite(samples.energies).all(samples.sample_axis)


def check_finite(samples: PyTree) -> PyTree:
    if not is_traced(samples.energies) and not (finite := samples.finite).all():
        raise ValueError(
            f"{(~finite).sum()} of {finite.size} chains were sampled where the energy is inf or NaN; "
            "give a start that is feasible and whose energy is finite, or burn in for longer"
        )
    if not is_traced(samples.trapped) and samples.trapped:
        warn(
            "it may be that these samples do not follow the Boltzmann law: chains are trapped in different parts of "
            "the feasible states, or -inf in the tables may cut those apart. Sample for longer, use parallel_tempering "
            "or exact.sample, or loosen an equation into a range and -inf into a finite penalty"
        )
    return samples


def warn_if_cut(kernel: Kernel) -> None:
    """Before an estimate of ln Z. It is unbiased in any case, but a part that no replica starts in leaves no trace."""
    is_cut = getattr(kernel, "is_cut", False)
    if not is_traced(is_cut) and is_cut:
        warn(
            "-inf in the tables may cut the states into parts that the chains cannot cross, so ln Z may be too low by "
            "more than its standard error; use exact.log_z if the model is narrow enough"
        )
