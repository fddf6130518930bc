"""The loop of training: steps, with a record and a chance to stop after every few."""

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import Array, PyTree, is_traced
from jaxanneal._control import repeat, select
from jaxanneal._jit import bounded_jit
from jaxanneal.drivers.progress import NO_BAR, move_bar, open_bar
from jaxanneal.learning import optimizers, rule
from jaxanneal.learning.batches import Batches
from jaxanneal.learning.likelihood import is_cheap, mean_log_likelihood
from jaxanneal.learning.objectives import Objective
from jaxanneal.learning.restricted import RBM
from jaxanneal.learning.results import Best, FitResult, History
from jaxanneal.learning.rule import TrainState
from jaxanneal.learning.settling import Motion
from jaxanneal.learning.tables import Dense, Table

if TYPE_CHECKING:
    from optax import GradientTransformation

_LOPSIDED = 0.6  # the mean of spins of which a fifth are on


class Settings(NamedTuple):
    """What a run compiles in."""

    optimizer: "GradientTransformation"
    by_default: bool
    objective: Objective
    batch_size: int
    steps: int
    every: int
    observe: Callable[[Any], PyTree] | None
    progress: bool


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
        state, order = carry[0], batches.renewed(carry[1], carry[0].steps)
        return _step(settings.optimizer, step_key, state, batches.at(order, state.steps)), order

    def record(carry: PyTree, marks: jax.Array) -> PyTree:
        run, order, bar = carry
        bar = move_bar(bar, marks[1], settings.steps, "step") if settings.progress else bar
        count, carry = marks[1] - marks[0], (run.state, order)
        steps = functools.partial(repeat, 0, count, settings.every, learn)
        state, order = (
            lax.fori_loop(0, 1 - run.ended(stops), lambda _, carry: steps(carry), carry) if may_stop else steps(carry)
        )
        run, row = _record(settings, key, run, state, count, rows, stops)
        return (run, order, bar), row

    step_key, first = jax.random.split(key)[1], start.state.steps if isinstance(start, FitResult) else np.int32(0)
    order = batches.order(first)  # type: ignore[arg-type]
    run, given = _begin(settings, key, start, batches.at(order, np.zeros((), np.int32)), rows, stops)
    marks = np.r_[0 : settings.steps : settings.every, settings.steps]
    (run, _, _), history = lax.scan(record, (run, order, NO_BAR), np.c_[marks[:-1], marks[1:]])
    count = min(len(rows), 256)
    return _end(settings, key, run, history, given, rows.take(np.arange(count) * len(rows) // count), stops)


def on_stream(settings: Settings, key: jax.Array, start: Any, batches: Iterable[Array], stops: Stops) -> FitResult:
    """The same run from the host, a batch at a time. There must be at least one."""
    if is_traced(key, start, stops):
        raise ValueError("an iterator is read while training, so it cannot be used under jit or vmap; give a table")
    step_key, rows, pending, run = jax.random.split(key)[1], [], 0, None
    with open_bar(settings.steps, "step") if settings.progress else contextlib.nullcontext() as bar:
        for batch in batches:
            if run is None:
                run, given = _begin(settings, key, start, batch, Dense(batch), stops)
                state = run.state
            earlier, state, pending = state, _step(settings.optimizer, step_key, state, batch), pending + 1
            earlier.steps.block_until_ready()  # or batches would pile up in the queue
            if bar is not None:
                bar.update()
            if pending == settings.every:
                (run, row), pending = _record(settings, key, run, state, pending, None, stops), 0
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
    earlier, objective = start if isinstance(start, FitResult) else None, settings.objective
    machine = _default_start(start, rows, settings.by_default) if earlier is None else earlier.state.machine
    state = rule.begin(machine, batch, settings.optimizer, objective)
    given, best = optimizers.injected(state.optimizer_state), None
    if earlier is not None:
        before = earlier.state
        kept = optimizers.renew(
            optimizers.restore(settings.optimizer, before.optimizer_state, machine), earlier.given, given
        )
        same = before.phases is None or getattr(before.phases, "free", before.phases) == getattr(
            objective, "free", objective
        )
        state = TrainState(state.machine, kept, before.chains if same else state.chains, before.steps, objective)
    if stops.held_out is not None:
        best = (earlier and earlier.best) or Best(state.machine, jnp.zeros(()), state.steps, jnp.int32(0))
        best = best._replace(score=objective.score(key, best.machine, stops.held_out))
    return _Run(state, Motion.start(earlier is not None and earlier.settled), best), given


def _default_start(machine: Any, rows: Table, by_default: bool) -> Any:
    """An `rbm` that was given no data starts from it now, unless the user's own optimiser can do without."""
    if not isinstance(machine, RBM):
        return machine
    blank = jnp.all(machine.biases == 0) & jnp.all(machine.centres == 0)
    wanted = by_default or machine.real_valued or abs(rows.means().mean()) > _LOPSIDED
    return select(blank & wanted, machine.started_on(rows), machine)


@bounded_jit(static=(0,))
def _step(optimizer: "GradientTransformation", key: jax.Array, state: TrainState, batch: Array) -> TrainState:
    return rule.advance(jax.random.fold_in(key, state.steps), state, batch, optimizer)


@bounded_jit(static=(0,))
def _record(
    settings: Settings, key: jax.Array, run: _Run, state: TrainState, count: jax.Array, rows: Table | None, stops: Stops
) -> tuple[_Run, History]:
    machine, motion, best, score = state.machine, run.motion, run.best, None
    moved = jax.tree.map(lambda a, b: jnp.max(jnp.where(a == b, 0, abs(a - b)), initial=0), machine, run.state.machine)
    change = jnp.max(jnp.array(jax.tree.leaves(moved))) / count
    likelihood = mean_log_likelihood(machine, rows) if rows is not None and is_cheap(machine, len(rows)) else None
    if stops.tolerance is not None:
        motion = select(run.ended(stops), motion, motion.after(change, count, stops.tolerance))
    if best is not None and stops.held_out is not None:
        score = settings.objective.score(key, machine, stops.held_out)
        missed = best._replace(misses=best.misses + ~run.ended(stops))
        best = select(score > best.score, Best(machine, score, state.steps, jnp.int32(0)), missed)
    row = History(state.steps, change, likelihood, settings.observe and settings.observe(machine), score)
    return _Run(state, motion, best), row


@bounded_jit(static=(0,))
def _end(
    settings: Settings, key: jax.Array, run: _Run, history: History, given: PyTree, batch: Array, stops: Stops
) -> FitResult:
    state, motion, best = run
    settled = motion.settled | ((motion.peak == 0) & (stops.tolerance is not None) & ~run.ended(stops))
    mixed = settings.objective.mixed(key, state.machine, batch, state.chains, settings.steps)
    kind = str(jax.random.key_impl(key))
    return FitResult(state, history, jnp.asarray(settled), given, best, mixed, jax.random.key_data(key), kind)
