"""Mean-field annealing: a kernel that moves means, for the ordinary annealing driver."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxanneal import schedules
from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, KeyLike, PyTree, as_count, as_finite, check_choice
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.devices import Devices, placed
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core.finite import SiteModel
from jaxanneal.drivers.anneal import AnnealResult, anneal
from jaxanneal.drivers.precision import rescored
from jaxanneal.families.factors.factor_graph import FactorGraph
from jaxanneal.families.factors.mean_field import factor_mean_field
from jaxanneal.families.labels.mean_field_kernel import LabelMeanField, label_mean_field
from jaxanneal.families.labels.potts import Potts
from jaxanneal.families.spins.mean_field import MeanFieldKernel
from jaxanneal.families.spins.sweeps.layout import lay_out
from jaxanneal.kernels.choice import SCANS
from jaxanneal.meanfield.fixed_point import check_has_means


@pytree
class MeanFieldAnnealResult(AnnealResult):
    """An `AnnealResult` whose states are the last means, rounded and moved downhill.

    `final_states` are only rounded. The trace has the mean and the lowest E(m) after each sweep, and its
    acceptance is the mean of |dm|/2. For labels, the trace has the energies of the likeliest ones.

    Attributes:
        means: after the last sweep, in the model's encoding, [R, n]; for labels, [R, n, levels].

    >>> import jaxanneal as ja
    >>> result = ja.mean_field_anneal(0, ja.maxcut(1, graph=ja.graphs.lattice((6, 6))))
    >>> result.means.shape, float(result.best_energy)
    ((64, 36), -72.0)
    """

    means: jax.Array


@functools.singledispatch
def mean_field_kernel(
    model: PyTree, scan: str = "systematic", noise: Array | float = 0.0, sweep: str = "auto"
) -> MeanFieldKernel | LabelMeanField:
    return MeanFieldKernel(lay_out(model, sweep), "mean field", scan, noise=noise)


mean_field_kernel.register(Potts, label_mean_field)
mean_field_kernel.register(FactorGraph, factor_mean_field)


@placed
def mean_field_anneal(
    key: KeyLike,
    model: SiteModel | FactorGraph,
    schedule: ArrayLike | None = None,
    *,
    sweeps: int | None = None,
    replicas: int | None = None,
    start: ArrayLike | None = None,
    clamp: Clamp | None = None,
    scan: str = "systematic",
    noise: ArrayLike = 0.1,
    sweep: str = "auto",
    progress: bool = False,
    stop: Callable[[float], bool] | None = None,
    devices: Devices = None,
) -> MeanFieldAnnealResult:
    """Follow m = tanh(f(m)/T) from many starts as T falls, then round the means and descend to local minima.

    Args:
        schedule: one temperature per sweep. The default is geometric from about `critical_temperature(model)`.
        start: means or states, [n] or [R, n]; small and random by default. An earlier result continues from its
            means and keeps its best states. For labels, a start is states, and an earlier result's are used.
        scan, sweep: as for `gibbs`.
        noise: the half-width of uniform noise added to f/T. Without it the means decay onto m = 0 while hot,
            and stay there if the model has no biases.
        key, sweeps, replicas, clamp, progress, stop, devices: as for `anneal`.

    >>> import jax, jaxanneal as ja
    >>> ja.mean_field_anneal(jax.random.key(0), ja.maxcut(1, graph=ja.graphs.lattice((6, 6))))
    MeanFieldAnnealResult(best_energy=-72, states=[64, 36])
    """
    check_choice("scan", scan, SCANS)
    noise = as_finite("noise", noise)
    if noise.ndim:
        raise ValueError("noise must be one number; use jax.vmap for several")
    kernel = mean_field_kernel(check_has_means(model), scan, noise, sweep)
    if schedule is None:
        steps = as_count("sweeps", kernel.default_sweeps if sweeps is None else sweeps)
        schedule = schedules.geometric(*kernel.cooling_range(), steps=steps)
    if isinstance(start, AnnealResult):
        start = dataclasses.replace(start, final_states=kernel.resumed(start))
    options: dict[str, Any] = {"sweeps": sweeps, "replicas": replicas, "progress": progress, "devices": devices}
    run = anneal(key, kernel, schedule, start=start, clamp=clamp, descend=True, stop=stop, **options)
    result = _finish(kernel, dataclasses.replace(run, checkpoint=None))
    return rescored(model, dataclasses.replace(result, checkpoint=run.checkpoint))


@bounded_jit()
def _finish(kernel: MeanFieldKernel | LabelMeanField, run: AnnealResult) -> MeanFieldAnnealResult:
    (states, _), (best, _), (final, means) = map(kernel.split, (run.states, run.best_state, run.final_states))
    return MeanFieldAnnealResult(states, run.energies, best, run.best_energy, final, run.trace, means)
