"""The log-likelihood of machines that are too large to enumerate."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Data, KeyLike, as_count, as_key, either, is_traced
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.messages import warn
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, summary
from jaxanneal.core import noise
from jaxanneal.drivers.weights import effective_size, normalise, warn_of_collapse
from jaxanneal.learning.equilibrium.annealing import anneal
from jaxanneal.learning.equilibrium.jumps import Mixture, Pool, quenched, with_draws
from jaxanneal.learning.machines.base import Learner, as_rows, as_trainable
from jaxanneal.learning.objectives.row_terms import Effort, row_terms
from jaxanneal.learning.tables import Table

_MOST_ANCHORS = 2048  # at the data, and as many from quenches
_QUENCH = 24  # sweeps
_MISSED = 1.0  # nats by which states near the data alone must raise ln Z to count as a missed mode


@pytree
class LikelihoodEstimate:
    """What `estimate_log_likelihood` found.

    Attributes:
        log_likelihood: the mean of ln Q(y|x), in nats.
        stderr: its standard error as an estimate for this very data.
        ess: the effective sample size of the worse phase, averaged over the patterns.

    >>> import jaxanneal as ja
    >>> found = ja.estimate_log_likelihood(1, ja.rbm(0, 100, 50, scale=0), [[0, 1] * 50], steps=100)
    >>> bool(abs(found.log_likelihood + 69.31) < 5 * found.stderr + 0.01)  # 100 fair coins
    True
    """

    log_likelihood: jax.Array
    stderr: jax.Array
    ess: jax.Array

    def __repr__(self) -> str:
        return summary(self, "log_likelihood", "stderr", "ess")


@with_default_promotion
def estimate_log_likelihood(
    key: KeyLike,
    machine: Learner,
    data: Data,
    *,
    steps: int | None = None,
    sweeps: int | None = None,
    replicas: int | None = None,
) -> LikelihoodEstimate:
    """`log_likelihood` at any size. Each ln Z that is too long to sum comes from annealed importance sampling.

    A machine without inputs, or a model, needs one run. It is pooled with weighted draws near `data`, which find the
    sharp modes that annealing misses. A machine with inputs needs a run for each row. So does the clamped phase, if its
    hidden units are coupled; in a deep machine those runs start from mean field, and have the square root of `steps`.

    Too few steps make ln Z too low, and so the likelihood too high. It warns if the weights collapse, or if the draws
    near the data show a mode that is still missed.

    Args:
        sweeps, steps: two names for the length of a run. By default 10,000 for an RBM, 5,000 for a model, and 2,000
            for any other machine.
        replicas: for each run. By default 256, or 32 where each row has a run.

    >>> import jaxanneal as ja
    >>> coins = ja.rbm(0, 100, 50, scale=0)
    >>> round(float(ja.estimate_log_likelihood(1, coins, [[0, 1] * 50], steps=100).log_likelihood))
    -69
    """
    steps = either(sweeps=sweeps, steps=steps)
    steps = None if steps is None else as_count("steps", steps)
    for_all, for_each = (as_count("replicas", usual if replicas is None else replicas, 2) for usual in (256, 32))
    rows = as_rows(machine, data)
    found, ess_of_rows, ess_of_free, missed = estimated(
        Effort(for_all, steps), Effort(for_each, steps), as_key(key), machine, rows
    )
    warn_of_collapse(ess_of_rows, for_each)
    warn_of_collapse(ess_of_free, for_all)
    if not is_traced(missed) and missed > _MISSED + 4 * found.stderr:
        warn(
            f"annealing missed a mode: states near the data put ln Z higher by {missed:.1f}, so the likelihood is "
            "too high by about that much; use more steps"
        )
    return found


@bounded_jit(static=(0, 1))
def estimated(
    for_all: Effort, for_each: Effort, key: jax.Array, machine: Any, rows: Table
) -> tuple[LikelihoodEstimate, jax.Array, jax.Array, jax.Array]:
    """The estimate, the effective sample sizes for the rows and for the shared ln Z, and the nats that it may lack."""
    rows_key, key = noise.split(key)
    terms = row_terms(rows_key, machine, rows, for_each)
    log_z, stderr, ess, missed = _shared_log_z(key, machine, rows, for_all)
    stderr = jnp.sqrt(stderr**2 + terms.variances.mean() / len(rows))
    found = LikelihoodEstimate(terms.values.mean() - log_z, stderr, jnp.minimum(terms.ess.mean(), ess))
    return found, terms.ess.mean(), ess, missed


def _shared_log_z(key: jax.Array, machine: Any, rows: Table, effort: Effort) -> tuple[Any, ...]:
    """ln Z of the free phase, its standard error and effective sample size, and the nats that it may lack."""
    trainable = as_trainable(machine)
    if trainable.has_inputs:
        return 0.0, 0.0, jnp.inf, 0.0
    free = trainable.free()
    if free.is_quick_to_sum:
        return free.exact_log_z()[0], 0.0, jnp.inf, 0.0
    keys = noise.split(key, 4)
    chains = effort.chains
    annealed = anneal(keys[0], free, chains, effort.sweeps or free.annealing_sweeps, islands=chains)
    count = int(np.clip(2**23 // free.shape[1], 64, _MOST_ANCHORS))
    anchors = trainable.anchors(keys[1], rows.evenly_spaced(count)), quenched(keys[3], free, count, _QUENCH)
    mixture = Mixture.near(free, jnp.concatenate(anchors))
    pool = Pool.of(*with_draws(keys[2], free, mixture, annealed.states, 4 * count), annealed.log_z[:, 0])
    log_z, shares = normalise(pool.log_weights)
    variance = sum(len(part) * part.var(ddof=1) for part in (shares[:chains], shares[chains:]))
    return log_z, jnp.sqrt(variance), effective_size(shares), pool.log_z_of_draws - log_z
