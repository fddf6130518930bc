"""The trainer."""

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import (
    Array,
    ArrayLike,
    Data,
    KeyLike,
    PyTree,
    as_count,
    as_finite,
    as_key,
    is_traced,
    pytree,
    summary,
)
from jaxanneal._control import repeat
from jaxanneal._jit import bounded_jit
from jaxanneal.devices import hardware
from jaxanneal.drivers.progress import NO_BAR, move_bar
from jaxanneal.learning import enumeration, rule
from jaxanneal.learning.base import Machine
from jaxanneal.learning.data import as_visible
from jaxanneal.learning.likelihood import AFFORDABLE, Phases, choose_phases, free_phase, mean_log_likelihood
from jaxanneal.learning.rule import TrainState
from jaxanneal.learning.settling import Motion
from jaxanneal.learning.shuffling import shuffled
from jaxanneal.learning.statistics import Statistics
from jaxanneal.sweeps.noise import sweep_key

if TYPE_CHECKING:
    from optax import GradientTransformation

_RECORDS = 100


@pytree
class History:
    """One row per record. Under `jit` or `vmap`, the rows after an early stop repeat the last step.

    Attributes:
        step: the number of steps made so far.
        change: the largest change of a parameter since the last record, per step.
        log_likelihood: the exact one on the training data, or None if the machine is too large for that to be cheap.
        values: what `observe` returned, or None.
    """

    step: jax.Array
    change: jax.Array
    log_likelihood: jax.Array | None
    values: PyTree

    def __repr__(self) -> str:
        return summary(self, "step", "change", "log_likelihood", "values")


@pytree
class FitResult:
    """What `fit` learned. Pass it to `fit` in place of a machine to go on.

    Attributes:
        state: the machine, the optimiser's state, the persistent chains and the number of steps.
        history: the records of this call.
        settled: whether the parameters came to rest within `tolerance`.
        given: the hyperparameters that `optax.inject_hyperparams` began with, by which resuming tells new ones.
    """

    state: TrainState
    history: History
    settled: jax.Array
    given: PyTree = None

    @property
    def machine(self) -> Machine:
        return self.state.machine

    def __repr__(self) -> str:
        return f"FitResult({self.machine!r}, {self.history!r})"


class _Settings(NamedTuple):
    optimizer: "GradientTransformation"
    phases: Phases
    batch_size: int
    steps: int
    every: int
    observe: Callable[[Machine], PyTree] | None
    progress: bool


