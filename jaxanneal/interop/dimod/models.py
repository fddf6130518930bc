"""Models to and from dimod, whose h and J have the opposite sign to b and W."""

from collections.abc import Hashable, Iterable

import dimod
import numpy as np

from jaxanneal._runtime.arrays import as_finite
from jaxanneal.core.graphs import Graph
from jaxanneal.families.labels.potts import MOST_LABELS, Potts, potts
from jaxanneal.families.spins.ising import Ising, check_model


def from_bqm(bqm: dimod.BinaryQuadraticModel, labels: Iterable[Hashable] | None = None) -> tuple[Ising, list[Hashable]]:
    """A model with the same energies and variable type, and the label of each site: `labels`, or dimod's order.

    >>> import dimod, jaxanneal as ja
    >>> from jaxanneal.interop.dimod import from_bqm
    >>> model, labels = from_bqm(dimod.BQM({"a": 1, "b": 0}, {("a", "b"): -3}, 0.5, "BINARY"))
    >>> labels, ja.energy(model, [1, 1]).item()
    (['a', 'b'], -1.5)
    """
    if not isinstance(bqm, dimod.BinaryQuadraticModel):
        raise TypeError(f"expected a dimod BinaryQuadraticModel, not {type(bqm).__name__}; see dimod.cqm_to_bqm")
    given = labels is not None
    labels = list(bqm.variables if labels is None else labels)
    if given and (len(labels) != bqm.num_variables or set(labels) != set(bqm.variables)):
        raise ValueError("labels must list each of the model's variables once")
    h, (rows, columns, J), constant = bqm.to_numpy_vectors(labels)[:3]
    linear, quadratic, offset = (as_finite("the model", np.asarray(term, float)) for term in (h, J, constant))
    graph = Graph(np.column_stack([rows, columns]), len(labels))
    return Ising(-quadratic, -linear, offset, graph, binary=bqm.vartype is dimod.BINARY), labels


def to_bqm(model: Ising, labels: Iterable[Hashable] | None = None) -> dimod.BinaryQuadraticModel:
    """A dimod model with the same energies and variable type. Its variables are `labels`, or 0 to n - 1.

    >>> import jaxanneal as ja
    >>> from jaxanneal.interop.dimod import to_bqm
    >>> float(to_bqm(ja.qubo([[-1, 3], [0, -2]]), "xy").energy({"x": 0, "y": 1}))
    -2.0
    """
    check_model(model)
    labels = list(range(model.num_sites) if labels is None else labels)
    if not len(labels) == len(set(labels)) == model.num_sites:
        raise ValueError(f"labels must give a different one to each of the {model.num_sites} sites")
    couplings = np.asarray(model.couplings, float)
    if model.graph is None:
        rows, columns = np.nonzero(np.triu(couplings, 1))
        couplings = couplings[rows, columns]
    else:
        rows, columns = model.graph.edges.T
    linear = -np.asarray(model.biases, float)
    vartype = dimod.BINARY if model.binary else dimod.SPIN
    return dimod.BinaryQuadraticModel.from_numpy_vectors(
        linear, (rows, columns, -couplings), float(model.offset), vartype, variable_order=labels
    )


def from_dqm(dqm: dimod.DiscreteQuadraticModel) -> tuple[Potts, list[Hashable]]:
    """A model with the same energies, and the label of each site. Labels past a variable's cases are forbidden.

    >>> import dimod, jaxanneal as ja
    >>> from jaxanneal.interop.dimod import from_dqm
    >>> dqm = dimod.DQM()
    >>> dqm.set_quadratic_case(dqm.add_variable(2, "u"), 1, dqm.add_variable(3, "v"), 2, -4)
    >>> ja.energy(from_dqm(dqm)[0], [[1, 2], [1, 0], [2, 0]]).tolist()
    [-4.0, 0.0, inf]
    """
    if not isinstance(dqm, dimod.DiscreteQuadraticModel):
        raise TypeError(f"expected a dimod DiscreteQuadraticModel, not {type(dqm).__name__}")
    starts, linear, (rows, columns, values), labels, offset = dqm.to_numpy_vectors(return_offset=True)
    labels = list(labels)
    starts = np.asarray(starts, int)
    counts = np.diff(starts, append=len(linear))
    if (levels := int(counts.max(initial=2))) > MOST_LABELS:
        raise ValueError(
            f"variable {labels[counts.argmax()]!r} has {levels} cases, more than the limit of {MOST_LABELS}"
        )
    sites = np.repeat(np.arange(len(counts)), counts)
    cases = np.arange(len(linear)) - starts[sites]
    biases = np.full((len(counts), levels), -np.inf)
    biases[sites, cases] = -as_finite("the model", linear)
    edges, edge_of = np.unique(np.column_stack([sites[rows], sites[columns]]), return_inverse=True, axis=0)
    tables = np.zeros((len(edges), levels, levels))
    tables[edge_of.ravel(), cases[rows], cases[columns]] = -values
    return potts(tables, biases, graph=Graph(edges, len(counts)), levels=levels, offset=offset), labels
