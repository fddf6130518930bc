"""Metropolis moves on tours."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree, as_count, is_traced, namespace
from jaxanneal._runtime.control import until_still
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.gradients import refusing_gradients
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal._runtime.unstable import looped
from jaxanneal.core import noise
from jaxanneal.families.permutations.batched_tours import sweep_batched_tour
from jaxanneal.families.permutations.cities import Cities, lay_out_cities, unsearched
from jaxanneal.families.permutations.orders import shuffled, with_idle_items
from jaxanneal.families.permutations.tour_loop import Chooser, sweep_tour
from jaxanneal.families.permutations.tour_moves import among_neighbours, anywhere
from jaxanneal.families.permutations.tsp import TSP, as_tours, check_tsp
from jaxanneal.kernels.binding import BoundKernel, bound_to
from jaxanneal.kernels.choice import default_kernel
from jaxanneal.kernels.move_costs import typical_and_low
from jaxanneal.kernels.state import State, keep_better
from jaxanneal.kernels.temperatures import not_compiled

# Temperatures, as multiples of the spacing of the cities. docs/methods.md explains them.
_HOT = 0.7
_COLD = 0.11
_CROWD = 8  # cities at one place, from which they would be all each other's neighbours
_SHUFFLED = 3000  # cities up to which annealing can untangle a random tour quickly
_PADDED = 1024  # cities up to which a run adds idle ones to share a compiled program; that copies the distances
_DESCENT_SWEEPS = 1000  # only rounding can keep a descent going so long


@pytree
class TourKernel(BoundKernel):
    """The kernel that `tour_moves` returns. A position lists the cities by their numbers in `cities`, [n, R]."""

    cities: Cities
    annealing: bool = static(default=False)
    uses_streams = True
    tracks_energy = property(lambda self: self.cities.guide is None)  # type: ignore[assignment]

    @property
    def work(self) -> int:
        return 1000 * self.cities.count * (1 + self.cities.count // 50_000)  # reversals lengthen with the tour

    @property
    def size(self) -> int:
        return self.cities.count

    @property
    def exact(self) -> bool:
        return not self.annealing and self.cities.fixed is None

    @property
    def default_replicas(self) -> int:
        # Side by side, every move rewrites all the tours, so they must stay in the cache.
        usual = int(np.clip(2 ** (4096 // self.cities.count).bit_length() // 2, 4, 32))
        return hardware().replicas(usual, 32 * self.cities.count)

    @property
    def default_sweeps(self) -> int:
        return int(np.clip(25_000_000 // self.cities.count, 250, 2500))

    def for_annealing(self) -> "TourKernel":
        return dataclasses.replace(self, annealing=True)

    def log_volume(self, clamp: PyTree) -> float:
        return math.lgamma(self.size + 1)

    def draw_at_infinity(self, key: jax.Array, state: State) -> State:
        return self.refresh(state.replace(position=self._shuffle(key, state.stream).T))

    def prepare(self, start: ArrayLike | None, clamp: Clamp | None) -> tuple[PyTree, PyTree, int | None]:
        if clamp is not None:
            raise ValueError("a tour cannot be clamped; to force an edge, give it to tsp as fixed=")
        if start is None:
            return None, None, None
        tours = as_tours("start", start, self.size)
        if tours.ndim > 2:
            raise ValueError(f"start must have shape [n] or [replicas, n], not {list(tours.shape)}")
        return tours, None, len(tours) if tours.ndim == 2 else None

    @with_default_promotion
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        size = self.cities.count
        stream = jnp.arange(replicas, dtype=np.uint32)
        order = jnp.arange(size, dtype=np.uint32)  # for coordinates, a walk through their k-d tree
        if start is not None:
            order = jnp.argsort(self.cities.labels)[start].astype(np.uint32)
        elif not self.annealing or size <= _SHUFFLED or not self.cities.axes:
            order = self._shuffle(key, stream)
        return self.refresh(State(jnp.broadcast_to(order, (replicas, size)).T, jnp.zeros(replicas), stream))

    def padded(self) -> "TourKernel":
        cities = self.cities
        is_tabled = cities.table is not None and cities.fixed is None and _CROWD < self.size <= _PADDED
        suits = is_tabled and self.annealing and hardware().cpu
        return dataclasses.replace(self, cities=cities.padded()) if suits else self

    def with_idle_sites(self, values: np.ndarray) -> np.ndarray:
        return with_idle_items(values, self.size)

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        source = noise.independent(noise.raw, key, state.stream)
        visits = 4 * jnp.arange(self.cities.count, dtype=jnp.uint32)
        limits = noise.exponential(source(visits)) * temperature
        draws = tuple(source(visits + turn) for turn in range(1, 2 if self.annealing else 4))
        state, made = self._sweep(state, draws, limits)
        if not self.annealing:  # every way of writing a tour is a state of its own
            turned = (visits[:, None] // 4 + source(visits[-1] + 4) % len(visits)) % len(visits)
            if self.cities.symmetric:
                turned = jnp.where(source(visits[-1] + 5) >> 31, turned, turned[::-1])
            state = state.replace(position=jnp.take_along_axis(state.position, turned, 0))
        return state, made / self.cities.toured

    @refusing_gradients
    def energy(self, state: State) -> jax.Array:
        return self.cities.length(state.position)

    @with_default_promotion
    def positions(self, state: State) -> jax.Array:
        return jnp.asarray(self.cities.labels)[state.position.T]

    @with_default_promotion
    def descend(self, state: State) -> State:
        kernel = self.for_annealing()
        shape = state.position.shape
        source = noise.independent(noise.raw, jax.random.key(0), state.stream)
        limits = jnp.full(shape, -1e-5 * self._spacing())  # a smaller gain may be rounding

        def twice(_: jax.Array, state: State) -> tuple[State, jax.Array]:
            def sweep(state: State, draws: jax.Array) -> tuple[State, jax.Array]:
                return kernel._sweep(state, (draws,), limits)

            draws = source(jnp.arange(shape[0], dtype=jnp.uint32))
            return lax.scan(sweep, state, jnp.stack([draws, ~draws]))  # both edges of every city

        lower = until_still(twice, state, _DESCENT_SWEEPS // 2)
        return lower if self.tracks_energy else keep_better(self.refresh(state), self.refresh(lower))

    @not_compiled
    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        spacing = self._spacing()
        return _HOT * spacing, _COLD * spacing

    def _shuffle(self, key: jax.Array, stream: jax.Array) -> jax.Array:
        return shuffled(key, stream, self.cities.count, self.cities.toured).T

    def _spacing(self) -> jax.Array:
        spacing = self.cities.spacing
        return typical_and_low(namespace(spacing).asarray(spacing))[0]

    def _sweep(self, state: State, draws: tuple[jax.Array, ...], limits: jax.Array) -> tuple[State, jax.Array]:
        if self.cities.count < 3:
            return state, jnp.zeros_like(state.stream, jnp.int32)
        choose = among_neighbours if self.annealing else anywhere
        if hardware().cpu:
            sweep_all = looped(functools.partial(_sweep_each, choose))
        else:
            sweep_all = jax.vmap(lambda cities, columns: sweep_batched_tour(choose, cities, *columns), (None, -1))
        columns = state.position, draws, limits.astype(state.energy.dtype)
        guided = self.annealing and self.cities.guide is not None
        cities = dataclasses.replace(self.cities, table=self.cities.guide) if guided else self.cities
        order, change, made = sweep_all(*lax.stop_gradient((cities, columns)))
        return state.replace(position=order.T, energy=state.energy + change), made

    def __repr__(self) -> str:
        return f"tour_moves({self.cities.count} cities)"


@pytree
class _Crowded(TourKernel):
    """Cities of which many share a place. Annealing tours the `places`, since moves within one would gain nothing."""

    places: Cities | None = None
    place_of: Array | None = None

    def for_annealing(self) -> TourKernel:
        assert self.places is not None and self.place_of is not None
        return _ByPlace(self.places, True, self.place_of, binding=self.binding)


@pytree
class _ByPlace(TourKernel):
    """Its `cities` are places. A state lists all the cities of one place before those of the next."""

    place_of: Array = dataclasses.field(default_factory=lambda: np.zeros(0, int))

    @property
    def size(self) -> int:
        return len(self.place_of)

    def padded(self) -> "TourKernel":
        return self

    @with_default_promotion
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        def by_first_visit(tour: jax.Array) -> jax.Array:
            return jnp.argsort(jax.ops.segment_min(jnp.arange(self.size), self.place_of[tour], self.cities.count))

        return super().init(key, replicas, None if start is None else jax.vmap(by_first_visit)(jnp.atleast_2d(start)))

    @with_default_promotion
    def positions(self, state: State) -> jax.Array:
        return jnp.argsort(jnp.argsort(super().positions(state))[:, self.place_of], stable=True).astype(jnp.int32)


def _sweep_each(choose: Chooser, cities: Cities, columns: PyTree) -> PyTree:
    """On a CPU the replicas take turns: side by side, every visit would cost as much as the longest reversal."""
    return lax.map(lambda own: sweep_tour(choose, cities, *own), jax.tree.map(jnp.transpose, columns))


@with_default_promotion
def tour_moves(model: TSP, *, neighbours: int | None = None) -> TourKernel:
    """The kernel that drivers pick for a `tsp`. A sweep tries one move for each city.

    `anneal` searches for 2-opt and segment moves that join near cities, which is fast but breaks detailed balance.
    Drivers that return samples propose the same kinds of move uniformly, which is exact. On an asymmetric matrix,
    segments keep their direction.

    Args:
        neighbours: how many near cities each may be joined to: 8 for coordinates and 16 for a matrix by default.

    >>> import jaxanneal as ja
    >>> ja.anneal(0, ja.tour_moves(ja.tsp([[0, 0], [1, 1], [0, 1], [1, 0]]), neighbours=3), sweeps=10)
    AnnealResult(best_energy=4, states=[32, 4])
    """
    check_tsp(model)
    if neighbours is None:
        neighbours = 8 if model.distances is None else 16
    neighbours = as_count("neighbours", neighbours)
    if (crowded := _find_places(model)) is None:
        return bound_to(TourKernel(lay_out_cities(model, neighbours)), model)
    places = lay_out_cities(dataclasses.replace(model, coordinates=crowded[0]), neighbours)
    return bound_to(_Crowded(unsearched(model, places.spacing), False, places, jnp.asarray(crowded[1])), model)


def _find_places(model: TSP) -> tuple[np.ndarray, np.ndarray] | None:
    """The distinct places and each city's, if any is crowded. GEO puts even cities at one place a kilometre apart."""
    if model.coordinates is None or is_traced(model) or model.fixed or model.metric == "GEO":
        return None
    # Sorting one number for each city is far quicker than sorting rows, and most problems need no more.
    fingerprints = np.asarray(model.coordinates) @ np.pi ** np.arange(model.coordinates.shape[1])
    if np.unique(fingerprints, return_counts=True)[1].max() < _CROWD:
        return None
    places, place_of = np.unique(model.coordinates, return_inverse=True, axis=0)
    return places, place_of.ravel()


default_kernel.register(TSP, lambda model, rule=None: tour_moves(model))
