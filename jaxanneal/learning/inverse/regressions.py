"""Penalised pseudo-likelihood as a convex problem, and the choice of its penalties from the data.

The unknowns are one vector: the couplings, and then the biases that go with features from which the means are taken.
A pair counts twice in the pseudo-likelihood, so half of it stands in for the likelihood in the evidence.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.control import select
from jaxanneal.learning.inverse.independence import rows_per_sample
from jaxanneal.learning.inverse.proximal import minimise
from jaxanneal.learning.machines.pairs import pairs_of
from jaxanneal.learning.objectives.pseudo_likelihood import loss_and_gradient
from jaxanneal.learning.tables import Table

_ROUGH = 0.2  # a trial fit ends when its gradient is this share of the sampling error
_ROUGH_STEPS = 40  # or after this many steps
_ROUNDS = 3  # trial fits in which the width of the prior is chosen
_WEAK = 1.0  # the precision of a prior that only keeps couplings finite
_NEVER = -100.0  # the bias of an absent label during the fit
_PROBED_ROWS = 2**13  # from which the effective number of rows is estimated
_PROBED_ENTRIES = 2**24
_LET_IN = 2.5  # standard errors at which the L1 fit admits a coupling


class Problem(NamedTuple):
    """A model whose parameters are zero, and the data.

    The `weights` add up to 1, and the rows count as so many `samples`.
    """

    model: Any
    rows: Table
    weights: Array
    samples: Array


class Summary(NamedTuple):
    """The features' means and variances [n, q], and each coupling's covariance and product of variances."""

    means: jax.Array
    variances: jax.Array
    covariances: jax.Array
    curvatures: jax.Array


class Fit(NamedTuple):
    """A solution and its penalties. `place` holds the unknowns, and couplings that are not `free` are held at zero.

    `loss` is minus the mean pseudo-likelihood, without the penalties.
    """

    place: jax.Array
    loss: jax.Array
    converged: jax.Array
    steps: jax.Array
    l1: jax.Array
    l2: jax.Array
    free: jax.Array


@bounded_jit()
def summarise(problem: Problem) -> tuple[Summary, Fit]:
    """The data's `Summary`, and the fit of independent sites, from which all other fits start."""

    def moments(block: jax.Array, weights: jax.Array) -> tuple[jax.Array, ...]:
        features = pairs.features(block)
        weighted = weights[:, None, None] * features
        seen = (jnp.sum(weights[:, None, None] * (features == value), 0) for value in (1, -spins))
        return pairs.products(weighted, features) / 2, *seen

    pairs = pairs_of(problem.model)
    spins = int(pairs.has_spins)
    products, on, off = problem.rows.total(moments, problem.weights, pairs.width)
    i, j = pairs.ends
    means = on - spins * off
    variances = (1 + 3 * spins) * on * off
    rare = 0.5 / problem.samples
    covariances = pairs.by_edge(products) - means[i, :, None] * means[j, None]
    curvatures = (variances[i, :, None] * variances[j, None]).ravel()
    logs = [jnp.log(jnp.where(share > 0, share, rare)) for share in (on, off)]
    # With any finite bias for a label that never occurs, the other labels' biases would rise for ever.
    of_labels = jnp.where(on > 0, logs[0] - logs[0].mean(1, keepdims=True, where=on > 0), _NEVER)
    biases = (logs[0] - logs[1]) / 2 if spins else of_labels
    zero = jnp.zeros(())
    place = jnp.concatenate([0 * curvatures, biases.ravel()])
    start = Fit(place, zero, jnp.array(False), jnp.int32(0), zero, zero, curvatures > 0)
    return Summary(means, variances, covariances.ravel(), curvatures), start


@bounded_jit()
def as_model(model: Any, summary: Summary, place: jax.Array) -> Any:
    couplings, biases = jnp.split(place, [model.couplings.size])
    model = dataclasses.replace(model, couplings=couplings.reshape(model.couplings.shape))
    biases -= pairs_of(model).pull(summary.means[None]).ravel()
    return dataclasses.replace(model, biases=biases.reshape(model.biases.shape))


