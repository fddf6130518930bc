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
from jaxanneal.learning.machines.base import Defaults, Learner, as_rows, as_trainable, as_visible, is_cheap
from jaxanneal.learning.objectives.base import Objective
from jaxanneal.learning.statistics import Exact, Statistics
from jaxanneal.learning.tables import ENTRIES_AT_ONCE, Sparse, Table
from jaxanneal.learning.training import loop, step
from jaxanneal.learning.training.batches import as_weights, endless, is_stream, running_sums
from jaxanneal.learning.training.cadence import COSTLY_GAP, FIRST_GAP, Cadence
from jaxanneal.learning.training.default_optimizer import default_optimizer
from jaxanneal.learning.training.results import FitResult
from jaxanneal.learning.training.settings import Settings, Stops

if TYPE_CHECKING:
    from optax import GradientTransformation

_RECORDS = 100  # in the history by default
_CLOSEST_RECORDS = 25  # steps between them by default, unless the likelihood is cheap
_EXACT_STEPS = 1000  # by default, if no chain need keep up with the parameters
_FEWEST_EPOCHS = 10  # by default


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
    steps: int | None = None,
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

    It warns if the result is worse than independent columns or than an earlier record, if the parameters diverge, or
    if persistent chains have not mixed.

    Args:
        key: or None to take that of an earlier result.
        machine: a machine, a model from `ising`, `potts` or `energy_model`, or an earlier result, which may have been
            saved and loaded. With the same key and other arguments, a result resumes exactly where it stopped. Also
            named `model`.
        data: `y`, or `(x, y)` for a machine with inputs: one row per pattern, of 0/1, bool or -1/+1 for binary units.
            Each may be an array, a data frame or a sparse matrix. Or an iterator of such batches, one for each step,
            whose end ends the run.
        optimizer: any from optax; it is compiled in, so reuse the object. By default it is Adam on whitened
            units, with a rate that warms up to `machine.learning_rate` and decays. It averages the recent
            parameters. If the likelihood falls, it goes back to the best record and halves its rate.
        statistics: `Exact()`, `Sampled()` or `MeanField()`. By default exact where that is cheap, and else sampled,
            on renewed chains where the machine allows it.
        clamped: other statistics for the clamped phase.
        steps: the number of updates. By default from 1,000 to 10,000 by the machine, and at least ten epochs.
        batch_size: by default 128, or 256 for a model. Your own optimiser gets all the rows if the gradient is exact,
            unless they are a large sparse matrix. Each epoch shuffles the rows, and drops the few left over.
        tolerance: stop at the first record whose `change` has fallen below this. Small updates during a
            learning-rate warm-up, or steps on which the optimiser only gathers gradients, do not count.
        observe: a JAX function of the machine, to record in the history.
        record_every: steps between records. By default there are up to 100 records. With `validation` or the
            default optimiser they come every 10 steps at first, and the gap doubles at steps 160, 320, 640 and so on.
            Without `validation`, they are at least 40 steps apart unless the likelihood is cheap to sum.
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
    earlier = machine if isinstance(machine, FitResult) else None
    if isinstance(machine, FitResult):
        key = machine.key if key is None else key
        machine = machine.state.machine
    key = as_key(key)  # type: ignore[arg-type]
    defaults = as_trainable(machine).settings
    if earlier is not None and objective is None and statistics is None and clamped is None:
        objective = earlier.state.phases
        if objective is None:
            raise ValueError("the result was trained on an objective of your own, which no file holds; pass it again")
    objective = step.as_objective(objective, statistics, clamped)
    by_default = optimizer is None
    if not by_default and not hasattr(optimizer, "update"):
        raise TypeError(f"optimizer must come from optax, such as optax.adam(0.01), not {optimizer!r}")

    if streamed := is_stream(data):
        if batch_size is not None or weights is not None:
            raise ValueError("an iterator brings its own batches; leave batch_size and weights out")
        batches = (as_visible(machine, batch) for batch in endless(data))
        if (first := next(batches, None)) is None:
            raise ValueError("data yields no batch; an iterator that has been used up must be made again")
        batch_size = len(first)
        count = 0
    else:
        rows = as_rows(machine, data)
        count = len(rows)
        batch_size = _usual_batch(machine, rows, objective, by_default) if batch_size is None else batch_size
        batch_size = min(as_count("batch_size", batch_size), count)
    objective = objective.settled(machine, batch_size)
    step.check_persistence(machine, objective, same_batch=batch_size == count and weights is None)
    steps = as_count("steps", _usual_steps(defaults, objective, count // batch_size) if steps is None else steps)
    if optimizer is None:
        penalty = min(defaults.prior / count, defaults.most_penalty) if count else 0
        optimizer = default_optimizer(defaults.rate, penalty)

    is_exact = is_cheap(machine, count or batch_size)
    closest = 1 if is_exact else min(steps, _CLOSEST_RECORDS)
    every = max(-(-steps // _RECORDS), closest) if record_every is None else as_count("record_every", record_every)
    mesh = None if devices is None or len(devices) < 2 else Mesh(np.array(devices), (loop.AXIS,))
    least = FIRST_GAP if is_exact or validation is not None else COSTLY_GAP
    cadence = Cadence(None if record_every is None else every, least) if by_default or validation is not None else None
    settings = Settings(
        optimizer, by_default, objective, batch_size, steps, every, observe, progress, cadence, mesh, streamed
    )
    stops = Stops(
        None if tolerance is None else as_finite("tolerance", tolerance),
        None if validation is None else as_rows(machine, validation),
        as_count("patience", patience),
    )
    start = machine if earlier is None else _to_resume(earlier)
    if streamed:
        assert first is not None
        result = loop.on_stream(settings, key, start, first, itertools.islice(batches, steps - 1), stops)
    else:
        bounds = None if weights is None else running_sums(as_weights(weights, len(rows)))
        result = loop.on_table(settings, key, start, rows, bounds, stops)
    if is_traced(result):
        return result
    return _checked(jax.tree.map(_own_copy, result) if spans_processes(devices) else result)


def _to_resume(earlier: FitResult) -> FitResult:
    """Without what only reports on the earlier call. Its history would cause a compilation for each length."""
    unused: Any = dict.fromkeys(("history", "mixed", "best_at_a_record", "shortfall", "averaged"))
    return dataclasses.replace(earlier, best=earlier.best_at_a_record or earlier.best, **unused)


def _is_sampled(objective: Objective) -> bool:
    return not isinstance(getattr(objective, "free", Exact()), Exact)


def _usual_batch(machine: Learner, rows: Table, objective: Objective, by_default: bool) -> int:
    """A minibatch, unless the user's optimiser may count on an exact gradient, or the chains on their inputs."""
    trainable = as_trainable(machine)
    is_too_large = isinstance(rows, Sparse) and np.prod(rows.shape) > ENTRIES_AT_ONCE
    is_noisy = by_default or _is_sampled(objective.settled(machine, len(rows)))
    is_tied = objective.persistent and trainable.has_inputs
    return trainable.settings.batch if is_too_large or (is_noisy and not is_tied) else len(rows)


def _usual_steps(defaults: Defaults, objective: Objective, steps_in_an_epoch: int) -> int:
    return max(defaults.steps if _is_sampled(objective) else _EXACT_STEPS, _FEWEST_EPOCHS * steps_in_an_epoch)


def _own_copy(leaf: jax.Array) -> jax.Array:
    """An array that every process holds whole, as this process's own."""
    return leaf.addressable_data(0) if isinstance(leaf, jax.Array) else leaf


def _checked(result: FitResult) -> FitResult:
    """Without the records after an early stop, and with a warning for what went wrong."""
    if not np.isfinite(result.history.change).all():
        warn("the parameters became NaN or inf; train with a lower rate")
    elif result.mixed is not None and not result.mixed:
        warn(
            "the persistent chains have not mixed: fresh ones find far more probable states, so the likelihood may "
            "be poor; train with statistics=ja.Sampled(start='renewed'), or with a lower rate"
        )
    elif result.shortfall is not None and float(result.shortfall) > 0:
        warn(
            f"the trained machine is worse by {result.shortfall:.3g} nats than independent columns or than an earlier "
            "record; see ja.plot.learning_curve, and train for longer, with a lower rate, or with validation="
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
