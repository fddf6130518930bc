"""The observables of spin systems, with error bars that allow for correlated samples.

`magnetisation` and `overlap` turn states into series. The others take a series [samples, R, ...] from `sample` or
`parallel_tempering` and return an `Estimate`. `pool=False` keeps the replicas apart, as for `estimate`.
"""

import dataclasses

import numpy as np

from jaxanneal._arrays import Array, ArrayLike, as_array, as_count, as_temperature, is_traced, namespace
from jaxanneal.estimates import Estimate, as_chains, estimate
from jaxanneal.models.potts import as_labels, as_levels


def magnetisation(states: ArrayLike, *, levels: int | None = None) -> Array:
    """The mean spin m of states [..., n], with 0 counted as -1. It can serve as `observe`.

    `estimate(abs(m))` is the order parameter with its error bar. For labels, give `levels`: with q of them and the
    share s of the commonest, m = (q s - 1) / (q - 1).

    >>> magnetisation([[1, 1, 1, -1], [0, 0, 0, 1]]).tolist()
    [0.5, -0.5]
    """
    states = _as_values(states, levels)
    if levels is None:
        return 2 * (states > 0).mean(-1) - 1
    return (levels * (states[..., None] == np.arange(levels)).mean(-2).max(-1) - 1) / (levels - 1)


def _as_values(states: ArrayLike, levels: int | None) -> Array:
    states = as_array("states", states)
    if levels is not None:
        return as_labels("states", states, states.shape[-1], as_levels("levels", levels))
    if not is_traced(states) and states.dtype.kind in "iu" and (states > 1).any():
        raise ValueError(
            f"states holds the label {states.max()}, which is no spin; give the number of labels as levels="
        )
    return states


def overlap(states: ArrayLike, *, levels: int | None = None) -> Array:
    """q, the mean of s_i s'_i, of replicas 0 and 1, 2 and 3 and so on: [samples, R, ..., n] to [samples, R/2, ...].

    The two of a pair must be independent and at one temperature, as the ladders of `parallel_tempering` are.
    For labels, give `levels`; s is then the share of sites that agree, in the formula of `magnetisation`.

    >>> overlap([[[1, 1, 1, 1], [1, 1, 1, -1]]]).tolist()
    [[0.5]]
    """
    up = _as_values(states, levels) > 0 if levels is None else _as_values(states, levels)
    if up.ndim < 3 or up.shape[1] < 2:
        raise ValueError(f"states must be [samples, R, ..., n] with two replicas or more, not {list(up.shape)}")
    return ((levels or 2) * (up[:, :-1:2] == up[:, 1::2]).mean(-1) - 1) / ((levels or 2) - 1)


def specific_heat(energies: ArrayLike, temperature: ArrayLike, sites: int, *, pool: bool = True) -> Estimate:
    """(<E^2> - <E>^2) / (n T^2).

    >>> import jaxanneal as ja
    >>> draws = ja.sample(0, ja.ising(0.0, 1.0, graph=ja.graphs.lattice(10)), 1.0, samples=4000)
    >>> round(float(specific_heat(draws.energies, 1.0, 10).mean), 1)  # 1 / cosh(1)^2
    0.4
    """
    scale = as_count("sites", sites) * _as_temperature(energies, temperature, pool) ** 2
    return estimate(_squared_deviations(as_chains(energies), pool) / scale, pool=pool)


def susceptibility(
    magnetisations: ArrayLike, temperature: ArrayLike, sites: int, *, absolute: bool = True, pool: bool = True
) -> Estimate:
    """n (<m^2> - <|m|>^2) / T, which peaks at a transition. Without `absolute` it has <m>, and is dm/db."""
    series, scale = (
        as_chains(magnetisations),
        as_count("sites", sites) / _as_temperature(magnetisations, temperature, pool),
    )
    return estimate(scale * _squared_deviations(namespace(series).abs(series) if absolute else series, pool), pool=pool)


def binder_cumulant(order: ArrayLike, *, pool: bool = True) -> Estimate:
    """1 - <m^4> / (3 <m^2>^2) of magnetisations or overlaps. Its curves for different sizes cross at a transition."""
    squares = as_chains(order) ** 2
    second, fourth = _mean(squares, pool), _mean(squares**2, pool)
    second = namespace(second).where(second > 0, second, float("nan"))
    # To first order in the errors of the two moments, the cumulant varies as the mean of this series does.
    found = estimate((2 * fourth * squares / second - squares**2) / (3 * second**2), pool=pool)
    return dataclasses.replace(found, mean=1 - fourth / (3 * second**2))


def _mean(series: Array, pool: bool) -> Array:
    return series.mean((0, 1) if pool else 0)


def _squared_deviations(series: Array, pool: bool) -> Array:
    return (series - _mean(series, pool)) ** 2


def _as_temperature(series: ArrayLike, temperature: ArrayLike, pool: bool) -> Array:
    temperature, shape = as_temperature("temperature", temperature, positive=True), as_chains(series).shape[1 + pool :]
    if temperature.shape not in ((), shape):
        raise ValueError(
            f"temperature has shape {list(temperature.shape)} but the estimate has {list(shape)}; "
            "replicas at different temperatures need pool=False"
        )
    return temperature
