"""A Potts model and a categorical RBM on the RF00379 alignment, with the default settings of `fit`.

Each is judged by Pearson's r between the connected pair correlations of fresh samples and of the weighted data.
Arguments pick among potts, refined and rbm. `sequence_peer.py` runs the peer.
"""

import functools
import sys

import numpy as np
from common import data, finish, once, start, verdict

import jaxanneal as ja

SAMPLES = 10_000  # as many as adabmDCA has chains
SWEEPS = 300
STEPS = {"potts": 1000, "refined": 300, "rbm": 1000}


def connected(labels, levels, weights=None):
    """The covariances of the labels at each two different sites."""
    size = labels.shape[1]
    x = np.eye(levels, dtype=np.float32)[np.asarray(labels)].reshape(len(labels), -1)
    return np.cov(x.T, aweights=weights)[np.kron(np.tri(size, k=-1), np.ones((levels, levels))) > 0]


def load():
    alignment = ja.io.read_fasta(data("alignments/RF00379.fasta.gz"))
    return alignment.states, alignment.levels, np.asarray(ja.sequence_weights(alignment.states))


def train(build, steps):
    return ja.fit(0, build(), LABELS, weights=WEIGHTS, steps=steps)


def agreement(model, labels, levels, weights):
    drawn = ja.generate(1, model, SAMPLES, sweeps=SWEEPS)
    return np.corrcoef(connected(drawn, levels), connected(labels, levels, weights))[0, 1]


def judge(name, model, seconds, least):
    r = agreement(model, LABELS, LEVELS, WEIGHTS)
    print(f"{name}: r = {r:.3f} after {seconds:.0f} s of training, compilation included")
    verdict(f"{name} reaches {least}", r >= least)


if __name__ == "__main__":
    start()
    LABELS, LEVELS, WEIGHTS = load()
    graph = ja.graphs.complete(LABELS.shape[1])
    starts = {
        "potts": (lambda: ja.potts(np.zeros((graph.num_edges, LEVELS, LEVELS)), graph=graph, levels=LEVELS), 0.95),
        "refined": (lambda: ja.inverse_potts(LABELS, LEVELS, weights=WEIGHTS).model, 0.95),
        "rbm": (lambda: ja.rbm(0, LABELS.shape[1], 100, units="categorical", levels=LEVELS), 0.85),
    }
    for name, (build, least) in starts.items():
        if name in (sys.argv[1:] or [name]):
            seconds, result = once(functools.partial(train, build, STEPS[name]))
            judge(name, result.model, seconds, least)
    finish()
