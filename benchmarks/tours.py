"""Tour lengths beside LKH (the elkai package), and the memory of 100,000 cities."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import elkai
import numpy as np
from common import best_known, data, finish, once, solve, start, timed, verdict

import jaxanneal as ja

SMALL = ["burma14", "ulysses16", "gr17", "fri26", "bayg29", "att48", "eil51", "berlin52", "brazil58"]
SMALL = [*(f"{name}.tsp" for name in SMALL), "br17.atsp", "ftv33.atsp"]


def excess(name):
    """How far `jaxanneal solve` is above the optimum, on default flags."""
    return solve(f"tsplib/{name}")[2]


def in_the_time_of_lkh(name, seeds=3):
    """The mean excess of runs that take no longer than one of LKH's, compilation excluded."""
    model, best = ja.io.read(data(f"tsplib/{name}")), best_known(f"tsplib/{name}")
    cities = elkai.Coordinates2D(dict(enumerate(map(tuple, model.coordinates.tolist()))))
    allowed, tour = once(lambda: cities.solve_tsp(runs=1))
    print(f"{name}: LKH {float(ja.energy(model, tour[:-1])) / best - 1:.2%} above in {allowed:.2f} s")

    def run(seed, sweeps):
        return ja.anneal(seed, model, sweeps=sweeps, replicas=4)

    sweeps = int(0.9 * 2000 * allowed / timed(lambda: run(0, 2000))[0])
    seconds, results = zip(*(once(lambda seed=seed: run(seed, sweeps)) for seed in range(seeds)), strict=True)
    above = np.mean([float(result.best_energy) / best - 1 for result in results])
    print(f"{name}: jaxanneal {above:.2%} above in {np.mean(seconds):.2f} s, {sweeps} sweeps", flush=True)
    return above if np.mean(seconds) <= allowed else np.inf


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
    verdict("within 1% in LKH's time", max(map(in_the_time_of_lkh, ["pcb442.tsp", "pr1002.tsp"])) <= 0.01)
    finish()
