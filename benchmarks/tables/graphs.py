"""Assignments, bisections, colourings, tours and independent sets, each beside the usual tool."""

import functools

import numpy as np
from support import graph_peers

from tables.timing import LIMIT, first_and_warm, our_library, our_search, race, read, restarts


def scipy_assignment(flows, distances, target):
    """FAQ from random starts for nine tenths of the time. 2-opt then polishes the best."""
    import scipy.optimize  # noqa: F401  (before the workers fork)

    search = restarts(
        lambda seed, _: graph_peers.scipy_faq(flows, distances, seed), target, 0.9 * LIMIT, lambda r: r[0]
    )

    def answer(seed):
        cost, places = search(seed)
        return cost if cost <= target else graph_peers.scipy_two_opt(flows, distances, places)

    return answer


def metis(edges, size, target):
    cut = graph_peers.metis_bisection(edges, size)
    return restarts(lambda seed, _: cut(seed), target)


def gcol(edges, target):
    return lambda _: min(graph_peers.gcol_colours(edges, LIMIT, target).values())


def our_colours(name, target):
    ja = our_library()
    model = read(name)
    return lambda seed: ja.solve(seed, model, target=target, time_limit=LIMIT).objective


def lkh(coordinates):
    """One run, which has no seed and no time limit. Lengths are rounded as TSPLIB's EUC_2D rounds them."""
    import elkai

    cities = elkai.Coordinates2D(dict(enumerate(map(tuple, coordinates.tolist()))))
    return lambda _: np.floor(np.hypot(*np.diff(coordinates[cities.solve_tsp(runs=1)], axis=0).T) + 0.5).sum()


def graph_problems():
    from common import best_known

    def ours(name, best, **options):
        return race(our_search, functools.partial(read, name, **options), best, best=best)

    yield ["Seconds", *first_and_warm("`solve`"), "Peer", "First", "Warm"]
    for name in "nug30", "ste36a", "tai50a", "sko100a":
        best = best_known(path := f"qaplib/{name}.dat")
        model = read(path)
        theirs = race(scipy_assignment, model.flows, model.distances, best, best=best, compiles=False)
        yield [f"Assignment, {name}", *ours(path, best), "SciPy", *theirs]
    for name in "3elt", "add20":
        best = best_known(path := f"partition/{name}.txt")
        model = read(path, kind="partition")
        theirs = race(metis, model.graph.edges, model.size, best, best=best, compiles=False)
        yield [f"Bisection, {name}", *ours(path, best, kind="partition"), "METIS", *theirs]
    for name in "DSJC125.5.col", "DSJC500.5.col.gz", "le450_15c.col":
        best = best_known(path := f"colouring/{name}")
        options = {"best": best, "counts": True}
        theirs = race(gcol, read(path).graph.edges.tolist(), best, compiles=False, **options)
        yield [f"Colouring, {name.split('.col')[0]}", *race(our_colours, path, best, **options), "gcol", *theirs]
    for name in "pcb442", "pr1002":
        best = best_known(path := f"tsplib/{name}.tsp")
        theirs = race(lkh, read(path).coordinates, best=best, compiles=False)
        yield [f"Tour, {name}", *ours(path, best), "LKH", *theirs]
    for name in "C500-9", "frb45-21-3":
        best = -best_known(path := f"independent/{name}.gph.gz")
        yield [f"Independent set, {name}", *ours(path, best, kind="independent-set"), "none", "", ""]


TABLES = (graph_problems,)
