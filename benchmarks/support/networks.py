"""The eight UAI networks and their published answers."""

import numpy as np
from common import data

import jaxanneal as ja

NAMES = "CSP_12 DBN_11 Grids_11 Grids_15 ObjectDetection_74 Pedigree_11 Promedus_24 Segmentation_11".split()  # noqa: SIM905


def load(name):
    return ja.io.read(data(f"uai/{name}.uai"), evidence=data(f"uai/{name}.uai.evid"))


def published(name, model):
    """ln Z and the marginals."""
    words = iter(data(f"uai/{name}.uai.MAR").read_text().split()[2:])
    marginals = np.zeros(model.scopes.exists.shape)
    for row in marginals:
        count = int(next(words))
        row[:count] = [float(next(words)) for _ in range(count)]
    return float(data(f"uai/{name}.uai.PR").read_text().split()[1]) * np.log(10), marginals


def as_bqm(model):
    """The network for dwave-samplers, or None if it has more than binary pairs."""
    import dimod

    if model.levels.max() > 2 or max(table.ndim for table in model.tables) > 3:
        return None
    bqm = dimod.BQM("BINARY")
    bqm.add_linear_from(enumerate(-np.diff(model.biases())[:, 0]))
    for group, tables in model.groups:
        for (i, j), ((a, b), (c, d)) in zip(group.tolist(), tables, strict=True) if group.shape[1] == 2 else ():
            bqm.add_linear_from([(i, a - c), (j, a - b)])
            bqm.add_quadratic(i, j, b + c - a - d)
    return bqm
