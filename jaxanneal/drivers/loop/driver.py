"""What a driver adds to the loop, and what the loop carries for it."""

import abc
import dataclasses
from collections.abc import Callable
from typing import ClassVar, Generic, NamedTuple, TypeVar

import jax

from jaxanneal._runtime.arrays import PyTree, chex
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.drivers.replicas import Collective, Replicas
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.state import State, advance, keep_better

Stop = Callable[[float], bool]
_Result = TypeVar("_Result")


@dataclasses.dataclass(frozen=True)
class Paced:
    """A `Stop` that wants to be called every so many `seconds`. The loop then sizes its chunks by the clock."""

    stop: Stop
    seconds: float

    def __call__(self, energy: float) -> bool:
        return self.stop(energy)


def paced_like(stop: Stop, other: Stop) -> Stop:
    """`other`, to be called as often as `stop` wants to be."""
    return Paced(other, stop.seconds) if isinstance(stop, Paced) else other


class Start(NamedTuple):
    """Prepared inputs, or None: where the replicas start, the best that each has seen before, and their clamp.

    `kept` is a checkpoint's `own` and `shared` arrays, which then replace the fresh ones.
    """

    states: PyTree = None
    record: PyTree = None
    clamp: PyTree = None
    kept: PyTree = None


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

    resumes_exactly: ClassVar[bool] = False
    """Whether running energies are refreshed only at multiples of `length`, as they are in a run without breaks."""
    works_on_host: ClassVar[bool] = False
    """Whether `begin`, `report` and `finish` can use NumPy, if `spread.on_host`. A subclass must say so again."""

    @property
    def may_pad(self) -> bool:
        """Whether idle sites may be added. Any `records` must then be a pair of the states and their energies."""
        return True

    @property
    def can_join_runs(self) -> bool:
        """Whether the runs of a `vmap` may be joined for a whole chunk. The replicas must never meet."""
        return False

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

    def kept(self, carry: Carry) -> tuple[PyTree, PyTree]:
        """What the run needs to go on: some of the replicas' own values, and some shared ones. It computes nothing."""
        return None, None

    def resumed(self, carry: Carry, own: PyTree, shared: PyTree) -> Carry:
        """A fresh `carry` with the parts that `kept` returned."""
        return carry

    def last_checkpoint(self, end: int) -> int:
        """The last sweep up to which a run that ends at `end` is the same as a longer run."""
        return end

    def report(self, carry: Carry, temperatures: jax.Array) -> PyTree:
        """What the host keeps of a chunk, with a row for each sweep. `stop` is given the last of its `best_energy`."""
        return None

    @abc.abstractmethod
    def finish(self, carry: Carry, descend: bool) -> _Result:
        """The result."""


def chunk_length(work: int, replicas: int) -> int:
    """Sweeps in a chunk, on the devices in use."""
    return hardware().chunk_length(work, replicas)
