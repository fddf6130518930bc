"""Inverse problems: the Ising or Potts model behind some samples, by pseudo-likelihood."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Matrix, as_count, as_finite, is_traced, namespace
from jaxanneal._runtime.messages import warn
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, summary
from jaxanneal.core import graphs
from jaxanneal.core.graphs import Graph
from jaxanneal.families.labels.potts import Potts, as_levels
from jaxanneal.families.spins.ising import Ising
from jaxanneal.learning.data import as_numbers, is_sparse
from jaxanneal.learning.inverse import regressions
from jaxanneal.learning.inverse.sequences import corrected
from jaxanneal.learning.machines.base import as_rows
from jaxanneal.learning.training.batches import as_weights

MOST_COUPLINGS = 2**27
_SMALL = 10**7  # rows times couplings, up to which a fit is exact to float32 and not merely to the sampling error


@pytree
class InverseResult:
    """What `inverse_ising` or `inverse_potts` found.

    Attributes:
        model: at T = 1, for `sample`, or for `fit` to refine by likelihood.
        converged: whether it is the minimum. It is False, with a warning, if the steps ran out or there is none.
        loss: minus the mean pseudo-likelihood of the samples, without the penalties.
        l1, l2: the penalties of the last fit.
        steps: the number of gradients that were computed.
        scores: each pair's strength after the average-product correction, [n, n]. For spins, it starts from |W|.

    >>> import jaxanneal as ja
    >>> ring = ja.ising(0.5, graph=ja.graphs.lattice(8))
    >>> found = ja.inverse_ising(ja.sample(0, ring, 1.0, samples=1, replicas=4000).values[0])
    >>> bool(found.converged), round(float(found.model.couplings.mean()), 1), found.scores.shape
    (True, 0.5, (8, 8))
    """

    model: Any
    converged: jax.Array
    loss: jax.Array
    l1: jax.Array
    l2: jax.Array
    steps: jax.Array

    @property
    def scores(self) -> Array:
        return corrected(abs(self.model.matrix()))

    def __repr__(self) -> str:
        return f"InverseResult({self.model!r}, {summary(self, 'converged', 'loss').partition('(')[2]}"


@with_default_promotion
def inverse_ising(
    samples: Matrix,
    *,
    graph: Graph | ArrayLike | None = None,
    l1: ArrayLike | None = None,
    l2: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    steps: int = 2000,
) -> InverseResult:
    """The model on spins that minimises -mean sum_i ln P(s_i | the rest) + l1 sum |w| + l2 sum w^2 / 2, over pairs.

    With neither penalty given, the data chooses between two fits: a sparse one, whose couplings L1 selects and which
    are then fitted without its shrinkage, and a dense one under L2. A site that never changes gets no couplings.

    Args:
        samples: [rows, n] of -1/+1, 0/1 or bool: an array, a data frame or a sparse matrix.
        graph: the pairs that may be coupled, which the model keeps. By default all may be, and the model has those
            whose couplings are not zero.
        l1, l2: the penalties on the couplings. If you give one, the other is 0.
        weights: how many samples each row counts for. If they add up to less than their effective number,
            only their proportions count. Without them, rows that repeat or resemble earlier ones, as in a time
            series, count for less in the choice of penalties.
        steps: the most gradients for the last fit.

    >>> import jaxanneal as ja
    >>> ring = ja.ising(0.5, graph=ja.graphs.lattice(8))
    >>> samples = ja.sample(0, ring, 1.0, samples=1, replicas=4000).values.reshape(-1, 8)
    >>> ja.inverse_ising(samples).model
    Ising(8 sites, 8 edges, states -1/+1)
    """
    samples, within = _as_samples(samples, graph, 1)
    zeros = Ising(np.zeros(within.num_edges), np.zeros(within.num_sites), np.zeros(()), within)
    found = _invert(regressions.sparse_or_dense, zeros, samples, l1, l2, weights, steps)
    if graph is not None or is_traced(found):
        return found
    kept = found.model.couplings != 0
    model = dataclasses.replace(
        found.model, couplings=found.model.couplings[kept], graph=Graph(within.edges[kept], within.num_sites)
    )
    return dataclasses.replace(found, model=model)


@with_default_promotion
def inverse_potts(
    samples: Matrix,
    levels: int,
    *,
    graph: Graph | ArrayLike | None = None,
    l1: ArrayLike | None = None,
    l2: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    steps: int = 500,
) -> InverseResult:
    """As `inverse_ising`, for labels from 0 to `levels` - 1. Each pair gets a table, whose entries bear the penalties.

    With neither penalty given, L2 is chosen from the data. A label that a site never has gets no couplings, and the
    bias of half a sample. For an alignment, see `io.read_fasta` and `sequence_weights`.

    >>> import jaxanneal as ja
    >>> chain = ja.potts([1.5, 0.0, 0.0], graph=[(0, 2), (1, 2), (2, 3)], levels=3)
    >>> samples = ja.sample(0, chain, 1.0, samples=1, replicas=1000).values.reshape(-1, 4)
    >>> divmod(int(ja.inverse_potts(samples, 3).scores.argmax()), 4)
    (0, 2)
    """
    levels = as_levels("levels", levels)
    samples, within = _as_samples(samples, graph, levels)
    tables = np.zeros((within.num_edges, levels, levels), np.float32)
    biases = np.zeros((within.num_sites, levels))
    return _invert(
        regressions.with_ridge, Potts(tables, biases, np.zeros(()), None, within), samples, l1, l2, weights, steps
    )


def _as_samples(samples: Matrix, graph: Graph | ArrayLike | None, levels: int) -> tuple[Matrix, Graph]:
    samples = samples if is_sparse(samples) else as_numbers("samples", samples)
    if samples.ndim != 2 or not samples.shape[1]:
        raise ValueError(
            f"samples has shape {list(samples.shape)}; give one row for each sample, as from reshape(-1, sites)"
        )
    size = samples.shape[1]
    if graph is not None:
        given = graph if isinstance(graph, Graph) else Graph(graph, None if graphs.is_network(graph) else size)
        if given.num_sites != size:
            raise ValueError(f"the graph has {given.num_sites} sites, but the samples have {size}")
        graph = graphs.simplify(given)[0]
    count = (size * (size - 1) // 2 if graph is None else graph.num_edges) * levels**2
    if count > MOST_COUPLINGS:
        raise ValueError(f"{count:,} couplings are over the limit of {MOST_COUPLINGS:,}; pass a graph, or fewer sites")
    return samples, graphs.complete(size) if graph is None else graph


def _as_penalty(name: str, value: ArrayLike | None) -> jax.Array:
    value = as_finite(name, 0.0 if value is None else value)
    if value.ndim or (not is_traced(value) and value < 0):
        raise ValueError(f"{name} must be one number, zero or positive; use jax.vmap for several")
    return jnp.asarray(value, float)


def _invert(
    choose_penalties: Callable[..., regressions.Fit],
    zeros: Any,
    samples: Matrix,
    l1: ArrayLike | None,
    l2: ArrayLike | None,
    weights: ArrayLike | None,
    steps: int,
) -> InverseResult:
    rows = as_rows(zeros, samples)
    steps = as_count("steps", steps)
    has_weights = weights is not None
    weights = np.ones(len(rows)) if weights is None else as_weights(weights, len(rows))
    count = namespace(weights).maximum(weights.sum(), weights.sum() ** 2 / (weights**2).sum())
    problem = jax.device_put(regressions.Problem(zeros, rows, weights / weights.sum(), count))
    data, fit = regressions.summarise(problem)
    if l1 is not None or l2 is not None:
        fit = fit._replace(l1=_as_penalty("l1", l1), l2=_as_penalty("l2", l2))
    else:
        problem = problem if has_weights else regressions.with_effective_rows(problem, data, fit)
        fit = choose_penalties(problem, data, fit)
    tolerance = 1e-5 if len(rows) * zeros.couplings.size <= _SMALL else 0.02 / problem.samples**0.5
    fit = regressions.solve(problem, data, fit, tolerance, steps)
    model = regressions.final_model(problem, data, fit)
    bounded = jnp.array(True)
    if is_traced(fit) or fit.l1 + fit.l2 == 0:
        bounded = (fit.l1 + fit.l2 > 0) | ~regressions.is_unbounded(problem, data, fit)
    result = InverseResult(model, fit.converged & bounded, fit.loss, fit.l1, fit.l2, fit.steps)
    if is_traced(result):
        return result
    if not bounded:
        cause = "some values never occur together, or some site is always predictable, so couplings grow without bound"
        warn(f"the fit has no minimum: {cause}; give l2 or l1, or leave both out")
    elif not fit.converged:
        warn(f"the fit has not converged in {steps} steps; give more, or a larger l2")
    return dataclasses.replace(result, model=jax.tree.map(lambda leaf: np.asarray(leaf, float), model))
