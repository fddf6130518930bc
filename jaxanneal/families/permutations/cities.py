"""Cities laid out for the tour loop: distances in O(1), and each city's near neighbours."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, is_traced, namespace
from jaxanneal._runtime.compiling import remembered_on_host
from jaxanneal._runtime.host import extended, to_host
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core.padding import roomy
from jaxanneal.core.site_loop import Reader
from jaxanneal.families.permutations.tsp import NORMS, TSP, has_edges, measure

_TABLED = 1000  # cities up to which all distances are tabled, so that they are rounded in float64
_LEAST_PADDED = 256  # cities
_FIRST_SEARCHED = 24  # near cities among which to look for neighbours in every quadrant
_SEARCHED = 100  # the same in a second search, for cities that still lack a quadrant
_BLOCK = 4096  # cities searched at once, which bounds the memory
_SPACED = 5  # the gap between a city's nearest neighbour and this one sets the temperatures
_HUGE = 10  # a distance that is this many times all others marks a missing road
_DETOUR = 4.0  # what a move pays for a missing road, as a multiple of the longest real one


@pytree
class Cities:
    """Cities renumbered so that near ones are near in memory. Tables are flat, for scalar lookups.

    Attributes:
        table: the distances, [n * n], or None.
        axes: otherwise the coordinates of `TSP.points`, each [n].
        near: for each city, k that reach it cheaply, nearest first, [n * k].
        reach: their distances to it, [n * k].
        spacing: how much farther each city's fifth neighbour is than its first, which is what a move costs there.
        labels: the model's number of each city.
        guide: where roads are missing or edges fixed, the table that annealing's moves go by, [n * n]. Else None.
        fixed: the edges that a tour must have, [k, 2], or None.
        used: how many cities are toured, if the others only fill a shape. Those stay at the end of every state.
    """

    table: Array | None
    axes: tuple[Array, ...]
    near: Array
    reach: Array
    spacing: Array
    labels: Array
    metric: str = static()
    symmetric: bool = static()
    guide: Array | None = None
    fixed: Array | None = None
    used: Array | None = None

    @property
    def count(self) -> int:
        return len(self.labels)

    @property
    def toured(self) -> Any:
        """The number of cities in a tour, as an unsigned scalar."""
        return np.uint32(self.count) if self.used is None else self.used

    @remembered_on_host
    def padded(self) -> "Cities":
        """These concrete, tabled cities with idle ones added, so that problems of similar size share a shape."""
        count = self.count
        size = roomy(count, _LEAST_PADDED)
        slots = len(self.near) // count * size
        table, guide = (
            None if flat is None else np.pad(flat.reshape(count, count), (0, size - count)).ravel()
            for flat in (self.table, self.guide)
        )
        return dataclasses.replace(
            self,
            table=table,
            guide=guide,
            near=extended(self.near, slots, 0),
            reach=extended(self.reach, slots, 0),
            spacing=extended(self.spacing, size, 0),
            labels=np.append(self.labels, np.arange(count, size, dtype=self.labels.dtype)),
            used=np.array(count, np.uint32),
        )

    def distance(self, read: Reader, origin: jax.Array, end: jax.Array) -> jax.Array:
        if self.table is not None:
            return read(self.table, origin * self.count + end)
        return jnp.asarray(measure(self.metric, [read(x, origin) - read(x, end) for x in self.axes]))

    def edges(self, order: jax.Array) -> jax.Array:
        """The length of each edge of tours [n, R]. Idle cities have no edges."""
        ends = jnp.roll(order, -1, 0)
        if self.used is not None:
            places = jnp.arange(self.count, dtype=np.uint32)[:, None]
            ends = jnp.where(places == self.used - 1, order[:1], ends)  # all distances from an idle city are 0
        return self.distance(lambda array, index: jnp.asarray(array)[index], order, ends)  # type: ignore[arg-type]

    def length(self, order: jax.Array) -> jax.Array:
        """The lengths of tours [n, R], which are inf without the fixed edges."""
        lengths = self.edges(order).sum(0)
        if self.fixed is None:
            return lengths
        return jnp.where(has_edges(order.T, self.fixed, self.symmetric), lengths, jnp.inf)


def lay_out_cities(model: TSP, neighbours: int) -> Cities:
    size = model.num_cities
    traced = is_traced(model)
    if traced and model.fixed:
        raise TypeError("cities with fixed edges cannot be traced; build the model outside jit and vmap")
    if model.distances is not None or traced or model.fixed:
        table = model.matrix()
        guided = None if traced else _guided(model, np.asarray(table), neighbours)
        return guided or _tabled(table, neighbours, model.symmetric)
    labels, near, nearest = _search(model, min(neighbours, size - 1), min(max(neighbours, _SEARCHED), size - 1))
    reach, gaps = (model.between(labels[cities], labels[:, None]) for cities in (near, nearest))
    return _on_device(_located(model, labels, near, reach, (gaps[:, -1:] - gaps[:, :1]).ravel()))


def _on_device(cities: Cities) -> Cities:
    """Converting the types in NumPy first compiles nothing."""
    return jax.tree.map(jnp.asarray, cities) if is_traced(cities) else jax.device_put(to_host(cities))


def _located(model: TSP, labels: np.ndarray, near: np.ndarray, reach: Array, spacing: Array) -> Cities:
    tables = near.ravel().astype(np.uint32), reach.ravel(), spacing, labels.astype(np.int32)
    if model.size <= _TABLED:
        return Cities(model.between(labels[:, None], labels).ravel(), (), *tables, "", True)
    centred = model.points() - np.round(model.points().mean(0))  # so that float32 keeps the differences
    return Cities(None, tuple(centred[labels].T), *tables, model.metric, True)


def _tabled(table: Array, neighbours: int, symmetric: bool) -> Cities:
    xp = namespace(table)
    labels = np.arange(len(table), dtype=np.int32)
    nearest = xp.argsort(xp.where(labels[:, None] == labels, np.inf, table.T), stable=True)[:, :-1]
    near = nearest[:, :neighbours]
    reach, gaps = (table[cities, labels[:, None]] for cities in (near, nearest[:, :_SPACED]))
    tables = near.ravel().astype(np.uint32), reach.ravel(), (gaps[:, -1:] - gaps[:, :1]).ravel(), labels
    return _on_device(Cities(table.ravel(), (), *tables, "", symmetric))


def _guided(model: TSP, table: np.ndarray, neighbours: int) -> Cities | None:
    """Cities with missing roads or fixed edges, or None if there are neither.

    Moves see a missing road as a few times the longest real one, whatever number marks it. So float32 keeps the real
    lengths, and a tour can pass through missing roads on its way to a better one. A fixed edge is as much shorter.
    """
    missing = np.isinf(table)
    largest = table.max(where=~missing, initial=0)
    if largest > _HUGE * np.abs(table).max(where=table < largest, initial=0) > 0:
        missing = table >= largest
    if not missing.any() and not model.fixed:
        return None
    longest = np.abs(table).max(where=~missing, initial=0) or 1.0
    guide = np.where(missing, _DETOUR * longest, table)
    nearest = np.sort(np.where(missing | np.eye(len(table), dtype=bool), np.nan, table), 0)[:_SPACED]
    spacing = np.nan_to_num(np.fmax.reduce(nearest) - nearest[0])
    for i, j in model.fixed or ():
        guide[i, j] = table[i, j] - _DETOUR * longest
        guide[j, i] = guide[i, j] if model.symmetric else guide[j, i]
    cities = _tabled(guide, neighbours, model.symmetric)
    fixed = jnp.array(model.fixed) if model.fixed else None
    return dataclasses.replace(
        cities, table=jnp.asarray(table.ravel()), spacing=jnp.asarray(spacing), guide=cities.table, fixed=fixed
    )


def unsearched(model: TSP, spacing: Array) -> Cities:
    """Cities with coordinates and no neighbours, which is enough for sampling."""
    labels = np.arange(model.size, dtype=np.int32)
    none = np.zeros(0, np.uint32)
    return _on_device(_located(model, labels, none, none, spacing))


def _nearest_cities(model: TSP) -> tuple[np.ndarray, Callable[[np.ndarray, int], np.ndarray]]:
    """An order of the cities, and `nearest(cities, count)`, which gives so many for each, numbered in that order."""
    points = np.asarray(model.points())
    norm = NORMS.get(model.metric, 2)
    if model.size <= _LEAST_PADDED:  # sorting all pairs takes far less time than importing SciPy
        ranked = np.argsort(np.linalg.norm(points[:, None] - points, norm, axis=-1), stable=True)
        return np.arange(model.size), lambda cities, count: ranked[cities, :count]
    from scipy.spatial import KDTree

    labels = KDTree(points, leafsize=1).indices
    tree = KDTree(points[labels])
    return labels, lambda cities, count: tree.query(tree.data[cities], np.arange(1, count + 1), p=norm)[1]


def _search(model: TSP, wanted: int, searched: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Number the cities so that near ones are close, and find each one's neighbours.

    Returns the model's number of each city, its `wanted` neighbours, and its few nearest cities. If possible, a quarter
    of the neighbours come from each quadrant. Otherwise no move could lead out of a cluster of cities.
    """
    labels, nearest = _nearest_cities(model)
    plane = np.pad(np.asarray(model.coordinates)[labels], ((0, 0), (0, 1))).T[:2]

    def choose(own: np.ndarray, count: int = min(max(wanted, _FIRST_SEARCHED), searched)) -> np.ndarray:
        found = nearest(own, count + 1)
        found = np.take_along_axis(found, np.argsort(found == own[:, None], stable=True)[:, :count], 1)
        x, y = (axis[found] - axis[own, None] for axis in plane)
        inside = np.stack([(x > 0) & (y >= 0), (x <= 0) & (y > 0), (x < 0) & (y <= 0), (x >= 0) & (y < 0)])
        chosen = (inside & (inside.cumsum(-1, np.int16) <= wanted // 4)).any(0)
        near = np.take_along_axis(found, np.sort(np.argsort(~chosen, stable=True)[:, :wanted]), 1)
        both = np.c_[near, found[:, :_SPACED]]
        lacking = chosen.sum(1) < wanted // 4 * 4
        if count < searched and lacking.any():
            both[lacking] = choose(own[lacking], searched)
        return both

    both = np.concatenate([*map(choose, np.array_split(np.arange(model.size), -(-model.size // _BLOCK)))])
    return labels, both[:, :wanted], both[:, wanted:]
