"""Expectations from Markov chains, with error bars that allow for their correlation."""

import dataclasses
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxanneal._runtime.arrays import Array, PyTree, as_array, as_count, is_traced, namespace
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, summary

_LEAST_SAMPLES = 4  # two for each half of a chain
_TAIL = 0.025  # the share of the samples on each side that may be wild
_WILD = 3  # how far beyond the rest a sample is wild, in multiples of their range: 14 standard deviations of a Gaussian
_MIXED = 1.01  # the highest `r_hat` of chains that agree
_APART = 1.1  # an `r_hat` that chance does not explain
_FROZEN = (
    np.inf,
    0,
    np.inf,
    np.inf,
)  # the `stderr`, `ess`, `autocorrelation_time` and `r_hat` of chains that never moved


@pytree
class Estimate:
    """An expectation and how far to trust it. Each field is shaped like one recorded value.

    Attributes:
        mean: over all samples.
        stderr: its standard error; 1.96 of them either way make a 95% interval.
        ess: the number of independent samples that would give that error.
        autocorrelation_time: samples per independent one, 1 + 2 (the sum of the autocorrelations).
        r_hat: 1 if the halves of all chains agree. Above 1.01, burn in or sample for longer.
        stuck: whether the run has plainly not mixed: `r_hat` is above 1.1 for its energy or some entry, or above 1.01
            for most entries. An entry on which the chains agree may then be wrong too.
        mixed: whether `r_hat` is at most 1.01, in a run that is not `stuck`. If nothing ever changed, `r_hat` and
            `stderr` are inf and `ess` is 0.

    >>> import numpy as np, jaxanneal as ja
    >>> found = ja.estimate(np.random.default_rng(0).normal(3, 1, (1250, 8)))
    >>> print(f"{found.mean:.1f} +- {found.stderr:.2f}, mixed: {found.mixed}")
    3.0 +- 0.01, mixed: True
    """

    mean: PyTree
    stderr: PyTree
    ess: PyTree
    autocorrelation_time: PyTree
    r_hat: PyTree
    stuck: PyTree = None

    @property
    def mixed(self) -> PyTree:
        agree = jax.tree.map(lambda r_hat: r_hat <= _MIXED, self.r_hat)
        return agree if self.stuck is None else jax.tree.map(lambda agree, stuck: agree & ~stuck, agree, self.stuck)

    def __repr__(self) -> str:
        return summary(self, "mean", "stderr", "ess", "autocorrelation_time", "r_hat")


class Series(NamedTuple):
    """Recorded values [samples, chains, ...], in which all the chains follow one law.

    The `apart` axes after the first two count separate runs, which get separate estimates.
    """

    chains: Array
    apart: int

    def mean(self, values: Array | None = None) -> Array:
        return (self.chains if values is None else values).mean((0, 1))

    def estimate(self, values: Array) -> Estimate:
        """The estimate of the mean of `values`, which are some function of the chains and have their shape."""
        return _estimates([self._replace(chains=values)], [], self.apart)[0]


@with_default_promotion
def estimate(values: Any, *, pool: bool = True, axis: int | None = None) -> Estimate:
    """The mean of correlated samples, by Geyer's initial monotone sequence on chains split in half.

    Args:
        values: the result of `sample`, or an array or pytree of [samples, R, ...]. One chain may be [samples].
        pool: False gives each replica its own estimate, as replicas at different temperatures need.
        axis: the one that counts samples; replicas are the next. Axes before it, such as `vmap` adds, are kept apart.
            A result knows its own. For an array it is 0, and one that looks otherwise is refused.

    >>> import numpy as np, jaxanneal as ja
    >>> held = np.repeat(np.random.default_rng(0).normal(size=(2000, 8)), 5, 0)  # each value five times
    >>> round(float(ja.estimate(held).autocorrelation_time))
    5
    """
    witnesses = [as_series(values, pool, axis, "energies")] if hasattr(values, "final_states") else []
    has_rungs = hasattr(values, "swap_rates")
    values, axis = _recorded(values, axis, "values")
    leaves, structure = jax.tree.flatten(values, is_leaf=lambda node: isinstance(node, list))
    series = [as_series(leaf, pool, axis) for leaf in leaves]
    witnesses = [each for each in witnesses if pool or _fits(each, series)]
    found = [vars(each).values() for each in _estimates(series, witnesses, series[0].apart + has_rungs)]
    return Estimate(*(jax.tree.unflatten(structure, field) for field in zip(*found, strict=True)))


