"""Penalty weights for the rows, which adapt during a run. docs/methods.md gives the reason for each rule."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, namespace
from jaxanneal._runtime.host import extended
from jaxanneal.core.finite import sum_into
from jaxanneal.families.rows.polynomials import Polynomial
from jaxanneal.families.rows.sweeps.layout import RowLayout

Weights = tuple[jax.Array, ...]

# No one leak or rate suits every problem, so the replicas take these in turn. `Penalty` explains the leak.
# A rate is the share by which a weight grows or shrinks after a pass over the moves.
_LEAKS = np.array([0.5, 0.0, 0.7, 0.35, 0.6, 0.8, 0.45], np.float32)
_RATES = np.array([0.02, 0.1, 0.02], np.float32)
_HURRY = 0.2  # the rate of a replica that has never been feasible
_SMOOTHING = 0.04  # the share of the way that such a replica's weights move toward their mean after each pass
_RISES = np.array([0.05, 0.02], np.float32)  # the share by which all its weights grow, so that the objective fades
_WARMTHS = np.array([0.0, 0.03, 0.06, 0.1, 0.06], np.float32)  # its least temperature, over its typical weight
_LIGHTEST = 1e-3  # the lowest weight, as a multiple of the first
_HEAVIEST = 1e3  # the highest weight, as a multiple of the most that a site can add to the energy


class Scales(NamedTuple):
    """The sizes of a model's numbers.

    Attributes:
        typical, low, high: the median, the lowest tenth and the largest of what a site can add to the energy.
        per_step: one over the mean coefficient of each weighted row, [rows, 1].
        first: the weights at the start, [rows, 1].
        real: which rows do not only fill a shape, [rows, 1]. None means all.
    """

    typical: Array
    low: Array
    high: Array
    per_step: Array
    first: Array
    real: Array | None = None

    def padded(self, rows: int) -> "Scales":
        """For that many rows, of which the added ones are idle."""
        return self._replace(
            per_step=extended(self.per_step, rows, 1),
            first=extended(self.first, rows, np.min(self.first, initial=float(self.high))),
            real=np.arange(rows)[:, None] < len(self.first),
        )

    def fixed(self, temperature: jax.Array, heaviness: jax.Array) -> jax.Array:
        """The weights [rows, R] for one sweep of a sampler.

        At a `heaviness` of 0 most sweeps end infeasible. At 1, few moves violate a row.
        """
        scale = temperature + self.low * (self.typical / self.low) ** heaviness
        return scale * self.per_step / 2 * jnp.minimum(6 / self.per_step, 64) ** heaviness

    def warmed(self, temperature: jax.Array, weights: Weights, stream: jax.Array, lost: jax.Array) -> jax.Array:
        """The temperature of each replica. That of a lost one keeps up with its weights.

        Otherwise the objective would come to bar every move that leaves the violations as they are.
        """
        if not weights:
            return temperature
        typical = jnp.sqrt(weights[0] / self.per_step).mean(0, where=self.real) ** 2
        return jnp.maximum(temperature, lost * typical * jnp.asarray(_WARMTHS)[stream % len(_WARMTHS)])

    def adapted(self, weights: Weights, sides: Weights, stream: jax.Array, lost: jax.Array) -> Weights:
        """The weights after one pass. Violated rows gain weight, and in a feasible state all rows lose some.

        `lost` marks the replicas that have never been feasible.
        """
        rate = jnp.where(lost, _HURRY, jnp.asarray(_RATES)[stream % len(_RATES)])
        rise = 1 + jnp.asarray(_RISES)[stream % len(_RISES)]
        feasible = sum(side.sum(0) for side in sides) == 0
        most = jnp.minimum(_HEAVIEST * self.high, 1e27)

        def adapt(weight: jax.Array, violated: jax.Array) -> jax.Array:
            # Weights that only rose would all end at the limit, so those of the lost are drawn toward their mean.
            relative = weight / self.first
            even = jnp.sqrt(relative).mean(0, where=self.real) ** 2 * self.first
            weight = jnp.where(lost, rise * (weight + _SMOOTHING * (even - weight)), weight)
            weight *= jnp.where(violated, 1 + rate, jnp.where(feasible, 1 - rate, 1))
            return jnp.maximum(
                weight * jnp.where(lost, jnp.minimum(most / weight.max(0), 1), 1), _LIGHTEST * self.first
            ).clip(max=most)

        return tuple(map(adapt, weights, sides))


def leaks(stream: jax.Array, lost: jax.Array) -> jax.Array:
    return jnp.where(lost, 0, jnp.asarray(_LEAKS)[stream % len(_LEAKS)])


def scales_of(objective: Polynomial, layout: RowLayout) -> Scales:
    terms = objective.terms
    size = objective.size
    shares = np.where((terms.lengths > 1) | (terms.total(terms.values) < 0), 0.5 ** (terms.lengths - 1), 0)
    xp = namespace(objective)
    biases = layout.biases + (layout.remainder.biases if layout.remainder else 0)
    largest = xp.maximum(xp.abs(objective.coefficients).max(initial=0), 1e-30)  # squares would leave float32
    if (groups := layout.groups) is not None:  # what all the members of a group cost alike decides nothing
        first = np.arange(size)
        first[groups.members] = groups.members[groups.starts[groups.owners]]
        biases = xp.where(np.isin(np.arange(size), groups.members), biases - biases[first], biases)
    spread = sum_into(terms.sites, (shares * (objective.coefficients / largest) ** 2)[terms.owners], size)
    strengths = xp.append(abs(biases) + largest * xp.sqrt(spread), 0)
    strengths = xp.where(strengths > 0, strengths, xp.where((strengths > 0).any(), np.nan, 1))
    low, typical, high = xp.nanquantile(strengths, xp.array([0.1, 0.5, 1]))
    per_step = np.zeros((0, 1)) if layout.conflicts is None else np.full((size, 1), 0.5)  # two sites share a conflict
    degree = 1.0
    if (limits := layout.limits) is not None:
        own = limits.rows - len(per_step)
        per_step = np.r_[per_step, (np.bincount(own) / np.bincount(own, np.abs(limits.steps)))[:, None]]
        degree = len(limits.rows) / np.count_nonzero(np.diff(limits.starts))
    return Scales(typical, low, high, per_step, low / degree * per_step)