@bounded_jit()
def final_model(problem: Problem, summary: Summary, fit: Fit) -> Any:
    """The model of a fit, in which a label that never occurs has the chance of half a sample."""
    couplings, biases = jnp.split(fit.place, [problem.model.couplings.size])
    biases = biases.reshape(summary.means.shape)
    if not pairs_of(problem.model).has_spins:
        rare = jax.nn.logsumexp(biases, 1, keepdims=True) + jnp.log(0.5 / problem.samples)
        biases = jnp.where(summary.means > 0, biases, rare)
    return as_model(problem.model, summary, jnp.append(couplings, biases))


@bounded_jit()
def _solve(problem: Problem, summary: Summary, start: Fit, l1: jax.Array, tolerance: Array, most: Array) -> Fit:
    def function(place: jax.Array) -> tuple[jax.Array, jax.Array]:
        loss, gradient = loss_and_gradient(as_model(problem.model, summary, place), problem.rows, problem.weights)
        singles = gradient.biases.reshape(means.shape)
        shift = singles[i, :, None] * means[j, None] + means[i, :, None] * singles[j, None]
        pairs = gradient.couplings.ravel() - shift.ravel() + start.l2 * place[:size]
        return loss + start.l2 / 2 * jnp.sum(place[:size] ** 2), jnp.concatenate([pairs, singles.ravel()])

    i, j = problem.model.graph.edges.T
    means = summary.means
    size = len(start.free)
    variances = summary.variances.ravel()
    metric = jnp.concatenate([jnp.where(start.free, 2 * summary.curvatures + start.l2, 0), variances])
    place = start.place.at[:size].multiply(start.free)
    l1 = jnp.pad(l1, (0, len(variances)))
    point, steps = minimise(function, place, jnp.where(metric > 0, metric, jnp.inf), l1, tolerance, most)
    loss = point.loss - jnp.sum(l1 * abs(point.place)) - start.l2 / 2 * jnp.sum(point.place[:size] ** 2)
    return start._replace(
        place=point.place, loss=loss, converged=point.residual <= tolerance, steps=start.steps + steps
    )


def solve(
    problem: Problem, summary: Summary, start: Fit, tolerance: Array | float, most: int, l1: Array | None = None
) -> Fit:
    """The minimum under the penalties of `start`, or with an `l1` for each coupling."""
    l1 = jnp.broadcast_to(start.l1 if l1 is None else l1, start.free.shape)
    return _solve(problem, summary, start, l1, jnp.asarray(tolerance, float), np.int32(most))


def _roughly(problem: Problem, summary: Summary, start: Fit, precision: Array | float, l1: Array | None = None) -> Fit:
    start = start._replace(l2=jnp.asarray(2 * precision / problem.samples, float))
    return solve(problem, summary, start, _ROUGH / problem.samples**0.5, _ROUGH_STEPS, l1)


def with_effective_rows(problem: Problem, summary: Summary, start: Fit) -> Problem:
    """The problem with fewer `samples`, if its rows are not independent."""
    fit = _roughly(problem, summary, start, _first_precision(summary, problem.samples))
    return problem._replace(samples=problem.samples / _rows_per_sample(problem, summary, fit))


