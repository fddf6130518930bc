"""Samples in the form that ArviZ reads."""

from typing import Any

import jax
import numpy as np
import xarray

from jaxanneal._runtime.arrays import is_traced
from jaxanneal.drivers.sample import Samples
from jaxanneal.drivers.tempering import TemperingResult


def to_datatree(result: Samples | TemperingResult) -> xarray.DataTree:
    """The samples of a run as the group `posterior`, for ArviZ's diagnostics and plots. It needs the extra `arviz`.

    Each replica is a chain. For tempering each ladder is, and the rungs are the dimension `temperature`. The axes of
    mapped runs are `run`, `run_1` and so on. ArviZ pools the chains, so give them one temperature and one clamp.

    The variables are `energy` and `values`. If `observe` returned a dictionary or another tree, its leaves keep their
    names. Values of pairs have half as many chains, so their `energy` is the mean of the two replicas'.

    >>> import jaxanneal as ja
    >>> ring = ja.ising(1.0, graph=ja.graphs.lattice(10))
    >>> draws = ja.sample(0, ring, 2.0, samples=100, replicas=4, observe=lambda s: {"magnetisation": s.mean()})
    >>> dict(ja.interop.arviz.to_datatree(draws).posterior["magnetisation"].sizes)
    {'chain': 4, 'draw': 100}
    """
    if not isinstance(result, Samples | TemperingResult):
        raise TypeError(f"expected the result of sample or parallel_tempering, not {type(result).__name__}")
    if is_traced(result):
        raise TypeError("to_datatree runs on the host, so call it after jit or vmap")
    energies = np.asarray(result.energies)
    mapped = energies.ndim + result.sample_axis
    runs = [f"run_{axis}" if axis else "run" for axis in range(mapped)]
    axes = [*runs, "draw", "chain", "temperature"][: energies.ndim]
    if not energies.shape[mapped]:
        raise ValueError("this run kept no samples, since it was a search")

    def variable(name: str, array: Any) -> xarray.DataArray:
        own_axes = (f"{name}_dim_{axis}" for axis in range(array.ndim - len(axes)))
        return xarray.DataArray(np.asarray(array), dims=[*axes, *own_axes]).transpose("chain", "draw", ...)

    named = (
        (jax.tree_util.keystr(path, simple=True, separator=".") or "values", leaf)
        for path, leaf in jax.tree.leaves_with_path(result.values)
    )
    variables = {name: variable(name, leaf) for name, leaf in named}
    if clash := set(variables) & set(axes):
        raise ValueError(f"{clash.pop()!r} names an axis, so give that value another name in observe")
    energy = variable("energy", energies)
    if any(each.sizes["chain"] < energy.sizes["chain"] for each in variables.values()):
        energy = energy.coarsen(chain=2).reduce(np.mean)
    posterior = xarray.Dataset({"energy": energy} | variables, attrs={"inference_library": "jaxanneal"})
    coordinates: dict[str, Any] = {name: np.arange(posterior.sizes[name]) for name in axes}
    if isinstance(result, TemperingResult):
        ladders = np.asarray(result.temperatures).reshape(-1, energies.shape[-1])
        if (ladders == ladders[0]).all():
            coordinates["temperature"] = ladders[0]
        else:  # the rungs of `temperature` are then only numbered
            coordinates["run_temperature"] = [*runs, "temperature"], np.asarray(result.temperatures)
    return xarray.DataTree.from_dict({"posterior": posterior.assign_coords(coordinates)})
