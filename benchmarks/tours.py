"""Tour lengths beside LKH (the elkai package), and the memory of 100,000 cities."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import elkai
import numpy as np
from common import best_known, data, finish, once, solve, start, verdict

import jaxanneal as ja

SMALL = ["burma14", "ulysses16", "gr17", "fri26", "bayg29", "att48", "eil51", "berlin52", "brazil58"]
SMALL = [*(f"{name}.tsp" for name in SMALL), "br17.atsp", "ftv33.atsp"]


def excess(name):
    """How far `jaxanneal solve` is above the optimum, on default flags."""
    return solve(f"tsplib/{name}")[2]


def in_the_time_of_lkh(name, seeds=5):
    """The excess of each `solve` with the time of one of LKH's runs, compilation excluded."""
    model, best = ja.io.read(data(f"tsplib/{name}")), best_known(f"tsplib/{name}")
    cities = elkai.Coordinates2D(dict(enumerate(map(tuple, model.coordinates.tolist()))))
    allowed, tour = once(lambda: cities.solve_tsp(runs=1))
    print(f"{name}: LKH {float(ja.energy(model, tour[:-1])) / best - 1:.2%} above in {allowed:.2f} s")
    ja.solve(0, model, sweeps=2)
    found = [ja.solve(seed, model, time_limit=allowed) for seed in range(seeds)]
    above = np.array([each.objective / best - 1 for each in found])
    print(
        f"{name}: jaxanneal",
        *(f"{each:.3%}" for each in above),
        f"in up to {max(each.seconds for each in found):.2f} s",
    )
    return above


def peak_gigabytes(cities):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "random.csv")
        np.savetxt(path, np.random.default_rng(0).random((cities, 2)), delimiter=",")
        seconds, output = once(lambda: subprocess.check_output([sys.executable, "-m", "jaxanneal", "solve", path]))
    length = float(output.split()[1])
    print(f"{cities} random cities: {length / cities**0.5:.4f} sqrt(n) in {seconds:.0f} s")
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    start()
    peak = peak_gigabytes(100_000)
    verdict(f"100,000 cities in under 2 GB ({peak:.2f})", peak < 2)
    verdict("optimal up to 60 cities", max(map(excess, SMALL)) <= 0)
    verdict("within 0.3% at 100 to 130", max(map(excess, ["kroA100.tsp", "bier127.tsp", "ch130.tsp"])) <= 0.003)
    verdict("within 2% on pr2392", excess("pr2392.tsp") <= 0.02)
    verdict("the optimum of pcb442 in LKH's time, for most seeds", np.median(in_the_time_of_lkh("pcb442.tsp")) <= 0)
    verdict("within 0.3% on pr1002 in LKH's time", in_the_time_of_lkh("pr1002.tsp").mean() <= 0.003)
    finish()
