"""Joining samples from several temperatures: multiple histograms without bins (MBAR), on the host in float64."""

import math
from typing import Any

import jax
import numpy as np
from scipy import optimize, sparse, special

from jaxanneal._runtime.arrays import Array, ArrayLike, PyTree, as_temperature, is_traced
from jaxanneal._runtime.messages import warn
from jaxanneal._runtime.pytrees import pytree, summary
from jaxanneal.analysis.estimates import estimate, fine_energies

_BLOCKS = 64  # groups of samples whose scatter gives the standard errors
_LEAST_SPANS = 8  # of time in each chain, from which the correlation between spans is estimated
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
    Not for `jit` or `vmap`.

    Args:
        samples: a result of `sample` or `parallel_tempering`, whose replicas differ only in temperature.
        temperatures: those that it was taken at. A result of tempering knows its own.
        at: where to estimate, by default the sampled temperatures.

    >>> import jaxanneal as ja
    >>> ring = ja.ising(1.0, graph=ja.graphs.lattice(10))
    >>> run = ja.parallel_tempering(0, ring, [1.0, 2.0, 4.0])
    >>> ja.reweight(run, at=[1.5, 3.0]).energy.round(1).tolist()
    [-5.9, -3.2]
    """
    energies, sampled, values = _as_columns(samples, temperatures)
    distinct, first, which, counts = np.unique(sampled, True, True, True)
    at = np.atleast_1d(sampled[np.sort(first)] if at is None else np.asarray(as_temperature("at", at, positive=True)))
    if at.ndim != 1 or not at.size:
        raise ValueError(f"at must list temperatures, not have shape {list(at.shape)}")
    blocks, spans = _blocks(len(energies), which, counts)
    centre = energies.mean()
    pool = _Pool(
        (energies - centre).ravel(), 1 / distinct, counts * len(energies), np.tile(which, len(energies)), blocks
    )

    leaves, structure = jax.tree.flatten(values)
    table = [np.asarray(leaf).reshape(energies.size, -1) for leaf in leaves]
    found, shifts, ess = zip(*(pool.at(1 / temperature, table) for temperature in at), strict=True)
    means, shifts = ([np.array(each) for each in zip(*rows, strict=True)] for rows in (found, shifts))
    means[0], means[1] = means[0] - centre / at[:, None], means[1] + centre
    means[0] = means[0] - means[0][0]
    shifts[0] = shifts[0] - shifts[0][0]
    errors = [_stderr_of_sum(each, spans) for each in shifts]
    _warn_of_doubt(at, np.array(ess), pool.shared)

    def curves(log_z: np.ndarray, energy: np.ndarray, variance: np.ndarray, *rest: np.ndarray) -> Curves:
        shaped = [mean.reshape(len(at), *leaf.shape[2:]) for mean, leaf in zip(rest, leaves, strict=True)]
        sites = sum(math.prod(leaf.shape[1:]) for leaf in jax.tree.leaves(samples.final_states))
        return Curves(
            log_z[:, 0], energy[:, 0], variance[:, 0] / (sites * at**2), jax.tree.unflatten(structure, shaped)
        )

    return Reweighted(**vars(curves(*means)), temperatures=at, ess=np.array(ess), stderr=curves(*errors))


def _as_columns(samples: Any, temperatures: ArrayLike | None) -> tuple[np.ndarray, np.ndarray, PyTree]:
    """Energies [samples, columns], the temperature of each column, and the values [samples, columns, ...]."""
    if not hasattr(samples, "sample_energies"):
        raise TypeError(f"expected the result of sample or parallel_tempering, not {type(samples).__name__}")
    if is_traced(samples, temperatures):
        raise TypeError("reweight runs on the host, so it cannot be used under jit or vmap; call it on the results")
    energies = np.asarray(fine_energies(samples), float)
    own = getattr(samples, "temperatures", None)
    if energies.ndim != (2 if own is None else 3):
        raise ValueError("this is a batch of runs; pick one with jax.tree.map(lambda leaf: leaf[k], result)")
    if len(energies) < 2 or not np.isfinite(energies).all():
        raise ValueError("reweight needs two samples or more from each replica, all with finite energies")
    if (temperatures := own if temperatures is None else temperatures) is None:
        raise ValueError("give the temperatures that these samples were taken at")
    given = np.asarray(as_temperature("temperatures", temperatures, positive=True))
    if given.shape not in ((), (1,), energies.shape[-1:]):
        raise ValueError(f"temperatures has shape {list(given.shape)}, but the run had {energies.shape[-1]} of them")
    if own is not None and not np.allclose(given, own, 1e-5, 0):
        raise ValueError(
            "these are not the temperatures of the run's ladder, which may have been tuned; leave them out"
        )
    if any(leaf.shape[: energies.ndim] != energies.shape for leaf in jax.tree.leaves(samples.values)):
        raise ValueError("values of pairs of replicas cannot be reweighted; observe one replica at a time")
    flat = jax.tree.map(lambda leaf: np.reshape(leaf, (len(leaf), -1, *leaf.shape[energies.ndim :])), samples.values)
    return energies.reshape(len(energies), -1), np.broadcast_to(given, energies.shape[1:]).ravel(), flat


def _blocks(length: int, which: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, int]:
    """The block of each sample, and the number of spans of time. A block is one span of one group of chains.

    All blocks are equally large, but for rounding, and have every temperature.
    """
    ranks = np.argsort(np.argsort(which, kind="stable")) - (np.cumsum(counts) - counts)[which]
    groups = max(count for count in range(1, 2 * _BLOCKS) if not (counts % count).any())
    spans = min(max(-(-_BLOCKS // groups), _LEAST_SPANS), length)
    return (np.arange(length)[:, None] * spans // length * groups + ranks * groups // counts[which]).ravel(), spans


def _stderr_of_sum(shifts: np.ndarray, spans: int) -> np.ndarray:
    """The error of the sum of `shifts` [temperatures, blocks, k] over the blocks, which may be correlated in time."""
    count = shifts.shape[1]
    independent = np.sqrt(count * shifts.var(1, ddof=1))
    if spans < _LEAST_SPANS:
        return independent
    chains = np.moveaxis(shifts, 1, 0).reshape(spans, count // spans, *independent.shape)
    times = estimate(chains, axis=0).autocorrelation_time
    return independent * np.sqrt(np.clip(np.nan_to_num(times), 1, count))


class _Pool:
    """All the samples, treated as draws from one mixture of the sampled laws.

    The constructor solves for each law's ln Z.
    """

    def __init__(
        self, energies: np.ndarray, betas: np.ndarray, counts: np.ndarray, own: np.ndarray, blocks: np.ndarray
    ) -> None:
        levels, level, repeats = np.unique(energies, return_inverse=True, return_counts=True)
        exponents = np.log(counts) - levels[:, None] * betas

        def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
            density = special.logsumexp(exponents + free, 1)
            return repeats @ density - counts @ free, repeats @ np.exp(exponents + free - density[:, None]) - counts

        def curvature(free: np.ndarray) -> np.ndarray:
            shares = special.softmax(exponents + free, 1)
            return np.diag(repeats @ shares) - shares.T @ (repeats[:, None] * shares)

        means = np.bincount(own, energies) / counts  # d(-ln Z) = <E> d(beta) gives a start
        free = np.r_[0, np.cumsum(np.diff(betas) * (means[1:] + means[:-1]) / 2)]
        # A common shift changes nothing, so the Hessian is singular. On that, SciPy's "trust-exact" may never return.
        free = optimize.minimize(loss, free, method="trust-ncg", jac=True, hess=curvature, tol=1e-9 * len(own)).x
        stiffness = curvature(free)

        self.levels = levels
        self.level = level
        self.repeats = repeats
        self.blocks = blocks
        self.density = special.logsumexp(exponents + free, 1)
        self.shares = special.softmax(exponents + free, 1)
        self.shared = np.linalg.eigvalsh(stiffness)[1:2].min(initial=np.inf)  # the samples across the weakest link
        self.sums = sparse.csr_array((np.ones(len(own)), (blocks, np.arange(len(own)))))
        surplus = self.sums @ (self.shares[level] - np.eye(len(betas))[own])
        self.pushes = surplus @ np.linalg.pinv(stiffness, 1e-12, True)  # how far each block moves each ln Z

    def at(self, beta: float, table: list[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray], float]:
        """The estimates at one inverse temperature.

        Returns ln Z and the means, each [k]; how far each block of samples moves them, to first order, each [blocks,
        k]; and the effective sample size.
        """
        exponents = -beta * self.levels - self.density
        log_z = special.logsumexp(exponents, b=self.repeats)
        weights = np.exp(exponents - log_z)
        deviations = self.levels - (energy := (self.repeats * weights) @ self.levels)
        each = weights[self.level]
        means = []
        shifts = []
        # A block counts directly, and through the shares of the mixture.
        direct = self.sums.multiply(each).tocsr()
        through = (each[:, None] * self.shares[self.level]).T

        def shift(values: np.ndarray, mean: np.ndarray) -> np.ndarray:
            moved = through @ values - np.outer(through.sum(1), mean)
            return direct @ values - np.outer(direct.sum(1), mean) + self.pushes @ moved

        for values in [deviations[self.level, None], deviations[self.level, None] ** 2, *table]:
            means.append(each @ (values := values.astype(float, copy=False)))
            shifts.append(shift(values, means[-1]))
        means[0] += energy
        ones = np.ones((len(each), 1))
        return [np.array([log_z]), *means], [shift(ones, np.zeros(1)), *shifts], 1 / (self.repeats @ weights**2)


def _warn_of_doubt(at: np.ndarray, ess: np.ndarray, shared: float) -> None:
    if shared < _LEAST_SHARED:
        advice = "the sampled temperatures share too few energies to be joined, so ln Z is unreliable; add some between"
        warn(advice)
    if ess.min() < _LEAST_ESS:
        warn(
            f"only {ess.min():.1f} samples carry the estimates at T = {at[ess.argmin()]:g}, so neither they nor their "
            "errors can be trusted; sample nearer to it"
        )
