"""The loop of training: steps, with a record and a chance to stop after every few."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxanneal._runtime.arrays import Array, PyTree, is_traced
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.control import repeat, select
from jaxanneal._runtime.messages import NO_BAR, move_bar, open_bar
from jaxanneal.learning.machines.base import as_trainable, is_cheap
from jaxanneal.learning.objectives.base import Objective
from jaxanneal.learning.objectives.likelihood import mean_log_likelihood
from jaxanneal.learning.tables import Dense, Table
from jaxanneal.learning.training import optimizers
from jaxanneal.learning.training.batches import Batches
from jaxanneal.learning.training.cadence import Cadence
from jaxanneal.learning.training.convergence import Motion
from jaxanneal.learning.training.results import Best, FitResult, History
from jaxanneal.learning.training.step import TrainState, advance, begin

if TYPE_CHECKING:
    from optax import GradientTransformation

AXIS = "rows"


class Settings(NamedTuple):
    """The arguments of a run that are static, so that a new value compiles again.

    `by_default` says whether the optimiser is the default one, and `every` is the number of steps between records.
    With validation, `cadence` says when records are due instead. Batches and chains are split over any `mesh`.
    """

    optimizer: "GradientTransformation"
    by_default: bool
    objective: Objective
    batch_size: int
    steps: int
    every: int
    observe: Callable[[Any], PyTree] | None
    progress: bool
    cadence: Cadence | None = None
    mesh: Mesh | None = None


class Stops(NamedTuple):
    """The reasons to end early. Each may be None."""

    tolerance: Array | None
    held_out: Table | None
    patience: int


class _Run(NamedTuple):
    state: TrainState
    motion: Motion
    best: Best | None

    def ended(self, stops: Stops) -> jax.Array:
        return jnp.asarray(self.motion.settled) | (self.best is not None and self.best.misses >= stops.patience)


@bounded_jit(static=(0,))
def on_table(
    settings: Settings, key: jax.Array, start: Any, rows: Table, bounds: jax.Array | None, stops: Stops
) -> FitResult:
    """The whole run as one program. `start` is a machine or an earlier result."""
    batches = Batches(jax.random.split(key)[0], rows, settings.batch_size, bounds)
    may_stop = stops.tolerance is not None or stops.held_out is not None

    def learn(_: jax.Array, carry: PyTree) -> PyTree:
        state = carry[0]
        order = batches.renewed(carry[1], carry[0].steps)
        return _step(settings.optimizer, settings.mesh, step_key, state, batches.at(order, state.steps)), order

    def record(carry: PyTree, marks: jax.Array) -> PyTree:
        run, order, bar = carry
        bar = move_bar(bar, marks[1], settings.steps, "step") if settings.progress else bar
        count = marks[1] - marks[0]
        carry = (run.state, order)
        steps = functools.partial(_make_steps, settings, count, learn)
        state, order = (
            lax.fori_loop(0, 1 - run.ended(stops), lambda _, carry: steps(carry), carry) if may_stop else steps(carry)
        )
        run, row = _record(settings, key, run, state, count, rows, stops)
        return (run, order, bar), row

    step_key = jax.random.split(key)[1]
    first = start.state.steps if isinstance(start, FitResult) else np.int32(0)
    order = batches.order(first)  # type: ignore[arg-type]
    run, given = _begin(settings, key, start, batches.at(order, np.zeros((), np.int32)), rows, stops)
    marks = _marks(settings, first, isinstance(start, FitResult))
    (run, _, _), history = lax.scan(record, (run, order, NO_BAR), jnp.stack([marks[:-1], marks[1:]], 1))
    return _end(settings, key, run, history, given, rows.evenly_spaced(min(len(rows), 256)), stops)


def _marks(settings: Settings, first: Array | np.int32, resumed: bool) -> Array:
    """The steps of this call after which it records, from 0 on. The last may be repeated."""
    if (cadence := settings.cadence) is None:
        return np.r_[0 : settings.steps : settings.every, settings.steps]
    count = cadence.count(settings.steps) + resumed
    _, marks = lax.scan(lambda step, _: (jnp.int32(cadence.after(step)), step), jnp.int32(first), length=count + 1)
    return jnp.minimum(marks - first, settings.steps)


def _make_steps(settings: Settings, count: jax.Array, learn: Callable[..., PyTree], carry: PyTree) -> PyTree:
    if settings.cadence is not None and settings.cadence.every is None:
        return lax.fori_loop(0, count, learn, carry)
    return repeat(0, count, settings.every, learn, carry)


def on_stream(settings: Settings, key: jax.Array, start: Any, batches: Iterable[Array], stops: Stops) -> FitResult:
    """The same run from the host, a batch at a time. There must be at least one."""
    if is_traced(key, start, stops):
        raise ValueError("an iterator is read while training, so it cannot be used under jit or vmap; give a table")
    step_key = jax.random.split(key)[1]
    rows = []
    pending = 0
    run = None
    with open_bar(settings.steps, "step") if settings.progress else contextlib.nullcontext() as bar:
        for batch in batches:
            if run is None:
                run, given = _begin(settings, key, start, batch, Dense(batch), stops)
                state = run.state
                made = int(state.steps)
            earlier = state
            state = _step(settings.optimizer, settings.mesh, step_key, state, batch)
            pending += 1
            made += 1
            earlier.steps.block_until_ready()  # or batches would pile up in the queue
            if bar is not None:
                bar.update()
            if pending == settings.every if settings.cadence is None else settings.cadence.is_due(made):
                run, row = _record(settings, key, run, state, pending, None, stops)
                pending = 0
                rows.append(row)
                if run.ended(stops):
                    break
    if pending:
        run, row = _record(settings, key, run, state, pending, None, stops)
        rows.append(row)
    history = jax.tree.map(lambda *leaves: jnp.asarray(np.stack(leaves)), *rows)
    return _end(settings, key, run, history, given, batch, stops)


@bounded_jit(static=(0,))
def _begin(
    settings: Settings, key: jax.Array, start: Any, batch: Array, rows: Table, stops: Stops
) -> tuple[_Run, PyTree]:
    earlier = start if isinstance(start, FitResult) else None
    objective = settings.objective
    if earlier is None:
        machine = as_trainable(start).before_training(rows, settings.by_default)
    else:
        machine = earlier.state.machine
    state = begin(machine, batch, settings.optimizer, objective)
    given = optimizers.injected(state.optimizer_state)
    best = None
    if earlier is not None:
        before = earlier.state
        kept = optimizers.renew(
            optimizers.restore(settings.optimizer, before.optimizer_state, machine), earlier.given, given
        )
        same = before.phases is None or _owner_of_chains(before.phases) == _owner_of_chains(objective)
        chains = before.chains if same else state.chains
        state = dataclasses.replace(state, optimizer_state=kept, chains=chains, steps=before.steps)
    if stops.held_out is not None:
        best = (earlier and earlier.best) or Best(state.machine, jnp.zeros(()), state.steps, jnp.int32(0))
        best = best._replace(score=objective.score(key, best.machine, stops.held_out))
    return _Run(state, Motion.start(earlier is not None and earlier.settled), best), given


def _owner_of_chains(objective: Objective) -> object:
    """What the chains belong to. A run that resumes keeps its chains only if this is unchanged."""
    return getattr(objective, "free", objective)


@bounded_jit(static=(0, 1))
def _step(
    optimizer: "GradientTransformation", mesh: Mesh | None, key: jax.Array, state: TrainState, batch: Array
) -> TrainState:
    batch, chains = _split(mesh, (batch, state.chains))
    state = advance(jax.random.fold_in(key, state.steps), dataclasses.replace(state, chains=chains), batch, optimizer)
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
def _record(
    settings: Settings, key: jax.Array, run: _Run, state: TrainState, count: jax.Array, rows: Table | None, stops: Stops
) -> tuple[_Run, History]:
    machine = state.machine
    motion = run.motion
    best = run.best
    score = None
    moved = jax.tree.map(lambda a, b: jnp.max(jnp.where(a == b, 0, abs(a - b)), initial=0), machine, run.state.machine)
    change = jnp.max(jnp.array(jax.tree.leaves(moved))) / jnp.maximum(count, 1)
    likelihood = mean_log_likelihood(machine, rows) if rows is not None and is_cheap(machine, len(rows)) else None
    if stops.tolerance is not None:
        motion = select(run.ended(stops) | (count == 0), motion, motion.after(change, count, stops.tolerance))
    if best is not None and stops.held_out is not None:
        score = settings.objective.score(key, machine, stops.held_out)
        missed = best._replace(misses=best.misses + ~run.ended(stops))
        judged = select(score > best.score, Best(machine, score, state.steps, jnp.int32(0)), missed)
        assert settings.cadence is not None
        best = select((count > 0) & settings.cadence.is_due(state.steps), judged, best)
    values = settings.observe and settings.observe(machine)
    row = History(state.steps, change, likelihood, values, score, state.mismatch)
    return _whole(settings.mesh, (_Run(state, motion, best), row))


@bounded_jit(static=(0,))
def _end(
    settings: Settings, key: jax.Array, run: _Run, history: History, given: PyTree, batch: Array, stops: Stops
) -> FitResult:
    state, motion, best = run
    settled = motion.settled | ((motion.peak == 0) & (stops.tolerance is not None) & ~run.ended(stops))
    mixed = settings.objective.mixed(key, state.machine, batch, state.chains, settings.steps)
    kind = str(jax.random.key_impl(key))
    at_a_record = best
    if best is not None and history.validation is not None:
        last = Best(state.machine, history.validation[-1], state.steps, jnp.int32(0))
        best = select(last.score > best.score, last, best)
    key_data = jax.random.key_data(key)
    result = FitResult(state, history, jnp.asarray(settled), given, best, mixed, key_data, kind, at_a_record)
    return _whole(settings.mesh, result)
