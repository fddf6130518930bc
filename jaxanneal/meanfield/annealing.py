"""Mean-field annealing: a kernel that moves means, for the ordinary annealing driver."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxanneal import schedules
from jaxanneal._arrays import Array, ArrayLike, Clamp, KeyLike, PyTree, as_count, as_finite, check_choice, pytree
from jaxanneal._cache import cached_jit
from jaxanneal.devices import placed
from jaxanneal.drivers.anneal import AnnealResult, anneal
from jaxanneal.drivers.precision import rescored
from jaxanneal.drivers.replicas import Devices
from jaxanneal.kernels import SpinKernel, State
from jaxanneal.kernels.spin import SCANS, signs
from jaxanneal.meanfield.equations import as_means
from jaxanneal.meanfield.stability import cooling_range
from jaxanneal.models.ising import Ising
from jaxanneal.sweeps import noise as noises
from jaxanneal.sweeps.base import rows
from jaxanneal.sweeps.layout import lay_out

_START = 0.1  # the size of random starting means


@pytree
class MeanFieldAnnealResult(AnnealResult):
    """An `AnnealResult` whose states are the last means, rounded and moved downhill.

    `final_states` are only rounded. The trace has the mean and the lowest E(m) after each sweep, and its
    acceptance is the mean of |dm|/2.

    Attributes:
        means: after the last sweep, in the model's encoding, [R, n].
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

    def _step(self, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
        source, order_key = self._draw(noises.uniform, key, state.stream)
        coldness = jnp.minimum(1 / temperature, jnp.finfo(state.position.dtype).max)  # so that 0 / 0 is 0

        def update(sites: jax.Array, visits: jax.Array, old: jax.Array, field: jax.Array) -> jax.Array:
            new = jnp.tanh(field * coldness + self.noise * source(visits))
            return new if state.held is None else jnp.where(rows(state.held, sites), old, new)

        state, moved = self._run(update, state, order_key)
        return state, self._share(moved, state)


@placed
def mean_field_anneal(
    key: KeyLike,
    model: Ising,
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
            means and keeps its best states.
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
    kernel = MeanFieldKernel(lay_out(model, sweep), "mean field", scan, noise=noise)
    if schedule is None:
        steps = as_count("sweeps", kernel.default_sweeps if sweeps is None else sweeps)
        schedule = schedules.geometric(*cooling_range(kernel.layout), steps=steps)
    if isinstance(start, AnnealResult):
        start = dataclasses.replace(start, final_states=getattr(start, "means", start.final_states))
    options: dict[str, Any] = {"sweeps": sweeps, "replicas": replicas, "progress": progress, "devices": devices}
    run = anneal(key, kernel, schedule, start=start, clamp=clamp, descend=True, stop=stop, **options)
    return rescored(model, _finish(kernel, run))


@cached_jit()
def _finish(kernel: MeanFieldKernel, run: AnnealResult) -> MeanFieldAnnealResult:
    off = 0 if kernel.layout.binary else -1
    states, best_state, final_states = (
        jnp.where(means < (off + 1) / 2, jnp.int8(off), jnp.int8(1))
        for means in (run.states, run.best_state, run.final_states)
    )
    return MeanFieldAnnealResult(
        states, run.energies, best_state, run.best_energy, final_states, run.trace, run.final_states
    )
