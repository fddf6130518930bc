"""Assignments beside SciPy, independent sets, and bisections beside METIS. Each gets 20 s, compilation included.

Arguments pick the instances whose names contain them. The peers restart on every core for as long.
"""

import multiprocessing
import sys
import time

import graph_peers
import jax
import numpy as np
from common import best_known, data, finish, start, verdict
from constraint_peers import CORES
from programmes import sparse_rows

import jaxanneal as ja

SECONDS = 20
ASSIGNMENTS = {"nug30": 0, "bur26a": 0, "ste36a": 0, "sko100a": 0.1, "tai60b": 0.1, "tai50a": 0.8}  # gaps, in per cent
SETS = {"C125-9": 34, "C500-9": 57, "R_1000_005_1": 117, "frb45-21-3": 44, "socfb-haverford76": 282}
BISECTIONS = "add20", "3elt"


def ours(model, target):
    """With nothing compiled beforehand."""
    jax.clear_caches()
    found = ja.solve(0, model, time_limit=SECONDS, target=target, cache=False)
    assert found.feasible
    return found


def scipy_restarts(flows, distances, seed):
    """FAQ from random starts, whose best 2-opt then polishes."""
    deadline = time.perf_counter() + 0.9 * SECONDS
    found = []
    while time.perf_counter() < deadline:
        found.append(graph_peers.scipy_faq(flows, distances, CORES * len(found) + seed))
    return graph_peers.scipy_two_opt(flows, distances, min(found)[1])


def metis_restarts(edges, size, seed):
    cut = graph_peers.metis_bisection(edges, size)
    deadline = time.perf_counter() + SECONDS
    cuts = []
    while time.perf_counter() < deadline:
        cuts.append(cut(CORES * len(cuts) + seed))
    return min(cuts)


def assignment(pool, name):
    model = ja.io.read(data(f"qaplib/{name}.dat"))
    best = best_known(f"qaplib/{name}.dat")
    found = ours(model, best)
    peer = min(pool.starmap(scipy_restarts, [(model.flows, model.distances, seed) for seed in range(CORES)]))
    gap, peers_gap = (100 * (value / best - 1) for value in (found.objective, peer))
    print(f"| {name} | {gap:.3f}% | {found.seconds:.1f} s | SciPy {peers_gap:.3f}% |")
    verdict(f"{name} within {ASSIGNMENTS[name]}%", gap <= ASSIGNMENTS[name])
    verdict(f"{name} ahead of SciPy, or both at the best known", gap < peers_gap or gap == 0)


def independent_set(pool, name):
    model = ja.io.read(data(f"independent/{name}.gph.gz"), kind="independent-set")
    as_rows = ja.constrained(-np.ones(model.size), sparse_rows(model.graph.edges, model.size), upper=1)
    found = [ours(each, -SETS[name]) for each in (model, as_rows)]
    print(f"| {name} | " + " | ".join(f"{-each.objective:g} in {each.seconds:.1f} s" for each in found) + " |")
    verdict(f"{name} reaches {SETS[name]}, also as rows", all(-each.objective >= SETS[name] for each in found))


def bisection(pool, name):
    model = ja.io.read(data(f"partition/{name}.txt"), kind="partition")
    best = best_known(f"partition/{name}.txt")
    found = ours(model, best)
    peer = min(pool.starmap(metis_restarts, [(model.graph.edges, model.size, seed) for seed in range(CORES)]))
    print(f"| {name} | {found.objective:g} of {best:g} | {found.seconds:.1f} s | METIS {peer} |")
    verdict(f"{name} within 3%", found.objective <= 1.03 * best)
    verdict(f"{name} no worse than METIS", found.objective <= peer)


if __name__ == "__main__":
    start()
    with multiprocessing.get_context("spawn").Pool(CORES) as pool:
        for compare, names in (assignment, ASSIGNMENTS), (independent_set, SETS), (bisection, BISECTIONS):
            for name in names:
                if any(part in name for part in sys.argv[1:] or [""]):
                    compare(pool, name)
    finish()
