"""Writes the first table of docs/performance.md: `python benchmarks/table.py`.

Each side of each row runs in a fresh process, with no cache, and solves its task twice. The first time counts from the
start of the process, so it has the imports, the reading and any compilation. The second is the warm time.
"""

import itertools
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

DATA = Path(os.environ["JAXANNEAL_DATA"])
PAGE = Path(__file__).parents[1] / "docs/performance.md"
PATIENCE = 20  # seconds for one answer
SEEDS = 3


def ours(name, target, **options):
    import jaxanneal as ja

    ja.configure_cpu()
    problem = ja.io.read_problem(DATA / name, **options)
    return lambda seed: ja.solve(seed, problem, target=target, time_limit=PATIENCE, cache=False).stopped == "target"


def restarts(attempt):
    """Try until `attempt(seed)` is true."""

    def run(seed):
        deadline = time.perf_counter() + PATIENCE
        tries = itertools.takewhile(lambda _: time.perf_counter() < deadline, itertools.count(seed * 10**6))
        return any(map(attempt, tries))

    return run


def dwave_cut(name, target):
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    i, j, w = np.loadtxt(DATA / name, skiprows=1, dtype=int).T
    bqm = dimod.BQM.from_numpy_vectors(np.zeros(max(i.max(), j.max())), (i - 1, j - 1, w), 0, "SPIN")
    return restarts(
        lambda seed: w.sum() - SimulatedAnnealingSampler().sample(bqm, seed=seed).first.energy >= 2 * target
    )


def scipy_assignment(name, target):
    from scipy.optimize import quadratic_assignment

    size, *numbers = map(int, (DATA / name).read_text().split())
    matrices = np.reshape(numbers, (2, size, size))

    def attempt(seed):
        options = {"P0": "randomized", "rng": np.random.default_rng(seed)}
        return quadratic_assignment(*matrices, options=options).fun <= target

    return restarts(attempt)


def metis_bisection(name, target):
    import pymetis
    import scipy.sparse

    (size, _), *edges = np.loadtxt(DATA / name, dtype=int)
    joined = scipy.sparse.coo_array((np.ones(len(edges)), np.transpose(edges) - 1), (size, size))
    joined = (joined + joined.T).tocsr()
    graph = pymetis.CSRAdjacency(joined.indptr, joined.indices)
    return restarts(
        lambda seed: pymetis.part_graph(2, graph, options=pymetis.Options(seed=seed, ufactor=1))[0] <= target
    )


def cut(name, target):
    return lambda: ours(name, target), "dwave-samplers", lambda: dwave_cut(name, target)


def assignment(name, target):
    return lambda: ours(name, target), "SciPy", lambda: scipy_assignment(name, target)


def bisection(name, target):
    return lambda: ours(name, target, kind="partition"), "METIS", lambda: metis_bisection(name, target)


TASKS = {
    "The best known cut of G1": cut("gset/G1", 11624),
    "The best known cut of G43": cut("gset/G43", 6660),
    "The optimal assignment of nug30": assignment("qaplib/nug30.dat", 6124),
    "The best known bisection of 3elt": bisection("partition/3elt.txt", 90),
}


def measure(task, side):
    """The median first and warm seconds, as text."""
    times = []
    for seed in range(SEEDS):
        began = time.perf_counter()
        with subprocess.Popen([sys.executable, __file__, task, str(side), str(seed)], stdout=subprocess.PIPE) as child:
            for line in child.stdout:
                times.append(time.perf_counter() - began if line.strip() == b"True" else np.inf)
                began = time.perf_counter()
        assert not child.returncode
    return [f"{each:.2g}" if each < np.inf else f"over {PATIENCE}" for each in np.median(np.reshape(times, (-1, 2)), 0)]


if __name__ == "__main__" and sys.argv[1:]:
    solve = TASKS[sys.argv[1]][int(sys.argv[2])]()
    for turn in range(2):
        print(bool(solve(2 * int(sys.argv[3]) + turn)), flush=True)
elif __name__ == "__main__":
    lines = ["| Seconds to | jaxanneal, first | Warm | Peer | First | Warm |", "|---|---|---|---|---|---|"]
    for task, (_, peer, _) in TASKS.items():
        lines.append(f"| {' | '.join([task, *measure(task, 0), peer, *measure(task, 2)])} |")
        print(lines[-1], flush=True)
    PAGE.write_text(re.sub(r"\| Seconds to \|.*\n(\|.*\n)*", "\n".join(lines) + "\n", PAGE.read_text(), count=1))
