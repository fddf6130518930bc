"""Joining samples from several temperatures into curves."""

import math
import operator
from typing import Any

import jax
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, PyTree, as_temperature, is_traced
from jaxanneal._runtime.messages import warn
from jaxanneal._runtime.pytrees import pytree, summary
from jaxanneal.analysis import histograms
from jaxanneal.analysis.estimates import fine_energies

_LEAST_ESS = 50  # samples that must carry an estimate, or it gets a warning
_LEAST_SHARED = 10  # samples that must link every temperature to the others, likewise


@pytree
class Curves:
    """One value for each temperature of `at`, along the first axis.

    Attributes:
        log_z: ln Z, less that at the first of them.
        energy: <E>.
        specific_heat: (<E^2> - <E>^2) / (n T^2).
        values: the mean of what was recorded.

    >>> import jaxanneal as ja
    >>> run = ja.parallel_tempering(0, ja.ising(1.0, graph=ja.graphs.lattice(10)), [1.0, 2.0, 4.0])
    >>> errors = ja.reweight(run, at=[1.5, 3.0]).stderr
    >>> errors.energy.round(1).tolist()
    [0.0, 0.0]
    """

    log_z: Array
    energy: Array
    specific_heat: Array
    values: PyTree


@pytree
class Reweighted(Curves):
    """What `reweight` found.

    Attributes:
        temperatures: `at`.
        ess: how many samples carry each estimate, (sum w)^2 / sum w^2, with no regard to their correlation in time.
        stderr: the standard errors, as `Curves`. They do allow for that correlation.

    >>> import jaxanneal as ja
    >>> run = ja.parallel_tempering(0, ja.ising(1.0, graph=ja.graphs.lattice(10)), [1.0, 2.0, 4.0])
    >>> curves = ja.reweight(run, at=[1.5, 3.0])
    >>> curves.temperatures.tolist(), bool(curves.ess.min() > 50)
    ([1.5, 3.0], True)
    """

    temperatures: Array
    ess: Array
    stderr: Curves

    def __repr__(self) -> str:
        return summary(self, "log_z", "energy", "specific_heat", "values", "ess")


def reweight(samples: Any, temperatures: ArrayLike | None = None, *, at: ArrayLike | None = None) -> Reweighted:
    """ln Z, the energy, the specific heat and the mean of what was recorded, at any temperatures near the sampled ones.

    It warns where under 50 samples carry an estimate, and if the sampled temperatures are too far apart to be joined.
    It runs on the host, so call it after `jit` or `vmap`. Mapped runs are reweighted one by one, and their axes come
    first in the result.

    Args:
        samples: a result of `sample` or `parallel_tempering`, whose replicas differ only in temperature. Its
            values may be those of pairs, such as overlaps.
        temperatures: those that it was taken at. A result of tempering knows its own. If they differ between mapped
            runs, they have those runs' axes first.
        at: where to estimate, by default the sampled temperatures.

    >>> import jaxanneal as ja
    >>> ring = ja.ising(1.0, graph=ja.graphs.lattice(10))
    >>> run = ja.parallel_tempering(0, ring, [1.0, 2.0, 4.0])
    >>> ja.reweight(run, at=[1.5, 3.0]).energy.round(1).tolist()
    [-5.9, -3.2]
    """
    if not hasattr(samples, "sample_energies"):
        raise TypeError(f"expected the result of sample or parallel_tempering, not {type(samples).__name__}")
    if is_traced(samples, temperatures):
        raise TypeError("reweight runs on the host, so it cannot be used under jit or vmap; call it on the results")
    runs = samples.energies.shape[: samples.sample_axis]
    if not runs:
        return _reweight_one(samples, temperatures, at)
    on_host = jax.device_get(samples)
    found = (
        _reweight_one(jax.tree.map(operator.itemgetter(run), on_host), given, at)
        for run, given in zip(np.ndindex(runs), _for_each_run(temperatures, samples, runs), strict=True)
    )
    return jax.tree.map(lambda *leaves: np.reshape(leaves, (*runs, *leaves[0].shape)), *found)


