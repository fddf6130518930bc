"""Mean-field annealing: a kernel that moves means, for the ordinary annealing driver."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxanneal import schedules
from jaxanneal._runtime.arrays import (
    ArrayLike,
    Clamp,
    KeyLike,
    as_count,
    as_finite,
    check_choice,
    is_traced,
)
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.devices import Devices, placed
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core.finite import SiteModel
from jaxanneal.drivers.anneal import AnnealResult, anneal
from jaxanneal.drivers.checkpoint import key_and_checkpoint
from jaxanneal.drivers.precision import rescored
from jaxanneal.families.factors.factor_graph import FactorGraph
from jaxanneal.families.factors.mean_field import factor_mean_field
from jaxanneal.families.labels.mean_field_kernel import LabelMeanField, label_mean_field
from jaxanneal.families.labels.potts import Potts
from jaxanneal.families.spins.mean_field import MeanFieldKernel, as_damping, spin_mean_field
from jaxanneal.kernels.choice import SCANS
from jaxanneal.meanfield.derivatives import Course, with_derivatives
from jaxanneal.meanfield.fixed_point import check_has_means
from jaxanneal.schedules import Schedule


@pytree
class MeanFieldAnnealResult(AnnealResult):
    """An `AnnealResult` whose states are the last means, rounded and moved downhill.

    `final_states` are only rounded. The trace has the mean and the lowest E(m) after each sweep, and its
    acceptance is the mean of |dm|/2. For labels, the trace has the energies of the likeliest ones.

    Attributes:
        means: after the last sweep, in the model's encoding, [R, n]; for labels, [R, n, levels]. Only they have
            derivatives.

    >>> import jaxanneal as ja
    >>> result = ja.mean_field_anneal(0, ja.maxcut(1, graph=ja.graphs.lattice((6, 6))))
    >>> result.means.shape, float(result.best_energy)
    ((64, 36), -72.0)
    """

    means: jax.Array


mean_field_kernel: Any = functools.singledispatch(spin_mean_field)
mean_field_kernel.register(Potts, label_mean_field)
mean_field_kernel.register(FactorGraph, factor_mean_field)


@placed
def mean_field_anneal(
    key: KeyLike | None,
    model: SiteModel | FactorGraph,
    schedule: Schedule | None = None,
    *,
    sweeps: int | None = None,
    replicas: int | None = None,
    start: ArrayLike | None = None,
    clamp: Clamp | None = None,
    scan: str = "systematic",
    noise: ArrayLike = 0.1,
    damping: ArrayLike | None = None,
    tap: bool = False,
    sweep: str = "auto",
    progress: bool = False,
    stop: Callable[[float], bool] | None = None,
    devices: Devices = None,
) -> MeanFieldAnnealResult:
    """Follow m = tanh(f(m)/T) from many starts as T falls, then round the means and descend to local minima.

    With the systematic scan, `means` is differentiable in the model, the schedule, `start`, `noise` and `damping`. The
    memory of a gradient grows as the square root of the sweeps. The default schedule counts as a constant.

    Args:
        schedule: as for `anneal`. The default is geometric from about `critical_temperature(model)`.
        start: means or states, [n] or [R, n]; small and random by default. An earlier result continues from its
            means and keeps its best states. For labels, a start is states, and an earlier result's are used.
        scan, sweep: as for `gibbs`.
        noise: the half-width of uniform noise added to f/T. Without it the means decay onto m = 0 while hot,
            and stay there if the model has no biases.
        damping, tap: as for `mean_field`.
        key, sweeps, replicas, clamp, progress, stop, devices: as for `anneal`.

    >>> import jax, jaxanneal as ja
    >>> ja.mean_field_anneal(jax.random.key(0), ja.maxcut(1, graph=ja.graphs.lattice((6, 6))))
    MeanFieldAnnealResult(best_energy=-72, states=[64, 36])
    """
    check_choice("scan", scan, SCANS)
    noise = as_finite("noise", noise)
    if noise.ndim:
        raise ValueError("noise must be one number; use jax.vmap for several")
    settings = {"noise": noise, "damping": as_damping(damping, tap)}
    kernel = mean_field_kernel(check_has_means(model), scan, sweep, tap, **settings)
    if isinstance(start, AnnealResult):
        start = dataclasses.replace(start, final_states=kernel.resumed(start))
    run_key, earlier = key_and_checkpoint(key, start, kernel, "anneal")
    first = earlier.sweeps if earlier else 0
    if schedule is None:
        steps = as_count("sweeps", kernel.default_sweeps if sweeps is None else sweeps)
        schedule = schedules.geometric(*kernel.cooling_range(), steps=steps)
    schedule = schedules.tabulate(schedule, sweeps, kernel.default_sweeps, first)
    options: dict[str, Any] = {"sweeps": sweeps, "replicas": replicas, "progress": progress, "devices": devices}
    run = anneal(key, kernel, schedule, start=start, clamp=clamp, descend=True, stop=stop, **options)
    result = _finish(kernel, dataclasses.replace(run, checkpoint=None))
    if is_traced(result.means) and scan == "systematic":
        first_states, held = kernel.prepare(getattr(start, "final_states", start), clamp)[:2]
        build = functools.partial(mean_field_kernel, scan=scan, sweep="coloured", tap=tap)
        course = Course(model, settings, schedule, first_states, held, run_key, first)
        result = dataclasses.replace(result, means=with_derivatives(result.means, build, course))
    return rescored(model, dataclasses.replace(result, checkpoint=run.checkpoint))


@bounded_jit()
def _finish(kernel: MeanFieldKernel | LabelMeanField, run: AnnealResult) -> MeanFieldAnnealResult:
    (states, _), (best, _), (final, means) = map(kernel.split, (run.states, run.best_state, run.final_states))
    return MeanFieldAnnealResult(states, run.energies, best, run.best_energy, final, run.trace, means)
