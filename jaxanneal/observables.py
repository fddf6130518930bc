"""The observables of spin systems, with error bars that allow for correlated samples.

`magnetisation` and `overlap` turn states into series. The others take a series [samples, R, ...] from `sample` or
`parallel_tempering` and return an `Estimate`. `pool=False` keeps the replicas apart, as for `estimate`.
"""

import dataclasses

from jaxanneal._arrays import Array, ArrayLike, as_array, as_count, as_temperature, namespace
from jaxanneal.estimates import Estimate, as_chains, estimate


def magnetisation(states: ArrayLike) -> Array:
    """The mean spin m of states [..., n], with 0 counted as -1. It can serve as `observe`.

    `estimate(abs(m))` is the order parameter with its error bar.

    >>> magnetisation([[1, 1, 1, -1], [0, 0, 0, 1]]).tolist()
    [0.5, -0.5]
    """
    return 2 * (as_array("states", states) > 0).mean(-1) - 1


def overlap(states: ArrayLike) -> Array:
    """q, the mean of s_i s'_i, of replicas 0 and 1, 2 and 3 and so on: [samples, R, ..., n] to [samples, R/2, ...].

    The two of a pair must be independent and at one temperature, as the ladders of `parallel_tempering` are.

    >>> overlap([[[1, 1, 1, 1], [1, 1, 1, -1]]]).tolist()
    [[0.5]]
    """
    up = as_array("states", states) > 0
    if up.ndim < 3 or up.shape[1] < 2:
        raise ValueError(f"states must be [samples, R, ..., n] with two replicas or more, not {list(up.shape)}")
    return magnetisation(up[:, :-1:2] == up[:, 1::2])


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
