"""What training returns."""

from typing import Any, NamedTuple

import jax

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.pytrees import pytree, static, summary
from jaxanneal.learning.machines.base import as_trainable
from jaxanneal.learning.training.optimizers import Stored
from jaxanneal.learning.training.step import TrainState


@pytree
class History:
    """One row per record. Under `jit` or `vmap`, the rows after an early stop repeat the last step.

    Attributes:
        step: the number of steps made so far.
        change: the largest change of a parameter since the last record, per step.
        log_likelihood: on the training data; for an iterator, on its first batch. It is exact where that is cheap, and
            otherwise estimated. It is None for a large machine with an objective other than the likelihood.
        log_likelihood_stderr: its standard error, which is 0 where it is exact.
        flagged: whether a second estimate of ln Z disagrees with the first. Do not trust that record's figures.
        steps_back: how often the default optimiser has gone back to an earlier record and halved its rate, or None.
        values: what `observe` returned, or None.
        validation: the score on the held-out data, or None.
        mismatch: the root mean square difference between the moments of the model and of the batch, which is that of
            the gradient. Sampling leaves it a floor, which falls with more chains and larger batches.

    >>> import jaxanneal as ja
    >>> history = ja.fit(0, ja.rbm(0, 2, 1), [[0, 0], [1, 1]], steps=20).history
    >>> int(history.step[-1]), bool(history.log_likelihood[-1] > history.log_likelihood[0])
    (20, True)
    """

    step: jax.Array
    change: jax.Array
    log_likelihood: jax.Array | None
    values: PyTree
    validation: jax.Array | None = None
    mismatch: jax.Array | None = None
    log_likelihood_stderr: jax.Array | None = None
    flagged: jax.Array | None = None
    steps_back: jax.Array | None = None

    def __repr__(self) -> str:
        return summary(
            self, "step", "change", "log_likelihood", "values", *["validation"] * (self.validation is not None)
        )


class Best(NamedTuple):
    """The machine with the highest held-out score, its step, and the records that have followed without a higher."""

    machine: Any
    score: jax.Array
    step: jax.Array
    misses: jax.Array


@pytree
class FitResult:
    """What `fit` learned. Pass it to `fit` in place of a machine to go on, and to `save` to go on later.

    Attributes:
        machine: the trained machine or model. With `validation`, it is the best one, and not the last.
            Under the default optimiser it is an average over the recent steps.
        model: the same as a model, for `sample`.
        state: the last machine, the optimiser's state, the chains and the number of steps.
        history: the records of this call.
        settled: whether the parameters came to rest within `tolerance`.
        given: the hyperparameters that `optax.inject_hyperparams` began with. Resuming takes up any that differ.
        best: with `validation`, the best `machine`, its `score` and its `step`.
        mixed: False if persistent chains were found to miss the machine's law, and None if there was no check.
        best_at_a_record: `best`, less the run's last step if no record was due there. Resuming goes on from it.
        shortfall: the nats by which `machine` is clearly worse than independent columns, or than an earlier record.
            It is 0 if it is not, and None if the likelihood was not followed.
        averaged: the default optimiser's last machine, or None.
        watch: what resuming needs to go on following the likelihood.
        key: the one that `fit` was given.
        key_data, key_kind: that key as an array and the name of its generator, so that it can be saved.

    >>> import jaxanneal as ja
    >>> result = ja.fit(0, ja.rbm(0, 2, 1), [[0, 0], [1, 1]], steps=20)
    >>> result.machine, int(result.state.steps)
    (RBM(visible=2, hidden=1), 20)
    """

    state: TrainState
    history: History
    settled: jax.Array
    given: PyTree = None
    best: Best | None = None
    mixed: jax.Array | None = None
    key_data: jax.Array | None = None
    key_kind: str | None = static(default=None)
    best_at_a_record: Best | None = None
    shortfall: jax.Array | None = None
    averaged: Any = None
    watch: Stored | None = None

    @property
    def machine(self) -> Any:
        if self.best is not None:
            return self.best.machine
        return self.state.machine if self.averaged is None else self.averaged

    @property
    def model(self) -> Any:
        return as_trainable(self.machine).model

    @property
    def key(self) -> jax.Array | None:
        return None if self.key_data is None else jax.random.wrap_key_data(self.key_data, impl=self.key_kind)

    def __repr__(self) -> str:
        return f"FitResult({self.machine!r}, {self.history!r})"