def _estimates(series: list[Series], witnesses: list[Series], laws: int) -> list[Estimate]:
    """An estimate for each of some series from one run. `witnesses` are others, which only show whether it is stuck.

    The first `laws` axes of an estimate count separate laws, such as the rungs of a ladder.
    """
    # One constant among values that vary may be a clamped site. If all are constant, the chains are frozen.
    moved = sum(_moved(each) for each in series + witnesses) > 0
    found = [Estimate(*_fields(each.chains, moved)) for each in series + witnesses]
    xp = namespace(found)
    r_hats = xp.concatenate([each.r_hat.reshape(*each.r_hat.shape[:laws], -1) for each in found], -1)
    stuck = (r_hats > _APART).any(-1) | ((r_hats > _MIXED).mean(-1) > 0.5)
    return [dataclasses.replace(each, stuck=_for_each_entry(stuck, each.r_hat)) for each in found[: len(series)]]


def _for_each_entry(flags: Array, entries: Array) -> Array:
    """Flags along the first axes of `entries`, repeated along the others."""
    xp = namespace(flags)
    return xp.broadcast_to(xp.reshape(flags, xp.shape(flags) + (1,) * (entries.ndim - xp.ndim(flags))), entries.shape)[
        ()
    ]


def as_series(values: Any, pool: bool = True, axis: int | None = None, field: str = "values") -> Series:
    """The `Series` of an array, or of that `field` of a driver's result."""
    values, axis = _recorded(values, axis, field)
    array = as_array("values", values).astype(float)
    time = 0 if axis is None else as_count("axis", axis, 0)
    if array.ndim <= time or array.shape[time] < _LEAST_SAMPLES:
        raise ValueError(
            f"values must be [samples, R, ...] with at least {_LEAST_SAMPLES} samples, not {list(array.shape)}"
        )
    if axis is None and array.ndim > 2 and not is_traced(array) and _hides_time(np.asarray(array)):
        raise ValueError(
            f"values of shape {list(array.shape)} look like several runs, with their samples along the second axis; "
            "say which axis counts samples with axis=1 or axis=0, or pass the whole result"
        )
    xp = namespace(array)
    array = array[..., None] if array.ndim == time + 1 else array
    chains = xp.moveaxis(array, (time, time + 1), (0, 1)) if pool else xp.moveaxis(array, time, 0)[:, None]
    return Series(chains, time + (not pool))


def _recorded(values: Any, axis: int | None, field: str) -> tuple[PyTree, int | None]:
    if not hasattr(values, "final_states"):
        return values, axis
    own = values.energies.ndim + values.sample_axis
    if axis not in (None, own):
        raise ValueError(f"this result has its samples along axis {own}, not {axis}; leave axis out")
    return fine_energies(values) if field == "energies" else getattr(values, field), own


def fine_energies(result: Any) -> Array:
    """A result's energies with the digits that its offset has rounded away. Under a trace, without the offset."""
    rest = getattr(result, "energies_less_offset", None)
    if rest is None or rest.shape != result.energies.shape or not rest.size:
        return result.energies
    if is_traced(rest):
        return rest
    energies = np.asarray(result.energies)
    one_run = tuple(range(result.sample_axis, 0))
    with np.errstate(invalid="ignore"):
        offsets = energies.astype(float) - np.asarray(rest)
        if not np.ptp(offsets, one_run).max() <= 2 * np.spacing(abs(energies).max()):  # the user has changed them
            return energies
    return np.asarray(rest) + offsets.mean(one_run, keepdims=True)


def _hides_time(array: np.ndarray) -> bool:
    """Whether the second axis seems to count samples instead of independent replicas.

    The signs are that neighbours along it are alike, or that a few long rows have different means.
    """
    table = array.reshape(*array.shape[:2], -1)[:256, :1024, :8]
    if table.shape[1] < 4 * _LEAST_SAMPLES or not np.isfinite(table).all():
        return False
    for values in table, (table - table.mean((0, 1))) ** 2:
        values = values - values.mean(0)
        rows = values.mean(1, keepdims=True)
        rest = values - rows
        size = np.sum(rest**2)
        noise = 5 * np.sqrt(np.sum((rest[:, 1:] * rest[:, :-1]).sum(2) ** 2))
        if np.sum(rest[:, 1:] * rest[:, :-1]) > max(0.2 * size, noise):
            return True
        if len(array) < array.shape[1] and np.sum(rows**2) * values.shape[1] ** 2 > 10 * size > 0:
            return True
    return False


def _fits(witness: Series, series: list[Series]) -> bool:
    """Whether `witness` has the same chains as the series. Values of pairs have half as many chains as the energies."""
    return all(each.chains.shape[: 2 + each.apart] == witness.chains.shape[: 2 + each.apart] for each in series)


def _moved(series: Series) -> Array:
    chains = series.chains
    return (chains != chains[0]).any((0, 1, *range(2 + series.apart, chains.ndim)))


def _fields(chains: Array, moved: Any) -> tuple[Array, ...]:
    mean, *errors = _diagnose_robustly(chains)
    is_frozen = ~_for_each_entry(moved, mean)
    pairs = zip(_FROZEN, errors, strict=True)
    return mean, *(namespace(moved).where(is_frozen, flag, error)[()] for flag, error in pairs)


