"""The kernel protocol: four methods, and optional members in five groups. Start reading at `Kernel`, at the end."""

import abc
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, Clamp, PyTree
from jaxanneal._runtime.devices import hardware
from jaxanneal.core import noise
from jaxanneal.kernels.move_costs import SCORCHING, costs_per_entry, typical_and_low
from jaxanneal.kernels.state import State, advance, keep_better
from jaxanneal.kernels.users_states import as_start

_PROBES = 32  # replicas from which the default temperatures are estimated
_PROBE_SWEEPS = 16  # sweeps in that estimate, and in the default descent
_SPAN = 50  # the default hot temperature over the default cold one


class Sizing:
    """How large the problem is. Drivers choose their defaults and the length of their chunks from it.

    >>> import jaxanneal as ja
    >>> kernel = ja.gibbs(ja.ising(1.0, graph=ja.graphs.lattice(6)))
    >>> kernel.size, kernel.default_sweeps
    (6, 1000)
    """

    @property
    def size(self) -> int:
        """The number of variables. By default it is read from the shape of a state."""
        return sum(leaf.size for leaf in jax.tree.leaves(self._outline()))

    @property
    def work(self) -> int:
        """The rough cost of one sweep of one replica, counted in updates of a spin."""
        return 100 * self.size + 1000

    @property
    def default_replicas(self) -> int:
        """The number of replicas if the user gives none."""
        return hardware().replicas(64, self.size)

    @property
    def default_sweeps(self) -> int:
        """The length of the automatic schedule."""
        return 1000

    def padded(self) -> Any:
        """This concrete kernel with idle variables after its own, so that models of similar size share a program.

        The idle variables must change no result. Drivers cut them from the last axis of the states.
        """
        return self

    def with_idle_sites(self, values: np.ndarray) -> np.ndarray:
        """One array of a prepared start or clamp, [..., n], extended to the size of this padded kernel."""
        idle = np.ones((*values.shape[:-1], self.size - values.shape[-1]), values.dtype)
        return np.concatenate([values, idle], -1)

    def _outline(self: Any) -> PyTree:
        """The shapes and types of one state as the user writes it."""

        def one_state() -> PyTree:
            return jax.tree.map(lambda leaf: leaf[0], self.positions(self.init(jax.random.key(0), 1)))

        return jax.eval_shape(one_state)


class Bookkeeping:
    """How a run takes in starts and clamps, and keeps its energies.

    >>> import jax, jaxanneal as ja
    >>> kernel = ja.gibbs(ja.ising(1.0, graph=ja.graphs.lattice(6), offset=10))
    >>> start, clamp, replicas = kernel.prepare([1, 1, 1, 1, 1, 1], None)
    >>> kernel.energies(kernel.init(jax.random.key(0), 2, start, clamp)).tolist()
    [4.0, 4.0]
    """

    tracks_energy: ClassVar[bool] = False
    """Whether `step` keeps `state.energy` current. If not, drivers call `energy` after every sweep."""

    @property
    def offset(self) -> Array | float:
        """A constant that drivers add to the energies they report. Keeping it apart spares float32 its digits."""
        return 0.0

    def prepare(self: Any, start: PyTree, clamp: Clamp | None) -> tuple[PyTree, PyTree, int | None]:
        """Check a user's start and clamp. Returns both in the form for `init`, and the replicas they imply, if any."""
        if clamp is not None:
            raise ValueError(
                f"{type(self).__name__} takes no clamp: only spin kernels do, and those whose `prepare` accepts one; "
                "use moves that leave those entries alone"
            )
        if start is None:
            return None, None, None
        start, replicas = as_start(start, self._outline())
        return start, None, replicas

    def refresh(self: Any, state: State) -> State:
        """The state with its energies computed afresh, which clears the drift of running sums."""
        return state.replace(energy=self.energy(state))

    def energies(self: Any, state: State) -> jax.Array:
        """The true energies [R] of `positions(state)`, for a loop of your own: computed afresh, and with `offset`."""
        energy = self.energy(state)
        return energy + jnp.asarray(self.offset, energy.dtype)

    def measure(self: Any, state: State) -> jax.Array:
        """The energies to record with a sample. A kernel whose running energies cannot drift may return those."""
        return self.energy(state)


class Searching:
    """What `anneal` and `solve` use to find low energies.

    >>> import jaxanneal as ja
    >>> hot, cold = ja.gibbs(ja.ising(1.0, graph=ja.graphs.lattice((8, 8)))).temperature_range()
    >>> bool(cold < 1 < hot)
    True
    """

    keeps_last_state: ClassVar[bool] = False
    """Whether the answer of a run is its last state. If not, it is the best state on the way."""

    @property
    def sweeps_to_descend(self) -> int:
        """The most sweeps in a descent, if sweeps at T = 0 make the same moves as `descend`. Otherwise 0.

        A run then descends by the program that it has already compiled.
        """
        return 0

    def temperature_range(self: Any) -> tuple[jax.Array, jax.Array]:
        """A hot temperature, at which local minima are soon left, and a cold one, at which they are not."""
        first = self.refresh(self.init(jax.random.key(0), _PROBES))
        last = lax.fori_loop(0, _PROBE_SWEEPS, lambda turn, state: _probe(self, turn, state, SCORCHING), first)
        costs = [costs_per_entry(state.energy, state.position) for state in (first, last)]
        hot = typical_and_low(jnp.concatenate(costs))[0]
        return hot, hot / _SPAN

    def descend(self: Any, state: State) -> State:
        """Move each replica downhill. The default makes a few sweeps near T = 0, so it may miss the local minimum."""

        def sweep(turn: jax.Array, state: State) -> State:
            return keep_better(state, _probe(self, turn, state, 1 / SCORCHING))

        return lax.fori_loop(0, _PROBE_SWEEPS, sweep, self.refresh(state))

    def for_annealing(self) -> Any:
        """This kernel with any shortcuts that find minima sooner but would spoil samples."""
        return self


