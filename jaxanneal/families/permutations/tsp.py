"""The travelling salesman: states are permutations of the cities, and the energy is the length of the closed tour."""

import functools
from collections.abc import Sequence

import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, as_array, as_finite, check_choice, is_traced, namespace
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core.model import Model, in_float64

NORMS = {"MAN_2D": 1, "MAN_3D": 1, "MAX_2D": np.inf, "MAX_3D": np.inf}  # the other metrics are Euclidean
METRICS = ("euclidean", "great-circle", "EUC_2D", "EUC_3D", "CEIL_2D", "ATT", "GEO", *NORMS)
_EARTH = 6378.388  # its radius in km, as TSPLIB defines it
_PI = 3.141592  # as TSPLIB defines it
_MEAN_RADIUS = 6371.0088  # km
_SPHERICAL = ("great-circle", "GEO")
FARTHEST = 1e15  # squares must fit in float32


@pytree
class TSP(Model):
    """Cities as built by `tsp`.

    Attributes:
        coordinates: [n, dimensions], or None.
        distances: from the row's city to the column's, [n, n], or None.
        metric: how coordinates give distances.
        symmetric: whether a tour is as long as its reverse.
        fixed: the pairs of cities that a feasible tour must join, [k, 2], or None.

    >>> import jaxanneal as ja
    >>> cities = ja.tsp([[0, 0], [3, 0], [3, 4]])
    >>> cities.metric, cities.matrix()[0].tolist()
    ('euclidean', [0.0, 3.0, 5.0])
    """

    coordinates: Array | None
    distances: Array | None
    metric: str = static()
    symmetric: bool = static()
    fixed: tuple[tuple[int, int], ...] | None = static(default=None)

    @property
    def num_cities(self) -> int:
        return (self.coordinates if self.distances is None else self.distances).shape[-2]  # type: ignore[union-attr]

    @property
    def size(self) -> int:
        return self.num_cities

    def energy(self, states: ArrayLike) -> Array:
        return tour_length(self, states)

    def host_energy(self, state: ArrayLike) -> float:
        return float(tour_length(in_float64(self), state))

    def feasible(self, states: ArrayLike) -> Array:
        """Whether tours have every fixed edge, and no infinite one."""
        tours = as_tours("states", states, self.size)
        joined = has_edges(tours, np.array(self.fixed or (), int).reshape(-1, 2), self.symmetric)
        return joined & (self.distances is None or namespace(self, tours).isfinite(tour_length(self, tours)))

    def points(self) -> Array:
        """The cities in a space where `measure` turns differences into the metric."""
        assert self.coordinates is not None
        if self.metric not in _SPHERICAL:
            return self.coordinates
        xp = namespace(self)
        latitude, longitude = xp.radians(self.coordinates).T
        if self.metric == "GEO":  # the decimals are minutes
            degrees = xp.trunc(self.coordinates)
            latitude, longitude = (_PI * (degrees + 5 * (self.coordinates - degrees) / 3) / 180).T
        across = xp.cos(latitude)
        return xp.stack([across * xp.cos(longitude), across * xp.sin(longitude), xp.sin(latitude)], 1)

    def between(self, origins: Array, ends: Array) -> Array:
        """The distances between cities, elementwise."""
        xp = namespace(self, origins, ends)
        if self.distances is not None:
            return xp.asarray(self.distances)[origins, ends]
        gaps = [axis[origins] - axis[ends] for axis in xp.asarray(self.points()).T]
        return measure(self.metric, gaps) * (origins != ends)

    def matrix(self) -> Array:
        """All the distances, [n, n]."""
        cities = np.arange(self.num_cities)
        return self.between(cities[:, None], cities) if self.distances is None else self.distances

    def __repr__(self) -> str:
        kind = self.metric if self.distances is None else "symmetric" if self.symmetric else "asymmetric"
        return f"TSP({self.num_cities} cities, {kind})"


def measure(metric: str, gaps: Sequence[Array]) -> Array:
    """The distance between points that differ by `gaps` on each axis."""
    xp = namespace(gaps)
    if metric in NORMS:
        return xp.floor(functools.reduce(xp.add if NORMS[metric] == 1 else xp.maximum, map(xp.abs, gaps)) + 0.5)
    squares = sum(gap**2 for gap in gaps)
    if metric == "ATT":
        return xp.ceil(xp.sqrt(squares / 10))
    straight = xp.sqrt(squares)
    if metric in _SPHERICAL:  # from the chord, which unlike the cosine is accurate for near cities
        angle = 2 * xp.arcsin(xp.minimum(straight / 2, 1))
        return xp.floor(_EARTH * angle + 1) if metric == "GEO" else _MEAN_RADIUS * angle
    if metric == "CEIL_2D":
        return xp.ceil(straight)
    return straight if metric == "euclidean" else xp.floor(straight + 0.5)


