"""The fewest colours in 60 s, by a cold command with no tuning, beside gcol's two best methods in equal time."""

import multiprocessing
import re
import sys
import time

import gcol
import networkx
from common import best_known, data, finish, solve, start, verdict

import jaxanneal as ja

SECONDS = 60
TARGETS = dict.fromkeys(["DSJC125.5.col", "le450_15c.col", "queen8_8.col", "myciel5.col", "school1.col"])
TARGETS |= {"DSJC250.5.col": 29, "DSJC500.1.col": 13, "DSJC500.5.col.gz": 51}
METHODS = {"PartialCol": 3, "hybrid evolution": 4}


def search(edges, method, best):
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
    best.value = 1 + max(gcol.node_coloring(networkx.Graph(edges), opt_alg=method, it_limit=10**12, verbose=1).values())


def peer(edges):
    """Both methods at once, on a core each."""
    context = multiprocessing.get_context("fork")
    bests = {name: context.Value("i", 10**6) for name in METHODS}
    jobs = [context.Process(target=search, args=(edges, METHODS[name], best)) for name, best in bests.items()]
    deadline = time.perf_counter() + SECONDS
    for job in jobs:
        job.start()
    for job in jobs:
        job.join(max(deadline - time.perf_counter(), 0))
        job.terminate()
    return {name: best.value for name, best in bests.items()}


if __name__ == "__main__":
    names = [name for name in TARGETS if any(part in name for part in sys.argv[1:] or [""])]
    theirs = {name: peer(ja.io.read(data(f"colouring/{name}")).graph.edges.tolist()) for name in names}
    start()  # after the forks
    for name in names:
        found = solve(f"colouring/{name}", "--time-limit", SECONDS)[1]
        print(f"  gcol: {theirs[name]}")
        target = TARGETS[name] or best_known(f"colouring/{name}")
        verdict(f"at most {target:.0f} colours for {name}", found["feasible"] and found["objective"] <= target)
    finish()
