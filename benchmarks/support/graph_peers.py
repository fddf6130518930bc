"""SciPy, METIS and gcol on problems that are given as arrays. None of this imports JAX."""

import multiprocessing
import re
import sys
import time

import numpy as np

GCOL_METHODS = {"PartialCol": 3, "hybrid evolution": 4}


def scipy_faq(flows, distances, seed):
    """The cost and the places from one run of FAQ, from a random start."""
    from scipy.optimize import quadratic_assignment

    found = quadratic_assignment(flows, distances, options={"P0": "randomized", "rng": np.random.default_rng(seed)})
    return found.fun, found.col_ind.tolist()


def scipy_two_opt(flows, distances, places):
    """The cost after polishing `places` by swaps."""
    from scipy.optimize import quadratic_assignment

    return quadratic_assignment(flows, distances, "2opt", {"partial_guess": np.c_[np.arange(len(flows)), places]}).fun


def metis_bisection(edges, size):
    """`cut(seed)`, at METIS's tightest balance. That is 0.1%, which is looser than ours."""
    import pymetis
    import scipy.sparse

    joined = scipy.sparse.coo_array((np.ones(len(edges)), edges.T), (size, size))
    joined = (joined + joined.T).tocsr()
    graph = pymetis.CSRAdjacency(joined.indptr, joined.indices)
    return lambda seed: pymetis.part_graph(2, graph, recursive=True, options=pymetis.Options(seed=seed, ufactor=1))[0]


def gcol_colours(edges, seconds, enough=0):
    """The fewest colours that each of its two best methods finds, on a core each. It forks, so call it before JAX."""
    import gcol
    import networkx

    def search(method, best):
        """gcol has no time limit. So it runs with none, and each colouring that it reports to its log counts."""

        class Log:
            line = ""

            def write(self, text):
                self.line = "" if text == "\n" else self.line + text
                if found := re.search(r"Found solution with (\d+) colors", self.line):
                    best.value = min(best.value, int(found[1]))

            def flush(self):
                pass

        sys.stdout = Log()
        colours = gcol.node_coloring(networkx.Graph(edges), opt_alg=method, it_limit=10**12, verbose=1)
        best.value = 1 + max(colours.values())

    context = multiprocessing.get_context("fork")
    bests = {name: context.Value("i", 10**6) for name in GCOL_METHODS}
    jobs = [context.Process(target=search, args=(GCOL_METHODS[name], best)) for name, best in bests.items()]
    deadline = time.perf_counter() + seconds
    for job in jobs:
        job.start()
    while time.perf_counter() < deadline and min(best.value for best in bests.values()) > enough:
        time.sleep(0.01)
    for job in jobs:
        job.terminate()
    return {name: best.value for name, best in bests.items()}
