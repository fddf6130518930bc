"""Simulated annealing."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, cast

import jax
import jax.numpy as jnp

from jaxanneal import schedules
from jaxanneal._runtime.arrays import Array, Clamp, KeyLike, PyTree, also_named
from jaxanneal._runtime.devices import Devices, placed
from jaxanneal._runtime.pytrees import alias, pytree, summary
from jaxanneal.core.model import Model
from jaxanneal.drivers.checkpoint import Checkpoint, key_and_checkpoint
from jaxanneal.drivers.loop import Carry, Chunk, Driver, Start, Stop, first_states, run, step
from jaxanneal.drivers.precision import rescored
from jaxanneal.drivers.records import (
    Observe,
    Sites,
    blank,
    by_sample,
    is_paired,
    observed,
    once_for_each_pair,
    winners,
    write,
)
from jaxanneal.drivers.replicas import plan_replicas
from jaxanneal.kernels import Kernel, State
from jaxanneal.kernels.choice import as_search_kernel
from jaxanneal.schedules import Schedule

if TYPE_CHECKING:
    from jaxtyping import Float

_LOGGED = 256  # sweeps in a chunk at most, since a short run pays for the whole of its log


@pytree
class Trace:
    """One value per sweep.

    Attributes:
        temperature: the schedule, which has a column for each replica if it differs by replica.
        energy: the mean over replicas after the sweep.
        best_energy: the lowest that any replica has had so far.
        acceptance: the share of visits that made a move.
        values: what `observe` made of each replica after the sweep, [sweeps, R, ...], or None.

    >>> import jaxanneal as ja
    >>> trace = ja.anneal(0, ja.maxcut(1, graph=ja.graphs.lattice((6, 6))), sweeps=200).trace
    >>> trace.energy.shape, float(trace.best_energy[-1])
    ((200,), -72.0)
    """

    temperature: Float[jax.Array, "sweeps ..."]
    energy: Float[jax.Array, " sweeps"]
    best_energy: Float[jax.Array, " sweeps"]
    acceptance: Float[jax.Array, " sweeps"]
    values: PyTree = dataclasses.field(default=None, kw_only=True)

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
    energies: Float[jax.Array, " replicas"]
    best_state: PyTree
    best_energy: Float[jax.Array, ""]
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
    schedule: Schedule | None = None,
    *,
    sweeps: int | None = None,
    replicas: int | None = None,
    observe: Observe = None,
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
        schedule: the temperatures, [sweeps] or [sweeps, R]. Or a function of the sweep's number, such as optax's
            schedules, that returns one or [R]. The numbers start at 0, and go on in a run that is continued.
            The default is `schedules.automatic`.
        sweeps: the length of the automatic schedule or of a function, 1,000 by default; for tours it depends on
            their size.
        replicas: as many as `schedule`, `start` or `clamp` has, or else 64: fewer for tours, up to 1,024 on an
            accelerator.
        observe: a JAX function of one state, as for `sample`. Its values after each sweep are in `trace.values`.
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
    temperatures = as_schedule(kernel, schedule, sweeps, earlier.sweeps if earlier else 0)
    counts = {"schedule": replicas_in(temperatures), "start or clamp": implied}
    spread = plan_replicas(kernel, replicas, counts, devices).paired(is_paired(observe))
    driver = Annealing(kernel, spread, observe=observe)
    descend = schedule is None if descend is None else descend
    options: dict[str, Any] = {"descend": descend, "progress": progress, "stop": stop, "earlier": earlier}
    result, trace, checkpoint = run(key, driver, Start(start, record, clamp), temperatures, name="anneal", **options)
    return rescored(problem, dataclasses.replace(result, trace=trace, checkpoint=checkpoint))


def resume(kernel: Kernel, start: PyTree) -> tuple[PyTree, PyTree]:
    """The states to start from and, if `start` is an earlier result, its best states prepared for `kernel`."""
    record = getattr(start, "best_states", None)
    return getattr(start, "final_states", start), None if record is None else kernel.prepare(record, None)[0]


def as_schedule(kernel: Kernel, schedule: Schedule | None, sweeps: int | None, first: Any = 0) -> Array:
    """The temperatures of the sweeps from number `first` on."""
    if schedule is None:
        return schedules.automatic(kernel, sweeps=kernel.default_sweeps if sweeps is None else sweeps)
    return schedules.tabulate(schedule, sweeps, kernel.default_sweeps, first)


def replicas_in(schedule: Array) -> int | None:
    return schedule.shape[1] if schedule.ndim > 1 else None


@pytree
class Annealing(Driver[AnnealResult]):
    """In its `scratch`, each replica logs its energy, its best, its acceptance and any `observe` for a chunk."""

    @property
    def length(self) -> int:
        return min(super().length, _LOGGED)

    def begin(self, key: jax.Array, start: Start) -> Carry:
        state, best = first_states(self, key, start)
        values = blank(lambda: self.observed(state), self.length, self.spread.count)
        return Carry(state, best, scratch=(self.spread.zeros(self.length, 3), self.spread.pad(values)))

    def sweep(self, chunk: Chunk, key: jax.Array, index: jax.Array, carry: Carry) -> Carry:
        row = index - chunk.begin
        carry, acceptance = step(self.kernel, key, carry, chunk.temperatures[row])
        best = carry.state if carry.best is None or self.kernel.keeps_last_state else carry.best
        logged = jnp.stack([carry.state.energy + self.kernel.offset, best.energy + self.kernel.offset, acceptance])
        return carry._replace(scratch=write(carry.scratch, (logged, self.observed(carry.state)), row))

    def report(self, carry: Carry, temperatures: jax.Array) -> Trace:
        logged, values = jax.tree.map(lambda leaf: leaf[: len(temperatures)], self.spread.collect(carry.scratch))
        energy, lowest, acceptance = logged.swapaxes(0, 1)
        values = once_for_each_pair(by_sample(values, self.spread.count), self.observe)
        return Trace(temperatures, energy.mean(1), lowest.min(1), acceptance.mean(1), values=values)

    def observed(self, state: State) -> PyTree:
        return self.observe and observed(self.kernel, state, self.observe)

    def finish(self, carry: Carry) -> AnnealResult:
        """The result, but for the trace and the checkpoint."""
        found = winners(self.kernel, self.spread, cast(State, carry.best))
        final_states = Sites(self.spread.positions(self.kernel, carry.state))
        return AnnealResult(**found._asdict(), final_states=final_states, trace=cast(Trace, None))
