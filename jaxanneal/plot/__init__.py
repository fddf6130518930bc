"""Pictures, by matplotlib. Each function draws on `ax`, or on a new figure, and returns the axes.

They need the extra `plot`.
"""

from jaxanneal._runtime.extras import needs

with needs("plot"):
    from jaxanneal.plot.curves import energies, learning_curve, observable, trace
    from jaxanneal.plot.states import animate, filters, images, lattice, tour, weights

__all__ = [
    "animate",
    "energies",
    "filters",
    "images",
    "lattice",
    "learning_curve",
    "observable",
    "tour",
    "trace",
    "weights",
]
