"""Draws the pictures of the README and the manual: `python docs/make_pictures.py [PAGE ...]`.

A picture in the manual is the figure that the examples above it on its page have drawn.
"""

import doctest
import itertools
import re
import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot

import jaxanneal as ja

DOCS = Path(__file__).parent


def save(figure, name):
    figure.savefig(DOCS / "pictures" / name, dpi=80)


def draw_page(page):
    parts = re.split(r"^!\[.*\]\(pictures/(.*)\)$", page.read_text(encoding="utf-8"), flags=re.M)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    names = {}
    for text, picture in itertools.zip_longest(parts[::2], parts[1::2]):
        examples = doctest.DocTestParser().get_doctest(text, names, page.name, page.name, 0)
        runner.run(examples, clear_globs=False)
        names = examples.globs
        if picture and pyplot.get_fignums():
            save(pyplot.gcf(), picture)
        pyplot.close("all")
    return runner.failures


def draw_three_jobs():
    figure, (left, middle, right) = pyplot.subplots(1, 3, figsize=(11, 3.9))
    cities = ja.tsp(np.random.default_rng(0).random((200, 2)))
    ja.plot.tour(cities, ja.solve(0, cities).best_state, ax=left).set(title="Solve: a tour", xticks=[], yticks=[])
    magnet = ja.ising(1.0, graph=ja.graphs.lattice((96, 96)))
    spins = ja.sample(0, ja.swendsen_wang(magnet), 2.3, samples=1, burn_in=100, replicas=2).values[0, 0]
    ja.plot.lattice(spins, ax=middle).set_title("Sample: a critical magnet")
    small = ja.ising(0.3, graph=ja.graphs.lattice((6, 6)))
    found = ja.inverse_ising(ja.exact.sample(0, small, samples=3000))
    ja.plot.weights(found.model, ax=right).set_title("Learn: couplings from samples")
    save(figure, "three-jobs.png")
    pyplot.close(figure)


if __name__ == "__main__":
    ja.configure_cpu()
    pyplot.rcParams["figure.constrained_layout.use"] = True
    if not sys.argv[1:]:
        draw_three_jobs()
    sys.exit(sum(map(draw_page, map(Path, sys.argv[1:]) if sys.argv[1:] else DOCS.glob("*.md"))))
