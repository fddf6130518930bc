"""The trainer."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxanneal._runtime.arrays import (
    ArrayLike,
    Data,
    KeyLike,
    PyTree,
    also_named,
    as_count,
    as_finite,
    as_key,
    is_traced,
)
from jaxanneal._runtime.devices import Devices, placed, spans_processes
from jaxanneal._runtime.messages import warn
from jaxanneal.learning.machines.base import Learner, as_rows, as_trainable, as_visible
from jaxanneal.learning.objectives.base import Objective
from jaxanneal.learning.statistics.moments import Exact, Statistics
from jaxanneal.learning.tables import ENTRIES_AT_ONCE, Sparse
from jaxanneal.learning.training import loop, step
from jaxanneal.learning.training.batches import as_weights, endless, is_stream, running_sums
from jaxanneal.learning.training.cadence import Cadence
from jaxanneal.learning.training.optimizers import default_optimizer
from jaxanneal.learning.training.results import FitResult

if TYPE_CHECKING:
    from optax import GradientTransformation

_RECORDS = 100  # in the history by default
_SPARSE_BATCH = 256  # rows by default, for a sparse matrix that is too large to make dense
_CHEAP_RECORD = 2**15  # couplings for each step between records, so that a large machine is recorded less often


@also_named(model="machine")
@placed
def fit(
    key: KeyLike | None,
    machine: Learner | FitResult,
    data: Data | Iterable[Data],
    optimizer: "GradientTransformation | None" = None,
    *,
    statistics: Statistics | None = None,
    clamped: Statistics | None = None,
    steps: int = 1000,
    batch_size: int | None = None,
    tolerance: ArrayLike | None = None,
    observe: Callable[[Any], PyTree] | None = None,
    record_every: int | None = None,
    progress: bool = False,
    objective: Objective | None = None,
    validation: Data | None = None,
    patience: int = 5,
    weights: ArrayLike | None = None,
    devices: Devices = None,
) -> FitResult:
    """Raise the log-likelihood of `data`, or lower another objective, by gradient steps in one compiled loop.

    It warns if the parameters diverge, or if persistent chains have not mixed.

    Args:
        key: or None to take that of an earlier result.
        machine: a machine, a model from `ising`, `potts` or `energy_model`, or an earlier result, which may have been
            saved and loaded. With the same key and other arguments, a result resumes exactly where it stopped. Also
            named `model`.
        data: `y`, or `(x, y)` for a machine with inputs: one row per pattern, of 0/1, bool or -1/+1 for binary units.
            Each may be an array, a data frame or a sparse matrix. Or an iterator of such batches, one for each step,
            whose end ends the run.
        optimizer: any from optax; it is compiled in, so reuse the object. By default Adam, whose rate falls from
            `machine.learning_rate` as 1/sqrt(1 + step/100).
        statistics: `Exact()`, `Sampled()` or `MeanField()`. By default exact where that is cheap, and else sampled.
        clamped: other statistics for the clamped phase.
        steps: the number of updates.
        batch_size: all the rows by default, or 256 of a large sparse matrix. With the default optimiser and
            objective it is 256 for an `energy_model`, and 1,024 for a categorical RBM or a Potts model with a
            table on most pairs. Each epoch shuffles the rows, and drops the few left over.
        tolerance: stop at the first record whose `change` has fallen below this. Small updates during a
            learning-rate warm-up, or steps on which the optimiser only gathers gradients, do not count.
        observe: a JAX function of the machine, to record in the history.
        record_every: steps between records. By default there are up to 100 records. With `validation` they come
            every 10 steps at first, and the gap doubles at steps 160, 320, 640 and so on.
        objective: `Likelihood(statistics, clamped)` by default; or `PseudoLikelihood()`, or your own.
        validation: held-out data, which is scored at each record. The result's `machine` is then the best one.
        patience: stop after this many records without a better score.
        weights: one for each row. Each batch is then drawn in proportion to them.
        devices: those to split each batch and the chains over, such as `jax.devices()`. By default one is used.

    >>> import jax, jaxanneal as ja
    >>> key = jax.random.key(0)
    >>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> result = ja.fit(key, ja.boltzmann_machine(key, inputs=2, outputs=1, hidden=4), (x, y), steps=300)
    >>> ja.predict(key, result.machine, x).round().ravel().tolist()
    [0.0, 1.0, 1.0, 0.0]
    """
    start = machine
    earlier = machine if isinstance(machine, FitResult) else None
    if isinstance(machine, FitResult):
        key = machine.key if key is None else key
        machine = machine.state.machine
    key = as_key(key)  # type: ignore[arg-type]
    steps = as_count("steps", steps)
    if streamed := is_stream(data):
        if batch_size is not None or weights is not None:
            raise ValueError("an iterator brings its own batches; leave batch_size and weights out")
        batches = (as_visible(machine, batch) for batch in itertools.islice(endless(data), steps))
        if (first := next(batches, None)) is None:
            raise ValueError("data yields no batch; an iterator that has been used up must be made again")
        batch_size = len(first)
        whole = False
    else:
        rows = as_rows(machine, data)
        usual = _SPARSE_BATCH if isinstance(rows, Sparse) and np.prod(rows.shape) > ENTRIES_AT_ONCE else len(rows)
        if optimizer is None and objective is None and not isinstance(statistics, Exact):
            usual = as_trainable(machine).default_batch(usual)
        batch_size = min(usual if batch_size is None else as_count("batch_size", batch_size), len(rows))
        whole = batch_size == len(rows) and weights is None
    by_default = optimizer is None
    if optimizer is None:
        optimizer = default_optimizer(as_trainable(machine).learning_rate)
    elif not hasattr(optimizer, "update"):
        raise TypeError(f"optimizer must come from optax, such as optax.adam(0.01), not {optimizer!r}")
    if earlier is not None and objective is None and statistics is None and clamped is None:
        if (objective := earlier.state.phases) is None:
            raise ValueError("the result was trained on an objective of your own, which no file holds; pass it again")
    else:
        objective = step.as_objective(objective, statistics, clamped).settled(machine, batch_size)
    step.check_persistence(machine, objective, same_batch=whole)
    least = min(steps, 1 + as_trainable(machine).num_couplings // _CHEAP_RECORD, 10)
    every = max(-(-steps // _RECORDS), least) if record_every is None else as_count("record_every", record_every)
    mesh = None if devices is None or len(devices) < 2 else Mesh(np.array(devices), (loop.AXIS,))
    cadence = None if validation is None else Cadence(None if record_every is None else every)
    settings = loop.Settings(
        optimizer, by_default, objective, batch_size, steps, every, observe, progress, cadence, mesh
    )
    stops = loop.Stops(
        None if tolerance is None else as_finite("tolerance", tolerance),
        None if validation is None else as_rows(machine, validation),
        as_count("patience", patience),
    )
    if earlier is not None:  # its records would only cause a compilation for each length
        best = earlier.best_at_a_record or earlier.best
        start = dataclasses.replace(earlier, history=None, mixed=None, best=best, best_at_a_record=None)  # type: ignore[arg-type]
    if streamed:
        result = loop.on_stream(settings, key, start, itertools.chain([first], batches), stops)  # type: ignore[list-item]
    else:
        bounds = None if weights is None else running_sums(as_weights(weights, len(rows)))
        result = loop.on_table(settings, key, start, rows, bounds, stops)
    if is_traced(result):
        return result
    return _checked(jax.tree.map(_own_copy, result) if spans_processes(devices) else result)


def _own_copy(leaf: jax.Array) -> jax.Array:
    """An array that every process holds whole, as this process's own."""
    return leaf.addressable_data(0) if isinstance(leaf, jax.Array) else leaf


def _checked(result: FitResult) -> FitResult:
    """Without the records after an early stop, and with a warning for what went wrong."""
    if not np.isfinite(result.history.change).all():
        warn("the parameters became NaN or inf; train with a lower rate")
    elif result.mixed is not None and not result.mixed:
        cure = as_trainable(result.machine).cure_for_stuck_chains
        warn(
            "the persistent chains have not mixed: fresh ones find far more probable states, so the likelihood may "
            f"be poor; train with statistics=ja.Sampled({cure}), or with a lower rate"
        )
    if (
        result.best is not None
        and result.best_at_a_record
        and int(result.best.step) == int(result.best_at_a_record.step)
    ):
        result = dataclasses.replace(result, best_at_a_record=None)
    if (made := len(np.unique(result.history.step))) == len(result.history.step):
        return result
    return dataclasses.replace(result, history=jax.tree.map(lambda leaf: leaf[:made], result.history))
