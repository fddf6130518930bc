"""Redoing parts of a run's result in float64, where float32 may have chosen wrongly or lost the digits that vary."""

import dataclasses

import numpy as np

from jaxanneal._runtime.arrays import PyTree, is_traced
from jaxanneal._runtime.host import to_device
from jaxanneal.kernels import Kernel
from jaxanneal.kernels.shared.binding import model_of
from jaxanneal.models import Model

_LARGE_OFFSET = 256  # times the other terms, from which float32 keeps under five digits of them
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


def with_fine_energies(problem: Model | Kernel, result: PyTree) -> PyTree:
    """`result` with the energies of its samples in float64 on the host, if a large offset would blur them."""
    offset = getattr(model_of(problem), "offset", None)
    if offset is None or is_traced(offset, result.energies) or not offset or not result.energies.size:
        return result
    rest = np.asarray(result.energies_less_offset)
    if rest.dtype == np.float64 or abs(offset) <= _LARGE_OFFSET * abs(rest).max():
        return result
    return dataclasses.replace(result, energies=rest.astype(float) + float(offset))
