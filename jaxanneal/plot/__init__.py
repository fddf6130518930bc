"""Pictures, by matplotlib. Each function draws on `ax`, or on a new figure, and returns the axes.

They need the extra `plot`.
"""

from jaxanneal._runtime.messages import needs

with needs("plot"):
    from jaxanneal.plot.curves import energies, learning_curve, observable, trace
    from jaxanneal.plot.networks import assignment, graph
    from jaxanneal.plot.states import animate, filters, images, lattice, tour, weights

__all__ = [
    "animate",
    "assignment",
    "energies",
    "filters",
    "graph",
    "images",
    "lattice",
    "learning_curve",
    "observable",
    "tour",
    "trace",
    "weights",
]
