"""Numbers against sweeps, steps and temperatures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from jaxanneal._runtime.arrays import as_array, check_choice
from jaxanneal.analysis.estimates import Estimate
from jaxanneal.plot.canvas import canvas

_BINS = 40


def trace(result: Any, *, against: str = "sweep", label: str | None = None, ax: Axes | None = None) -> Axes:
    """The mean energy of a run (solid) and its best so far (dashed), against "sweep" or "temperature".

    `result` comes from an annealing driver, or is its `.trace`. Give each a `label` to compare several.

    >>> import jaxanneal as ja
    >>> ja.plot.trace(ja.anneal(0, ja.maxcut(1, graph=ja.graphs.lattice((6, 6))))).get_xlabel()
    'sweep'
    """
    check_choice("against", against, ("sweep", "temperature"))
    run = getattr(result, "trace", result)
    if not hasattr(run, "acceptance") or not hasattr(run, "best_energy"):
        raise TypeError(f"expected the result of an annealing driver, not {type(result).__name__}")
    mean = _one_run(run.energy)
    ax = canvas(ax)
    x = np.arange(1, len(mean) + 1) if against == "sweep" else np.reshape(run.temperature, (len(mean), -1)).mean(1)
    (line,) = ax.plot(x, mean, label=label or "mean of the replicas")
    ax.plot(x, run.best_energy, "--", color=line.get_color(), label=None if label else "best so far")
    if against == "temperature":
        if (x > 0).all():
            ax.set_xscale("log")
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if x.max() < 1000 * x.min() else (1,)))
            ax.xaxis.set_major_formatter("{x:g}")
            ax.xaxis.set_minor_formatter("{x:g}" if x.max() < 4 * x.min() else "")
        ax.xaxis.set_inverted(True)  # so that cooling runs to the right
    ax.set(xlabel=against, ylabel="energy")
    ax.legend(loc="upper right")
    return ax


def energies(result: Any, *, bins: Any = None, label: str | None = None, ax: Axes | None = None) -> Axes:
    """A histogram of a result's `.energies`, or of an array. Evenly spaced levels get bins that line up with them.

    >>> import jaxanneal as ja
    >>> [float(bar.get_height()) for bar in ja.plot.energies([-8, -8, -4, 4]).patches]
    [2.0, 1.0, 0.0, 1.0]
    """
    values = np.asarray(as_array("energies", getattr(result, "energies", result)), float).ravel()
    lost = np.sum(values == np.inf)
    values = values[values != np.inf]
    if not values.size or not np.isfinite(values).all():
        raise ValueError("energies must hold one finite number or more")
    ax = canvas(ax)
    ax.hist(values, _aligned_bins(values) if bins is None else bins, label=label, alpha=0.7, rwidth=0.9)
    ax.set(xlabel="energy", ylabel="count" + f" (and {lost} not feasible)" * bool(lost))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    return _with_legend(ax, label)


def observable(
    temperatures: Any, values: Any, *, name: str | None = None, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """One value per temperature: an `Estimate`, with bars of one standard error, or plain numbers as a line.

    >>> import jaxanneal as ja, numpy as np
    >>> found = ja.estimate(np.random.default_rng(0).normal([1, 2, 3], size=(100, 3)), pool=False)
    >>> ja.plot.observable([1.0, 2.0, 3.0], found, name="energy").get_ylabel()
    'energy'
    """
    x = as_array("temperatures", temperatures)
    mean = values.mean if isinstance(values, Estimate) else values
    if x.ndim != 1 or np.shape(mean) != x.shape:
        raise ValueError(
            f"temperatures has shape {list(x.shape)} but the values have {list(np.shape(mean))}; "
            "replicas at different temperatures need an estimate with pool=False"
        )
    ax = canvas(ax)
    if isinstance(values, Estimate):
        ax.errorbar(x, mean, values.stderr, fmt="o-", markersize=3, linewidth=1, capsize=2, label=label)
    else:
        ax.plot(x, mean, label=label)
    ax.set(xlabel="temperature", ylabel=name or ax.get_ylabel())
    return _with_legend(ax, label)


def learning_curve(result: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """What `fit` recorded against the step: a scalar from `observe`, else the log-likelihood, else the change.

    The log-likelihood has a band of two standard errors, and a cross on each flagged record. Any held-out score is
    dashed. A result from `vmap` is drawn as the median of its runs, in a band that holds the middle half.

    >>> import jaxanneal as ja
    >>> ja.plot.learning_curve(ja.fit(0, ja.rbm(0, 2, 1), [[0, 0], [1, 1]], steps=20)).get_ylabel()
    'log-likelihood (nats)'
    """
    history = getattr(result, "history", result)
    if not hasattr(history, "change"):
        raise TypeError(f"expected the result of fit, not {type(result).__name__}")
    kinds = {"observed": history.values, "log-likelihood (nats)": history.log_likelihood, "change": history.change}
    name = next(name for name, values in kinds.items() if getattr(values, "shape", None) == history.step.shape)
    steps, values = (np.reshape(series, (-1, history.step.shape[-1])) for series in (history.step, kinds[name]))
    ax = canvas(ax)
    low, median, high = np.quantile(np.asarray(values, float), [0.25, 0.5, 0.75], 0)
    (line,) = ax.plot(steps.max(0), median, label=label)
    if len(values) > 1:
        ax.fill_between(steps.max(0), low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    elif kinds[name] is history.log_likelihood:
        _draw_doubts(ax, history, line.get_color())
    ax.set(xlabel="step", ylabel=name)
    return _with_legend(ax, label)


def _draw_doubts(ax: Axes, history: Any, colour: Any) -> None:
    """The error bars, the flags and the held-out score of one run."""
    steps, values = np.ravel(history.step), np.ravel(history.log_likelihood)
    if np.any(history.log_likelihood_stderr):
        margin = 2 * np.ravel(history.log_likelihood_stderr)
        ax.fill_between(steps, values - margin, values + margin, color=colour, alpha=0.2, linewidth=0)
    if np.any(history.flagged):
        flagged = np.ravel(history.flagged)
        ax.plot(steps[flagged], values[flagged], "x", color=colour)
    if history.validation is not None:
        ax.plot(steps, np.ravel(history.validation), "--", color=colour)


def _one_run(values: Any) -> np.ndarray:
    if np.ndim(values) != 1:
        raise ValueError("this is a batch of runs; pick one with jax.tree.map(lambda leaf: leaf[k], result)")
    return np.asarray(values)


def _aligned_bins(values: np.ndarray) -> Any:
    levels = np.unique(values)
    gap = np.diff(levels).min() if len(levels) > 1 else max(1, abs(levels[0]) * 1e-6)
    places = (levels - levels[0]) / gap
    if not np.allclose(places, places.round(), rtol=0, atol=1e-3):
        return _BINS
    merged = places[-1].round() // _BINS + 1
    return levels[0] + gap * (np.arange(0, places[-1].round() + merged + 1, merged) - 0.5)


def _with_legend(ax: Axes, label: str | None) -> Axes:
    if label:
        ax.legend()
    return ax