@with_default_promotion
def disorder_average(moments: PyTree, function: Callable[[PyTree], Array] | None = None) -> Estimate:
    """`function` of the mean over the first axis, which counts independent samples of the disorder.

    Average each sample's thermal moments first, and take ratios in `function`. The error is a jackknife's, so it
    includes the thermal noise.

    Args:
        moments: an array or a pytree of [disorder, ...].
        function: takes their means, in the same structure, and returns an array. By default it changes nothing.

    >>> import numpy as np, jaxanneal as ja
    >>> q = np.random.default_rng(0).normal(size=(100, 500))  # disorder, samples
    >>> kurtosis = ja.disorder_average([(q**2).mean(1), (q**4).mean(1)], lambda m: m[1] / m[0] ** 2)
    >>> bool(abs(kurtosis.mean - 3) < 3 * kurtosis.stderr)
    True
    """
    plain = function is None
    moments = jax.tree.map(
        lambda leaf: as_array("moments", leaf).astype(float), as_array("moments", moments) if plain else moments
    )
    counts = {leaf.shape[:1] for leaf in jax.tree.leaves(moments)}
    xp = namespace(moments)
    if len(counts) != 1 or (shape := counts.pop()) < (2,):
        raise ValueError("the first axis of every moment must count the same samples of the disorder, two or more")
    function = function or xp.asarray
    count = shape[0]
    means = jax.tree.map(lambda leaf: leaf.mean(0), moments)
    others = jax.tree.map(lambda leaf, mean: mean + (mean - leaf) / (count - 1), moments, means)
    rest: Array
    if xp is np:
        rest = np.array([function(jax.tree.map(operator.itemgetter(row), others)) for row in range(count)])
    else:
        rest = jax.vmap(function)(others)
    stderr = xp.sqrt((count - 1) * rest.var(0))
    one = xp.ones_like(stderr)[()]
    return Estimate(function(means), stderr, count * one, one, one)


def _diagnose_robustly(chains: Array) -> tuple[Array, ...]:
    """A few wild samples would drown the correlation of all the others, so it is also measured without them."""
    xp = namespace(chains)
    mean, stderr, ess, time, r_hat = _diagnose(chains)
    with np.errstate(invalid="ignore"):
        low, high = xp.quantile(chains, xp.array([_TAIL, 1 - _TAIL]), (0, 1))
        reach = _WILD * (high - low)
        wild = (reach > 0) & ((chains < low - reach) | (chains > high + reach))
    if xp is np and not wild.any():
        return mean, stderr, ess, time, r_hat
    *_, tame_time, tame_r_hat = _diagnose(xp.where(wild, xp.clip(chains, low, high), chains))
    longer = xp.maximum(tame_time / time, 1)
    return mean, stderr * xp.sqrt(longer), ess / longer, time * longer, xp.maximum(r_hat, tame_r_hat)


def _diagnose(chains: Array) -> tuple[Array, ...]:
    xp = namespace(chains)
    length = len(chains) // 2
    total = chains.shape[0] * chains.shape[1]
    shifted = chains - chains[0, 0]  # so that a constant is exactly zero
    halves = xp.concatenate([shifted[:length], shifted[-length:]], 1)
    means = halves.mean(0)
    spectra = xp.fft.rfft(halves - means, 2 * length, 0)
    covariance = xp.fft.irfft((abs(spectra) ** 2).mean(1), 2 * length, 0)[:length] / length
    between = means.var(0, ddof=1)
    within = covariance[0] * length / (length - 1)
    variance = covariance[0] + between

    with np.errstate(divide="ignore", invalid="ignore"):
        # Disagreement between chains counts as correlation at every lag.
        correlation = 1 - (within - covariance) / variance
        correlation = xp.concatenate([xp.ones_like(correlation[:1]), correlation[1:]])
        time = xp.maximum(_summed_over_lags(correlation), 1 / np.log10(max(total, 10)))
        if chains.shape[1] % 2 == 0:  # neighbouring chains are correlated if they trade sites, as in `houdayer`
            shared = (spectra[:, ::2] * spectra[:, 1::2].conj()).real.mean(1)
            apart = means - means.mean(0)
            cross = xp.fft.irfft(shared, 2 * length, 0)[:length] / length + (apart[::2] * apart[1::2]).mean(0)
            time = xp.maximum(time, _summed_over_lags(correlation + cross / variance))
        time, r_hat = (xp.where(variance == 0, 1, value) for value in (time, xp.sqrt(variance / within)))
    return chains.mean((0, 1)), xp.sqrt(variance * time / total), total / time, time[()], r_hat[()]


def _summed_over_lags(correlation: Array) -> Array:
    """The sum over positive and negative lags, cut off by Geyer's initial monotone sequence."""
    xp = namespace(correlation)
    pairs = correlation[:-1:2] + correlation[1::2]
    falling = np.minimum.accumulate(pairs) if xp is np else jax.lax.cummin(pairs)
    return 2 * xp.maximum(falling, 0).sum(0) - correlation[0]
