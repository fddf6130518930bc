"""Metropolis swaps for quadratic assignment."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import gammaln

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree, is_traced, namespace
from jaxanneal._runtime.compiling import remembered_on_host
from jaxanneal._runtime.control import until_still
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.gradients import refusing_gradients
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core import noise
from jaxanneal.families.permutations.assignment import QuadraticAssignment, as_held_places, as_places
from jaxanneal.families.permutations.orders import shuffled, with_idle_items
from jaxanneal.families.permutations.swaps import Tables, Walk, lay_out_assignment, sweep
from jaxanneal.kernels.binding import BoundKernel, bound_to
from jaxanneal.kernels.choice import default_kernel
from jaxanneal.kernels.state import State, as_columns, rows_implied
from jaxanneal.kernels.temperatures import not_compiled

_PASSES = 4  # over all pairs in one sweep of a search; they share one table of fields
_DESCENT_SWEEPS = 100  # only rounding can keep a descent going so long
_PROBED_ITEMS = 320  # among which the swaps are priced for the automatic temperatures
_PROBING_WORK = 2**31  # multiplications in the descent that finds the automatic temperatures
# docs/methods.md explains how these ratios were chosen.
_HOT = 0.15  # the hot temperature over the mean cost of a swap at a local minimum
_COLD = 0.15  # the cold temperature over the median cost of each item's cheapest swap there


@pytree
class AssignmentKernel(BoundKernel):
    """Offers each pair of items a swap of their places. A position holds each item's place, [n, R].

    A search makes a few such passes in a sweep. Its position is then the lowest state that the sweep went through,
    and the state's `data` is where the sweep ended. The next sweep goes on from there, unless it is at T = 0.
    """

    tables: Tables
    annealing: bool = static(default=False)
    uses_streams = True

    @property
    def size(self) -> int:
        return len(self.tables.costs)

    @property
    def offset(self) -> Array:
        return self.tables.offset

    @property
    def work(self) -> int:
        per_swap = (8 + self.size // 8) * len(self.tables.flows) if hardware().cpu else 1024
        return 1000 + self._passes * per_swap * self.size**2

    @property
    def default_replicas(self) -> int:
        return hardware().replicas(16, self.size**2)

    @property
    def default_sweeps(self) -> int:
        return int(np.clip(2**24 // self.size**2, 20, 1000))

    @property
    def exact(self) -> bool:
        return not self.annealing

    @property
    def sweeps_to_descend(self) -> int:
        return _DESCENT_SWEEPS if self.annealing else 0

    def for_annealing(self) -> "AssignmentKernel":
        return dataclasses.replace(self, annealing=True)

    def log_volume(self, clamp: PyTree) -> Array | float:
        return gammaln(self.size + 1.0 - (0 if clamp is None else clamp[0].sum()))

    def prepare(self, start: ArrayLike | None, clamp: Clamp | None) -> tuple[PyTree, PyTree, int | None]:
        start = None if start is None else as_places("start", start, self.size)
        clamp = None if clamp is None else as_held_places(clamp, self.size)
        return start, clamp, rows_implied(self.size, start, clamp)

    @with_default_promotion
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        stream = jnp.arange(replicas, dtype=np.uint32)
        places = self._shuffled(key, stream) if start is None else as_columns(start, self.size, replicas)
        held = None if clamp is None else as_columns(clamp[0], self.size, replicas)
        if held is not None:
            places = _with_held_places(places, held, as_columns(clamp[1], self.size, replicas))
        return self.refresh(self._at(State(places, jnp.zeros(replicas), stream, held), places.astype(np.uint32)))

    def draw_at_infinity(self, key: jax.Array, state: State) -> State:
        places = self._shuffled(key, state.stream)
        if state.held is not None:
            places = _with_held_places(places, state.held, state.position)
        return self.refresh(self._at(state, places.astype(np.uint32)))

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        # Metropolis always passes a swap that costs nothing, so without laziness it could cycle.
        law = noise.exponential if self.annealing else noise.lazy_exponential
        start = jnp.where(temperature == 0, state.position, state.data) if self.annealing else state.position
        walk = self._sweep(law, key, state, start, temperature)
        share = walk.moves / jnp.maximum(self._passes * self.tables.num_pairs, 1)
        if self.annealing:
            return state.replace(position=walk.best.T, data=walk.places.T), share
        return state.replace(position=walk.places.T), share

    @refusing_gradients
    def energy(self, state: State) -> jax.Array:
        if hardware().cpu:  # in turn, so that the scratch is that of one replica
            return lax.map(self.tables.energy, state.position.T)
        return jax.vmap(self.tables.energy, 1)(state.position)

    @with_default_promotion
    def positions(self, state: State) -> jax.Array:
        return state.position.T.astype(np.int32)

    @with_default_promotion
    def descend(self, state: State) -> State:
        def downhill(_: jax.Array, state: State) -> tuple[State, jax.Array]:
            walk = self._sweep(noise.exponential, jax.random.key(0), state, state.position, 0.0)
            return self._at(state, walk.places.T), walk.moves

        return until_still(downhill, state, _DESCENT_SWEEPS)

    @not_compiled
    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        return _range_of(self.tables) if is_traced(self) else _range_in_numpy(self.tables)

    def padded(self) -> "AssignmentKernel":
        return dataclasses.replace(self, tables=self.tables.padded()) if hardware().cpu else self

    def with_idle_sites(self, values: np.ndarray) -> np.ndarray:
        return super().with_idle_sites(values) if values.dtype == bool else with_idle_items(values, self.size)

    @property
    def _passes(self) -> int:
        return _PASSES if self.annealing else 1

    def _at(self, state: State, places: Any) -> State:
        return state.replace(position=places, data=places if self.annealing else None)

    def _shuffled(self, key: Any, stream: Any) -> Any:
        return shuffled(key, stream, self.size, self.tables.used)

    def _sweep(self, law: noise.Law, key: jax.Array, state: State, places: jax.Array, temperature: Any) -> Walk:
        temperatures = jnp.broadcast_to(temperature, state.stream.shape).astype(state.energy.dtype)
        return sweep(self.tables, law, self._passes, key, places, temperatures, state.stream, state.held)

    def __repr__(self) -> str:
        return f"AssignmentKernel({self.size} items)"


def _with_held_places(places: Any, held: Any, wanted: Any) -> Any:
    """Permutations [n, R] with the `held` items at their `wanted` places. The free items keep the order of `places`.

    An even draw of `places` so gives an even draw among the states that agree with the clamp.
    """
    size = len(places)
    is_taken = ((wanted[:, None] == np.arange(size)[:, None]) & held[:, None]).any(0)
    free_places = jnp.argsort(is_taken, 0, stable=True)
    ranks = jnp.argsort(jnp.argsort(jnp.where(held, size, places), 0), 0)
    return jnp.where(held, wanted, jnp.take_along_axis(free_places, ranks, 0))


def _range_of(tables: Tables) -> tuple[Any, Any]:
    """Hot and cold, after a descent from one random state."""
    size = len(tables.costs)
    swaps = min(size, _PROBING_WORK // size**3)
    places = np.asarray(shuffled(np.zeros(2, np.uint32), np.zeros(1, np.uint32), size, size)[:, 0])
    if is_traced(tables):
        places = lax.fori_loop(0, swaps, lambda _, places: _steepest_swap(tables, places), places)
    else:
        places = functools.reduce(lambda places, _: _steepest_swap(tables, places), range(swaps), places)
    return _range_from(tables.swap_costs(places, _PROBED_ITEMS))


_range_in_numpy = remembered_on_host(_range_of)


def _steepest_swap(tables: Tables, places: Any) -> Any:
    """One state [n] after the swap that gains most, if any gains more than rounding could explain."""
    xp = namespace(tables, places)
    costs = tables.swap_costs(places)
    costs = xp.where(costs > -1e-6 * abs(costs).max(), 0, costs)
    first, second = xp.divmod(costs.argmin(), len(places))
    items = np.arange(len(places))
    return places[xp.where(items == first, second, xp.where(items == second, first, items))]


def _range_from(costs: Any) -> tuple[Any, Any]:
    """Hot and cold, from the costs [n, n] of the swaps at a local minimum."""
    xp = namespace(costs)
    costs = abs(costs)
    counts = costs > 1e-6 * costs.max()
    mean = xp.where(counts.any(), costs.sum() / xp.maximum(counts.sum(), 1), 1)
    cheapest = xp.median(xp.min(xp.where(counts, costs, mean), 1))
    return _HOT * mean, _COLD * cheapest


@default_kernel.register
def assignment_kernel(model: QuadraticAssignment, rule: object = None) -> AssignmentKernel:
    if model.batched:
        raise ValueError("this is a batch of models; map over it with jax.vmap")
    return bound_to(AssignmentKernel(lay_out_assignment(model)), model)
