"""Where pictures go."""

from matplotlib.axes import Axes


def canvas(ax: Axes | None) -> Axes:
    """`ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot  # it picks a backend, which callers with their own figure do not need

    return pyplot.subplots(figsize=(6, 4), layout="constrained")[1]