@bounded_jit()
def _rows_per_sample(problem: Problem, summary: Summary, fit: Fit) -> jax.Array:
    pairs = pairs_of(as_model(problem.model, summary, fit.place))
    count = min(len(problem.rows), _PROBED_ROWS, _PROBED_ENTRIES // pairs.width + 1)
    features = pairs.features(problem.rows.take(np.arange(count)))
    return rows_per_sample(features, pairs.losses_and_residuals(features)[1])


def with_ridge(problem: Problem, summary: Summary, fit: Fit) -> Fit:
    """Every coupling under one Gaussian prior, whose width is raised by MacKay's rule towards the highest evidence."""
    precision = _first_precision(summary, problem.samples)
    for _ in range(_ROUNDS - 1):
        fit = _roughly(problem, summary, fit, precision)
        precision = _next_precision(summary, fit, problem.samples)
    return _roughly(problem, summary, fit, precision)


def sparse_or_dense(problem: Problem, summary: Summary, start: Fit) -> Fit:
    """Fit the model twice, and return the fit with the higher evidence.

    The dense fit is `with_ridge`. The sparse one selects couplings by L1, keeps those that are significant, and fits
    them again without L1's shrinkage.
    """
    count = problem.samples
    size = len(start.free)
    fit = _roughly(problem, summary, start, _WEAK, _LET_IN * 2 * jnp.sqrt(summary.curvatures / count))
    fit = _roughly(problem, summary, fit._replace(free=fit.place[:size] != 0), _WEAK)
    fit = _significant(problem, summary, fit)
    sparse = _roughly(problem, summary, fit, _next_precision(summary, fit, count))
    dense = with_ridge(problem, summary, sparse._replace(free=start.free))
    chosen = select(_cost(summary, sparse, count, True) < _cost(summary, dense, count, False), sparse, dense)
    return chosen._replace(steps=dense.steps)


@bounded_jit()
def _first_precision(summary: Summary, count: Array) -> jax.Array:
    """From how far the covariances exceed their sampling noise."""
    live = summary.curvatures > 0
    excess = jnp.sum(summary.covariances**2 / jnp.where(live, summary.curvatures, jnp.inf)) - live.sum() / count
    return jnp.maximum(summary.curvatures.sum() / jnp.maximum(excess, jnp.sqrt(1 + live.sum()) / count), _WEAK / 10)


@bounded_jit()
def _next_precision(summary: Summary, fit: Fit, count: Array) -> jax.Array:
    determined = jnp.sum(fit.free * summary.curvatures / (summary.curvatures + fit.l2 / 2))
    squares = jnp.sum(fit.free * fit.place[: len(fit.free)] ** 2)
    return jnp.clip((determined + 1e-3) / (squares + 1e-3 / count), _WEAK / 10, 100 * count)


@bounded_jit()
def _significant(problem: Problem, summary: Summary, fit: Fit) -> Fit:
    """Keep the spins' couplings that so many pairs would seldom show by chance."""
    left = _leftovers(problem, summary, fit)[0][:, 0]
    i, j = problem.model.graph.edges.T
    information = problem.samples * (left[i] * summary.variances[j, 0] + left[j] * summary.variances[i, 0]) / 2
    bar = 2 * jnp.log((len(i) + 1) / (fit.free.sum() + 1)) + jnp.log(problem.samples)
    return fit._replace(free=fit.free & (fit.place[: len(i)] ** 2 * information > bar))


@bounded_jit()
def is_unbounded(problem: Problem, summary: Summary, fit: Fit) -> jax.Array:
    """Whether, with no penalty, a pair of values never occurs or the fit predicts some site in every row."""
    i, j = problem.model.graph.edges.T
    means = summary.means
    products = summary.covariances + (means[i, :, None] * means[j, None]).ravel()
    if pairs_of(problem.model).has_spins:
        first = means[i, 0]
        second = means[j, 0]
        products = jnp.minimum(1 + products - abs(first + second), 1 - products - abs(first - second)) / 4
    least = jnp.min(jnp.where(problem.weights > 0, problem.weights, 1))
    empty = (least > 1e-6) & jnp.any(fit.free & (products < least / 2))  # float32 would lose lighter rows
    certain = (_leftovers(problem, summary, fit)[1] == 0) & (summary.variances.max(1) > 0)
    return empty | certain.any()


def _leftovers(problem: Problem, summary: Summary, fit: Fit) -> tuple[jax.Array, jax.Array]:
    """Each feature's mean squared residual, and for each site the weight of the rows in which it is a surprise."""

    def part(block: jax.Array, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
        losses, residuals = pairs.losses_and_residuals(pairs.features(block))
        return jnp.sum(weights[:, None, None] * residuals**2, 0), jnp.sum(weights[:, None] * (losses > 0.6), 0)

    pairs = pairs_of(as_model(problem.model, summary, fit.place))
    return problem.rows.total(part, problem.weights, pairs.width)


@bounded_jit(static=(3,))
def _cost(summary: Summary, fit: Fit, count: Array, chosen: bool) -> jax.Array:
    """Minus ln of the evidence, by Laplace's method with a diagonal Hessian.

    If the graph was `chosen` from the data, the cost includes ln of the number of graphs with as many edges.
    """
    size = len(fit.free)
    kept = fit.free.sum()
    prior = count * fit.l2 / 2 * jnp.sum(fit.place[:size] ** 2) + jnp.sum(
        fit.free * jnp.log1p(2 * summary.curvatures / fit.l2)
    )
    log_factorials = jax.scipy.special.gammaln(jnp.array([size + 2.0, kept + 1.0, size - kept + 1.0]))
    graphs = log_factorials[0] - log_factorials[1] - log_factorials[2]
    return (count * fit.loss + prior) / 2 + chosen * graphs
