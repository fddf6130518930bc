"""The one loop under every driver.

A run is made of chunks, a chunk of stages, and a stage of sweeps. A chunk is compiled. With concrete arguments
Python calls the chunks, so a run can be watched and interrupted, and its length is no part of what is compiled.
Under a trace the same chunks run in a `lax.scan`. Between stages a driver records samples or lets its replicas meet.
On an accelerator every chunk has the same stages, and masks the sweeps that are past the end of the run.
"""

import abc
import contextlib
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree, chex, is_traced, namespace
from jaxanneal._runtime.cache import cached_jit
from jaxanneal._runtime.control import repeat, select
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.jit import bounded_jit
from jaxanneal._runtime.progress import NO_BAR, move_bar, open_bar
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.drivers.gradients.refusal import detached, without_gradient
from jaxanneal.drivers.replicas import Collective, Replicas
from jaxanneal.kernels import Kernel, State
from jaxanneal.kernels.binding import unbound
from jaxanneal.kernels.state import advance, keep_better
from jaxanneal.sweeps import noise

Stop = Callable[[float], bool]
_Result = TypeVar("_Result")
_Stages = tuple[int, int] | None


class Start(NamedTuple):
    """Prepared inputs, or None: where the replicas start, the best that each has seen before, and their clamp."""

    states: PyTree = None
    record: PyTree = None
    clamp: PyTree = None


class Chains(NamedTuple):
    """What changes at every sweep: the replicas, the best that each has seen, and the driver's own values for each."""

    state: State
    best: State | None
    own: PyTree = None


class Carry(NamedTuple):
    """`chains` and `records` have the replica axis last and are spread over the devices. Each holds all of `shared`."""

    chains: Chains
    records: PyTree = None
    shared: PyTree = None


class Chunk(NamedTuple):
    """What one device knows of the chunk that it is running, from sweep `begin`."""

    collective: Collective
    key: jax.Array
    begin: jax.Array
    temperatures: jax.Array


@pytree
class Driver(abc.ABC, Generic[_Result]):
    """What one algorithm adds to the loop. Its static fields compile again, and the others do not."""

    kernel: Kernel
    spread: Replicas = static()

    @property
    def length(self) -> int:
        """Sweeps in a chunk."""
        return chunk_length(self.kernel.work, self.spread.count)

    @property
    def draws_samples(self) -> bool:
        return False

    def start(self, key: jax.Array, start: Start) -> State:
        return self.spread.init(self.kernel, key, start.states, start.clamp)

    @abc.abstractmethod
    def begin(self, state: State, record: State | None) -> Carry:
        """Everything that the run carries."""

    @abc.abstractmethod
    def sweep(self, chunk: Chunk, key: jax.Array, index: jax.Array, chains: Chains, shared: PyTree) -> Chains:
        """Sweep number `index` of one device's replicas, by `step`."""

    def step(self, key: jax.Array, chains: Chains, temperature: jax.Array) -> tuple[Chains, jax.Array]:
        """Move the replicas and keep their best. Also returns the share of moves made."""
        state, acceptance = advance(self.kernel, key, chains.state, temperature)
        chex.assert_trees_all_equal_shapes_and_dtypes(state.position, chains.state.position)
        keep = chains.best is not None and not self.kernel.keeps_last_state
        return Chains(state, keep_better(chains.best, state) if keep else chains.best, chains.own), acceptance

    def stage_end(self, first: jax.Array) -> jax.Array | int:
        """Where the stage that starts at sweep `first` ends, unless its chunk does sooner."""
        return 2**31 - 1

    @property
    def period(self) -> int:
        """A divisor of the sweeps at which stages must end, or 0. An accelerator ends a stage at each multiple."""
        return 0

    def end_stage(self, chunk: Chunk, first: jax.Array, last: jax.Array, carry: Carry) -> Carry:
        """It may also be called before the stage is due, or after the run's end, and must leave the records right."""
        return carry

    def end_chunk(self, state: State) -> State:
        return self.kernel.refresh(state)

    def report(self, carry: Carry, temperatures: jax.Array) -> PyTree:
        """What the host keeps of a chunk, with a row for each sweep. `stop` is given the last of its `best_energy`."""
        return None

    @abc.abstractmethod
    def finish(self, carry: Carry, descend: bool) -> _Result:
        """The result."""


def chunk_length(work: int, replicas: int) -> int:
    """Sweeps in a chunk, on the devices in use."""
    return hardware().chunk_length(work, replicas)