def fit(
    key: KeyLike,
    machine: Machine | FitResult,
    data: Data,
    optimizer: "GradientTransformation | None" = None,
    *,
    statistics: Statistics | None = None,
    clamped: Statistics | None = None,
    steps: int = 1000,
    batch_size: int | None = None,
    tolerance: ArrayLike | None = None,
    observe: Callable[[Machine], PyTree] | None = None,
    record_every: int | None = None,
    progress: bool = False,
) -> FitResult:
    """Raise the log-likelihood of `data` by gradient steps, in one compiled loop.

    Args:
        machine: or an earlier result. With the same key and other arguments, that resumes exactly where it stopped.
        data: `y`, or `(x, y)` for a machine with inputs: one row per pattern, of 0/1, bool or -1/+1.
        optimizer: any from optax; it is compiled in, so reuse the object. By default Adam, whose rate falls from
            `machine.learning_rate` as 1/sqrt(1 + step/100).
        statistics: `Exact()`, `Sampled()` or `MeanField()`. By default exact where that is cheap, and else sampled.
        clamped: other statistics for the clamped phase.
        steps: the number of updates.
        batch_size: all the rows by default. Otherwise each epoch shuffles them and drops the few left over.
        tolerance: stop at the first record whose `change` has fallen below this. A warm-up or a pause is no fall.
        observe: a JAX function of the machine, to record in the history.
        record_every: steps between records. By default there are about 100 records.

    >>> import jax, jaxanneal as ja
    >>> key = jax.random.key(0)
    >>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> result = ja.fit(key, ja.boltzmann_machine(key, inputs=2, outputs=1, hidden=4), (x, y), steps=300)
    >>> ja.predict(key, result.machine, x).round().ravel().tolist()
    [0.0, 1.0, 1.0, 0.0]
    """
    earlier = machine if isinstance(machine, FitResult) else None
    state = None if earlier is None else earlier.state
    machine = machine.machine if isinstance(machine, FitResult) else machine
    visible, steps = as_visible(machine, data), as_count("steps", steps)
    batch_size = len(visible) if batch_size is None else min(as_count("batch_size", batch_size), len(visible))
    every = -(-steps // _RECORDS) if record_every is None else as_count("record_every", record_every)
    if optimizer is None:
        optimizer = _adam(machine.learning_rate)
    elif not hasattr(optimizer, "update"):
        raise TypeError(f"optimizer must come from optax, such as optax.adam(0.01), not {optimizer!r}")
    phases = choose_phases(machine, batch_size, statistics, clamped, training=True)
    if state is not None and statistics is None and clamped is None:
        phases = state.phases
    rule.check_persistence(machine, phases, same_batch=batch_size == len(visible))
    if state is not None and _shapes(jax.eval_shape(lambda: rule.start_optimizer(optimizer, machine))) != _shapes(
        state.optimizer_state
    ):
        raise ValueError("the result was trained with another kind of optimizer; pass its .machine to start afresh")
    tolerance = None if tolerance is None else as_finite("tolerance", tolerance)

    settings = _Settings(optimizer, phases, batch_size, steps, every, observe, progress)
    given = None if earlier is None else (earlier.given, earlier.settled)
    result = _fit(settings, as_key(key), machine, state, given, visible, tolerance)
    if tolerance is None or is_traced(result):
        return result
    made = len(np.unique(result.history.step))
    return dataclasses.replace(result, history=jax.tree.map(lambda leaf: leaf[:made], result.history))


def _shapes(tree: PyTree) -> PyTree:
    return jax.tree.structure(tree), [jnp.shape(leaf) for leaf in jax.tree.leaves(tree)]


@functools.lru_cache
def _adam(rate: float) -> "GradientTransformation":
    import optax

    return optax.adam(lambda step: rate / (1 + step / 100) ** 0.5)


@bounded_jit(static=(0,))
def _fit(
    settings: _Settings,
    key: jax.Array,
    machine: Machine,
    state: TrainState | None,
    earlier: tuple[PyTree, jax.Array] | None,
    visible: jax.Array,
    tolerance: PyTree,
) -> FitResult:
    optimizer, phases, size = settings[:3]
    order_key, key = jax.random.split(key)
    batches = len(visible) // size

    def shuffle(step: Array) -> jax.Array | None:
        if size == len(visible) or not hardware().cpu:  # an accelerator would wait to hear whether an epoch has ended
            return None
        return jax.random.permutation(jax.random.fold_in(order_key, step // batches), len(visible))

    def batch(order: jax.Array | None, step: Array) -> jax.Array:
        first = step % batches * size
        if order is not None:
            return visible[lax.dynamic_slice_in_dim(order, first, size)]
        if size == len(visible):
            return visible
        return visible[shuffled(sweep_key(order_key, step // batches), first + jnp.arange(size), len(visible))]

    def learn(_: jax.Array, carry: PyTree) -> PyTree:
        state, order = carry
        if order is not None:
            order = lax.cond(state.steps % batches == 0, shuffle, lambda _: order, state.steps)
        return rule.advance(jax.random.fold_in(key, state.steps), state, batch(order, state.steps), optimizer), order

    def record(carry: PyTree, bounds: jax.Array) -> PyTree:
        before, order, motion, bar = carry
        bar = move_bar(bar, bounds[1], settings.steps, "step") if settings.progress else bar
        count = bounds[1] - bounds[0]
        steps = functools.partial(repeat, 0, count, settings.every, learn)
        state, order = (
            steps((before, order))
            if tolerance is None
            else lax.fori_loop(0, 1 - motion.settled, lambda _, carry: steps(carry), (before, order))
        )
        moved = jax.tree.map(lambda a, b: jnp.max(abs(a - b), initial=0), state.machine, before.machine)
        change = jnp.max(jnp.array(jax.tree.leaves(moved))) / count
        likelihood = mean_log_likelihood(state.machine, visible) if cheap else None
        row = History(state.steps, change, likelihood, settings.observe and settings.observe(state.machine))
        return (state, order, motion if tolerance is None else motion.after(change, count, tolerance), bar), row

    spins = visible.astype(float)
    cheap = enumeration.cost(free_phase(machine, spins)) + enumeration.cost(machine.phase(spins)) <= AFFORDABLE
    order = shuffle(np.int32(0) if state is None else state.steps)  # type: ignore[arg-type]
    fresh = rule.begin(machine, batch(order, np.zeros((), np.int32)), optimizer, phases)
    given = jax.tree.map(lambda node: getattr(node, "hyperparams", None), fresh.optimizer_state, is_leaf=_is_injected)
    if earlier is not None and state is not None:
        chains = state.chains if state.phases.free == phases.free else fresh.chains
        renewed = _renew(state.optimizer_state, earlier[0], given)
        fresh = dataclasses.replace(state, optimizer_state=renewed, chains=chains, phases=phases)
    marks = np.r_[0 : settings.steps : settings.every, settings.steps]
    carry = fresh, order, Motion.start(earlier is not None and earlier[1]), NO_BAR
    (state, _, motion, _), history = lax.scan(record, carry, np.c_[marks[:-1], marks[1:]])
    settled = motion.settled | ((motion.peak == 0) & (tolerance is not None))
    return FitResult(state, history, settled, given)  # type: ignore[arg-type]


def _is_injected(node: object) -> bool:
    return hasattr(node, "hyperparams")


def _renew(optimizer_state: PyTree, before: PyTree, given: PyTree) -> PyTree:
    """Put in the hyperparameters that differ from those given before. Others keep any value that the user has set."""

    def renew(node: PyTree, before: PyTree, given: PyTree) -> PyTree:
        if not _is_injected(node):
            return node
        values = jax.tree.map(lambda own, old, new: jnp.where(old == new, own, new), node.hyperparams, before, given)
        return node._replace(hyperparams=values)

    return jax.tree.map(renew, optimizer_state, given if before is None else before, given, is_leaf=_is_injected)
