"""Any of dimod's models as a problem for `solve`."""

from typing import Any

import dimod

from jaxanneal.interop.dimod.constraints import from_poly, programme_of
from jaxanneal.interop.dimod.models import from_bqm, from_dqm
from jaxanneal.io.base import LabelledProblem, Problem
from jaxanneal.io.formats.programmes.draft import Programme

_CONVERSIONS: dict[type, Any] = {dimod.BQM: from_bqm, dimod.DQM: from_dqm, dimod.BinaryPolynomial: from_poly}


def as_problem(model: Any) -> Problem:
    for kind, convert in _CONVERSIONS.items():
        if isinstance(model, kind):
            ours, labels = convert(model)
            return LabelledProblem(ours, "min", "dimod", labels)
    if isinstance(model, dimod.QuadraticModel):
        model, objective = dimod.CQM(), model
        model.set_objective(objective)
    if not isinstance(model, dimod.CQM):
        raise TypeError(f"expected one of dimod's models, such as a BQM or a CQM, not {type(model).__name__}")
    programme = programme_of(model)
    names = tuple(programme.names), tuple(model.constraints)
    return Programme(programme.model(), "min", "dimod", programme.encoding, *names, programme)