def run(
    key: jax.Array,
    driver: Driver[_Result],
    start: Start,
    schedule: Array | int,
    *,
    descend: bool = False,
    progress: bool = False,
    stop: Stop | None = None,
) -> tuple[_Result, PyTree]:
    """Sweep once at each temperature of `schedule`, or that many times. Returns the result and the joined reports."""
    driver = unbound(driver)
    inputs = (driver, start, schedule)
    stages = _fixed_stages(driver)
    if traced := is_traced(inputs):
        driver, start, schedule = detached(inputs)
    sweeps = schedule if isinstance(schedule, int) else len(schedule)
    length = stages[0] * stages[1] if stages else driver.length
    begins = np.arange(0, sweeps, length, dtype=np.int32)
    ends = np.minimum(begins, sweeps - length) + length
    temperatures = np.zeros((len(begins), 0))
    if not isinstance(schedule, int):
        xp = namespace(schedule)
        temperatures = xp.concatenate([schedule, xp.full(-sweeps % length, schedule[-1])]).reshape(-1, length)
    driver, key, start = driver.spread.share((driver, key, start))
    key, carry = _begin(driver, key, start)
    if not traced and not is_traced(key, carry):
        carry, reports = _call_chunks(stages, sweeps, progress, stop, driver, key, carry, (begins, ends, temperatures))
    elif stop is None:
        carry, reports = _scan_chunks(stages, sweeps, progress, driver, key, carry, (begins, ends, temperatures))
    else:
        raise ValueError("stop needs concrete values, so it cannot be used under jit or vmap")
    outputs = _finish(descend, driver, carry), reports
    return without_gradient(outputs, inputs, at_once=driver.draws_samples) if traced else outputs


def _fixed_stages(driver: Driver) -> _Stages:
    """The number of stages in a chunk and their length, where those must be constants."""
    if driver.spread.hardware.cpu:
        return None
    length = driver.length
    stride = max(count for count in range(1, length + 1) if driver.period % count == 0)
    return length // stride, stride


@cached_jit()
def _begin(driver: Driver, key: jax.Array, start: Start) -> tuple[jax.Array, Carry]:
    start_key, key = jax.random.split(key)
    record = None if start.record is None else driver.spread.init(driver.kernel, start_key, start.record, start.clamp)
    return key, driver.begin(driver.start(start_key, start), record)


@cached_jit(static=(0,), donate=(3,))
def _advance(
    stages: _Stages, driver: Driver, key: jax.Array, carry: Carry, begin: Array, end: Array, temperatures: jax.Array
) -> tuple[Carry, PyTree]:
    count, stride = stages or (0, 0)

    def on_each_device(collective: Collective, common: PyTree, own: PyTree) -> PyTree:
        driver, key, begin, end, temperatures, shared = common
        chunk = Chunk(collective, key, begin, temperatures)

        def stage(loop: tuple[jax.Array, Carry]) -> tuple[jax.Array, Carry]:
            first, carry = loop
            last = jnp.minimum(first + stride if stages else driver.stage_end(first), end)
            carry = carry._replace(chains=_sweep_stage(driver, chunk, first, last, stride, carry))
            ended = driver.end_stage(chunk, first, last, carry)
            return last, select(first < end, ended, carry._replace(records=ended.records)) if stages else ended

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
    (chains, records), shared = driver.spread.run_together(on_each_device, common, carry[:2])
    carry = Carry(chains, records, shared)
    return carry, driver.report(carry, temperatures)


def _sweep_stage(driver: Driver, chunk: Chunk, first: jax.Array, last: jax.Array, most: int, carry: Carry) -> Chains:
    def sweep(index: jax.Array, chains: Chains) -> Chains:
        return driver.sweep(chunk, noise.sweep_key(chunk.key, index), index, chains, carry.shared)

    return repeat(first, last, most, sweep, carry.chains)


@cached_jit(static=(0,))
def _finish(descend: bool, driver: Driver[_Result], carry: Carry) -> _Result:
    return driver.finish(carry, descend)


def _call_chunks(
    stages: _Stages,
    sweeps: int,
    progress: bool,
    stop: Stop | None,
    driver: Driver,
    key: jax.Array,
    carry: Carry,
    chunks: PyTree,
) -> tuple[Carry, PyTree]:
    reports = []
    shared: Any = progress if hasattr(progress, "update") else None  # the bar of a run that is made in segments
    with open_bar(sweeps) if progress and shared is None else contextlib.nullcontext(shared) as bar:
        for begin, end, temperatures in zip(*chunks, strict=True):
            carry, report = _advance(stages, driver, key, carry, begin, end, temperatures)
            carry.chains.state.energy.block_until_ready()
            reports.append(jax.tree.map(lambda leaf, count=end - begin: np.asarray(leaf)[:count].copy(), report))
            if bar is not None:
                bar.update(int(end - begin))
            if stop is not None and stop(float(reports[-1].best_energy[-1])):
                break
    return carry, jax.device_put(jax.tree.map(lambda *leaves: np.concatenate(leaves), *reports))


@bounded_jit(static=(0, 1, 2))
def _scan_chunks(
    stages: _Stages, sweeps: int, progress: bool, driver: Driver, key: jax.Array, carry: Carry, chunks: PyTree
) -> tuple[Carry, PyTree]:
    def body(loop: PyTree, chunk: PyTree) -> PyTree:
        carry, report = _advance(stages, driver, key, loop[0], *chunk)
        return (carry, move_bar(loop[1], chunk[1], sweeps) if progress else loop[1]), report

    (carry, _), reports = lax.scan(body, (carry, NO_BAR), chunks)
    return carry, jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[:sweeps], reports)
