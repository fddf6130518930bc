"""The compiled parts of a run: its start, a chunk of sweeps, and its end.

On an accelerator every chunk has the same stages, and masks the sweeps that are past the end of the run.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.compiling.jit import bounded_jit
from jaxanneal._runtime.host import device_key
from jaxanneal._runtime.progress import NO_BAR, move_bar
from jaxanneal._runtime.tracing.control import repeat, select
from jaxanneal.drivers.checkpoint import filled_like
from jaxanneal.drivers.loop.driver import Carry, Chains, Chunk, Driver, Start
from jaxanneal.drivers.replicas import Collective
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.shared.joining import joining
from jaxanneal.sweeps import noise

Stages = tuple[int, int] | None
"""The number of stages in a chunk and their length, where those must be constants."""


class Plan(NamedTuple):
    """The sweeps of one call, counted from the start of the whole run, and the one at which it keeps a checkpoint."""

    first: int
    checkpoint: int
    end: int

    def chunk_end(self, begin: int, length: int) -> int:
        """Chunks end at the multiples of their `length`, so a run that is resumed has the chunks of an unbroken one."""
        return min(begin - begin % length + length, self.checkpoint if begin < self.checkpoint else self.end)

    def chunks(self, length: int) -> Iterator[tuple[int, int]]:
        begin = self.first
        while begin < self.end:
            yield begin, (begin := self.chunk_end(begin, length))


def fixed_stages(driver: Driver) -> Stages:
    if driver.spread.hardware.cpu:
        return None
    length = driver.length
    stride = max(count for count in range(1, length + 1) if driver.period % count == 0)
    return length // stride, stride


@bounded_jit()
def begin_run(driver: Driver, key: jax.Array, start: Start) -> Carry:
    record = None if start.record is None else driver.spread.init(driver.kernel, key, start.record, start.clamp)
    carry = driver.begin(driver.start(key, start), record)
    if start.kept is None:
        return carry
    own, shared = driver.kept(carry)
    return driver.resumed(
        carry, filled_like(own, start.kept[0], driver.spread.count), filled_like(shared, start.kept[1], None)
    )


@bounded_jit(static=(0, 1), donate=(4,))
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
        state = driver.end_chunk(chains.state)
        if driver.resumes_exactly:
            state = select(end % driver.length == 0, state, chains.state)
        return (chains._replace(state=state), records), shared

    common = driver, key, begin, end, temperatures, carry.shared
    function = _joining_runs(on_each_device, driver) if reports and driver.can_join_runs else on_each_device
    (chains, records), shared = driver.spread.run_together(function, common, carry[:2])
    carry = Carry(chains, records, shared)
    return carry, driver.spread.for_every_process(driver.report(carry, temperatures)) if reports else None


def _joining_runs(function: Callable[..., PyTree], driver: Driver) -> Callable[..., PyTree]:
    """The function that runs a chunk on one device, changed so that `vmap` joins its runs."""

    def joined(collective: Collective, common: PyTree, own: PyTree) -> PyTree:
        def chunk(kernel: Kernel, settings: PyTree, own: PyTree) -> PyTree:
            return function(collective, (dataclasses.replace(settings[0], kernel=kernel), *settings[1:]), own)[0]

        settings = dataclasses.replace(common[0], kernel=None), *common[1:]
        return joining(chunk, devices=driver.spread.spare)(common[0].kernel, settings, own), None

    return joined


@bounded_jit(static=(0,))
def finish_run(descend: bool, driver: Driver, carry: Carry) -> PyTree:
    return driver.spread.for_every_process(driver.finish(carry, descend))


@bounded_jit()
def collect_kept(driver: Driver, carry: Carry) -> tuple[PyTree, PyTree]:
    own, shared = driver.kept(carry)
    return driver.spread.collect(own), driver.spread.alike(shared)


@bounded_jit(static=(0, 1, 2))
def scan_chunks(
    stages: Stages, plan: Plan, progress: bool, driver: Driver, key: jax.Array, carry: Carry, schedule: Array
) -> tuple[Carry, PyTree, PyTree]:
    """All the chunks in one program, for a run under a trace. Returns the carry, the reports and what is kept."""
    begins, ends = np.array([*plan.chunks(driver.length)], np.int32).T
    rows = begins[:, None] + np.arange(driver.length)
    temperatures = schedule[np.minimum(rows, plan.end - 1) - plan.first] if len(schedule) else np.zeros((len(rows), 0))

    def body(loop: PyTree, chunk: PyTree) -> PyTree:
        carry, kept, bar = loop
        carry, report = run_chunk(stages, True, driver, key, carry, *chunk)
        if kept is not None:
            kept = select(chunk[1] == plan.checkpoint, driver.kept(carry), kept)
        bar = move_bar(bar, chunk[1] - plan.first, plan.end - plan.first) if progress else bar
        return (carry, kept, bar), report

    first = carry, None if plan.checkpoint == plan.end else driver.kept(carry), NO_BAR
    (carry, kept, _), reports = lax.scan(body, first, (begins, ends, temperatures))
    own, shared = kept or driver.kept(carry)
    made = np.flatnonzero(rows < ends[:, None])

    def joined(leaf: jax.Array) -> jax.Array:
        """Some drivers report only once for each chunk."""
        return lax.collapse(leaf, 0, 2)[made] if leaf.shape[1] == driver.length else leaf

    return carry, jax.tree.map(joined, reports), (driver.spread.collect(own), shared)
