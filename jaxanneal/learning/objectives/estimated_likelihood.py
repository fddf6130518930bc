"""The log-likelihood of machines that are too large to enumerate."""

import dataclasses
import math
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, Data, KeyLike, as_count, as_key, either, is_traced
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.messages import warn
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, summary
from jaxanneal.core.model import Model
from jaxanneal.drivers.ais import Cooling, importance_estimate, run_ais
from jaxanneal.drivers.replicas import Replicas, spread_over
from jaxanneal.drivers.weights import normalise, warn_of_collapse
from jaxanneal.families.spins.ising import Ising
from jaxanneal.kernels import gibbs
from jaxanneal.learning import model_posteriors
from jaxanneal.learning.machines.base import as_rows, is_cheap
from jaxanneal.learning.machines.boltzmann import Machine
from jaxanneal.learning.machines.restricted import RBM
from jaxanneal.learning.phases.base import Phase
from jaxanneal.learning.phases.pairwise import Pairwise
from jaxanneal.learning.statistics import enumeration
from jaxanneal.learning.statistics.cooling import cool_from_start
from jaxanneal.learning.statistics.moments import estimate
from jaxanneal.learning.tables import Table

_LISTED_AT_MOST = 10  # units that are quicker to enumerate than to anneal
_REPLICAS_AT_ONCE = 2048  # over all the patterns of one batch, which bounds the memory
_MISSED = 1.0  # nats by which states near the data must raise ln Z to count as a missed mode
_SOFTER = 0.7  # scales the fields that importance sampling starts from, because mean field is overconfident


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


@pytree
class _Patterns(Cooling):
    """A path whose replicas each have their own biases. No one automatic range suits them all, so 1/T rises evenly."""

    def temperatures(self, steps: int) -> Array:
        return 1 / np.linspace(0, 1, steps + 1)[1:]


@with_default_promotion
def estimate_log_likelihood(
    key: KeyLike,
    machine: Machine,
    data: Data,
    *,
    steps: int | None = None,
    sweeps: int | None = None,
    replicas: int | None = None,
) -> LikelihoodEstimate:
    """`log_likelihood` for a machine of any size, with each ln Z that is too long to sum estimated by `ais`.

    An RBM needs one run, which starts from the base rates of `data`. Other machines need one for each pattern.
    Too few steps make ln Z too low, so for an RBM they make the likelihood too high. It warns if the weights
    collapse, or if states near the data show that the run missed a mode. A deep machine also has a short run for each
    pattern, which starts from mean field and has the square root of `steps`. A model that `fit` trains has one run,
    from T = inf, of 5,000 steps by default.

    Args:
        sweeps, steps: as for `ais`.
        replicas: for each run. By default 256, or 32 where each pattern has a run.

    >>> import jaxanneal as ja
    >>> coins = ja.rbm(0, 100, 50, scale=0)
    >>> round(float(ja.estimate_log_likelihood(1, coins, [[0, 1] * 50], steps=100).log_likelihood))
    -69
    """
    steps = either(sweeps=sweeps, steps=steps)
    rows = as_rows(machine, data)
    if isinstance(machine, Model):
        return _of_model(as_key(key), machine, rows, steps, as_count("replicas", replicas or 256, 2))
    keys = jax.random.split(as_key(key), 3)

    def count(patterns: int) -> int:
        return as_count("replicas", (256 if patterns == 1 else 32) if replicas is None else replicas, 2)

    if machine.in_layers:
        clamped = _posteriors(count(2), math.isqrt(as_count("steps", steps or 1024)), keys[0], machine, rows)
        free = _layered(keys[1:], cast(RBM, machine), rows, steps, count(1))
        phases = [(clamped, count(2)), (free, count(1))]
    else:
        spins = jnp.asarray(rows.whole(), float)
        both = zip(keys, (machine.phase(spins), machine.free_phase(spins)), strict=False)
        phases = [
            (_log_z(key, phase, steps, count(len(phase.fields))), count(len(phase.fields))) for key, phase in both
        ]
    found = []
    for (log_z, stderr, ess), used in phases:
        warn_of_collapse(ess.mean(), used)
        found.append((log_z.mean(), jnp.sum(stderr**2) / stderr.size**2, ess.mean()))
    log_z, variance, ess = jnp.array(found).T
    return LikelihoodEstimate(log_z[0] - log_z[1], jnp.sqrt(variance.sum()), ess.min())


