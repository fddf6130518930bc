"""What `solve` does for labels besides sweeping: first answers and the neighbours of a state."""

import numpy as np

from jaxanneal.families.labels.partition import Partition
from jaxanneal.families.labels.potts import Potts
from jaxanneal.solving.first_answers import first_states
from jaxanneal.solving.neighbours import changes_of, losses_from


@first_states.register
def _favourite_labels(model: Potts) -> np.ndarray:
    return np.asarray(model.biases).argmax(1)[None]


@first_states.register
def _breadth_first(model: Partition) -> np.ndarray:
    """Cut the sites into runs of equal length, in the order of Cuthill and McKee, which keeps neighbours near."""
    from scipy.sparse import csgraph, csr_array  # slow to import

    joined = csr_array((np.ones(model.graph.num_edges), model.graph.edges.T), (model.size, model.size))
    return np.argsort(csgraph.reverse_cuthill_mckee(joined))[None] * model.parts // model.size


@changes_of.register
def _of_labels(model: Potts, state: np.ndarray) -> np.ndarray:
    i, j = model.graph.edges.T
    gains = np.array(model.biases)
    for label in range(model.levels):
        moved = np.full(len(i), label)
        gains[:, label] += np.bincount(i, model.on_edges(moved, state[j]), model.size)
        gains[:, label] += np.bincount(j, model.on_edges(state[i], moved), model.size)
    return losses_from(gains, state)
