"""The three programs of a run: its beginning, a chunk of sweeps, and its finish.

On an accelerator every chunk has the same stages, and masks the sweeps that are past the end of the run.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree, is_traced
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.control import repeat, select
from jaxanneal._runtime.host import device_key
from jaxanneal.core import noise
from jaxanneal.core.joining import Runs, joining
from jaxanneal.drivers.checkpoint import filled_like
from jaxanneal.drivers.loop.driver import Carry, Chunk, Driver, Start
from jaxanneal.drivers.records import observed
from jaxanneal.drivers.replicas import Collective
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.state import State, keep_better

_SWEPT = 4  # the fields of a `Carry` that a sweep may change
_DIVIDED = 5  # those that are divided among the devices


def kept_part(carry: Carry) -> tuple[PyTree, PyTree]:
    """What a checkpoint keeps: arrays with a replica axis, and shared ones. The clamp and streams are made again."""
    state, best = (each and (each.position, each.energy, each.data) for each in (carry.state, carry.best))
    return (state, best, carry.own), carry.shared


@bounded_jit()
def begin_run(driver: Driver, key: Array, start: Start, kept: PyTree) -> Carry:
    """A fresh carry, in which any `kept` arrays of a checkpoint are then put back."""
    carry = driver.begin(_typed(key), start)
    if kept is None:
        return carry
    fresh_own, fresh_shared = kept_part(carry)
    *parts, own = filled_like(fresh_own, kept[0], driver.spread.count)
    state, best = (
        each and each.replace(position=part[0], energy=part[1], data=part[2])
        for each, part in zip(carry[:2], parts, strict=True)
    )
    assert state is not None
    return carry._replace(state=state, best=best, own=own, shared=filled_like(fresh_shared, kept[1], None))


class ChunkShape(NamedTuple):
    """The most sweeps in a chunk, and in each of its stages. The `stride` is 0 on a CPU, whose stages may vary."""

    length: int
    stride: int


def chunk_shape(driver: Driver) -> ChunkShape:
    if driver.spread.hardware.cpu:
        return ChunkShape(driver.length, 0)
    period = 0 if driver.stages is None else driver.stages.period
    stride = max(count for count in range(1, driver.length + 1) if period % count == 0)
    return ChunkShape(driver.length // stride * stride, stride)


def run_chunk(shape: ChunkShape, driver: Driver, key: Array, carry: Carry, span: Array, temperatures: Array) -> Carry:
    """Make the sweeps of `span`, which holds the first, the end, and whether the energies are yet to be computed.

    The old carry's `scratch` and `samples` are overwritten.
    """
    buffers = carry.scratch, carry.samples
    return _run_chunk(shape, driver, key, carry._replace(scratch=None, samples=None), buffers, span, temperatures)


@bounded_jit(static=(0,), donate=(4,))
def _run_chunk(
    shape: ChunkShape, driver: Driver, key: Array, carry: Carry, buffers: PyTree, span: Array, temperatures: Array
) -> Carry:
    carry = carry._replace(scratch=buffers[0], samples=buffers[1])
    alike, by_replica = (temperatures, None) if temperatures.ndim == 1 else (None, driver.spread.pad(temperatures))
    common = driver, _typed(key), span, alike, carry[_DIVIDED:]
    on_each_device = functools.partial(_on_one_device, shape, _can_join_runs(driver))
    (divided, _), whole = driver.spread.run_together(on_each_device, common, (carry[:_DIVIDED], by_replica))
    return Carry(*divided, *whole)


def _on_one_device(shape: ChunkShape, joins: bool, collective: Collective, common: PyTree, own: PyTree) -> PyTree:
    """A chunk, in the form that lets `vmap` join its runs. What a run has once gets a last axis of runs."""
    driver, *settings, whole = common
    stages: Callable[..., Carry] = functools.partial(_make_stages, shape, collective)
    chunk = joining(stages, devices=driver.spread.spare) if joins else lambda *args: stages(*args, Runs())
    carry = _with_runs(Carry(*own[0], *whole))
    carry = chunk(driver.kernel, (dataclasses.replace(driver, kernel=None), *settings), (carry, own[1]))
    return (carry[:_DIVIDED], own[1]), _without_runs(carry)[_DIVIDED:]


def _make_stages(
    shape: ChunkShape, collective: Collective, kernel: Kernel, settings: PyTree, own: PyTree, runs: Runs
) -> Carry:
    length, stride = shape
    carry, by_replica = own
    begin, end, is_new = settings[2]

    def unpacked(kernel: Kernel, settings: PyTree) -> tuple[Any, Chunk]:
        driver, key, _, alike = settings
        chunk = Chunk(collective, key, begin, by_replica if alike is None else alike)
        return dataclasses.replace(driver, kernel=kernel), chunk

    driver, chunk = unpacked(kernel, settings)

    def stage(first: jax.Array, last: jax.Array, carry: Carry) -> Carry:
        shared = runs.for_each_replica(carry.shared, len(carry.state.stream))

        def sweep(index: jax.Array, swept: PyTree) -> PyTree:
            inner = Carry(*swept)._replace(shared=shared)
            return driver.sweep(chunk, noise.sweep_key(chunk.key, index), index, inner)[:_SWEPT]

        def meet(common: PyTree, carry: Carry) -> Carry:
            driver, chunk = unpacked(*common)
            met = driver.meet(chunk, first, last, _without_runs(carry))
            return _with_runs(met)

        swept = Carry._make([*repeat(first, last, stride, sweep, carry[:_SWEPT]), None, *carry[_DIVIDED:]])
        met = runs.each(meet, (kernel, settings), swept) if driver.replicas_meet else swept
        met = select(first < end, met, swept) if stride else met
        return met._replace(samples=driver.record(first, swept._replace(samples=carry.samples)))

    def next_stage(loop: tuple[jax.Array, Carry]) -> tuple[jax.Array, Carry]:
        first, carry = loop
        last = jnp.minimum(first - first % stride + stride if stride else driver.stages.end(first), end)
        return last, stage(first, last, carry)

    carry = _with_fresh_energies(kernel, carry, begin % length == 0, is_new != 0)
    if stride:
        return lax.fori_loop(0, length // stride, lambda _, loop: next_stage(loop), (begin, carry))[1]
    if driver.stages is None:
        return stage(begin, end, carry)
    return lax.while_loop(lambda loop: loop[0] < end, next_stage, (begin, carry))[1]


def _with_runs(carry: Carry) -> Carry:
    shared, trace = jax.tree.map(lambda leaf: leaf[..., None], (carry.shared, carry.trace))
    return carry._replace(shared=shared, trace=trace)


def _without_runs(carry: Carry) -> Carry:
    shared, trace = jax.tree.map(lambda leaf: leaf[..., 0], (carry.shared, carry.trace))
    return carry._replace(shared=shared, trace=trace)


def _with_fresh_energies(kernel: Kernel, carry: Carry, is_due: jax.Array, is_new: jax.Array) -> Carry:
    """Running sums drift, so they are cleared at fixed sweeps. A run with breaks then equals one without."""
    state = select(is_due | is_new, kernel.refresh(carry.state), carry.state)
    best = carry.best and carry.best.replace(energy=jnp.where(is_new, state.energy, carry.best.energy))
    return carry._replace(state=state, best=best)


def _can_join_runs(driver: Driver) -> bool:
    """An `observe` that closes over a mapped value could not be given that value for each replica."""
    if not getattr(driver.kernel, "can_join_runs", False):
        return False
    if driver.observe is None:
        return True
    state = jax.eval_shape(lambda: driver.kernel.init(jax.random.key(0), 2))
    traced = jax.make_jaxpr(functools.partial(observed, observe=driver.observe))(driver.kernel, state)
    return not is_traced(traced.consts)


@bounded_jit(static=(0, 1))
def finish_run(descend: bool | None, is_polished: bool, driver: Driver, carry: Carry) -> PyTree:
    """The driver's result. Unless `descend` is None, the best states first get any descent and fresh energies."""
    if descend is not None:
        kernel = driver.kernel
        state, best = carry.state, carry.best

        def polished(state: State, descend: bool) -> State:
            if is_polished:
                return state
            return driver.spread.run(
                lambda kernel, own: kernel.refresh(kernel.descend(own) if descend else own), kernel, state
            )

        if best is None or kernel.keeps_last_state:
            best = keep_better(best, polished(state, descend))
        elif descend:
            best = polished(best, True)
        else:  # drift may have hidden that the last state is the better one
            best = keep_better(polished(best, False), polished(state, False))
        carry = carry._replace(best=best)
    return driver.spread.for_every_process(driver.finish(carry))


def _typed(key: Array) -> jax.Array:
    """A key may come as its words, which are quicker to pass."""
    return device_key(key) if key.dtype == np.uint32 else cast(jax.Array, key)
