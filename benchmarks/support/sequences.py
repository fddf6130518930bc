"""The RF00379 alignment, and how well a model's samples agree with it."""

import numpy as np
from common import data

import jaxanneal as ja

SAMPLES = 4000
SWEEPS = 200


def connected(labels, levels, weights=None):
    """The covariances of the labels at each two different sites."""
    size = labels.shape[1]
    x = np.eye(levels, dtype=np.float32)[np.asarray(labels)].reshape(len(labels), -1)
    return np.cov(x.T, aweights=weights)[np.kron(np.tri(size, k=-1), np.ones((levels, levels))) > 0]


def load():
    alignment = ja.io.read_fasta(data("alignments/RF00379.fasta.gz"))
    return alignment.states, alignment.levels, np.asarray(ja.sequence_weights(alignment.states))


def agreement(model, labels, levels, weights):
    drawn = ja.generate(1, model, SAMPLES, sweeps=SWEEPS)
    return np.corrcoef(connected(drawn, levels), connected(labels, levels, weights))[0, 1]
