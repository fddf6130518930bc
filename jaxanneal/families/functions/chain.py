"""Kernels that are written for one chain, on any pytree of arrays, and mapped over the replicas here."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, PyTree, as_finite
from jaxanneal._runtime.control import select
from jaxanneal._runtime.gradients import refusing_gradients
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core.noise import keys
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.move_costs import SCORCHING, count_changes, typical_and_low, without_runaways
from jaxanneal.kernels.state import State
from jaxanneal.kernels.users_states import as_state, bind, cast_like, check_energy, widen

Energy = Callable[[PyTree], ArrayLike]
_PROBES = 16  # replicas from which the automatic temperatures are estimated
_TRIALS = 256  # the fewest trial moves in that estimate, and in a descent


@pytree
class ChainKernel(Kernel):
    """What the kernels on users' own energies share.

    Attributes:
        function: the energy of one state.
        start: a state, which also gives the shapes and types of all others.
        draw: `draw(key)` gives a random start, or None to start at `start`.
        volume: ln Z at T = inf, if `draw` follows the law there.
    """

    function: Callable[[PyTree], jax.Array]
    start: PyTree
    draw: Callable[[jax.Array], PyTree] | None
    volume: Array | None

    uses_streams = tracks_energy = True
    span: ClassVar[float] = 100.0
    """The least ratio of the hot temperature to the cold one."""
    redraws: ClassVar[bool] = True
    """Whether a trial may redraw many entries that a step would decide one by one."""

    @property
    def count(self) -> int:
        """The number of components, of which a trial may move one."""
        return self.size

    @abc.abstractmethod
    def trial(self, key: jax.Array, x: PyTree) -> PyTree:
        """A random move of one chain that ignores the energy. Descents and the automatic temperatures use it."""

    @with_default_promotion
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        stream = jnp.arange(replicas, dtype=jnp.uint32)
        if start is None:
            start = self.start if self.draw is None else jax.vmap(self.draw)(keys(key, stream))

        def spread(leaf: Array, own: Array) -> jax.Array:
            return jnp.moveaxis(jnp.broadcast_to(leaf, (replicas, *own.shape)).astype(own.dtype), 0, -1)

        return self.refresh(State(jax.tree.map(spread, start, self.start), jnp.zeros(replicas), stream))

    def log_volume(self, clamp: PyTree) -> Array | None:
        return self.volume

    def draw_at_infinity(self, key: jax.Array, state: State) -> State:
        def redraw(key: jax.Array, x: PyTree, energy: jax.Array) -> PyTree:
            return cast_like(self.draw_one(key), x), energy, energy

        return self.refresh(each_chain(redraw, keys(key, state.stream), state)[0])

    def draw_one(self, key: jax.Array) -> PyTree:
        """One state from the law at T = inf."""
        assert self.draw is not None
        return self.draw(key)

    @with_default_promotion
    def energy(self, state: State) -> jax.Array:
        return jax.vmap(self.energy_of, -1)(state.position)

    def energy_of(self, x: PyTree) -> jax.Array:
        """The energy of one state, with +inf for all that is not finite."""
        energy = jnp.asarray(self.function(x), float).reshape(())
        return jnp.where(jnp.isfinite(energy), energy, jnp.inf)

    def measure(self, state: State) -> jax.Array:
        return state.energy

    @with_default_promotion
    def positions(self, state: State) -> PyTree:
        return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, -1, 0), state.position)

    @with_default_promotion
    def descend(self, state: State) -> State:
        state = self._try_moves(state)[0]
        return super().descend(state) if self.redraws else state

    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        changes = without_runaways(abs(self._try_moves(self.init(jax.random.key(0), _PROBES))[1]))
        hot = typical_and_low(changes.ravel())[0]
        low = typical_and_low(changes[len(changes) // 2 :].ravel())[1]
        return hot, jnp.minimum(low / 10, hot / self.span)

    def _outline(self) -> PyTree:
        return self.start

    def _try_moves(self, state: State) -> tuple[State, jax.Array]:
        """Make trial moves and keep those that go downhill. Also returns their changes in energy, [trials, R]."""

        def attempt(key: jax.Array, x: PyTree, energy: jax.Array) -> PyTree:
            new = self.trial(key, x)
            new_energy = self.energy_of(new)
            # The changes of k entries add up with random signs, to about sqrt(k) times that of one.
            as_replica = jax.tree.map(lambda leaf: leaf[..., None], (new, x))
            entries = count_changes(*as_replica)[0] if self.redraws else 1
            change = (new_energy - energy) / jnp.sqrt(jnp.maximum(entries, 1))
            return *select(new_energy < energy, (new, new_energy), (x, energy)), change

        def advance(state: State, turn: jax.Array) -> tuple[State, jax.Array]:
            return each_chain(attempt, keys(jax.random.key(1), state.stream, turn), state)

        return lax.scan(
            advance, self.refresh(state), jnp.arange(max(_TRIALS, min(8 * self.count, 4096)), dtype=jnp.uint32)
        )


@pytree
class Lifted(ChainKernel):
    """The kernel that `lift` returns."""

    transition: Callable[[jax.Array, PyTree, jax.Array], tuple[PyTree, jax.Array]]
    span: ClassVar[float] = 1000.0  # a trial is a whole step, which costs more than the moves within it

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        def advance(key: jax.Array, x: PyTree, _: jax.Array, temperature: jax.Array) -> PyTree:
            new, accepted = self.transition(key, x, temperature)
            new = cast_like(new, x)
            return new, self.energy_of(new), jnp.mean(jnp.asarray(accepted, float))

        return each_chain(advance, keys(key, state.stream), state, temperature)

    def trial(self, key: jax.Array, x: PyTree) -> PyTree:
        return cast_like(self.transition(key, x, jnp.asarray(SCORCHING))[0], x)

    def __repr__(self) -> str:
        return f"lift({self.size} entries)"


def each_chain(
    advance: Callable[..., PyTree], keys: jax.Array, state: State, *own: Array | float
) -> tuple[State, jax.Array]:
    """Map `advance(key, x, energy, *own) -> (x, energy, value)` over the replicas; `own` are scalars or [R]."""
    own = tuple(jnp.broadcast_to(jnp.asarray(value, float), keys.shape) for value in own)
    position, energy, value = jax.vmap(advance, -1, -1)(keys, state.position, state.energy, *own)
    return state.replace(position=position, energy=energy), value


def chain_fields(
    energy: Energy, start: PyTree, log_volume: ArrayLike | None, move: Callable[[jax.Array, PyTree], PyTree], name: str
) -> tuple[Any, ...]:
    """The fields of a `ChainKernel`, after tracing the user's functions once to check them.

    `move(key, x)` gives a new state. `name` is what the user calls that function, for error messages.
    """
    key = jax.random.key(0)
    state = widen(as_state(start(key) if callable(start) else start), move, name)
    check_energy(energy, state)
    if log_volume is not None:
        log_volume = as_finite("log_volume", log_volume)
        if log_volume.ndim or not callable(start):
            raise ValueError("log_volume must be one number, and needs a start(key) that draws from the law at T = inf")
    return bind(energy, state), state, bind(start, key) if callable(start) else None, log_volume


@with_default_promotion
def lift(
    energy: Energy, step: Callable[..., tuple[PyTree, ArrayLike]], start: PyTree, *, log_volume: ArrayLike | None = None
) -> Lifted:
    """Turn a kernel for one chain into one that every driver takes.

    Args:
        energy, start, log_volume: as for `hastings`.
        step: `step(key, x, temperature) -> (new x, accepted)`, which must leave exp(-E/T) unchanged. `accepted` is
            a flag or a share, and is only reported.

    >>> import jax, jaxanneal as ja
    >>> def redraw(key, x, temperature):
    ...     return temperature**0.5 * jax.random.normal(key), True
    >>> ja.sample(0, ja.lift(lambda x: x**2 / 2, redraw, 0.0), 1.0, samples=10)
    Samples(values=[10, 64], energies=[10, 64])
    """

    def move(key: jax.Array, x: PyTree) -> PyTree:
        returned = step(key, x, jnp.ones(()))
        if not isinstance(returned, tuple) or len(returned) != 2:
            raise TypeError("step must return a pair (new x, accepted)")
        return returned[0]

    function, state, draw, volume = chain_fields(energy, start, log_volume, move, "step")
    return Lifted(function, state, draw, volume, bind(step, jax.random.key(0), state, jnp.asarray(np.ones(()))))
