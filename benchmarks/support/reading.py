"""Files of a million edges, read by us and by `numpy.loadtxt`."""

import tracemalloc

import numpy as np
from common import once

import jaxanneal as ja
from jaxanneal.core.graphs import simplify

# The header, the layout of a row, and what loadtxt needs to read it.
FORMS = {
    "gset": ("{n} {m}\n", "%d %d %d", {"skiprows": 1}),
    "pairs.txt": ("", "%d %d%.0s", {}),
    "weighted.txt": ("", "%d\t%d\t%d.25", {}),
    "edges.csv": ("source,target,weight\n", "%d,%d,%d", {"skiprows": 1, "delimiter": ","}),
    "named.txt": ("", "n%d n%d %d", {"dtype": str}),
    "dimacs": ("p edge {n} {m}\n", "e %d %d%.0s", {"skiprows": 1, "usecols": (1, 2)}),
    "graph.mtx": ("%%MatrixMarket matrix coordinate real symmetric\n{n} {n} {m}\n", "%d %d %d", {"skiprows": 2}),
}


def measure(path, count, memory=True):
    """Seconds for us and for NumPy, and our peak of `memory`."""
    (header, layout, options), random = FORMS[path.name], np.random.default_rng(0)
    edges = np.sort(random.integers(1, count // 5 + 1, (count, 2)))[:, ::-1]
    rows = np.c_[edges, random.choice([-1, 1], count)].tolist()
    path.write_text(header.format(n=count // 5, m=count) + "".join(layout % tuple(row) + "\n" for row in rows))

    def read():
        simplify.cache_clear()
        return ja.io.read(path, kind="maxcut")

    seconds = np.min([(once(read)[0], once(lambda: np.loadtxt(path, **options))[0]) for _ in range(3)], 0)
    if not memory:
        return seconds
    tracemalloc.start()
    read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return *seconds, peak
