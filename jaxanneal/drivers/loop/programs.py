"""The compiled parts of a run: its start, a chunk of sweeps, and its end.

On an accelerator every chunk has the same stages, and masks the sweeps that are past the end of the run.
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.cache import cached_jit
from jaxanneal._runtime.control import repeat, select
from jaxanneal._runtime.host import device_key
from jaxanneal._runtime.jit import bounded_jit
from jaxanneal._runtime.progress import NO_BAR, move_bar
from jaxanneal.drivers.loop.driver import Carry, Chains, Chunk, Driver, Start
from jaxanneal.drivers.replicas import Collective
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.joining import joining
from jaxanneal.sweeps import noise

Stages = tuple[int, int] | None
"""The number of stages in a chunk and their length, where those must be constants."""


def fixed_stages(driver: Driver) -> Stages:
    if driver.spread.hardware.cpu:
        return None
    length = driver.length
    stride = max(count for count in range(1, length + 1) if driver.period % count == 0)
    return length // stride, stride


@cached_jit()
def begin_run(driver: Driver, key: jax.Array, start: Start) -> Carry:
    record = None if start.record is None else driver.spread.init(driver.kernel, key, start.record, start.clamp)
    return driver.begin(driver.start(key, start), record)


@cached_jit(static=(0, 1), donate=(4,))
def run_chunk(
    stages: Stages,
    reports: bool,
    driver: Driver,
    key: jax.Array,
    carry: Carry,
    begin: Array,
    end: Array,
    temperatures: jax.Array,
) -> tuple[Carry, PyTree]:
    """Make the sweeps from `begin` up to `end`. Returns the new carry and, if it `reports`, the driver's report."""
    count, stride = stages or (0, 0)
    key = device_key(key) if key.dtype == np.uint32 else key  # its words are quicker to pass

    def on_each_device(collective: Collective, common: PyTree, own: PyTree) -> PyTree:
        driver, key, begin, end, temperatures, shared = common
        chunk = Chunk(collective, key, begin, temperatures)

        def stage(loop: tuple[jax.Array, Carry]) -> tuple[jax.Array, Carry]:
            first, carry = loop
            last = jnp.minimum(first + stride if stages else driver.stage_end(first), end)

            def sweep(index: jax.Array, chains: Chains) -> Chains:
                return driver.sweep(chunk, noise.sweep_key(key, index), index, chains, carry.shared)

            swept = carry._replace(chains=repeat(first, last, stride, sweep, carry.chains))
            ended = driver.end_stage(chunk, first, last, swept)
            return last, select(first < end, ended, swept._replace(records=ended.records)) if stages else ended

        loop = begin, Carry(own[0], own[1], shared)
        if stages:
            loop = lax.fori_loop(0, count, lambda _, loop: stage(loop), loop)
        elif type(driver).stage_end is Driver.stage_end:
            loop = stage(loop)
        else:
            loop = lax.while_loop(lambda loop: loop[0] < end, stage, loop)
        chains, records, shared = loop[1]
        return (chains._replace(state=driver.end_chunk(chains.state)), records), shared

    common = driver, key, begin, end, temperatures, carry.shared
    function = _joining_runs(on_each_device, driver) if reports and driver.can_join_runs else on_each_device
    (chains, records), shared = driver.spread.run_together(function, common, carry[:2])
    carry = Carry(chains, records, shared)
    return carry, driver.report(carry, temperatures) if reports else None


def _joining_runs(function: Callable[..., PyTree], driver: Driver) -> Callable[..., PyTree]:
    """The function that runs a chunk on one device, changed so that `vmap` joins its runs."""

    def joined(collective: Collective, common: PyTree, own: PyTree) -> PyTree:
        def chunk(kernel: Kernel, settings: PyTree, own: PyTree) -> PyTree:
            return function(collective, (dataclasses.replace(settings[0], kernel=kernel), *settings[1:]), own)[0]

        settings = dataclasses.replace(common[0], kernel=None), *common[1:]
        return joining(chunk, devices=driver.spread.spare)(common[0].kernel, settings, own), None

    return joined


@cached_jit(static=(0,))
def finish_run(descend: bool, driver: Driver, carry: Carry) -> PyTree:
    return driver.finish(carry, descend)


@bounded_jit(static=(0, 1, 2))
def scan_chunks(
    stages: Stages, sweeps: int, progress: bool, driver: Driver, key: jax.Array, carry: Carry, chunks: PyTree
) -> tuple[Carry, PyTree]:
    """All the chunks in one program, for a run under a trace. `chunks` has their begins, ends and temperatures."""

    def body(loop: PyTree, chunk: PyTree) -> PyTree:
        carry, report = run_chunk(stages, True, driver, key, loop[0], *chunk)
        return (carry, move_bar(loop[1], chunk[1], sweeps) if progress else loop[1]), report

    (carry, _), reports = lax.scan(body, (carry, NO_BAR), chunks)
    return carry, jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[:sweeps], reports)
