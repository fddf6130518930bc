"""The two kernels of a balanced partition: one samples its feasible states, and the other searches them."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import gammaln, logsumexp

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree, namespace
from jaxanneal._runtime.control import select, until_still, when
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.gradients import refusing_gradients
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal._runtime.unstable import looped
from jaxanneal.core import noise
from jaxanneal.core.finite import split_clamp, sum_into
from jaxanneal.core.padding import room_for
from jaxanneal.families.labels.partition import Partition
from jaxanneal.families.labels.partition_sweep import PartLayout, Walker, exact_sweep, lay_out_parts, search_sweep
from jaxanneal.families.labels.potts import as_labels
from jaxanneal.kernels.binding import BoundKernel, unbound
from jaxanneal.kernels.choice import by_drivers_rule, default_kernel, site_kernel
from jaxanneal.kernels.state import DESCENT_SWEEPS, State, as_columns, rows_implied
from jaxanneal.kernels.temperatures import not_compiled

MOST_SPARE_PLACES = 2048  # over all the parts, up to which the feasible states are counted for ln Z
# Temperatures and stiffnesses, in units of a typical edge's weight. docs/methods.md explains them.
HOT = 0.4  # times the weight at a typical site
SETTLED = 0.2  # below this temperature the penalty stiffens, which restores the balance
COLD = 0.04
_STIFFNESSES = np.array([0.003, 0.01, 0.03, 0.1], np.float32)  # no one suits every graph, so replicas take turns
_STIFFENING = 5  # the power of 1/T with which it grows
_STIFFEST = 1e6
_SHIFT_RATE = 0.1  # the share of a part's overflow that is added to its shift after each sweep


class Scales(NamedTuple):
    """A typical edge's `weight`, the total weight at a typical site, and a typical site's `size`."""

    weight: Array
    strength: Array
    size: Array


@pytree
class PartitionKernel(BoundKernel):
    """Metropolis on the feasible states, by moves into parts that have room and by exchanges of two sites' labels.

    Attributes:
        spare: how many places the parts have in all, beyond the sites.
    """

    layout: PartLayout
    scales: Scales
    offset: Array  # type: ignore[assignment]
    spare: int = static()
    uses_streams = tracks_energy = True

    @property
    def size(self) -> int:
        return self.layout.num_sites

    @property
    def work(self) -> int:
        visit = 8 + self.layout.parts if hardware().cpu else 1024
        return visit * self.size + len(self.layout.edges.rows)

    def for_annealing(self) -> "PartitionSearch":
        return PartitionSearch(self.layout, self.scales, self.offset, 0, binding=self.binding)

    def prepare(self, start: ArrayLike | None, clamp: Clamp | None) -> tuple[PyTree, PyTree, int | None]:
        def checked(name: str, values: ArrayLike) -> Array:
            return as_labels(name, values, self.size, self.layout.parts)

        start = None if start is None else checked("start", start)
        clamp = None if clamp is None else split_clamp(clamp, self.size, checked)
        return start, clamp, rows_implied(self.size, start, clamp)

    @with_default_promotion
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        stream = jnp.arange(replicas, dtype=np.uint32)
        labels = (
            jnp.zeros((self.size, replicas), np.uint8)
            if start is None
            else as_columns(start, self.size, replicas).astype(np.uint8)
        )
        held = None if clamp is None else as_columns(clamp[0], self.size, replicas)
        if held is not None:
            labels = jnp.where(held, as_columns(clamp[1], self.size, replicas).astype(np.uint8), labels)
        state = State(labels, jnp.zeros(replicas), stream, held)
        if start is None:
            labels = self._dealt(key, state, self._evenly(self._held_loads(state)))
        return self.refresh(self._at(state, labels))

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        return looped(type(self)._step)(unbound(self), key, state, jnp.asarray(temperature, state.energy.dtype))

    @refusing_gradients
    def energy(self, state: State) -> jax.Array:
        return looped(PartitionKernel._energy)(unbound(self), state.position)

    @with_default_promotion
    def positions(self, state: State) -> jax.Array:
        return state.position.T.astype(np.int32)

    @not_compiled
    def temperature_range(self) -> tuple[Any, Any]:
        return HOT * self.scales.strength, COLD * self.scales.weight

    def log_volume(self, clamp: PyTree) -> Array | float | None:
        if self.spare > MOST_SPARE_PLACES:
            return None
        mask, values = clamp or (np.zeros(self.size, bool), np.zeros(self.size, int))
        held = jnp.sum(mask & (values == jnp.arange(self.layout.parts)[:, None]), 1)
        return gammaln(self.size + 1.0 - mask.sum()) + self._ways(held)[1][-1, self.spare]

    def draw_at_infinity(self, key: jax.Array, state: State) -> State:
        """Draw how many places each part leaves empty, the last part first, and then deal the sites at random."""
        held = self._held_loads(state)
        if self.spare > MOST_SPARE_PLACES:
            return state
        own, earlier = self._ways(held[:, 0])
        draws = noise.independent(noise.gumbel, noise.sweep_key(key, np.array(1)), state.stream)
        empty = jnp.arange(self.spare + 1)[:, None]

        def draw(left: jax.Array, part: jax.Array) -> tuple[jax.Array, jax.Array]:
            logits = own[part][:, None] + jnp.where(empty <= left, earlier[part][left - empty], -jnp.inf)
            drawn = jnp.argmax(logits + draws((part * len(empty) + empty[:, 0]).astype(jnp.uint32)), 0)
            return left - drawn, drawn

        spare = jnp.full(len(state.stream), self.spare, int)
        empties = lax.scan(draw, spare, jnp.arange(self.layout.parts), reverse=True)[1]
        return self.refresh(self._at(state, self._dealt(key, state, self.layout.capacity - held - empties)))

    def _ways(self, held: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Logarithms of products of 1 / (free sites in a part)!, by the number of places that are left empty.

        The first table is for each part alone, [parts, spare + 1]. The second is summed over the ways to share the
        empty places among the first 0, 1, 2, ... parts, [parts + 1, spare + 1].
        """
        empty = jnp.arange(self.spare + 1)
        free = self.layout.capacity - held[:, None] - empty
        is_allowed = (free >= 0) & (self.layout.capacity - empty >= self.layout.least)
        own = jnp.where(is_allowed, -gammaln(jnp.maximum(free, 0) + 1.0), -jnp.inf)

        def add(earlier: jax.Array, own: jax.Array) -> tuple[jax.Array, jax.Array]:
            left = empty[:, None] - empty
            return logsumexp(jnp.where(left >= 0, earlier[left] + own, -jnp.inf), 1), earlier

        last, earlier = lax.scan(add, jnp.where(empty == 0, 0.0, -jnp.inf), own)
        return own, jnp.concatenate([earlier, last[None]])

    def _held_loads(self, state: State) -> Any:
        if state.held is None:
            return jnp.zeros((self.layout.parts, len(state.stream)), np.int32)
        return jnp.stack([(state.held & (state.position == part)).sum(0) for part in range(self.layout.parts)])

    def _evenly(self, held: Any) -> Any:
        """How many free sites each part gets, [parts, R], if each site in turn goes to the smallest part."""
        free = self.layout.used.astype(np.int32) - held.sum(0)
        ordered = jnp.sort(held, 0)
        ranks = jnp.arange(1, self.layout.parts + 1)[:, None]
        level = ((jnp.cumsum(ordered, 0) + free) // ranks).min(0)  # to which the smaller parts can all be filled
        counts = jnp.maximum(level - held, 0)
        is_level = held <= level
        return counts + (is_level & (jnp.cumsum(is_level, 0) <= free - counts.sum(0)))

    def _dealt(self, key: Any, state: State, counts: Any) -> Any:
        """Labels [n, R] that deal the free sites at random, with so many `counts` [parts, R] in each part."""
        draws = noise.independent(noise.raw, key, state.stream)(jnp.arange(self.size, dtype=np.uint32)) >> 1
        is_last = (self.layout.sizes == 0)[:, None] | (False if state.held is None else state.held)
        ranks = jnp.argsort(jnp.argsort(jnp.where(is_last, np.uint32(2**31), draws), 0, stable=True), 0)
        labels = sum((ranks >= end).astype(np.uint8) for end in jnp.cumsum(counts, 0)[:-1])
        return jnp.where(is_last, state.position, labels)

    def _at(self, state: State, labels: Any) -> State:
        return state.replace(position=labels, data=self.layout.loads(labels))

    def _energy(self, labels: jax.Array) -> jax.Array:
        layout = self.layout
        return jnp.where((layout.excess(layout.loads(labels)) == 0).all(0), layout.cut(labels), jnp.inf)

    def _step(self, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
        walker = Walker(state.position, state.data, state.energy)
        # A replica that starts with a part too full moves freely until that part has room.
        temperature = jnp.where(jnp.isinf(state.energy), jnp.inf, temperature)
        walker, moves = exact_sweep(self.layout, key, walker, state.stream, state.held, temperature)
        state = state.replace(position=walker.labels, data=walker.loads, energy=walker.cut)
        (state,) = when(jnp.isinf(state.energy).any(), lambda state: (self.refresh(state),), state)
        return state, moves / (2 * self.size)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.size} sites, {self.layout.parts} parts)"


