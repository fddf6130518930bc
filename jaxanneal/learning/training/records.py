"""What a run does at each record: read the likelihood, step back from a fall, and keep the best machine.

Only a record that is due changes the run. One that merely ends a call does not, so resuming is exact.
"""

import dataclasses
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.control import pick, select, when
from jaxanneal.core import noise
from jaxanneal.learning.equilibrium.tracking import Track
from jaxanneal.learning.machines.base import as_trainable, is_cheap
from jaxanneal.learning.objectives.likelihood import mean_log_likelihood
from jaxanneal.learning.tables import Table
from jaxanneal.learning.training.convergence import Motion
from jaxanneal.learning.training.default_optimizer import average_in, stepped_back, steps_back_in
from jaxanneal.learning.training.monitor import Monitor, Reading
from jaxanneal.learning.training.results import Best, History
from jaxanneal.learning.training.settings import Settings, Stops
from jaxanneal.learning.training.step import TrainState, begin

_FIRST_SWEEPS = 128  # for ln Z of the machine that a run starts from, which may have been trained already
_EASING = 0.25  # nats by which the bar falls at each step back, since the record that set it may have been flattered


class Safe(NamedTuple):
    """The best record on the training data, and the log-likelihood below which the run goes back to it."""

    machine: Any
    track: Track | None
    reading: Reading
    bar: jax.Array


class Watch(NamedTuple):
    """What following the likelihood carries from record to record, and from call to call.

    Attributes:
        track: the chains for ln Z, or None.
        safe: under the default optimiser, or else None.
        is_new: whether no record has been made yet.
        fingerprints: a number for the training data and one for the held-out data, to tell when either has changed.
    """

    track: Track | None
    safe: Safe | None
    is_new: jax.Array
    fingerprints: jax.Array


class Run(NamedTuple):
    """All that passes from record to record.

    Attributes:
        machine, reading: those of the last record.
        peak: the highest log-likelihood that a record of this call surely had.
    """

    state: TrainState
    motion: Motion
    best: Best | None
    watch: Watch | None
    machine: Any
    reading: Reading | None
    peak: jax.Array

    def ended(self, stops: Stops) -> jax.Array:
        return jnp.asarray(self.motion.settled) | (self.best is not None and self.best.misses >= stops.patience)


def trained_machine(settings: Settings, state: TrainState) -> Any:
    return average_in(state.optimizer_state, state.machine) if settings.by_default else state.machine


def monitor_of(settings: Settings, machine: Any, rows: Table, bounds: jax.Array | None, stops: Stops) -> Monitor:
    return Monitor.of(machine, rows, bounds, stops.held_out, settings.is_exact, settings.is_stream)


def blank_reading(stops: Stops) -> Reading:
    zero = jnp.zeros(())
    return Reading(zero, zero, jnp.array(False), zero, None if stops.held_out is None else zero)


def blank_watch(settings: Settings, monitor: Monitor, machine: Any, stops: Stops) -> Watch:
    track = monitor.blank_track(machine)
    safe = Safe(machine, track, blank_reading(stops), jnp.full((), -jnp.inf, float)) if settings.by_default else None
    trainable = as_trainable(machine)
    held_out = 0.0 if stops.held_out is None else trainable.independent_log_likelihood(stops.held_out, None, None)
    return Watch(track, safe, jnp.array(True), jnp.stack([monitor.independent(machine), held_out]))


