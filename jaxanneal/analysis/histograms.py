"""Multiple histograms without bins (MBAR), on the host in float64."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from jaxanneal._runtime.arrays import Array
from jaxanneal.analysis.estimates import estimate

_BLOCKS = 64  # groups of samples whose scatter gives the standard errors
_LEAST_SPANS = 8  # of time in each chain, from which the correlation between spans is estimated


class Estimates(NamedTuple):
    """ln Z, the energy, its variance and then the recorded values, each [temperatures, k], with their errors."""

    means: list[np.ndarray]
    errors: list[np.ndarray]
    ess: np.ndarray
    shared: float


def estimates(energies: np.ndarray, sampled: np.ndarray, values: list[Array], at: np.ndarray) -> Estimates:
    length = len(energies)
    distinct, which, counts = np.unique(sampled.ravel(), return_inverse=True, return_counts=True)
    blocks, spans = _blocks(length, which, counts)
    centre = energies.mean()
    pool = _Pool((energies - centre).ravel(), 1 / distinct, counts * length, np.tile(which, length), blocks)
    table = [np.asarray(leaf).reshape(energies.size, -1) for leaf in values]
    found, shifts, ess = zip(*(pool.at(1 / temperature, table) for temperature in at), strict=True)
    means, shifts = ([np.array(each) for each in zip(*rows, strict=True)] for rows in (found, shifts))
    means[0], means[1] = means[0] - centre / at[:, None], means[1] + centre
    means[0] = means[0] - means[0][0]
    shifts[0] = shifts[0] - shifts[0][0]
    return Estimates(means, [_stderr_of_sum(each, spans) for each in shifts], np.array(ess), pool.shared)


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
