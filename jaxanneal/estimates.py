"""Expectations from Markov chains, with error bars that allow for their correlation."""

from typing import Any

import jax
import numpy as np

from jaxanneal._arrays import Array, PyTree, as_array, namespace, pytree, summary

_LEAST_SAMPLES = 4
_STUCK = np.inf, 0, np.inf, np.inf  # the fields after the mean


@pytree
class Estimate:
    """An expectation and how far to trust it. Each field is shaped like one recorded value.

    Attributes:
        mean: over all samples.
        stderr: its standard error; 1.96 of them either way make a 95% interval.
        ess: the number of independent samples that would give that error.
        autocorrelation_time: samples per independent one, 1 + 2 (the sum of the autocorrelations).
        r_hat: 1 if the halves of all chains agree. Above 1.01, burn in or sample for longer.
        mixed: whether `r_hat` is at most 1.01. If nothing ever changed, `r_hat` and `stderr` are inf and `ess` is 0.
    """

    mean: PyTree
    stderr: PyTree
    ess: PyTree
    autocorrelation_time: PyTree
    r_hat: PyTree

    @property
    def mixed(self) -> PyTree:
        return jax.tree.map(lambda r_hat: r_hat <= 1.01, self.r_hat)

    def __repr__(self) -> str:
        return summary(self, "mean", "stderr", "ess", "r_hat")


def estimate(values: Any, *, pool: bool = True) -> Estimate:
    """The mean of correlated samples, by Geyer's initial monotone sequence on chains split in half.

    Args:
        values: the result of `sample`, or an array or pytree of [samples, R, ...]. One chain may be [samples].
        pool: False gives each replica its own estimate, as replicas at different temperatures need.

    >>> import numpy as np, jaxanneal as ja
    >>> held = np.repeat(np.random.default_rng(0).normal(size=(2000, 8)), 5, 0)  # each value five times
    >>> round(float(ja.estimate(held).autocorrelation_time))
    5
    """
    witnesses = []
    if hasattr(values, "final_states"):
        values, witnesses = values.values, [values.energies]
    leaves, structure = jax.tree.flatten(values, is_leaf=lambda node: isinstance(node, list))
    chains = [chain if pool else chain[:, None] for chain in map(as_chains, leaves + witnesses)]
    # One constant among values that vary may be a clamped site. If all are constant, the chains are stuck.
    moved = sum((x != x[0]).any((0, 1, *range(3 - pool, x.ndim))) for x in chains) > 0

    def fields(chains: Array) -> tuple[Array, ...]:
        mean, *errors = _diagnose(chains)
        xp = namespace(moved)
        stuck = ~xp.reshape(moved, xp.shape(moved) + (1,) * (mean.ndim - xp.ndim(moved)))
        return mean, *(xp.where(stuck, flag, error)[()] for flag, error in zip(_STUCK, errors, strict=True))

    found = zip(*map(fields, chains[: len(leaves)]), strict=True)
    return Estimate(*(jax.tree.unflatten(structure, field) for field in found))


def as_chains(values: Any) -> Array:
    chains = as_array("values", values).astype(float)
    if not chains.ndim or len(chains) < _LEAST_SAMPLES:
        raise ValueError(
            f"values must be [samples, R, ...] with at least {_LEAST_SAMPLES} samples, not {list(chains.shape)}"
        )
    return chains[:, None] if chains.ndim == 1 else chains


def _diagnose(chains: Array) -> tuple[Array, ...]:
    xp, length, total = namespace(chains), len(chains) // 2, chains.shape[0] * chains.shape[1]
    shifted = chains - chains[0, 0]  # so that a constant is exactly zero
    halves = xp.concatenate([shifted[:length], shifted[-length:]], 1)
    means = halves.mean(0)
    power = (abs(xp.fft.rfft(halves - means, 2 * length, 0)) ** 2).mean(1)
    covariance = xp.fft.irfft(power, 2 * length, 0)[:length] / length
    between = means.var(0, ddof=1)
    within, variance = covariance[0] * length / (length - 1), covariance[0] + between

    with np.errstate(divide="ignore", invalid="ignore"):
        # Disagreement between chains counts as correlation at every lag.
        correlation = 1 - (within - covariance) / variance
        correlation = xp.concatenate([xp.ones_like(correlation[:1]), correlation[1:]])
        pairs = correlation[: length - 1 : 2] + correlation[1::2]
        falling = np.minimum.accumulate(pairs) if xp is np else jax.lax.cummin(pairs)
        time = xp.maximum(2 * xp.maximum(falling, 0).sum(0) - 1, 1 / np.log10(max(total, 10)))
        time, r_hat = (xp.where(variance == 0, 1, value) for value in (time, xp.sqrt(variance / within)))
    return chains.mean((0, 1)), xp.sqrt(variance * time / total), total / time, time[()], r_hat[()]
