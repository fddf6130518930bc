"""The protocol between kernels and drivers."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import ClassVar, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._arrays import Array, Clamp, PyTree, alias, pytree
from jaxanneal.devices import hardware
from jaxanneal.kernels.barriers import SCORCHING, costs_per_entry, typical_and_low
from jaxanneal.kernels.functions import as_start
from jaxanneal.models import Model
from jaxanneal.sweeps import noise

_Kernel = TypeVar("_Kernel", bound="Kernel")
_PROBES, _PROBE_SWEEPS, _SPAN = 32, 16, 50
_ALIASES = {"melt": "draw_at_infinity", "melted": "draw_one", "settles": "keeps_last_state"}


@pytree
class State:
    """Replicas inside a kernel. Every leaf has the replica axis last. `State.at(position)` makes a new one.

    Attributes:
        position: where each replica is, in the kernel's own form.
        energy: its running energy, without the kernel's offset, [R].
        stream: its index among all replicas on all devices, [R]. `state.keys(key)` turns these into noise.
        held: what is clamped, or None.
        data: the kernel's own running data, such as fields or counts. It goes wherever its position is copied.
    """

    position: PyTree
    energy: jax.Array
    stream: jax.Array
    held: PyTree = None
    data: PyTree = None

    @classmethod
    def at(cls, position: PyTree, *, held: PyTree = None, data: PyTree = None) -> Self:
        """Replicas at `position`. The driver fills in their energies."""
        replicas = jax.tree.leaves(position)[0].shape[-1]
        return cls(position, jnp.zeros(replicas), jnp.arange(replicas, dtype=jnp.uint32), held, data)

    def replace(self, **fields: PyTree) -> Self:
        return dataclasses.replace(self, **fields)

    def keys(self, key: jax.Array) -> jax.Array:
        """A key for each replica, [R], which does not depend on the device that it is on."""
        return noise.keys(key, self.stream)


class Kernel(abc.ABC):
    """A Markov transition bound to its model. A subclass is a `pytree` with `init`, `step`, `energy` and `positions`.

    Every other member has a default, which docs/extending.md describes.
    """

    @abc.abstractmethod
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        """Replicas at `start`, which is one state or one for each, or else at random."""

    @abc.abstractmethod
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        """One sweep at a temperature (a scalar or [R]). Returns the state and the share of moves made, [R]."""

    @abc.abstractmethod
    def energy(self, state: State) -> jax.Array:
        """The energies [R] computed afresh, without `offset`."""

    @abc.abstractmethod
    def positions(self, state: State) -> PyTree:
        """The states as the user writes them, with the replica axis first."""

    uses_streams: ClassVar[bool] = False
    """Whether `step` draws its noise by `state.stream`. If not, devices would repeat each other, so one is used."""

    tracks_energy: ClassVar[bool] = False
    """Whether `step` keeps `state.energy` current. If not, drivers call `energy` after every sweep."""

    keeps_last_state: ClassVar[bool] = False
    """Whether a run's answer is its last state, and not the best on the way."""

    pairs: ClassVar[bool] = False
    """Whether `step` moves replicas 0 and 1 together, 2 and 3 and so on. Drivers keep each pair at one temperature."""

    @property
    def form(self) -> object:
        """Kernels of one model whose forms are equal can take each other's states as they are."""
        return type(self)

    @property
    def exact(self) -> bool:
        """Whether `step` keeps the Boltzmann law, with separate noise for each replica."""
        return not self.keeps_last_state

    @property
    def offset(self) -> Array | float:
        """The constant that drivers add to the energies they report."""
        return 0.0

    @property
    def size(self) -> int:
        """The number of variables."""
        return sum(leaf.size for leaf in jax.tree.leaves(self._outline()))

    @property
    def work(self) -> int:
        """The rough cost of one step of one replica, in spin updates. Drivers size their chunks by it."""
        return 100 * self.size + 1000

    @property
    def default_replicas(self) -> int:
        return hardware().replicas(64, self.size)

    @property
    def default_sweeps(self) -> int:
        """The length of the automatic schedule."""
        return 1000

    def prepare(self, start: PyTree, clamp: Clamp | None) -> tuple[PyTree, PyTree, int | None]:
        """Check a user's start and clamp. Returns them for `init`, and the number of replicas they imply, if any."""
        if clamp is not None:
            raise ValueError(
                f"{type(self).__name__} takes no clamp: only spin kernels do, and those whose `prepare` accepts one; "
                "use moves that leave those entries alone"
            )
        start, rows = (None, None) if start is None else as_start(start, self._outline())
        return start, None, rows

    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        """A temperature at which local minima are soon left, and one at which they are not."""
        first = self.refresh(self.init(jax.random.key(0), _PROBES))
        last = lax.fori_loop(0, _PROBE_SWEEPS, lambda turn, state: self._probe(turn, state, SCORCHING), first)
        hot = typical_and_low(jnp.concatenate([costs_per_entry(s.energy, s.position) for s in (first, last)]))[0]
        return hot, hot / _SPAN

    def descend(self, state: State) -> State:
        """Move each replica downhill, toward a local minimum."""

        def sweep(turn: jax.Array, state: State) -> State:
            return keep_better(state, self._probe(turn, state, 1 / SCORCHING))

        return lax.fori_loop(0, _PROBE_SWEEPS, sweep, self.refresh(state))

    def log_volume(self, clamp: PyTree) -> Array | float | None:
        """ln Z at T = inf under a prepared clamp, or None if it is unknown."""
        return None

    def draw_at_infinity(self, key: jax.Array, state: State) -> State:
        """Redraw fresh replicas from the law at T = inf. By default `init` is taken to have drawn from it."""
        return state

    def for_annealing(self) -> "Kernel":
        """This kernel with any shortcuts that find minima sooner but would spoil samples."""
        return self

    def alone(self) -> "Kernel":
        """This kernel or, if it cannot reach every state by itself, a cycle with one that can."""
        return self

    def for_devices(self) -> "Kernel":
        """This kernel laid out for the devices in use, if it was built for another kind."""
        kind, rebuild = vars(self).get("_built", (None, None))
        return self if kind in (None, hardware()) else rebuild()

    def packing(self, state: State) -> "Packing | None":
        """A faster form of this kernel for several sweeps in a row at one temperature each, if it has one."""
        return None

    def trapped(self, state: State) -> Array | bool:
        """Whether the chains of a sampling run show, by their last state, that they cannot reach each other."""
        return False

    def measure(self, state: State) -> jax.Array:
        """The energies to record with a sample: `energy`, or the running ones where those cannot drift."""
        return self.energy(state)

    def refresh(self, state: State) -> State:
        """Clear the drift of the running energies."""
        return state.replace(energy=self.energy(state))

    def _outline(self) -> PyTree:
        """The shapes and types of one of the user's states."""

        def one() -> PyTree:
            return jax.tree.map(lambda leaf: leaf[0], self.positions(self.init(jax.random.key(0), 1)))

        return jax.eval_shape(one)

    def _probe(self, turn: jax.Array, state: State, temperature: float) -> State:
        return advance(self, noise.sweep_key(jax.random.key(1), turn), state, jnp.asarray(temperature))[0]

    melt, settles = draw_at_infinity, keeps_last_state

    def __init_subclass__(cls, **options: object) -> None:
        """A subclass may define, and a caller may use, either name of each of `_ALIASES`."""
        super().__init_subclass__(**options)
        for old, name in _ALIASES.items():
            if old in vars(cls):
                setattr(cls, name, alias(old))
            elif name in vars(cls):
                setattr(cls, old, vars(cls)[name])