def record(
    settings: Settings,
    key: jax.Array,
    run: Run,
    count: jax.Array,
    batch: Array,
    rows: Table,
    bounds: jax.Array | None,
    stops: Stops,
) -> tuple[Run, History]:
    """The record after `count` steps. The first of each call has a count of 0, and is left out of the history."""
    steps = run.state.steps
    is_due = (count > 0) & (settings.cadence is None or settings.cadence.is_due(steps))
    earlier_machine = run.machine
    run = run._replace(machine=trained_machine(settings, run.state))
    if run.watch is None:
        reading = _plain_reading(settings, key, run.machine, rows, stops)
    else:
        monitor = monitor_of(settings, run.machine, rows, bounds, stops)
        gap = count if settings.cadence is None else settings.cadence.gap(steps)
        run = _watched(settings, noise.sweep_key(noise.split(key, 3)[2], steps), run, monitor, gap, is_due, batch)
        reading = cast(Reading, run.reading)
        run = run._replace(peak=jnp.where(count > 0, jnp.fmax(run.peak, reading.at_least), run.peak))

    change = _largest_change(run.machine, earlier_machine) / jnp.maximum(count, 1)
    if stops.tolerance is not None:
        run = run._replace(motion=select(count == 0, run.motion, run.motion.after(change, count, stops.tolerance)))
    if (best := run.best) is not None:
        is_judged = is_due | (best.score == -jnp.inf)
        missed = best._replace(misses=best.misses + is_judged)
        better = Best(run.machine, reading.validation, steps, jnp.int32(0))
        run = run._replace(best=pick(is_judged & (better.score > best.score), better, missed))

    row = History(
        step=steps,
        change=change,
        log_likelihood=reading.log_likelihood,
        values=settings.observe and settings.observe(run.machine),
        validation=reading.validation,
        mismatch=run.state.mismatch,
        log_likelihood_stderr=reading.stderr,
        flagged=reading.flagged,
        steps_back=steps_back_in(run.state.optimizer_state) if settings.by_default else None,
    )
    return run, row


def _plain_reading(settings: Settings, key: jax.Array, machine: Any, rows: Table, stops: Stops) -> Any:
    """For an objective other than the likelihood: its own score, and the likelihood only where that is cheap."""
    score = None if stops.held_out is None else settings.objective.score(key, machine, stops.held_out)
    if settings.is_stream or not is_cheap(machine, len(rows)):
        return Reading(None, None, None, None, score)  # type: ignore[arg-type]
    return blank_reading(stops)._replace(log_likelihood=mean_log_likelihood(machine, rows), validation=score)


def _watched(
    settings: Settings, key: jax.Array, run: Run, monitor: Monitor, gap: jax.Array, is_due: jax.Array, batch: Array
) -> Run:
    """The run with a new reading. After a fall, its machine and reading are those of the safe record."""
    state, watch, machine = run.state, run.watch, run.machine
    assert watch is not None
    track, reading = monitor.read(key, watch.track, machine, jnp.where(watch.is_new, _FIRST_SWEEPS, gap))
    if (safe := watch.safe) is not None:
        back = safe
        has_fallen = (reading.shortfall(safe.bar) > 0) & (safe.bar > -jnp.inf)
        (state,) = when(has_fallen & is_due, lambda old: (_stepped_back(settings, old, back.machine, batch),), state)
        safe = pick(reading.at_least >= safe.bar, Safe(machine, track, reading, reading.at_least), safe)
        safe = safe._replace(bar=safe.bar - _EASING * has_fallen)
        machine, track, reading = pick(has_fallen, back[:3], (machine, track, reading))
    watch = pick(is_due | watch.is_new, Watch(track, safe, jnp.array(False), watch.fingerprints), watch)
    return run._replace(state=state, watch=watch, machine=machine, reading=reading)


def _stepped_back(settings: Settings, state: TrainState, machine: Any, batch: Array) -> TrainState:
    fresh = begin(machine, batch, settings.optimizer, settings.objective)
    optimizer_state = stepped_back(state.optimizer_state, fresh.optimizer_state)
    return dataclasses.replace(state, machine=machine, optimizer_state=optimizer_state, chains=fresh.chains)


def _largest_change(new: PyTree, old: PyTree) -> jax.Array:
    changes = jax.tree.map(lambda a, b: jnp.max(jnp.where(a == b, 0, abs(a - b)), initial=0), new, old)
    return jnp.max(jnp.array(jax.tree.leaves(changes)))
