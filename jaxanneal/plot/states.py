"""States and weights as pictures."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, ListedColormap
from matplotlib.ticker import MaxNLocator

from jaxanneal._runtime.arrays import ArrayLike, as_array, as_count
from jaxanneal.core.finite import check_sites
from jaxanneal.families.labels.potts import as_labels, as_levels
from jaxanneal.families.permutations.tsp import TSP, as_tours, as_tsp, tour_length
from jaxanneal.learning.machines.restricted import RBM
from jaxanneal.plot.canvas import canvas

Shape = Sequence[int] | None
_GREYS = "gray_r"
_SIGNED = "RdBu_r"
_MOST_NAMES = 60
_MOST_UNITS = 5000


def lattice(state: ArrayLike, shape: Shape = None, *, levels: int | None = None, ax: Axes | None = None) -> Axes:
    """One state [n] or [rows, columns], or its means, with on in black. `shape` is square by default.

    For labels, give their number as `levels`, and each gets a colour.

    >>> import jaxanneal as ja
    >>> ja.plot.lattice([1, -1, -1, 1, 1, 1], (2, 3)).images[0].get_array().shape
    (2, 3)
    """
    state = as_array("state", state)
    return images(
        state.reshape(1, -1), state.shape if state.ndim == 2 and shape is None else shape, levels=levels, ax=ax
    )


def images(
    states: ArrayLike,
    shape: Shape = None,
    *,
    columns: int | None = None,
    levels: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """States [count, n] side by side, each as in `lattice`.

    >>> import jaxanneal as ja, numpy as np
    >>> ja.plot.images(np.eye(4), columns=4).images[0].get_array().shape
    (2, 11)
    """
    pictures = _pictures("states", states, shape)
    return _show(canvas(ax), _tiled(pictures, columns), **_palette(pictures, levels))


def animate(
    states: ArrayLike,
    shape: Shape = None,
    *,
    titles: Sequence[object] | None = None,
    interval: float = 100,
    levels: int | None = None,
    ax: Axes | None = None,
) -> FuncAnimation:
    """States [frames, n] as a film, with `interval` ms and one of `titles` for each frame.

    It returns the animation, for `.save("film.gif")` or, in a notebook, `.to_jshtml()`.

    >>> import jaxanneal as ja, numpy as np
    >>> "<script" in ja.plot.animate(np.eye(4)).to_jshtml()
    True
    """
    frames = _pictures("states", states, shape)
    if titles is not None and len(titles) != len(frames):
        raise ValueError(f"there are {len(frames)} frames but {len(titles)} titles")
    axes = _show(canvas(ax), frames[0], **_palette(frames, levels))
    image = axes.images[-1]

    def draw(index: int) -> list[Any]:
        image.set_data(frames[index])
        return [image] if titles is None else [image, axes.set_title(str(titles[index]))]

    return FuncAnimation(axes.figure.figure, draw, len(frames), interval=interval)


def tour(
    cities: TSP | ArrayLike, order: ArrayLike, *, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """The closed tour `order` through `cities`: a model from `tsp`, or coordinates. Up to 60 `names` are shown.

    >>> import jaxanneal as ja
    >>> ja.plot.tour([[0, 0], [3, 0], [3, 4]], [0, 1, 2]).get_title()
    'length 12'
    """
    model = as_tsp(cities)
    if model.coordinates is None:
        raise ValueError("these cities have only distances, so there is no map; pass their coordinates")
    order = as_tours("order", order, model.num_cities)
    if order.ndim != 1:
        raise ValueError("order must be one tour, such as result.best_state")
    points = np.pad(np.asarray(model.coordinates), ((0, 0), (0, 1)))[:, :2]
    ax = canvas(ax)
    aspect = 1.0
    if model.metric in ("great-circle", "GEO"):
        aspect = 1 / max(np.cos(np.radians(points[:, 0].mean())), 0.2)
        points = points[:, ::-1]
        ax.set(xlabel="longitude", ylabel="latitude")
    size = min(1, 15 / len(order) ** 0.5)
    ax.plot(*points[np.append(order, order[0])].T, "o-", linewidth=max(1.2 * size, 0.2), markersize=3 * size)
    if names is not None and len(names) <= _MOST_NAMES:
        for name, point in zip(names, points, strict=True):
            ax.annotate(name, point, (3, 3), textcoords="offset points", fontsize=7, parse_math=False)
    ax.set_aspect(aspect, adjustable="datalim")
    ax.set_title(f"length {float(tour_length(model, order)):.8g}")
    return ax


def weights(machine: Any, *, ax: Axes | None = None) -> Axes:
    """The couplings of a model or a machine as a matrix, with positive in red. An RBM's are [visible, hidden].

    >>> import jaxanneal as ja
    >>> ja.plot.weights(ja.rbm(0, 6, 2)).images[0].get_array().shape
    (6, 2)
    """
    if isinstance(machine, RBM):
        matrix = machine.couplings
        names = ("hidden unit", "visible unit")
    else:
        check_sites(model := getattr(machine, "model", machine))
        if model.num_sites > _MOST_UNITS:
            raise ValueError(f"a matrix of {model.num_sites:,} units is over the limit of {_MOST_UNITS:,}")
        matrix = model.matrix()
        names = ("unit", "unit")
    ax = canvas(ax)
    image = ax.imshow(matrix, _SIGNED, CenteredNorm(), aspect="auto" if isinstance(machine, RBM) else "equal")
    ax.figure.colorbar(image, ax=ax, label="coupling")
    ax.set(xlabel=names[0], ylabel=names[1])
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    return ax


def filters(
    machine: Any, shape: Shape = None, *, count: int = 64, columns: int | None = None, ax: Axes | None = None
) -> Axes:
    """The couplings of the first `count` hidden units to the visible ones, each as an image on its own scale.

    Visible units beyond `shape`, such as labels, are left out.

    >>> import jaxanneal as ja
    >>> ja.plot.filters(ja.rbm(0, 9, 4)).images[0].get_array().shape
    (7, 7)
    """
    if not getattr(machine, "hidden", 0):
        raise ValueError("filters needs a machine with hidden units")
    visible = machine.inputs + machine.outputs
    rows = machine.couplings.T if isinstance(machine, RBM) else machine.model.matrix()[visible:, :visible]
    rows = np.asarray(rows)[: as_count("count", count), : None if shape is None else math.prod(shape)]
    pictures = _pictures("the filters", rows / np.abs(rows).max(1, keepdims=True, initial=1e-30), shape)
    colours = matplotlib.colormaps[_SIGNED].with_extremes(bad="dimgray")
    return _show(canvas(ax), _tiled(pictures, columns), cmap=colours, vmin=-1, vmax=1)


def _pictures(name: str, values: ArrayLike, shape: Shape) -> np.ndarray:
    """[count, n] or [count, rows, columns] as the latter."""
    array = np.asarray(as_array(name, values), float)
    if array.ndim not in (2, 3) or not array.size:
        raise ValueError(f"{name} must be [count, n] or [count, rows, columns], not {list(array.shape)}")
    size = array[0].size
    if shape is None:
        shape = array.shape[1:] if array.ndim == 3 else (math.isqrt(size),) * 2
    if len(shape) != 2 or math.prod(shape) != size:
        raise ValueError(f"{size} values do not fill a picture of {tuple(shape)}; pass shape=(rows, columns)")
    return array.reshape(-1, *shape)


def _palette(pictures: np.ndarray, levels: int | None) -> dict[str, Any]:
    if levels is None:
        greys = matplotlib.colormaps[_GREYS].with_extremes(bad="lightsteelblue")
        return {"cmap": greys, "vmin": -1 if (pictures < 0).any() else 0, "vmax": np.nanmax(pictures, initial=1)}
    as_labels("the picture", pictures.ravel(), pictures.size, levels := as_levels("levels", levels))
    name = "tab10" if levels <= 10 else "tab20" if levels <= 20 else "turbo"
    colours = matplotlib.colormaps[name](np.arange(levels) if levels <= 20 else np.linspace(0, 1, levels))
    return {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": levels - 0.5}


def _tiled(pictures: np.ndarray, columns: int | None) -> np.ndarray:
    """One picture of them all, with NaN between."""
    count, height, width = pictures.shape
    columns = min(math.ceil(count**0.5) if columns is None else as_count("columns", columns), count)
    padded = np.pad(pictures, ((0, -count % columns), (0, 1), (0, 1)), constant_values=np.nan)
    return (
        padded.reshape(-1, columns, height + 1, width + 1).swapaxes(1, 2).reshape(-1, columns * (width + 1))[:-1, :-1]
    )


def _show(ax: Axes, picture: np.ndarray, **style: Any) -> Axes:
    ax.imshow(picture, interpolation="nearest", **style)
    ax.set(xticks=[], yticks=[])
    return ax