class Packing(abc.ABC):
    """A kernel's `step` on states in a form of its own, which is too dear to enter and leave at every sweep."""

    tracks_energy, keeps_last_state = True, False

    @property
    @abc.abstractmethod
    def fits(self) -> Array:
        """Whether the model's values allow it."""

    @abc.abstractmethod
    def enter(self, state: State) -> State:
        """The position becomes a pytree with a method `where(flags, other)`."""

    @abc.abstractmethod
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]: ...

    @abc.abstractmethod
    def leave(self, state: State, before: State) -> State: ...


def advance(kernel: Kernel, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
    """`kernel.step`, after which the energies are current and the share of moves is [R]."""
    returned = kernel.step(key, state, temperature)
    if not isinstance(returned, tuple) or not isinstance(returned[0], State):
        raise TypeError(f"{type(kernel).__name__}.step must return a pair: the new State and the share of moves made")
    state = returned[0] if kernel.tracks_energy else kernel.refresh(returned[0])
    return state, jnp.broadcast_to(jnp.asarray(returned[1], float), state.stream.shape)


def keep_better(best: State | None, state: State) -> State:
    """For each replica, whichever is lower."""
    if best is None:
        return state
    # Ties go to the newer state, which may be ahead by less than float32 can show.
    better = state.energy <= best.energy
    position, energy, data = jax.tree.map(
        lambda new, old: new.where(better, old) if hasattr(new, "where") else jnp.where(better, new, old),
        *((s.position, s.energy, s.data) for s in (state, best)),
        is_leaf=lambda node: hasattr(node, "where"),
    )
    return best.replace(position=position, energy=energy, data=data)


def remember(kernel: _Kernel, model: Model | None) -> _Kernel:
    """Let `solve` find the model behind a kernel. It is no leaf, so it costs no compilation."""
    vars(kernel)["_remembered"] = model
    return kernel


def rebuildable(build: Callable[[], _Kernel]) -> _Kernel:
    """`build()`, which `for_devices` calls again where it must."""
    kernel = build()
    vars(kernel)["_built"] = hardware(), functools.partial(rebuildable, build)
    return kernel


def model_of(kernel: Kernel) -> Model | None:
    return vars(kernel).get("_remembered")
