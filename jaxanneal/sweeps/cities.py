"""Cities laid out for the tour loop: distances in O(1), and each city's near neighbours."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._arrays import Array, is_traced, namespace, pytree, static
from jaxanneal.models.tsp import TSP, measure
from jaxanneal.sweeps.base import Reader

_TABLED = 1000  # cities up to which distances are tabled, so that they are rounded in float64
_SEARCHED, _BLOCK = 100, 4096  # near cities among which to find some on every side; cities searched at once
_SPACED = 5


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
    """

    table: Array | None
    axes: tuple[Array, ...]
    near: Array
    reach: Array
    spacing: Array
    labels: Array
    metric: str = static()
    symmetric: bool = static()

    @property
    def count(self) -> int:
        return len(self.labels)

    def distance(self, read: Reader, origin: jax.Array, end: jax.Array) -> jax.Array:
        if self.table is not None:
            return read(self.table, origin * self.count + end)
        return jnp.asarray(measure(self.metric, sum((read(x, origin) - read(x, end)) ** 2 for x in self.axes)))

    def edges(self, order: jax.Array) -> jax.Array:
        """The length of each edge of tours [n, ...]."""
        return self.distance(lambda array, index: jnp.asarray(array)[index], order, jnp.roll(order, -1, 0))  # type: ignore[arg-type]


def lay_out_cities(model: TSP, neighbours: int) -> Cities:
    size, xp = model.num_cities, namespace(model)
    wanted, searched = min(neighbours, size - 1), min(max(neighbours, _SEARCHED), size - 1)
    axes: tuple[Array, ...] = ()
    table: Array | None
    if model.distances is not None or is_traced(model):
        labels, table = np.arange(size), model.matrix()
        nearest = xp.argsort(xp.where(np.eye(size, dtype=bool), np.inf, table.T), stable=True)[:, :searched]
        near, nearest = nearest[:, :wanted], nearest[:, :_SPACED]
    else:
        labels, near, nearest = _search(model, wanted, searched)
        table = model.between(labels[:, None], labels) if size <= _TABLED else None
        if table is None:  # centred, so that float32 keeps the differences
            axes = tuple((model.points() - np.round(model.points().mean(0)))[labels].T)
    reach, gaps = (model.between(xp.asarray(labels)[cities], labels[:, None]) for cities in (near, nearest))
    spacing = (gaps[:, -1:] - gaps[:, :1]).ravel()
    flat = None if table is None else table.ravel()
    tables = flat, axes, near.ravel().astype(np.uint32), reach.ravel(), spacing, labels.astype(np.int32)
    return jax.tree.map(jnp.asarray, Cities(*tables, model.metric if axes else "", model.symmetric))


def _search(model: TSP, wanted: int, searched: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cities in the order of a k-d tree and, by those numbers, each one's neighbours and its very nearest.

    A quarter of the neighbours come from each quadrant if they can, or a cluster would have no way out.
    """
    from scipy.spatial import KDTree  # slow to import

    labels = KDTree(model.points(), leafsize=1).indices
    points, plane = model.points()[labels], np.asarray(model.coordinates)[labels, :2]
    tree, near, nearest = KDTree(points), [], []
    for own in np.array_split(np.arange(len(points)), -(-len(points) // _BLOCK)):
        found = tree.query(points[own], np.arange(1, searched + 2))[1]
        found = np.take_along_axis(found, np.argsort(found == own[:, None], stable=True)[:, :searched], 1)
        offsets = plane[found] - plane[own, None]
        quadrants = np.floor(np.arctan2(offsets[..., 1:].sum(-1), offsets[..., 0]) / (np.pi / 2)) % 4
        inside = (quadrants == np.arange(4)[:, None, None]) & offsets.any(-1)
        chosen = (inside & (inside.cumsum(-1) <= wanted // 4)).any(0)
        near.append(np.take_along_axis(found, np.sort(np.argsort(~chosen, stable=True)[:, :wanted]), 1))
        nearest.append(found[:, :_SPACED])
    return labels, np.concatenate(near), np.concatenate(nearest)
