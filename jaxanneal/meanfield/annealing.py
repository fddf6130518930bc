"""Mean-field annealing: a kernel that moves means, for the ordinary annealing driver."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxanneal import schedules
from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, KeyLike, PyTree, as_count, as_finite, check_choice
from jaxanneal._runtime.compiling.jit import bounded_jit
from jaxanneal._runtime.devices import Devices, placed
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core import noise as noises
from jaxanneal.core.finite import SiteModel
from jaxanneal.core.reading import rows
from jaxanneal.drivers.anneal import AnnealResult, anneal
from jaxanneal.drivers.precision import rescored
from jaxanneal.families.factors.factor_graph import FactorGraph
from jaxanneal.families.labels.potts import Potts
from jaxanneal.families.spins.kernel import SpinKernel, signs
from jaxanneal.families.spins.mean_field import as_means
from jaxanneal.families.spins.sweeps.layout import lay_out
from jaxanneal.families.spins.sweeps.panels import Panels
from jaxanneal.kernels import State
from jaxanneal.kernels.choice import SCANS
from jaxanneal.meanfield.fixed_point import check_has_means
from jaxanneal.meanfield.label_annealing import LabelMeanField, factor_mean_field, label_mean_field
from jaxanneal.meanfield.stability import cooling_range

_START = 0.1  # the size of random starting means
_DROWNS_ROUNDING = 0.05  # noise beside which a mean needs only eight bits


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


@pytree
class MeanFieldKernel(SpinKernel):
    """m_i <- tanh(f_i/T + noise * uniform(-1, 1)). It samples nothing, so it serves `mean_field_anneal` alone."""

    noise: Array | float = 0.0
    keeps_last_state = True

    def _as_start(self, start: ArrayLike) -> Array:
        return as_means("start", start, self.layout.num_sites, self.layout.binary)

    def _place(self, key: jax.Array, stream: jax.Array, start: PyTree) -> jax.Array:
        if start is not None:
            return self.layout.inward(start, len(stream)).astype(float)
        return _START * super()._place(key, stream, None).astype(float)

    def descend(self, state: State) -> State:
        rounded = state.replace(position=signs(state.position >= 0))
        state = super().descend(rounded)
        return state.replace(position=state.position.astype(float))

    def cooling_range(self) -> tuple[jax.Array, jax.Array]:
        return cooling_range(self.layout)

    def resumed(self, earlier: AnnealResult) -> PyTree:
        return getattr(earlier, "means", earlier.final_states)

    def split(self, positions: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The nearest states, and the means."""
        off = 0 if self.layout.binary else -1
        return jnp.where(positions < (off + 1) / 2, jnp.int8(off), jnp.int8(1)), positions

    def _step(self, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
        source, order_key = self._draw(noises.uniform, key, state.stream)
        coldness = jnp.minimum(1 / temperature, jnp.finfo(state.position.dtype).max)  # so that 0 / 0 is 0

        def update(sites: jax.Array, visits: jax.Array, old: jax.Array, field: jax.Array) -> jax.Array:
            new = jnp.tanh(field * coldness + self.noise * source(visits))
            return new if state.held is None else jnp.where(rows(state.held, sites), old, new)

        kernel = self
        if isinstance(sweep := self.layout.sweep, Panels):
            rough = dataclasses.replace(sweep, rough=jnp.asarray(self.noise) >= _DROWNS_ROUNDING)
            kernel = dataclasses.replace(self, layout=dataclasses.replace(self.layout, sweep=rough))
        state, moved = kernel._run(update, state, order_key)
        return state, self._share(moved, state)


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
