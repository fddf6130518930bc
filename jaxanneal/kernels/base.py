"""The protocol between kernels and drivers."""

import abc
import dataclasses
from typing import Any, ClassVar

import jax

from jaxanneal._arrays import Array, PyTree, pytree


@pytree
class State:
    """Replicas inside a kernel. Every leaf has the replica axis last.

    Attributes:
        position: where each replica is, in the kernel's own form.
        energy: its running energy, without the kernel's offset.
        stream: its index among all replicas on all devices, which selects its noise. Consecutive.
        held: what is clamped, or None.
    """

    position: PyTree
    energy: jax.Array
    stream: jax.Array
    held: PyTree = None


class Kernel(abc.ABC):
    """A Markov transition bound to its model. Subclasses are frozen pytrees."""

    settles: ClassVar[bool] = False
    """Whether a run's answer is its last state, and not the best on the way."""

    @abc.abstractmethod
    def prepare(self, start: Any, clamp: Any) -> tuple[PyTree, PyTree, int | None]:
        """Check a user's start and clamp. Returns them for `init`, and the number of replicas they imply, if any."""

    @abc.abstractmethod
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        """Replicas at `start`, or at random."""

    @abc.abstractmethod
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        """One sweep at a temperature (a scalar or [R]). Returns the state and the share of moves made, [R]."""

    @abc.abstractmethod
    def energy(self, state: State) -> jax.Array:
        """The energies [R] computed afresh, without `offset`."""

    @abc.abstractmethod
    def positions(self, state: State) -> PyTree:
        """The states as the user writes them, with the replica axis first."""

    @abc.abstractmethod
    def descend(self, state: State) -> State:
        """Move each replica downhill to a local minimum."""

    @abc.abstractmethod
    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        """A temperature at which local minima melt, and one at which they freeze."""

    @property
    @abc.abstractmethod
    def work(self) -> int:
        """The rough cost of one step of one replica, in spin updates. Drivers size their chunks by it."""

    @property
    def offset(self) -> Array | float:
        """The constant that drivers add to the energies they report."""
        return 0.0

    @property
    def size(self) -> int:
        """The number of variables, by which drivers choose how many temperatures to use."""
        return 100

    @property
    def exact(self) -> bool:
        """Whether `step` keeps the Boltzmann law, with separate noise for each replica."""
        return not self.settles

    @property
    def default_replicas(self) -> int:
        return 64

    @property
    def default_sweeps(self) -> int:
        """The length of the automatic schedule."""
        return 1000

    def measure(self, state: State) -> jax.Array:
        """The energies to record with a sample: `energy`, or the running ones where those cannot drift."""
        return self.energy(state)

    def refresh(self, state: State) -> State:
        """Clear the drift of the running energies."""
        return dataclasses.replace(state, energy=self.energy(state))

    def log_volume(self, clamp: PyTree) -> Array | float | None:
        """ln Z at T = inf under a prepared clamp, or None if the kernel cannot `melt`."""
        return None

    def melt(self, key: jax.Array, state: State) -> State:
        """Redraw the replicas from the law at T = inf."""
        raise NotImplementedError

    def for_annealing(self) -> "Kernel":
        """This kernel with any shortcuts that find minima sooner but would spoil samples."""
        return self
