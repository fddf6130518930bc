"""The time that a solver needs to reach a target, from its independent reads."""

import numpy as np
from scipy import special

from jaxanneal._runtime.arrays import Array, ArrayLike, as_array, as_finite, is_traced
from jaxanneal._runtime.pytrees import pytree, summary

_TAIL = 0.025  # on each side of the interval


@pytree
class TimeToSolution:
    """What `time_to_solution` found. Each field has the leading axes of its `energies`.

    Attributes:
        mean: the estimate, which is inf if no read reached the target.
        low, high: the ends of its 95% interval, from Clopper and Pearson's interval for `success`.
        success: the share of the reads that reached the target.

    >>> import jaxanneal as ja
    >>> found = ja.time_to_solution([-10] * 20 + [-9] * 80, target=-10, seconds=1.0)
    >>> print(f"{found.mean:.0f} s ({found.low:.0f} to {found.high:.0f}), since p = {found.success}")
    21 s (13 to 34), since p = 0.2
    """

    mean: Array
    low: Array
    high: Array
    success: Array

    def __repr__(self) -> str:
        return summary(self, "mean", "low", "high", "success")


def time_to_solution(
    energies: ArrayLike, target: ArrayLike, seconds: ArrayLike, confidence: float = 0.99
) -> TimeToSolution:
    """The time in which repeated reads reach `target` at least once, with that `confidence`. Not for `jit` or `vmap`.

    If a read succeeds with probability p, this is `seconds` times ln(1 - confidence) / ln(1 - p), and never less than
    one read.

    Args:
        energies: one for each independent read, along the last axis. Other axes are separate experiments.
        target: a read succeeds if its energy is at most this, up to the rounding of its type.
        seconds: the time of one read. For replicas that ran side by side, divide the call's time by their number.

    >>> import jaxanneal as ja
    >>> round(float(ja.time_to_solution([-9, -10, -10, -8], target=-10, seconds=2.0).mean), 1)
    13.3
    """
    if is_traced(energies, target, seconds):
        raise TypeError("time_to_solution runs on the host, so it cannot be used under jit or vmap")
    found = np.asarray(as_array("energies", energies))
    goal = np.asarray(as_finite("target", target))[..., None]
    each = np.asarray(as_finite("seconds", seconds))
    if not found.ndim or not found.shape[-1] or np.isnan(found).any():
        raise ValueError("energies must have one number for each read along its last axis, and no NaN")
    if not 0 < confidence < 1 or (each <= 0).any():
        raise ValueError("confidence must be between 0 and 1, and seconds must be positive")
    rounding = 0.0
    if found.dtype.kind == "f" and (found[np.isfinite(found)] % 1).any():  # whole numbers are exact
        rounding = 4 * float(np.finfo(found.dtype).eps)
    hits = (found <= goal + rounding * abs(goal)).sum(-1)
    misses = found.shape[-1] - hits
    most = np.where(misses > 0, special.betaincinv(hits + 1, np.maximum(misses, 1), 1 - _TAIL), 1)
    least = np.where(hits > 0, special.betaincinv(np.maximum(hits, 1), misses + 1, _TAIL), 0)

    def time_at(chance: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return each * np.maximum(np.log1p(-confidence) / -abs(np.log1p(-chance)), 1)

    success = hits / found.shape[-1]
    return TimeToSolution(time_at(success), time_at(most), time_at(least), success)
