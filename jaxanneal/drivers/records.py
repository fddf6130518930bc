"""What drivers keep of a run: samples, and the best states."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._arrays import Array, PyTree
from jaxanneal.kernels import Kernel, State

Observe = Callable[[PyTree], PyTree] | None


def observed(kernel: Kernel, state: State, observe: Observe) -> PyTree:
    """The users' states, or `observe` of each, with the replica axis last."""
    values = kernel.positions(state)
    if observe is not None:
        # Sums of products overflow in int8.
        values = jax.vmap(observe)(jax.tree.map(lambda x: x.astype(jnp.int32) if x.dtype == jnp.int8 else x, values))
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1), values)


def measure(kernel: Kernel, state: State, observe: Observe) -> PyTree:
    """One sample of every replica: its value and its energy."""
    return observed(kernel, state, observe), kernel.measure(state) + kernel.offset


def blank(function: Callable[[], PyTree], rows: int, replicas: int) -> PyTree:
    """Room for `rows` results of `function`."""
    return jax.tree.map(
        lambda leaf: jnp.zeros((rows, *leaf.shape[:-1], replicas), leaf.dtype), jax.eval_shape(function)
    )


def write(records: PyTree, values: PyTree, row: Array) -> PyTree:
    return jax.tree.map(lambda old, new: lax.dynamic_update_index_in_dim(old, new, row, 0), records, values)


def sweep_and_record(
    sweep: Callable[[jax.Array, Any], Any],
    take: Callable[[Any], PyTree],
    carry: Any,
    records: PyTree,
    span: tuple[Array, Array],
    burn_in: Array,
    thin: Array,
) -> tuple[Any, PyTree]:
    """Run `sweep(index, carry)` over a span of indices, and record `take(carry)` every `thin` after `burn_in`."""

    def record(loop: PyTree) -> PyTree:
        # A sample cut short by the end of the span is written all the same, and overwritten by the next span.
        done, carry, records = loop
        row = jnp.maximum(done - burn_in, 0) // thin
        until = jnp.minimum(burn_in + (row + 1) * thin, span[1])
        carry = lax.fori_loop(done, until, sweep, carry)
        return until, carry, write(records, take(carry), row)

    return lax.while_loop(lambda loop: loop[0] < span[1], record, (span[0], carry, records))[1:]


def keep_better(best: State | None, state: State) -> State:
    if best is None:
        return state
    # Ties go to the newer state, which may be ahead by less than float32 can show.
    better = state.energy <= best.energy
    position, energy = jax.tree.map(
        lambda new, old: jnp.where(better, new, old), (state.position, state.energy), (best.position, best.energy)
    )
    return dataclasses.replace(best, position=position, energy=energy)


def winners(kernel: Kernel, best: State) -> dict[str, PyTree]:
    """Each replica's best state and energy, and the best of all, which is chosen before the offset can blur it."""
    states, winner, energies = kernel.positions(best), best.energy.argmin(), best.energy + kernel.offset
    return {
        "states": states,
        "energies": energies,
        "best_state": jax.tree.map(lambda leaf: leaf[winner], states),
        "best_energy": energies[winner],
    }