@with_default_promotion
def tsp(
    coordinates: ArrayLike | None = None,
    *,
    distances: ArrayLike | None = None,
    metric: str = "euclidean",
    fixed: ArrayLike | None = None,
) -> TSP:
    """The travelling salesman's problem. A state lists the cities, numbered from 0, in the order of the tour.

    Args:
        coordinates: [n, dimensions].
        distances: in their place, a square matrix. It may be asymmetric, and its diagonal is ignored.
            A missing road is inf, a masked entry, or any one huge number.
            A traced matrix counts as asymmetric.
        metric: "euclidean"; "great-circle", in km between latitudes and longitudes in degrees;
            or TSPLIB's whole-numbered "EUC_2D", "EUC_3D", "CEIL_2D", "ATT", "GEO", "MAN_2D", "MAN_3D", "MAX_2D" or
            "MAX_3D".
        fixed: pairs of cities that the tour must join, in that direction if the distances are asymmetric.

    >>> import jaxanneal as ja
    >>> float(ja.energy(ja.tsp([[0, 0], [3, 0], [3, 4]]), [0, 1, 2]))
    12.0
    """
    if (coordinates is None) == (distances is None):
        raise ValueError("give exactly one of coordinates and distances=")
    check_choice("metric", metric, METRICS)
    if distances is None:
        assert coordinates is not None
        points = as_finite("coordinates", coordinates)
        if points.ndim != 2 or not points.size or (metric in _SPHERICAL and points.shape[1] != 2):
            raise ValueError(f"coordinates must have a row for each city, such as [n, 2], not {list(points.shape)}")
        if not is_traced(points) and np.abs(points).max() > FARTHEST:
            raise ValueError(f"coordinates exceed {FARTHEST:g}; scale them down")
        return TSP(points, None, metric, True, _as_fixed(fixed, len(points)))
    if hasattr(distances, "recordmask"):
        distances = np.ma.filled(np.ma.asarray(distances, float), np.inf)
    matrix = as_array("distances", distances)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"distances must be a square matrix of one city or more, not of shape {list(matrix.shape)}")
    xp = namespace(matrix)
    matrix = xp.where(np.eye(len(matrix), dtype=bool), 0, matrix.astype(float))
    as_finite("distances", xp.where(matrix == np.inf, 0, matrix))
    symmetric = not is_traced(matrix) and np.allclose(matrix, matrix.T, 1e-7, 0)
    return TSP(None, matrix, metric, symmetric, _as_fixed(fixed, len(matrix)))


def _as_fixed(fixed: ArrayLike | None, size: int) -> tuple[tuple[int, int], ...] | None:
    pairs = np.zeros(0) if fixed is None else np.asarray(as_array("fixed", fixed))
    if pairs.size and (
        pairs.shape[1:] != (2,) or not np.isin(pairs, np.arange(size)).all() or np.equal(*pairs.T).any()
    ):
        raise ValueError(f"each fixed edge must be a pair of different cities, among the {size}")
    return tuple(dict.fromkeys(map(tuple, pairs.astype(int).tolist()))) or None


def check_tsp(model: object) -> None:
    if not isinstance(model, TSP):
        raise TypeError(f"expected a model from tsp, not {type(model).__name__}")


def as_tsp(cities: TSP | ArrayLike) -> TSP:
    """A model from `tsp`, or that of coordinates."""
    return cities if isinstance(cities, TSP) else tsp(cities)


def as_tours(name: str, values: ArrayLike, num_cities: int) -> Array:
    """`values` as permutations [..., n]."""
    tours = as_array(name, values)
    if tours.shape[-1:] != (num_cities,):
        raise ValueError(f"{name} has shape {list(tours.shape)}, but must list each of the {num_cities} cities once")
    if not is_traced(tours) and (np.sort(tours) != np.arange(num_cities)).any():
        raise ValueError(f"{name} must list each city once, numbered from 0 to {num_cities - 1}")
    return tours.astype(np.int32)


def has_edges(tours: Array, edges: Array, either_way: bool) -> Array:
    """Whether each of tours [..., n] has all of `edges` [k, 2]."""
    places = namespace(tours, edges).argsort(tours)
    size = tours.shape[-1]
    steps = (places[..., edges[:, 1]] - places[..., edges[:, 0]]) % size
    return ((steps == 1) | ((steps == size - 1) & either_way)).all(-1)


def tour_length(model: TSP, tours: ArrayLike) -> Array:
    """The lengths of tours [..., n]; in float64 unless traced."""
    tours = as_tours("states", tours, model.num_cities)
    return model.between(tours, namespace(tours).roll(tours, -1, -1)).sum(-1)
