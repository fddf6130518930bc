"""Simulated annealing."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal import schedules
from jaxanneal._arrays import Array, PyTree, as_count, as_key, as_temperature, pytree, summary
from jaxanneal._cache import cached_jit
from jaxanneal.drivers.loop import chunk_length, run_chunks
from jaxanneal.drivers.records import keep_better, winners
from jaxanneal.drivers.replicas import Replicas, plan_replicas
from jaxanneal.kernels import Kernel, State, as_kernel, metropolis
from jaxanneal.models import Model
from jaxanneal.sweeps import noise

_LOGGED = 256  # sweeps in a chunk at most, since a short run pays for the whole of its log
_Carry = tuple[State, State | None]  # where the replicas are, and the best that each has seen


@pytree
class Trace:
    """One value per sweep.

    Attributes:
        temperature: the schedule.
        energy: the mean over replicas after the sweep.
        best_energy: the lowest that any replica has had so far.
        acceptance: the share of visits that made a move.
    """

    temperature: jax.Array
    energy: jax.Array
    best_energy: jax.Array
    acceptance: jax.Array

    def __repr__(self) -> str:
        return summary(self, "temperature", "energy", "best_energy", "acceptance")


@pytree
class AnnealResult:
    """What `anneal` found.

    Attributes:
        states: each replica's best state, [R, n].
        energies: their energies, [R].
        best_state: the best of them, [n].
        best_energy: its energy.
        final_states: where the replicas were after the last sweep, [R, n].
        trace: the run, sweep by sweep.
    """

    states: PyTree
    energies: jax.Array
    best_state: PyTree
    best_energy: jax.Array
    final_states: PyTree
    trace: Trace

    def __repr__(self) -> str:
        return summary(self, "best_energy", "states")


def anneal(
    key: Any,
    problem: Model | Kernel,
    schedule: Any = None,
    *,
    sweeps: int | None = None,
    replicas: int | None = None,
    start: Any = None,
    clamp: Any = None,
    progress: bool = False,
    descend: bool | None = None,
    stop: Callable[[float], bool] | None = None,
    devices: Sequence[Any] | None = None,
) -> AnnealResult:
    """Cool independent replicas along a schedule, and keep the best state that each has after any sweep.

    Args:
        key: a PRNG key or a seed.
        problem: a kernel, or a model, which gets `metropolis` or `tour_moves`.
        schedule: one temperature per sweep. The default is `schedules.automatic`.
        sweeps: the length of the automatic schedule, 1,000 by default; for tours it depends on their size.
        replicas: 64 by default (fewer for tours), or as many as `start` or `clamp` has rows.
        start: states [n] or [R, n], random by default. An earlier result continues from its final states
            and keeps its best ones.
        clamp: `(mask, values)`, [n] or [R, n]. Sites where the mask is True are held at those values.
        progress: show a progress bar.
        descend: finish the best states by descent to local minima. By default, on the automatic schedule only.
        stop: called with the best energy several times a second; True ends the run. Not under `jit` or `vmap`.
        devices: those to spread the replicas over, all local ones by default.

    >>> import jax, jaxanneal as ja
    >>> ja.anneal(jax.random.key(0), ja.maxcut(1, graph=ja.graphs.lattice((6, 6))))
    AnnealResult(best_energy=-72, states=[64, 36])
    """
    key, kernel = as_key(key), as_kernel(problem, metropolis)
    record = None
    if isinstance(start, AnnealResult):
        start, record = start.final_states, kernel.prepare(start.states, None)[0]
    start, clamp, implied = kernel.prepare(start, clamp)
    spread = plan_replicas(kernel, replicas, {"start or clamp": implied}, devices)
    temperatures = as_schedule(kernel, schedule, sweeps)

    kernel, key, start, record, clamp = spread.share((kernel.for_annealing(), key, start, record, clamp))
    key, carry = _begin(spread, kernel, key, start, record, clamp)
    carry, trace = run_chunks(
        _advance,
        spread,
        (kernel, key),
        carry,
        temperatures,
        sweeps=len(temperatures),
        length=min(chunk_length(kernel.work, spread.count), _LOGGED),
        progress=progress,
        stop=None if stop is None else lambda trace: stop(float(trace.best_energy[-1])),
    )
    return AnnealResult(**finish(spread, schedule is None if descend is None else descend, kernel, carry), trace=trace)


def as_schedule(kernel: Kernel, schedule: Any, sweeps: int | None) -> Array:
    if schedule is None:
        return schedules.automatic(
            kernel, steps=as_count("sweeps", kernel.default_sweeps if sweeps is None else sweeps)
        )
    temperatures = as_temperature("schedule", schedule)
    if temperatures.ndim != 1 or not temperatures.size:
        raise ValueError(f"schedule must list one temperature per sweep, not have shape {list(temperatures.shape)}")
    if sweeps is not None and as_count("sweeps", sweeps) != len(temperatures):
        raise ValueError(
            f"sweeps is {sweeps} but the schedule has {len(temperatures)} temperatures; "
            "leave sweeps out, and use the schedule's hold= for several sweeps at each"
        )
    return temperatures


@cached_jit(static=(0,))
def _begin(
    spread: Replicas, kernel: Kernel, key: jax.Array, start: PyTree, record: PyTree, clamp: PyTree
) -> tuple[jax.Array, _Carry]:
    start_key, key = jax.random.split(key)
    state = spread.init(kernel, start_key, start, clamp)
    best = None if record is None else spread.init(kernel, start_key, record, clamp)
    return key, (state, best if kernel.settles else keep_better(best, state))


@cached_jit(static=(0,), donate=(2,))
def _advance(
    spread: Replicas, common: tuple[Kernel, jax.Array], carry: _Carry, begin: Array, end: Array, temperatures: jax.Array
) -> tuple[_Carry, Trace]:
    def run(common: PyTree, own: PyTree) -> PyTree:
        (kernel, key), begin, end, temperatures = common

        def sweep(index: jax.Array, own: PyTree) -> PyTree:
            state, best, log = own
            state, acceptance = kernel.step(noise.sweep_key(key, index), state, temperatures[index - begin])
            best = best if kernel.settles else keep_better(best, state)
            row = jnp.stack([state.energy, (state if kernel.settles else best).energy, acceptance])
            return state, best, lax.dynamic_update_index_in_dim(log, row, index - begin, 0)

        state, best, log = lax.fori_loop(begin, end, sweep, own)
        return kernel.refresh(state), best, log

    log = jnp.zeros((len(temperatures), 3, len(carry[0].stream)))
    state, best, log = spread.run(run, (common, begin, end, temperatures), (*carry, log))
    energy, lowest, acceptance = spread.collect(log).swapaxes(0, 1)
    offset = common[0].offset
    # XLA adds up a short axis in an order that depends on the devices.
    accepted = acceptance.sum(1) if spread.count > 32 else functools.reduce(jnp.add, acceptance.T)
    trace = Trace(temperatures, energy.mean(1) + offset, lowest.min(1) + offset, accepted / spread.count)
    return (state, best), trace


@cached_jit(static=(0, 1))
def finish(spread: Replicas, descend: bool, kernel: Kernel, carry: _Carry) -> dict[str, PyTree]:
    """The fields of an `AnnealResult` but for the trace."""

    def polish(kernel: Kernel, carry: tuple[State, State]) -> _Carry:
        state, best = carry
        return state, kernel.refresh(kernel.descend(best) if descend else best)

    state, record = carry
    state, best = spread.run(polish, kernel, (state, state if kernel.settles else record))
    if kernel.settles:
        best = keep_better(record, best)
    elif not descend:
        best = keep_better(best, state)
    state, best = spread.collect((state, best))
    return {**winners(kernel, best), "final_states": kernel.positions(state)}
