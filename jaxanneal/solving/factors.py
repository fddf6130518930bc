"""What `solve` does for factor graphs besides sweeping: presolve, first answers and the neighbours of a state."""

import numpy as np

from jaxanneal.families.factors.conversion import as_qubo
from jaxanneal.families.factors.factor_graph import FactorGraph
from jaxanneal.solving.first_answers import first_states
from jaxanneal.solving.neighbours import changes_of, losses_from
from jaxanneal.solving.presolve import Presolved, in_other_terms, presolved
from jaxanneal.solving.task import Task


@presolved.register
def _as_qubo(model: FactorGraph, task: Task, method: str) -> Presolved:
    if (on_bits := as_qubo(model)) is None:
        return Presolved(task)
    return in_other_terms(task, on_bits, lambda states: states, lambda states: states, method)


@first_states.register
def _favourites_of_factors(model: FactorGraph) -> np.ndarray:
    return np.asarray(model.biases()).argmax(1)[None]


@changes_of.register
def _of_factors(model: FactorGraph, state: np.ndarray) -> np.ndarray:
    gains = np.where(model.scopes.exists, 0.0, -np.inf)
    for scopes, tables in model.groups:
        for axis, sites in enumerate(scopes.T):
            others = np.delete(state[scopes], axis, 1).T
            lines = np.moveaxis(np.asarray(tables), axis + 1, -1)[np.arange(len(scopes)), *others]
            np.add.at(gains[:, : lines.shape[1]], sites, lines)
    return losses_from(gains, state)