def _of_model(key: jax.Array, model: Any, rows: Table, steps: int | None, count: int) -> LikelihoodEstimate:
    trainable = model_posteriors.visible(model)
    if is_cheap(model, len(rows)):
        return LikelihoodEstimate(trainable.mean_log_likelihood(rows), jnp.zeros(()), jnp.full((), jnp.inf))
    log_z, stderr, ess = importance_estimate(
        model_posteriors.log_weights(count, as_count("steps", steps or 5000), key, model)
    )
    warn_of_collapse(ess, count)
    return LikelihoodEstimate(-trainable.mean_energy(rows) - log_z, stderr, ess)


def _exactly(phase: Phase) -> tuple[jax.Array, ...]:
    log_z = enumeration.log_z(phase)
    return log_z, jnp.zeros_like(log_z), jnp.full_like(log_z, jnp.inf)


def _layered(keys: jax.Array, machine: RBM, rows: Table, steps: int | None, count: int) -> tuple[jax.Array, ...]:
    """ln Z of the free phase, with its standard error and effective sample size."""
    if len((phase := machine.phase(jnp.zeros((1, 0)))).listed) <= _LISTED_AT_MOST:
        return _exactly(phase)
    log_weights, shift, _ = run_ais(
        keys[0], machine.marginal_path(np.ones(()), rows), steps, spread_over(count, None), False
    )
    found = importance_estimate(log_weights + shift)
    if not is_traced(found) and (gap := _near_data(keys[1], machine, rows) - found[0]) > _MISSED + 4 * found[1]:
        warn(
            f"annealing missed a mode: states near the data put ln Z higher by {gap:.1f}, so the likelihood is "
            "too high by about that much; use more steps"
        )
    return found


@bounded_jit()
def _near_data(key: jax.Array, machine: RBM, rows: Table) -> jax.Array:
    """An estimate of ln Z from states near the data. It is a median of nine, so it is seldom much too high."""
    seeds = machine.states_near(key, rows.evenly_spaced(min(len(rows), 1024)).astype(float))[:, None]
    phase = machine.free_layers()
    return jnp.median(lax.map(lambda key: normalise(phase.near(key, seeds)[1][:, 0])[0], jax.random.split(key, 9)))


@bounded_jit(static=(0, 1))
def _posteriors(count: int, steps: int, key: jax.Array, machine: RBM, rows: Table) -> tuple[jax.Array, ...]:
    """ln Z of the clamped phase for each row, with its standard error and effective sample size."""

    def block(part: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, ...]:
        phase: Any = machine.phase(rows.take(part[1]).astype(float))
        if len(phase.listed) <= _LISTED_AT_MOST:
            return _exactly(phase)
        means = phase.split(estimate(part[0], machine.hidden_statistics, phase).draws[0])
        base = jnp.concatenate([phase.pull(means, layer) for layer in range(len(means))], 1) * _SOFTER
        return importance_estimate(
            cool_from_start(part[0], dataclasses.replace(phase, base=base), count, steps, count, 2).log_z.T
        )

    blocks = rows.blocks(machine.hidden * (count if machine.deeper else 1))
    return tuple(each.ravel()[: len(rows)] for each in lax.map(block, (jax.random.split(key, len(blocks)), blocks)))


def _log_z(key: jax.Array, phase: Phase, steps: int | None, count: int) -> tuple[jax.Array, ...]:
    """ln Z of a general machine's phase for each pattern, with its standard error and effective sample size."""
    if len(phase.listed) <= _LISTED_AT_MOST:
        return _exactly(phase)
    assert isinstance(phase, Pairwise)
    kernel = gibbs(Ising(phase.couplings, jnp.zeros_like(phase.fields[0]), jnp.zeros(()), phase.graph))

    def run(batch: tuple[jax.Array, jax.Array]) -> jax.Array:
        key, fields = batch
        biases = kernel.layout.inward(jnp.repeat(fields, count, 0), len(fields) * count)
        own = dataclasses.replace(kernel, layout=dataclasses.replace(kernel.layout, biases=biases, own_biases=biases))
        path = _Patterns(own, None, np.ones(()))
        spread = Replicas(biases.shape[1], None)
        log_weights, shift, _ = run_ais(key, path, steps, spread, False)
        return (log_weights + shift).reshape(-1, count)

    patterns, size = phase.fields.shape
    batches = -(-patterns // max(_REPLICAS_AT_ONCE // count, 1))
    fields = jnp.pad(phase.fields, ((0, -patterns % batches), (0, 0))).reshape(batches, -1, size)
    log_weights = jax.lax.map(run, (jax.random.split(key, batches), fields)).reshape(-1, count)[:patterns]
    return importance_estimate(log_weights + phase.gain[:, None])