def _for_each_run(temperatures: ArrayLike | None, samples: Any, runs: tuple[int, ...]) -> list[Any]:
    """The temperatures of each mapped run."""
    shape = np.shape(temperatures)  # type: ignore[arg-type]
    if shape[: len(runs)] != runs:
        return [temperatures] * math.prod(runs)
    if shape == samples.energies.shape[-1:] and not hasattr(samples, "temperatures"):
        raise ValueError(
            f"there are {shape[0]} runs and as many replicas, so the temperatures may be those of either; "
            "give temperatures[:, None] for runs, or one row for each run"
        )
    return [*np.reshape(temperatures, (math.prod(runs), *shape[len(runs) :]))]  # type: ignore[arg-type]


def _reweight_one(samples: Any, temperatures: ArrayLike | None, at: ArrayLike | None) -> Reweighted:
    energies = np.asarray(fine_energies(samples), float)
    if len(energies) < 2 or not np.isfinite(energies).all():
        raise ValueError("reweight needs two samples or more from each replica, all with finite energies")
    sampled = _sampled_temperatures(samples, temperatures)
    at = list(dict.fromkeys(sampled.ravel().tolist())) if at is None else at
    at = np.atleast_1d(np.asarray(as_temperature("at", at, positive=True)))
    if at.ndim != 1 or not at.size:
        raise ValueError(f"at must list temperatures, not have shape {list(at.shape)}")

    leaves, structure = jax.tree.flatten(samples.values)
    if leaves and leaves[0].shape[1] < energies.shape[1]:
        # Two independent replicas at one temperature are one system, whose energy is the sum of theirs.
        of_pairs = histograms.estimates(energies[:, ::2] + energies[:, 1::2], sampled[::2], leaves, at)
        alone = histograms.estimates(energies, sampled, [], at)
        found = of_pairs._replace(means=alone.means + of_pairs.means[3:], errors=alone.errors + of_pairs.errors[3:])
    else:
        found = histograms.estimates(energies, sampled, leaves, at)
    _warn_of_doubt(at, found.ess, found.shared)

    def curves(log_z: np.ndarray, energy: np.ndarray, variance: np.ndarray, *rest: np.ndarray) -> Curves:
        shaped = [mean.reshape(len(at), *leaf.shape[energies.ndim :]) for mean, leaf in zip(rest, leaves, strict=True)]
        sites = sum(math.prod(leaf.shape[1:]) for leaf in jax.tree.leaves(samples.final_states))
        return Curves(
            log_z[:, 0], energy[:, 0], variance[:, 0] / (sites * at**2), jax.tree.unflatten(structure, shaped)
        )

    return Reweighted(**vars(curves(*found.means)), temperatures=at, ess=found.ess, stderr=curves(*found.errors))


def _sampled_temperatures(samples: Any, temperatures: ArrayLike | None) -> np.ndarray:
    """The temperature of each chain, shaped like one sample's energies."""
    shape = samples.energies.shape[1:]
    own = getattr(samples, "temperatures", None)
    if (temperatures := own if temperatures is None else temperatures) is None:
        raise ValueError("give the temperatures that these samples were taken at")
    given = np.asarray(as_temperature("temperatures", temperatures, positive=True))
    if given.shape not in ((), (1,), shape[-1:]):
        raise ValueError(f"temperatures has shape {list(given.shape)}, but the run had {shape[-1]} of them")
    if own is not None and not np.allclose(given, own, 1e-5, 0):
        raise ValueError(
            "these are not the temperatures of the run's ladder, which may have been tuned; leave them out"
        )
    return np.broadcast_to(given, shape)


def _warn_of_doubt(at: np.ndarray, ess: np.ndarray, shared: float) -> None:
    if shared < _LEAST_SHARED:
        advice = "the sampled temperatures share too few energies to be joined, so ln Z is unreliable; add some between"
        warn(advice)
    if ess.min() < _LEAST_ESS:
        warn(
            f"only {ess.min():.1f} samples carry the estimates at T = {at[ess.argmin()]:g}, so neither they nor their "
            "errors can be trusted; sample nearer to it"
        )
