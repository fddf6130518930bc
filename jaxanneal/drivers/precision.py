"""Choosing the best of a run's states again in float64, where float32 may have chosen wrongly."""

import dataclasses

import numpy as np

from jaxanneal._runtime.arrays import PyTree, is_traced
from jaxanneal._runtime.host import to_device
from jaxanneal.kernels import Kernel
from jaxanneal.kernels.binding import model_of
from jaxanneal.models import Model

_VISIBLE = 1e-4  # the share of an energy by which rounding may move it before all are summed again


def rescored(problem: Model | Kernel, result: PyTree) -> PyTree:
    """`result` with its best state, and the energies that are in doubt, from the model's `host_energy`."""
    model = model_of(problem)
    if (
        model is None
        or is_traced(model, result.best_energy)
        or result.best_energy.dtype == np.float64
        or not (doubt := model.rounding)
    ):
        return result
    states = np.asarray(result.best_states)
    rough = np.asarray(result.best_energies)
    near = (rough <= rough.min() + 2 * doubt) | (doubt > _VISIBLE * abs(rough.min()))
    energies = rough.astype(float)
    known = dict[bytes, float]()
    for row in np.flatnonzero(near & np.isfinite(rough)):
        if (name := states[row].tobytes()) not in known:
            known[name] = model.host_energy(states[row])
        energies[row] = known[name]
    winner = energies.argmin()
    energies = energies.astype(rough.dtype)
    name = "best_energies" if "best_energies" in vars(result) else "energies"
    fields = {"best_state": states[winner], "best_energy": energies[winner], name: energies}
    return dataclasses.replace(result, **to_device(fields))
