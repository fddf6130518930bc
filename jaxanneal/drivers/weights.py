"""Importance weights of replicas that cool from T = inf, which `ais`, populations and learning share."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal import schedules
from jaxanneal._runtime.arrays import Array, is_traced, namespace
from jaxanneal._runtime.messages import warn
from jaxanneal.kernels import Kernel

# The weights have collapsed if their effective sample size is below either of these.
_LEAST_ESS = 10
_LEAST_SHARE = 0.05  # of the replicas

_COMPARED_AT_ONCE = 2**14  # pairs, up to which one kernel finds the parents sooner than a binary search


class Sum(NamedTuple):
    """Kahan's running sum. A log weight adds up thousands of terms, which plain float32 would blur."""

    total: jax.Array
    lost: jax.Array

    def add(self, term: jax.Array) -> "Sum":
        total = self.total + (term + self.lost)
        return Sum(total, jnp.where(jnp.isfinite(total), (term + self.lost) - (total - self.total), 0))


def log_gain(energy: jax.Array, old: Array, new: Array) -> jax.Array:
    """What cooling from one inverse temperature to another adds to a log weight."""
    return jnp.where(jnp.isinf(energy), -jnp.inf, (old - new) * energy)


def normalise(log_weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    """ln of the mean weight, and each replica's share, along the last axis."""
    top = log_weights.max(-1, keepdims=True)
    weights = jnp.where(log_weights == top, 1, jnp.exp(log_weights - top))
    return top[..., 0] + jnp.log(weights.mean(-1)), weights / weights.sum(-1, keepdims=True)


def effective_size(shares: jax.Array) -> jax.Array:
    return 1 / jnp.sum(shares**2, -1)


def has_collapsed(ess: Array, replicas: int) -> Array:
    """Whether too few replicas carry an estimate of ln Z for it or its error to be trusted. Every driver asks here."""
    return ess < max(min(_LEAST_ESS, replicas / 2), _LEAST_SHARE * replicas)


def warn_of_collapse(ess: Array, replicas: int) -> None:
    if not is_traced(ess) and has_collapsed(np.asarray(ess), replicas):
        warn(
            f"the weights have collapsed: the effective sample size is {ess:.1f} of {replicas} replicas, so ln Z is "
            "probably too low by more than its standard error; use more steps, or more replicas if few "
            "states are feasible"
        )


def choose_parents(shares: jax.Array, uniform: jax.Array, count: int | None = None) -> jax.Array:
    """Systematic resampling, given one draw between -1 and 1: each gets its expected copies, rounded up or down."""
    count = count or len(shares)
    bounds = jnp.cumsum(shares)
    marks = (jnp.arange(1, count + 1) - (uniform + 1) / 2) / count * bounds[-1]
    method = "compare_all" if count * len(shares) <= _COMPARED_AT_ONCE else "scan"
    return jnp.minimum(jnp.searchsorted(bounds, marks, method=method), len(shares) - 1)


def from_infinity(kernel: Kernel, last: Array | None, steps: int) -> Array:
    """Temperatures down to `last`, or to where the kernel freezes: even in 1/T while hot, and then geometric."""
    hot, cold = schedules.temperature_range(kernel)
    last = cold if last is None else last
    xp = namespace(hot, last)
    hot = xp.asarray(hot, float)
    last = xp.asarray(last, float)
    with np.errstate(divide="ignore"):
        return xp.append(hot / xp.sinh(np.arange(1, steps) / steps * xp.arcsinh(hot / last)), last)
