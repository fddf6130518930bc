"""The travelling salesman: states are permutations of the cities, and the energy is the length of the closed tour."""

import numpy as np

from jaxanneal._arrays import Array, ArrayLike, as_array, as_finite, check_choice, is_traced, namespace, pytree, static
from jaxanneal.models.base import Model, in_float64

METRICS = ("euclidean", "great-circle", "EUC_2D", "EUC_3D", "CEIL_2D", "ATT", "GEO")
_EARTH, _PI = 6378.388, 3.141592  # as TSPLIB defines them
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
    """

    coordinates: Array | None
    distances: Array | None
    metric: str = static()
    symmetric: bool = static()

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
        return super().feasible(as_tours("states", states, self.size))

    def points(self) -> Array:
        """The cities in a space where `measure` turns a squared distance into the metric."""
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
        squares = sum((axis[origins] - axis[ends]) ** 2 for axis in xp.asarray(self.points()).T)
        return measure(self.metric, squares) * (origins != ends)

    def matrix(self) -> Array:
        """All the distances, [n, n]."""
        cities = np.arange(self.num_cities)
        return self.between(cities[:, None], cities) if self.distances is None else self.distances

    def __repr__(self) -> str:
        kind = self.metric if self.distances is None else "symmetric" if self.symmetric else "asymmetric"
        return f"TSP({self.num_cities} cities, {kind})"


def measure(metric: str, squares: Array | int) -> Array:
    xp = namespace(squares)
    if metric == "ATT":
        return xp.ceil(xp.sqrt(squares / 10))
    straight = xp.sqrt(squares)
    if metric in _SPHERICAL:  # from the chord, which unlike the cosine is accurate for near cities
        angle = 2 * xp.arcsin(xp.minimum(straight / 2, 1))
        return xp.floor(_EARTH * angle + 1) if metric == "GEO" else _MEAN_RADIUS * angle
    if metric == "CEIL_2D":
        return xp.ceil(straight)
    return straight if metric == "euclidean" else xp.floor(straight + 0.5)


def tsp(coordinates: ArrayLike | None = None, *, distances: ArrayLike | None = None, metric: str = "euclidean") -> TSP:
    """The travelling salesman's problem. A state lists the cities, numbered from 0, in the order of the tour.

    Args:
        coordinates: [n, dimensions].
        distances: in their place, a square matrix. It may be asymmetric, and its diagonal is ignored.
            A traced matrix counts as asymmetric.
        metric: "euclidean"; "great-circle", in km between latitudes and longitudes in degrees;
            or TSPLIB's whole-numbered "EUC_2D", "EUC_3D", "CEIL_2D", "ATT" or "GEO".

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
        return TSP(points, None, metric, True)
    matrix = as_array("distances", distances)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"distances must be a square matrix of one city or more, not of shape {list(matrix.shape)}")
    matrix = as_finite("distances", namespace(matrix).where(np.eye(len(matrix), dtype=bool), 0, matrix))
    return TSP(None, matrix, metric, not is_traced(matrix) and np.allclose(matrix, matrix.T, 1e-7, 0))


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


def tour_length(model: TSP, tours: ArrayLike) -> Array:
    """The lengths of tours [..., n]; in float64 unless traced."""
    tours = as_tours("states", tours, model.num_cities)
    return model.between(tours, namespace(tours).roll(tours, -1, -1)).sum(-1)