class Drifting(NamedTuple):
    """A search's `data`: a walker that may be out of balance, and the shift of each part's penalty, [parts, R]."""

    walker: Walker
    shifts: jax.Array


@pytree
class PartitionSearch(PartitionKernel):
    """A walker whose parts may overflow at a price. A replica's position is the last feasible state of its walker.

    The price is quadratic and soft, so that whole regions can change sides. Each part's shift grows while it is too
    full, and falls while it is too empty. That centres the walker on the balance, as the multiplier of an augmented
    Lagrangian does.
    """

    @property
    def exact(self) -> bool:
        return False

    def for_annealing(self) -> "PartitionSearch":
        return self

    def log_volume(self, clamp: PyTree) -> None:
        return None

    def draw_at_infinity(self, key: jax.Array, state: State) -> State:
        return state

    def padded(self) -> "PartitionSearch":
        room = room_for(self.size, len(self.layout.edges.rows), self.room)
        return dataclasses.replace(self, layout=self.layout.padded(room) if hardware().cpu else self.layout, room=None)

    def refresh(self, state: State) -> State:
        walker, shifts = state.data
        walker = walker._replace(cut=looped(PartLayout.cut)(self.layout, walker.labels))
        return state.replace(energy=self.energy(state), data=Drifting(walker, shifts))

    @with_default_promotion
    def descend(self, state: State) -> State:
        """Moves that keep the balance, for as long as any lowers the cut."""

        def downhill(turn: jax.Array, old: State) -> tuple[State, jax.Array]:
            new = self.step(noise.sweep_key(jax.random.key(0), turn), old, 0.0)[0]
            return new, new.energy < old.energy

        return until_still(downhill, self.refresh(self._at(state, state.position)), DESCENT_SWEEPS)

    def _at(self, state: State, labels: Any) -> State:
        loads = self.layout.loads(labels)
        walker = Walker(labels, loads, jnp.zeros(len(state.stream)))
        return state.replace(position=labels, data=Drifting(walker, jnp.zeros(loads.shape)))

    def _step(self, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
        layout = self.layout
        weight, _, size = self.scales
        walker, shifts = state.data
        stiffening = jnp.clip(SETTLED * weight / temperature, 1, 1e3) ** _STIFFENING
        softest = jnp.asarray(_STIFFNESSES)[state.stream % len(_STIFFNESSES)]
        stiffness = jnp.minimum(softest * stiffening, _STIFFEST) * weight / size**2
        options = state.stream, state.held, temperature, stiffness, shifts / stiffening
        walker, best, record = search_sweep(layout, key, walker, *options)
        shifts = layout.excess(walker.loads + shifts / _SHIFT_RATE) * _SHIFT_RATE
        is_lost = jnp.isinf(record.cut) & jnp.isinf(state.energy)
        position, energy = select(jnp.isfinite(record.cut), (best, record.cut), (state.position, state.energy))
        position = jnp.where(is_lost, walker.labels, position)
        state = state.replace(position=position, energy=energy, data=Drifting(walker, shifts))
        return state, record.moves / jnp.maximum(layout.used, 1)


def scales_of(edges: np.ndarray, weights: Array, sizes: np.ndarray) -> Scales:
    xp = namespace(weights)
    count = xp.maximum(xp.sum(weights != 0), 1)
    weight = xp.where(xp.any(weights != 0), xp.abs(weights).sum() / count, 1)
    strengths = sum_into(edges.ravel(), xp.repeat(abs(weights), 2), len(sizes))
    strength = xp.maximum(strengths.sum() / max(len(sizes), 1), weight)
    return Scales(weight, strength, np.array(max(sizes.sum() / max(len(sizes), 1), 1.0)))


@site_kernel.register
def _on_parts(model: Partition, rule: str, scan: str, sweep: str) -> PartitionKernel:
    if sweep != "auto" or scan != "systematic":
        raise ValueError("a partition has only one kind of sweep, so leave out scan= and sweep=")
    if not model.size:
        raise ValueError("this graph has no sites to move; solve returns its one state")
    graph = model.graph.edges, model.weights, np.ones(model.size, np.int32)
    layout = lay_out_parts(*graph, model.parts, model.capacity, model.least)
    return PartitionKernel(layout, scales_of(*graph), model.offset, model.parts * model.capacity - model.size)


default_kernel.register(Partition, by_drivers_rule)
