"""What the kernels that visit one site at a time share, whether sites hold spins or labels."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree, is_traced, namespace
from jaxanneal._runtime.compiling import bounded_jit, remembered_on_host
from jaxanneal._runtime.control import until_still
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.gradients import refusing_gradients
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core import noise
from jaxanneal.core.joining import joining
from jaxanneal.core.padding import room_for
from jaxanneal.families.spins.sweeps.sparse import SiteLoop
from jaxanneal.families.spins.sweeps.unrolled_panels import UnrolledPanels
from jaxanneal.kernels.acceptance import Acceptance
from jaxanneal.kernels.binding import BoundKernel, unbound, with_padding
from jaxanneal.kernels.state import DESCENT_SWEEPS, State, rows_implied
from jaxanneal.kernels.temperatures import ends_for, not_compiled, probing_replicas, range_from_costs


@pytree
class SiteKernel(BoundKernel):
    """A rule applied to the sites of a layout, one at a time. A subclass says what the sites hold and how they move.

    Attributes:
        layout: the model, bound to a sweep.
        rule: "gibbs", "metropolis" or "slightly_lazy".
        scan: "systematic" or "random".
        annealing: whether it takes the shortcuts of annealing: no lazy moves, and noise that the replicas share.
        takes_shortcuts: False makes `for_annealing` change nothing, so that annealed states are still samples.
        acceptance: the user's rule in place of that of Metropolis, if any.
    """

    layout: Any
    rule: str = static()
    scan: str = static()
    annealing: bool = static(default=False)
    takes_shortcuts: bool = static(default=True, kw_only=True)
    acceptance: Acceptance | None = dataclasses.field(default=None, kw_only=True)
    uses_streams = tracks_energy = True

    @property
    def offset(self) -> Array:
        return self.layout.offset

    @property
    def work(self) -> int:
        return self.layout.sweep.work

    @property
    def size(self) -> int:
        return self.layout.num_sites

    @property
    def exact(self) -> bool:
        return super().exact and not self.annealing and not self.imbalance

    @property
    def imbalance(self) -> str | None:
        return None if self.acceptance is None else self.acceptance.imbalance()

    def for_annealing(self) -> Self:
        return dataclasses.replace(self, annealing=True) if self.takes_shortcuts else self

    def draw_at_infinity(self, key: jax.Array, state: State) -> State:
        values = self._place(key, state.stream, None)
        values = values if state.held is None else jnp.where(state.held, state.position, values)
        return self.refresh(state.replace(position=values))

    def prepare(self, start: ArrayLike | None, clamp: Clamp | None) -> tuple[PyTree, PyTree, int | None]:
        if start is not None:
            start = self._as_start(start)
        if clamp is not None:
            clamp = self._as_clamp(clamp)
        return start, clamp, rows_implied(self.size, start, clamp)

    @with_default_promotion
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        stream = lax.optimization_barrier(jnp.arange(replicas, dtype=np.uint32))  # XLA folds constants slowly
        values = self._place(key, stream, start)
        held = None
        if clamp is not None:
            held = self.layout.inward(clamp[0], replicas) != 0
            values = jnp.where(held, self._inward(clamp[1], replicas), values)
        return self.refresh(State(values, jnp.zeros(replicas), stream, held))

    def padded(self) -> Self:
        loop = self.layout.sweep
        if isinstance(loop, SiteLoop) and not self.keeps_last_state:
            room = room_for(self.size, len(loop.neighbours), self.room)
        elif isinstance(loop, UnrolledPanels) and self.room is not None:
            room = self.room
        else:
            return dataclasses.replace(self, room=None)
        return dataclasses.replace(self, layout=self.layout.padded(room), room=None)

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        if len(state.position) != self.size:
            raise ValueError(f"this state has {len(state.position)} sites, but the kernel has {self.size}")
        temperature = jnp.asarray(temperature)
        shared, own = (None, temperature) if temperature.ndim else (temperature, None)

        def step(kernel: SiteKernel, settings: PyTree, own: PyTree) -> tuple[State, jax.Array]:
            return kernel._step(settings[0], own[0], settings[1] if own[1] is None else own[1])

        return self._under_vmap(step, state, self.scan == "random")(unbound(self), (key, shared), (state, own))

    @refusing_gradients
    def energy(self, state: State) -> jax.Array:
        energy = self._under_vmap(lambda kernel, _, position: kernel.layout.energy(position), state)
        return energy(unbound(self), None, state.position)

    @property
    def can_join_runs(self) -> bool:
        """Whether the runs of a `vmap` can become one wide run, as `joining` describes."""
        return hardware().cpu and self.scan == "systematic" and self.size > 0

    def _under_vmap(self, function: Callable[..., PyTree], state: State, random: bool = False) -> Callable[..., PyTree]:
        """`function(kernel, settings, own)`, changed so that `vmap` does not slow it down."""

        def apart(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
            return self.layout.unbatched(function, len(state.stream), random)

        return joining(lambda *args: function(*args[:3]), apart) if self.can_join_runs else apart(function)

    @with_default_promotion
    def positions(self, state: State) -> jax.Array:
        return self.layout.outward(state.position)

    def _draw(self, law: noise.Law, key: jax.Array, stream: jax.Array) -> tuple[noise.Source, jax.Array | None]:
        """The noise of one sweep, and the key of its order if that is random."""
        if self.scan == "random":
            key, order_key = jax.random.split(key)
            return noise.independent(law, key, stream), order_key
        if self.annealing and self.layout.num_sites >= noise.POOLED_FROM:
            return noise.pooled(law, key, stream, self.layout.num_sites), None
        return noise.independent(law, key, stream), None

    def _run(self, update: Any, state: State, key: jax.Array | None) -> tuple[State, jax.Array]:
        """One sweep. Returns the state and the number of moves."""
        values, (change, distance) = self.layout.run(update, state.position, key)
        return state.replace(position=values, energy=state.energy + change), distance / 2

    def _share(self, moves: jax.Array, state: State) -> jax.Array:
        free = getattr(self.layout.sweep, "visits", self.size) if state.held is None else jnp.sum(~state.held, 0)
        return moves / namespace(free).maximum(free, 1)

    @with_default_promotion
    def descend(self, state: State) -> State:
        def descend(kernel: SiteKernel, _: None, state: State) -> State:
            return kernel._descend(state, kernel._downhill(state.held), DESCENT_SWEEPS)

        return self._under_vmap(descend, state)(unbound(self), None, state)

    @not_compiled
    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        if isinstance(self.layout.sweep, SiteLoop) and not is_traced(self) and self._is_quick_to_probe:
            return _range_in_numpy(unbound(self))
        return _compiled_range(with_padding(unbound(self)))

    @property
    def _metropolis_law(self) -> noise.Law:
        """Metropolis always passes a move with dE = 0, so without laziness it can cycle and miss the Boltzmann law."""
        if self.acceptance is not None:
            return noise.fraction if self.annealing else noise.lazy_fraction
        lazy = noise.slightly_lazy_exponential if self.rule == "slightly_lazy" else noise.lazy_exponential
        return noise.exponential if self.annealing else lazy

    def _passes(self, changes: jax.Array, temperature: jax.Array, draws: jax.Array) -> jax.Array:
        """Which of some proposed moves are made, given the draws of the rule's law."""
        if self.acceptance is None:
            return changes < temperature * draws
        return self.acceptance.passes(changes, temperature, draws)

    def _descend(self, state: State, update: Any, limit: int) -> State:
        return until_still(lambda _, state: self._run(update, state, None), state, limit)

    @abc.abstractmethod
    def _as_start(self, start: ArrayLike) -> Array:
        """A user's start, checked, for `_place`."""

    @abc.abstractmethod
    def _as_clamp(self, clamp: Clamp) -> tuple[Array, Array]:
        """A user's clamp, checked, with values for `_inward`."""

    @abc.abstractmethod
    def _inward(self, values: Array, replicas: int) -> jax.Array:
        """Checked states as a position."""

    @abc.abstractmethod
    def _place(self, key: jax.Array, stream: jax.Array, start: PyTree) -> jax.Array:
        """The position of `start`, or else one from the law at T = inf."""

    @abc.abstractmethod
    def _step(self, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
        """`step`, without a batch axis."""

    @abc.abstractmethod
    def _downhill(self, held: jax.Array | None) -> Any:
        """The update of a descent."""

    @abc.abstractmethod
    def _costs(self, state: State) -> tuple[jax.Array, ...]:
        """What it costs each site to move out of the local minima near `state`, or 0 if nothing.

        Where moves differ, there are two arrays: one sets the hot end, and one the cold.
        """

    @property
    @abc.abstractmethod
    def _is_quick_to_probe(self) -> bool:
        """Whether `_costs_in_numpy` takes only a few milliseconds."""

    @abc.abstractmethod
    def _costs_in_numpy(self, bits: np.ndarray) -> tuple[np.ndarray, ...]:
        """`_costs` on the site loop, from the states that `_place` would make of these random bits [n, R]."""

    def __repr__(self) -> str:
        return f"{self.rule}({self.layout.num_sites} sites, scan={self.scan!r}, {type(self.layout.sweep).__name__})"


@remembered_on_host
def _range_in_numpy(kernel: SiteKernel) -> tuple[jax.Array, jax.Array]:
    replicas = probing_replicas(kernel.size)
    streams, visits = (cast(jax.Array, np.arange(count, dtype=np.uint32)) for count in (replicas, kernel.size))
    bits = noise.independent(noise.raw, np.zeros(2, np.uint32), streams)(visits)
    return ends_for(kernel._costs_in_numpy(np.asarray(bits)), replicas)


@bounded_jit()
def _compiled_range(kernel: SiteKernel) -> tuple[jax.Array, jax.Array]:
    kernel = lax.stop_gradient(kernel)
    return range_from_costs(kernel, kernel._costs)
