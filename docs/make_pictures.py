"""Draws the pictures of the README and the manual: `python docs/make_pictures.py`."""

from pathlib import Path

import numpy as np

import jaxanneal as ja


def three_jobs(left, middle, right):
    cities = ja.tsp(np.random.default_rng(0).random((200, 2)))
    ja.plot.tour(cities, ja.solve(0, cities).best_state, ax=left).set(title="Solve: a tour", xticks=[], yticks=[])
    magnet = ja.ising(1.0, graph=ja.graphs.lattice((96, 96)))
    spins = ja.sample(0, ja.swendsen_wang(magnet), 2.3, samples=1, burn_in=100, replicas=2).values[0, 0]
    ja.plot.lattice(spins, ax=middle).set_title("Sample: a critical magnet")
    small = ja.ising(0.3, graph=ja.graphs.lattice((6, 6)))
    found = ja.inverse_ising(ja.exact.sample(0, small, samples=3000))
    ja.plot.weights(found.model, ax=right).set_title("Learn: couplings from samples")


def graph_problems(left, middle, right):
    from scipy.spatial import Delaunay

    points = np.random.default_rng(0).random((300, 2))
    mesh = ja.Graph(np.unique(np.sort(Delaunay(points).simplices[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0))
    for ax, model, title in (
        (left, ja.independent_set(mesh), "independent set"),
        (middle, ja.partition(mesh, 4), "parts"),
    ):
        ja.plot.graph(model, ja.solve(0, model).best_state, positions=points, ax=ax).set_title(title)
    places = np.indices((4, 4)).reshape(2, -1).T
    flows = ja.ising(1.0, graph=ja.graphs.lattice(16)).matrix()
    layout = ja.quadratic_assignment(flows, np.linalg.norm(places[:, None] - places, axis=2))
    ja.plot.assignment(layout, ja.solve(0, layout).best_state, ax=right).set_title("a ring of items on a grid")


if __name__ == "__main__":
    from matplotlib.figure import Figure

    ja.configure_cpu()
    for draw in three_jobs, graph_problems:
        figure = Figure((11, 3.9), layout="constrained")
        draw(*figure.subplots(1, 3))
        figure.savefig(Path(__file__).with_name(draw.__name__.replace("_", "-") + ".png"), dpi=90)
