"""Hopfield networks: couplings that make given patterns minima of the energy."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, as_array, as_finite, check_choice, is_traced, namespace
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal.core.finite import as_sitewise
from jaxanneal.families.spins.encodings import ising
from jaxanneal.families.spins.ising import Ising, as_states


@with_default_promotion
def hopfield(patterns: ArrayLike, *, rule: str = "hebb", thresholds: ArrayLike = 0.0) -> Ising:
    """An ordinary Ising model that stores `patterns` X, [count, n] or [n], of -1 and +1.

    Args:
        rule: "hebb" is W = X'X/n, which holds about 0.138 n random patterns. "projection" is W = X^+ X, under
            which any fewer than n patterns are stable, however correlated. Both lose their diagonal.
        thresholds: the field that a unit must exceed to turn on, a scalar or [n]. The biases are minus these.

    >>> import jaxanneal as ja
    >>> ja.hopfield([[1, 1, -1, -1], [1, -1, 1, -1]]).matrix()[0].tolist()
    [0.0, 0.0, 0.0, -0.5]
    """
    check_choice("rule", rule, ("hebb", "projection"))
    patterns = as_patterns(patterns).astype(float)
    patterns = patterns[None] if patterns.ndim == 1 else patterns
    xp = namespace(patterns)
    size = patterns.shape[1]
    with jax.default_matmul_precision("highest"):
        if rule == "hebb":
            couplings = _product(patterns.T, patterns) / max(size, 1)
        else:
            couplings = _product(xp.linalg.pinv(patterns, rtol=size * float(np.finfo(patterns.dtype).eps)), patterns)
    thresholds = as_finite("thresholds", thresholds)
    if thresholds.ndim:
        as_sitewise("thresholds", thresholds, size)
    return ising((couplings + couplings.T) / 2 * (1 - np.eye(size)), 0 - thresholds)


@with_default_promotion
def overlaps(states: ArrayLike, patterns: ArrayLike) -> jax.Array:
    """s'x/n for states or means [..., n] and patterns [count, n], as [..., count]. One pattern [n] gives [...].

    It is 1 for a pattern itself, -1 for its negative and near 0 for an unrelated state.

    >>> import jaxanneal as ja
    >>> ja.overlaps([1, 1, 1, -1], [[1, 1, 1, 1], [1, 1, 1, -1]]).tolist()
    [0.5, 1.0]
    """
    patterns = as_patterns(patterns)
    states = as_sitewise("states", states, patterns.shape[-1])
    return jnp.matmul(states.astype(float), patterns.T.astype(float), precision="highest") / patterns.shape[-1]


def as_patterns(patterns: ArrayLike) -> Array:
    patterns = as_array("patterns", patterns)
    if patterns.ndim not in (1, 2):
        raise ValueError(
            f"patterns must have shape [count, n], not {list(patterns.shape)}; flatten images with reshape(count, -1)"
        )
    return as_states("patterns", patterns, patterns.shape[-1], binary=False)


def _product(left: Array, right: Array) -> Array:
    """An accelerator would round the inputs of a plain matmul."""
    return jnp.matmul(left, right, precision="highest") if is_traced(left, right) else left @ right
