"""The log-likelihood at each record of a run, at any size."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal.core import noise
from jaxanneal.drivers.weights import has_collapsed
from jaxanneal.learning.equilibrium.tracking import LogZ, Track, anchors_for, follow
from jaxanneal.learning.machines.base import as_trainable
from jaxanneal.learning.objectives.row_terms import Effort, row_terms, work_for_a_row
from jaxanneal.learning.tables import Dense, Table

_EXACT_TERMS = 2**24  # up to which a record sums ln Z, which then takes no longer than an estimate
_ROW_WORK = 2**25  # in the rows of one record; a larger table is judged by a part
_FEWEST_ROWS = 64
_QUICK = Effort(chains=4, sweeps=64, affordable=2**14)
_MARGIN = 0.25  # nats, below which a fall does not count


class Reading(NamedTuple):
    """One record's figures.

    Attributes:
        log_likelihood, stderr, flagged: as in `History`.
        noise: the standard error that matters when two records are compared, which leaves out the choice of rows.
        validation: the mean log-likelihood of the held-out rows, or None.
    """

    log_likelihood: jax.Array
    stderr: jax.Array
    flagged: jax.Array
    noise: jax.Array
    validation: jax.Array | None

    @property
    def at_least(self) -> jax.Array:
        return self.log_likelihood - 3 * self.noise

    def shortfall(self, bar: jax.Array) -> jax.Array:
        """The nats by which the log-likelihood is clearly below `bar`, or else 0. It is inf after a NaN."""
        return clear_shortfall(self.log_likelihood, self.noise, bar)


def clear_shortfall(value: jax.Array, stderr: jax.Array | float, bar: jax.Array) -> jax.Array:
    return jnp.where(value + 3 * stderr + _MARGIN >= bar, 0, jnp.nan_to_num(bar - value, nan=jnp.inf, posinf=jnp.inf))


class Monitor(NamedTuple):
    """The rows that a run is judged on.

    Attributes:
        rows, weights: the training rows or a part of them, and their weights, which add up to 1.
        unseen: the share of the training data that they leave out. It is 1 for the first batch of a stream.
        held_out: the rows for validation, or None.
        is_exact: whether training enumerates, so that the records can afford to.
    """

    rows: Table
    weights: jax.Array
    unseen: float
    held_out: Table | None
    is_exact: bool

    @staticmethod
    def of(
        machine: Any, rows: Table, bounds: jax.Array | None, held_out: Table | None, is_exact: bool, is_stream: bool
    ) -> Monitor:
        """`bounds` are the running sums of the rows' weights, if they have any."""
        count = max(_ROW_WORK // work_for_a_row(machine, rows, _effort(len(rows), is_exact)), _FEWEST_ROWS)
        if count >= len(rows):
            weights = jnp.full(len(rows), 1 / len(rows)) if bounds is None else jnp.diff(bounds, prepend=0) / bounds[-1]
            return Monitor(rows, weights, float(is_stream), held_out, is_exact)
        marks = (np.arange(count) + 0.5) / count
        chosen = (
            (marks * len(rows)).astype(np.int32) if bounds is None else jnp.searchsorted(bounds, marks * bounds[-1])
        )
        unseen = 1 if is_stream else 1 - count / len(rows)
        return Monitor(Dense(rows.take(chosen)), jnp.full(count, 1 / count), unseen, held_out, is_exact)

    def blank_track(self, machine: Any) -> Track | None:
        """None if ln Z needs no chains of its own."""
        trainable = as_trainable(machine)
        if trainable.has_inputs or self.is_exact or trainable.exact_cost(1) <= _EXACT_TERMS:
            return None
        return Track.blank(machine, trainable.free())

    def read(self, key: jax.Array, track: Track | None, machine: Any, steps: jax.Array) -> tuple[Track | None, Reading]:
        """Bring the track to `machine`, with a sweep for each of the `steps` since the last record."""
        trainable = as_trainable(machine)
        if track is None:
            exact = jnp.zeros(()) if trainable.has_inputs else trainable.free().exact_log_z()[0]
            log_z = LogZ(exact, jnp.zeros(()), jnp.array(False))
        else:
            keys = noise.split(key, 3)
            count = anchors_for(track)
            draws = noise.independent(noise.raw, keys[0], jnp.arange(count, dtype=jnp.uint32))(jnp.uint32(0))
            rows = self.rows.take((draws % len(self.rows)).astype(jnp.int32))
            anchors = trainable.anchors(keys[1], rows)
            track, log_z = follow(keys[2], lambda each: as_trainable(each).free(), track, machine, anchors, steps)

        # The rows' noise is the same at each record, so that it cancels when two are compared.
        terms = row_terms(jax.random.key(0), machine, self.rows, _effort(len(self.rows), self.is_exact))
        values = jnp.where(self.weights > 0, terms.values, 0)
        flagged = log_z.flagged
        if trainable.has_inputs:  # the clamped phase is a part of the free one, so it bounds that ln Z from below
            flagged = jnp.sum(self.weights * jnp.maximum(values, 0)) > _MARGIN
            flagged |= has_collapsed(terms.ess.mean(), _QUICK.chains)
            values = jnp.minimum(values, 0)
        mean = jnp.sum(self.weights * values)
        variance = log_z.stderr**2 + jnp.sum(self.weights**2 * terms.variances)
        stderr = jnp.sqrt(variance + self.unseen * jnp.sum((self.weights * (values - mean)) ** 2))
        validation = None
        if self.held_out is not None:
            effort = _effort(len(self.held_out), self.is_exact)
            validation = row_terms(jax.random.key(0), machine, self.held_out, effort).values.mean() - log_z.value
        between_records = stderr if self.unseen == 1 else jnp.sqrt(variance)
        return track, Reading(mean - log_z.value, stderr, flagged, between_records, validation)

    def independent(self, machine: Any, scored: Table | None = None) -> jax.Array:
        """The log-likelihood of independent columns that are fitted to the rows, on those or on the `scored` ones."""
        return as_trainable(machine).independent_log_likelihood(self.rows, self.weights, scored)


def _effort(rows: int, is_exact: bool) -> Effort:
    return _QUICK._replace(affordable=math.inf if is_exact else max(_QUICK.affordable, _EXACT_TERMS // rows))
