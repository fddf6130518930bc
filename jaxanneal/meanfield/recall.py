"""Hopfield recall: the sign rule, which is mean field at T = 0."""

import jax
import jax.numpy as jnp

from jaxanneal._runtime.arrays import Array, ArrayLike, KeyLike, PyTree, as_key, namespace
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.control import until_still
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal.core.finite import as_sitewise, check_finite_model
from jaxanneal.core.site_loop import rows
from jaxanneal.families.functions.dense_memory import DenseMemory
from jaxanneal.families.functions.memory_kernel import MemoryKernel
from jaxanneal.families.spins.ising import Ising, as_clamp, as_states, check_model
from jaxanneal.families.spins.sweeps.layout import Layout, lay_out
from jaxanneal.kernels.state import State

_ROUNDING = 1e-6  # a field below this share of the largest possible is a zero that rounding has missed
_MOST_ROUNDS = 10_000


@with_default_promotion
def recall(key: KeyLike, model: Ising | DenseMemory, cues: ArrayLike, *, known: ArrayLike | None = None) -> jax.Array:
    """Move each cue downhill, one unit at a time, until no unit disagrees with its field. A zero field keeps a unit.

    Args:
        key: decides the order of the units, which is the same for every cue.
        model: from `hopfield` or `dense_memory`, or any other model on spins and pairs.
        cues: states [count, n] or [n]. The result has the same shape.
        known: a mask, [n] or [count, n], of units that keep the cue's value. The others may be 0 in the cue,
            and then have no say until the known ones have set them.

    >>> import jax, jaxanneal as ja
    >>> memory = ja.hopfield([[1, 1, 1, -1, -1, -1]])
    >>> ja.recall(jax.random.key(0), memory, [[1, -1, 1, -1, -1, -1]]).tolist()
    [[1, 1, 1, -1, -1, -1]]
    >>> ja.recall(jax.random.key(0), memory, [-1, 0, 0, 0, 0, 0], known=[1, 0, 0, 0, 0, 0]).tolist()
    [-1, -1, -1, 1, 1, 1]
    """
    binary = not isinstance(check_finite_model(model), DenseMemory) and check_model(model).binary
    cues = as_sitewise("cues", cues, model.num_sites)
    if cues.ndim > 2:
        raise ValueError(f"cues must have shape [count, n] or [n], not {list(cues.shape)}")
    checked = cues
    if known is not None:
        known = as_clamp((as_sitewise("known", known, model.num_sites), cues), model.num_sites, binary)[0]
        if known.shape != cues.shape:
            raise ValueError(f"known has shape {list(known.shape)}, but the cues have {list(cues.shape)}")
        checked = namespace(cues, known).where((cues == 0) & ~known, 1, cues)
    as_states("cues", checked, model.num_sites, binary)
    if isinstance(model, DenseMemory):
        return _recall_densely(model, as_key(key), cues.astype(jnp.int8), known)
    return _recall(lay_out(model), as_key(key), cues.astype(jnp.int8), known)


@bounded_jit()
def _recall_densely(model: DenseMemory, key: jax.Array, cues: Array, known: Array | None) -> jax.Array:
    spins = jnp.atleast_2d(cues).T
    state = State.at(spins, held=None if known is None else jnp.atleast_2d(known).T)
    order = jax.random.permutation(key, model.size)
    return MemoryKernel(model, "gibbs", "systematic").descend(state, order).position.T.reshape(cues.shape)


@bounded_jit()
def _recall(layout: Layout, key: jax.Array, cues: Array, known: Array | None) -> jax.Array:
    count = len(cues) if cues.ndim == 2 else 1
    if not cues.size:
        return jnp.asarray(cues)
    spins = layout.inward(2 * cues - 1 if layout.binary else cues, count)
    held = None if known is None else layout.inward(known, count)
    return layout.outward(layout.unbatched(_settle, count, random=True)(layout, key, spins, held)).reshape(cues.shape)


def _settle(layout: Layout, key: jax.Array, spins: jax.Array, held: jax.Array | None) -> jax.Array:
    ties = _ROUNDING * layout.strengths()

    def update(sites: jax.Array, _: jax.Array, old: jax.Array, field: jax.Array) -> jax.Array:
        stays = abs(field) <= rows(ties, sites)
        return jnp.where(stays if held is None else stays | rows(held, sites), old, jnp.sign(field).astype(old.dtype))

    def round_(done: jax.Array, spins: jax.Array) -> PyTree:
        # Random draws miss some units, so a pass in order follows and decides whether all are at rest.
        spins = layout.run(update, spins, jax.random.fold_in(key, done))[0]
        spins, (_, moved) = layout.run(update, spins)
        undecided = (spins == 0) & (moved == 0)  # nothing reaches these, so they turn on
        return jnp.where(undecided, jnp.int8(1), spins), moved.any() | undecided.any()

    return until_still(round_, spins, _MOST_ROUNDS)
