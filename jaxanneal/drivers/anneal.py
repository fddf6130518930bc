"""Simulated annealing."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxanneal import schedules
from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, KeyLike, PyTree, as_count, as_temperature
from jaxanneal._runtime.devices import Devices, placed
from jaxanneal._runtime.keywords import also_named
from jaxanneal._runtime.pytrees import alias, pytree, summary
from jaxanneal.drivers.checkpoint import Checkpoint, key_and_checkpoint
from jaxanneal.drivers.loop import Carry, Chains, Chunk, Driver, Start, Stop, run
from jaxanneal.drivers.precision import rescored
from jaxanneal.drivers.records import polish, winners, write
from jaxanneal.drivers.replicas import plan_replicas
from jaxanneal.kernels import Kernel, State
from jaxanneal.kernels.choice import as_search_kernel
from jaxanneal.kernels.state import keep_better
from jaxanneal.models import Model

_LOGGED = 256  # sweeps in a chunk at most, since a short run pays for the whole of its log


@pytree
class Trace:
    """One value per sweep.

    Attributes:
        temperature: the schedule.
        energy: the mean over replicas after the sweep.
        best_energy: the lowest that any replica has had so far.
        acceptance: the share of visits that made a move.

    >>> import jaxanneal as ja
    >>> trace = ja.anneal(0, ja.maxcut(1, graph=ja.graphs.lattice((6, 6))), sweeps=200).trace
    >>> trace.energy.shape, float(trace.best_energy[-1])
    ((200,), -72.0)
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
        best_states: each replica's best state, [R, n]. Also named `states`.
        best_energies: their energies, [R]. Also named `energies`.
        best_state: the best of them, [n].
        best_energy: its energy.
        final_states: where the replicas were after the last sweep, [R, n].
        trace: the run, sweep by sweep.
        checkpoint: what a key of None needs to continue the run.
        feasible: whether the best state is. A replica that met no feasible state has the energy inf.

    >>> import jaxanneal as ja
    >>> result = ja.anneal(0, ja.maxcut(1, graph=ja.graphs.lattice((6, 6))))
    >>> float(result.best_energy), result.best_state.shape, result.best_states.shape
    (-72.0, (36,), (64, 36))
    """

    states: PyTree
    energies: jax.Array
    best_state: PyTree
    best_energy: jax.Array
    final_states: PyTree
    trace: Trace
    checkpoint: Checkpoint | None = dataclasses.field(default=None, kw_only=True)

    best_states = alias("states")
    best_energies = alias("energies")
    feasible = property(lambda self: self.best_energy < jnp.inf)

    def __repr__(self) -> str:
        return summary(self, "best_energy", "states")


@also_named(model="problem")
@placed
def anneal(
    key: KeyLike | None,
    problem: Model | Kernel,
    schedule: ArrayLike | None = None,
    *,
    sweeps: int | None = None,
    replicas: int | None = None,
    start: PyTree = None,
    clamp: Clamp | None = None,
    progress: bool = False,
    descend: bool | None = None,
    stop: Stop | None = None,
    devices: Devices = None,
) -> AnnealResult:
    """Cool independent replicas along a schedule, and keep the best state that each has after any sweep.

    Args:
        key: a PRNG key or a seed. None continues the run that `start` is the result of, with its noise.
        problem: a kernel, or a model, which gets `metropolis` or `tour_moves`. Also named `model`.
        schedule: one temperature per sweep. The default is `schedules.automatic`.
        sweeps: the length of the automatic schedule, 1,000 by default; for tours it depends on their size.
        replicas: as many as `start` or `clamp` has rows, or else 64: fewer for tours, up to 1,024 on an accelerator.
        start: states [n] or [R, n], random by default. An earlier result continues from its final states
            and keeps its best ones.
        clamp: `(mask, values)`, [n] or [R, n]. Sites where the mask is True are held at those values.
        progress: show a progress bar.
        descend: finish the best states by descent to local minima. By default, on the automatic schedule only.
        stop: called with the best energy several times a second; True ends the run. Not under `jit` or `vmap`.
        devices: those to spread the replicas over, all local ones by default. Their kind decides the sweep.
            With `jax.devices()`, the processes of a job make one run together.

    >>> import jax, jaxanneal as ja
    >>> ja.anneal(jax.random.key(0), ja.maxcut(1, graph=ja.graphs.lattice((6, 6))))
    AnnealResult(best_energy=-72, states=[64, 36])
    """
    kernel = as_search_kernel(problem)
    key, earlier = key_and_checkpoint(key, start, kernel, "anneal")
    start, record = resume(kernel, start)
    start, clamp, implied = kernel.prepare(start, clamp)
    driver = Annealing(kernel, plan_replicas(kernel, replicas, {"start or clamp": implied}, devices))
    temperatures = as_schedule(kernel, schedule, sweeps)
    descend = schedule is None if descend is None else descend
    options: dict[str, Any] = {"descend": descend, "progress": progress, "stop": stop}
    found, trace, checkpoint = run(
        key, driver, Start(start, record, clamp), temperatures, name="anneal", earlier=earlier, **options
    )
    return rescored(problem, AnnealResult(*(*found, trace), checkpoint=checkpoint))


def resume(kernel: Kernel, start: PyTree) -> tuple[PyTree, PyTree]:
    """The states to start from and, if `start` is an earlier result, its best states prepared for `kernel`."""
    record = getattr(start, "best_states", None)
    return getattr(start, "final_states", start), None if record is None else kernel.prepare(record, None)[0]


def as_schedule(kernel: Kernel, schedule: ArrayLike | None, sweeps: int | None) -> Array:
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


@pytree
class Annealing(Driver[tuple]):
    """Each replica logs its energy, its best and its acceptance after every sweep of a chunk."""

    works_on_host = True

    @property
    def length(self) -> int:
        return min(super().length, _LOGGED)

    @property
    def can_join_runs(self) -> bool:
        return type(self) is Annealing and getattr(self.kernel, "can_join_runs", False)

    def begin(self, state: State, record: State | None) -> Carry:
        best = record if self.kernel.keeps_last_state else keep_better(record, state)
        return Carry(Chains(state, best, self.spread.zeros(self.length, 3)))

    def sweep(self, chunk: Chunk, key: jax.Array, index: jax.Array, chains: Chains, shared: PyTree) -> Chains:
        (state, best, log), acceptance = self.step(key, chains, chunk.temperatures[index - chunk.begin])
        lowest = state if best is None or self.kernel.keeps_last_state else best
        return Chains(
            state, best, write(log, jnp.stack([state.energy, lowest.energy, acceptance]), index - chunk.begin)
        )

    def report(self, carry: Carry, temperatures: jax.Array) -> Trace:
        log = self.spread.collect(carry.chains.own)[: len(temperatures)]
        energy, lowest, acceptance = log.swapaxes(0, 1)
        offset = self.kernel.offset
        count = self.spread.count
        in_order = count <= 32 and not self.spread.on_host  # XLA's order on a short axis depends on the devices
        accepted = functools.reduce(jnp.add, acceptance.T) if in_order else acceptance.sum(1)
        return Trace(temperatures, energy.mean(1) + offset, lowest.min(1) + offset, accepted / count)

    def finish(self, carry: Carry, descend: bool) -> tuple:
        """The fields of an `AnnealResult` up to the trace."""
        kernel = self.kernel
        state, record, _ = carry.chains
        if record is None or kernel.keeps_last_state:
            best = keep_better(record, polish(kernel, self.spread, state, descend))
        else:
            best = polish(kernel, self.spread, record, descend)
            best = best if descend else keep_better(best, state)
        state, best = self.spread.collect((state, best))
        return *winners(kernel, best), kernel.positions(state)