class Equilibrium:
    """What sampling and estimates of ln Z need.

    >>> import jaxanneal as ja
    >>> kernel = ja.metropolis(ja.ising(1.0, graph=ja.graphs.lattice(10)))
    >>> round(float(kernel.log_volume(None)), 2)  # 10 ln 2
    6.93
    >>> kernel.exact, kernel.for_annealing().exact
    (True, False)
    """

    @property
    def exact(self: Any) -> bool:
        """Whether `step` keeps the Boltzmann law, with separate noise for each replica. Sampling requires it."""
        return not self.keeps_last_state

    def log_volume(self, clamp: PyTree) -> Array | float | None:
        """ln Z at T = inf under a prepared clamp, or None if it is unknown. `ais` requires it."""
        return None

    @property
    def has_prior(self) -> bool:
        """Whether the law has a term that the temperature leaves alone. T = 1 is then the temperature that matters."""
        return False

    def draw_at_infinity(self, key: jax.Array, state: State) -> State:
        """Redraw fresh replicas from the law at T = inf. The default assumes that `init` has drawn from it."""
        return state

    def tuned(self, state: State) -> State:
        """The state with its step sizes adapted to the last sweep. `sample` calls it in the first 3/4 of a burn-in."""
        return state

    @property
    def least_acceptance(self) -> float:
        """The share of moves below which `sample` warns. Discrete states may rightly never move when cold."""
        return 0.0

    def trapped(self, state: State) -> Array | bool:
        """Whether the last state of a sampling run shows that its chains cannot reach each other."""
        return False


class Sharing:
    """How a kernel shares a run with other devices, other replicas and other kernels.

    >>> import jaxanneal as ja
    >>> ring = ja.ising(1.0, graph=ja.graphs.lattice(10))
    >>> ja.gibbs(ring).pairs, ja.houdayer(ring).pairs
    (False, True)
    """

    uses_streams: ClassVar[bool] = False
    """Whether `step` draws its noise by `state.stream`. If not, devices would repeat each other, so one is used."""

    pairs: ClassVar[bool] = False
    """Whether `step` moves replicas 0 and 1 together, 2 and 3, and so on. Each pair then shares a temperature."""

    @property
    def form(self) -> object:
        """The layout of a state. `cycle` skips the conversion between two kernels that have the same layout."""
        return type(self)

    def alone(self) -> Any:
        """This kernel or, if it cannot reach every state by itself, a cycle of it with a kernel that can."""
        return self

    def for_devices(self) -> Any:
        """This kernel, laid out again if it was built for another kind of device than the one in use."""
        return self


def _probe(kernel: Any, turn: jax.Array, state: State, temperature: float) -> State:
    """One sweep with a fixed key, so that the same model always gives the same estimate."""
    return advance(kernel, noise.sweep_key(jax.random.key(1), turn), state, jnp.asarray(temperature))[0]


class Kernel(Sizing, Bookkeeping, Searching, Equilibrium, Sharing, abc.ABC):
    """One sweep of a Markov chain, for many replicas of one model.

    A subclass is a `pytree` that defines four methods: `init`, `step`, `energy` and `positions`. That is enough for
    `anneal`, `sample`, `parallel_tempering`, `population_anneal` and `solve`.

    Everything else is a capability with a default. They come in five groups: `Sizing`, `Bookkeeping`, `Searching`,
    `Equilibrium` and `Sharing`. Override a member of one to make a driver faster, or to let it do more.

    >>> import jax, jaxanneal as ja
    >>> kernel = ja.gibbs(ja.ising(1.0, graph=ja.graphs.lattice(6)))
    >>> state = kernel.init(jax.random.key(0), 8)
    >>> state, moved = kernel.step(jax.random.key(1), state, 2.0)
    >>> kernel.positions(state).shape, moved.shape
    ((8, 6), (8,))
    """

    @abc.abstractmethod
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        """Replicas at `start`, which is one state or one for each replica. Without a start they are random."""

    @abc.abstractmethod
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        """One sweep at a temperature, a scalar or [R]. Returns the new state and the share of moves made, [R]."""

    @abc.abstractmethod
    def energy(self, state: State) -> jax.Array:
        """The energies [R], computed afresh and without `offset`."""

    @abc.abstractmethod
    def positions(self, state: State) -> PyTree:
        """The states as the user writes them, with the replica axis first."""
