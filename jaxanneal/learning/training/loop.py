"""The loop of training: steps, with a record and a chance to stop after every few."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxanneal._runtime.arrays import Array, PyTree, is_traced
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.control import repeat, select
from jaxanneal._runtime.messages import NO_BAR, move_bar, open_bar
from jaxanneal.core import noise
from jaxanneal.learning.machines.base import as_trainable
from jaxanneal.learning.tables import Dense, Table
from jaxanneal.learning.training import records, resuming
from jaxanneal.learning.training.batches import Batches
from jaxanneal.learning.training.convergence import Motion
from jaxanneal.learning.training.monitor import clear_shortfall
from jaxanneal.learning.training.optimizers import Stored, injected
from jaxanneal.learning.training.records import Run
from jaxanneal.learning.training.results import Best, FitResult, History
from jaxanneal.learning.training.settings import Settings, Stops
from jaxanneal.learning.training.starts import best_start
from jaxanneal.learning.training.step import TrainState, advance, begin

if TYPE_CHECKING:
    from optax import GradientTransformation

AXIS = "rows"


@bounded_jit(static=(0,))
def on_table(
    settings: Settings, key: jax.Array, start: Any, rows: Table, bounds: jax.Array | None, stops: Stops
) -> FitResult:
    """The whole run as one program. `start` is a machine or an earlier result."""
    batches = Batches(noise.split(key)[0], rows, settings.batch_size, bounds)
    step_key = noise.split(key)[1]
    first = start.state.steps if isinstance(start, FitResult) else np.int32(0)
    batch = rows.evenly_spaced(settings.batch_size)
    run, given = _begin(settings, key, start, batch, rows, bounds, stops)

    def learn(_: jax.Array, state: TrainState) -> TrainState:
        return _step(settings.optimizer, settings.mesh, step_key, state, batches.at(state.steps))

    def record(run: Run, count: jax.Array) -> tuple[Run, History]:
        return _record(settings, key, run, count, batch, rows, bounds, stops)

    def to_the_next_record(carry: PyTree, marks: jax.Array) -> PyTree:
        def go_on(_: jax.Array, carry: PyTree) -> PyTree:
            run = carry[0]
            return record(run._replace(state=_make_steps(settings, count, learn, run.state)), count)

        inner, bar = carry
        bar = move_bar(bar, marks[1], settings.steps, "step") if settings.progress else bar
        count = marks[1] - marks[0]
        if stops.tolerance is None and stops.held_out is None and not isinstance(start, FitResult):
            inner = go_on(count, inner)
        else:  # after an early stop, or at a repeated mark, the last row is repeated
            is_idle = (inner[0].ended(stops) | (count == 0)) & (marks[1] > 0)
            inner = lax.fori_loop(0, 1 - is_idle, go_on, inner)
        return (inner, bar), inner[1]

    marks = _marks(settings, first, isinstance(start, FitResult))
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(record, run, jnp.int32(0))[1])
    spans = jnp.stack([jnp.pad(marks[:-1], (1, 0)), marks], 1).astype(jnp.int32)
    ((run, _), _), history = lax.scan(to_the_next_record, ((run, blank), NO_BAR), spans)
    return _end(settings, key, run, jax.tree.map(lambda leaf: leaf[1:], history), given, rows, bounds, stops)


def _marks(settings: Settings, first: Array | np.int32, resumed: bool) -> Array:
    """The steps of this call after which it records, from 0 on. The last may be repeated."""
    if (cadence := settings.cadence) is None:
        return np.r_[0 : settings.steps : settings.every, settings.steps]
    count = cadence.count(settings.steps) + resumed
    _, marks = lax.scan(lambda step, _: (jnp.int32(cadence.after(step)), step), jnp.int32(first), length=count + 1)
    return jnp.minimum(marks - first, settings.steps)


def _make_steps(settings: Settings, count: jax.Array, learn: Callable[..., PyTree], carry: PyTree) -> PyTree:
    """In blocks of a fixed length, so that an accelerator waits for the host only between them."""
    length = settings.every if settings.cadence is None else settings.cadence.every or settings.cadence.least

    def block(index: jax.Array, carry: PyTree) -> PyTree:
        return repeat(0, jnp.minimum(count - index * length, length), length, learn, carry)

    return lax.fori_loop(0, -(-count // length), block, carry)


def on_stream(
    settings: Settings, key: jax.Array, start: Any, first: Array, others: Iterable[Array], stops: Stops
) -> FitResult:
    """The same run from the host, a batch at a time. The records judge it on the `first` batch."""
    if is_traced(key, start, stops):
        raise ValueError("an iterator is read while training, so it cannot be used under jit or vmap; give a table")

    def record(run: Run, count: int) -> tuple[Run, History]:
        return _record(settings, key, run, np.int32(count), first, Dense(first), None, stops)

    step_key = noise.split(key)[1]
    run, given = _begin(settings, key, start, first, Dense(first), None, stops)
    run = record(run, 0)[0]
    made = int(run.state.steps)
    rows = []
    pending = 0
    with open_bar(settings.steps, "step") if settings.progress else contextlib.nullcontext() as bar:
        for batch in itertools.chain([first], others):
            earlier = run.state
            run = run._replace(state=_step(settings.optimizer, settings.mesh, step_key, earlier, batch))
            pending += 1
            made += 1
            earlier.steps.block_until_ready()  # or batches would pile up in the queue
            if bar is not None:
                bar.update()
            if pending == settings.every if settings.cadence is None else settings.cadence.is_due(made):
                run, row = record(run, pending)
                pending = 0
                rows.append(row)
                if run.ended(stops):
                    break
    if pending:
        run, row = record(run, pending)
        rows.append(row)
    history = jax.tree.map(lambda *leaves: jnp.asarray(np.stack(leaves)), *rows)
    return _end(settings, key, run, history, given, Dense(first), None, stops)


@bounded_jit(static=(0,))
def _begin(
    settings: Settings, key: jax.Array, start: Any, batch: Array, rows: Table, bounds: jax.Array | None, stops: Stops
) -> tuple[Run, PyTree]:
    """The run before its first record, and the hyperparameters that its optimiser was given."""
    is_resumed = isinstance(start, FitResult)
    machine = start.state.machine if is_resumed else as_trainable(start).before_training(rows, settings.by_default)
    if settings.by_default and settings.objective.follows_likelihood and not is_resumed:
        machine = best_start(machine, batch, settings.optimizer)
    state = begin(machine, batch, settings.optimizer, settings.objective)
    machine = state.machine
    given = injected(state.optimizer_state)
    never = jnp.full((), -jnp.inf, float)
    best = None if stops.held_out is None else Best(machine, never, state.steps, jnp.int32(0))
    watch = reading = None
    if settings.objective.follows_likelihood:
        watch = records.blank_watch(
            settings, records.monitor_of(settings, machine, rows, bounds, stops), machine, stops
        )
        reading = records.blank_reading(stops)
    run = Run(state, Motion.start(is_resumed and start.settled), best, watch, machine, reading, never)
    return resuming.taken_up(settings, key, run, start, given, stops) if is_resumed else run, given


@bounded_jit(static=(0, 1))
def _step(
    optimizer: "GradientTransformation", mesh: Mesh | None, key: jax.Array, state: TrainState, batch: Array
) -> TrainState:
    batch, chains = _split(mesh, (batch, state.chains))
    state = advance(noise.sweep_key(key, state.steps), dataclasses.replace(state, chains=chains), batch, optimizer)
    return dataclasses.replace(_whole(mesh, dataclasses.replace(state, chains=None)), chains=_split(mesh, state.chains))


def _split(mesh: Mesh | None, tree: PyTree) -> PyTree:
    """Each leaf divided among the devices along its longest axis of rows or chains. Its last axis is the units.

    If the devices do not divide that axis evenly, each of them gets the whole leaf.
    """

    def split(leaf: jax.Array) -> jax.Array:
        axis = int(np.argmax(leaf.shape[:-1])) if leaf.ndim > 1 else 0
        if mesh is None or leaf.ndim < 2 or leaf.shape[axis] % mesh.size:
            return _whole(mesh, leaf)
        return lax.with_sharding_constraint(leaf, NamedSharding(mesh, PartitionSpec(*[None] * axis, AXIS)))

    return jax.tree.map(split, tree)


def _whole(mesh: Mesh | None, tree: PyTree) -> PyTree:
    return tree if mesh is None else lax.with_sharding_constraint(tree, NamedSharding(mesh, PartitionSpec()))


@bounded_jit(static=(0,))
def _record(settings: Settings, *arguments: Any) -> tuple[Run, History]:
    return _whole(settings.mesh, records.record(settings, *arguments))


@bounded_jit(static=(0,))
def _end(
    settings: Settings,
    key: jax.Array,
    run: Run,
    history: History,
    given: PyTree,
    rows: Table,
    bounds: jax.Array | None,
    stops: Stops,
) -> FitResult:
    state, motion, best = run[:3]
    if best is not None and history.validation is not None:
        last = Best(run.machine, history.validation[-1], state.steps, jnp.int32(0))
        best = select(last.score > best.score, last, best)
    shortfall = None
    if run.reading is not None and run.watch is not None:
        if best is None:
            shortfall = run.reading.shortfall(jnp.maximum(run.peak, run.watch.fingerprints[0]))
        else:
            independent = records.monitor_of(settings, run.machine, rows, bounds, stops).independent(
                run.machine, stops.held_out
            )
            shortfall = clear_shortfall(best.score, run.reading.noise, independent)
    batch = rows.evenly_spaced(min(len(rows), 256))
    result = FitResult(
        state=state,
        history=history,
        settled=jnp.asarray(motion.settled | ((motion.peak == 0) & (stops.tolerance is not None) & ~run.ended(stops))),
        given=given,
        best=best,
        mixed=settings.objective.mixed(key, state.machine, batch, state.chains, settings.steps),
        key_data=jax.random.key_data(key),
        key_kind=str(jax.random.key_impl(key)),
        best_at_a_record=run.best,
        shortfall=shortfall,
        averaged=run.machine if settings.by_default else None,
        watch=run.watch and Stored.of(run.watch),
    )
    return _whole(settings.mesh, result)
