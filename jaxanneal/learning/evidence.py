"""The log-likelihood of machines that are too large to enumerate."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._arrays import Array, Data, KeyLike, as_count, as_key, pytree, summary
from jaxanneal.drivers.ais import Cooling, judge, warn_of_collapse, weigh
from jaxanneal.drivers.replicas import Replicas, spread_over
from jaxanneal.kernels import gibbs
from jaxanneal.learning import enumeration
from jaxanneal.learning.base import Machine, Phase
from jaxanneal.learning.data import as_visible
from jaxanneal.learning.likelihood import free_phase
from jaxanneal.learning.pairwise import Pairwise
from jaxanneal.learning.restricted import Bipartite
from jaxanneal.models.ising import Ising

_LISTED_AT_MOST = 10  # units that are quicker to enumerate than to anneal
_REPLICAS_AT_ONCE = 2048


@pytree
class LikelihoodEstimate:
    """What `estimate_log_likelihood` found.

    Attributes:
        log_likelihood: the mean of ln Q(y|x), in nats.
        stderr: its standard error as an estimate for this very data.
        ess: the effective sample size of the worse phase, averaged over the patterns.
    """

    log_likelihood: jax.Array
    stderr: jax.Array
    ess: jax.Array

    def __repr__(self) -> str:
        return summary(self, "log_likelihood", "stderr", "ess")


@pytree
class _Patterns(Cooling):
    """Replicas with biases of their own, for which no one automatic range can be probed."""

    def temperatures(self, steps: int) -> Array:
        return 1 / np.linspace(0, 1, steps + 1)[1:]


def estimate_log_likelihood(
    key: KeyLike, machine: Machine, data: Data, *, steps: int | None = None, replicas: int | None = None
) -> LikelihoodEstimate:
    """`log_likelihood` for a machine of any size, with each ln Z that is too long to sum estimated by `ais`.

    An RBM needs one run, which starts from the base rates of `data`. Other machines need one for each pattern.
    Too few steps make ln Z too low, so for an RBM they make the likelihood too high.

    Args:
        steps: as for `ais`.
        replicas: for each run. By default 256, or 32 where each pattern has a run.

    >>> import jaxanneal as ja
    >>> coins = ja.rbm(0, 100, 50, scale=0)
    >>> round(float(ja.estimate_log_likelihood(1, coins, [[0, 1] * 50], steps=100).log_likelihood))
    -69
    """
    spins = jnp.asarray(as_visible(machine, data), float)
    (clamped, free), found = jax.random.split(as_key(key)), []
    for key, phase in ((clamped, machine.phase(spins)), (free, free_phase(machine, spins))):
        count = as_count("replicas", (256 if len(phase.fields) == 1 else 32) if replicas is None else replicas, 2)
        log_z, stderr, ess = _log_z(key, phase, spins, steps, count)
        warn_of_collapse(ess.mean(), count)
        found.append((log_z.mean(), jnp.sum(stderr**2) / stderr.size**2, ess.mean()))
    log_z, variance, ess = jnp.array(found).T
    return LikelihoodEstimate(log_z[0] - log_z[1], jnp.sqrt(variance.sum()), ess.min())


def _log_z(key: jax.Array, phase: Phase, spins: jax.Array, steps: int | None, count: int) -> tuple[jax.Array, ...]:
    """Each pattern's ln Z, standard error and effective sample size."""
    if len(phase.listed) <= _LISTED_AT_MOST:
        return enumeration.log_z(phase), jnp.zeros(1), jnp.full(1, jnp.inf)
    if isinstance(phase, Bipartite):
        path = phase.machine.marginal_path(np.ones(()), spins)
        log_weights, shift, _ = weigh(key, path, steps, spread_over(count, None), False)
        return judge(log_weights + shift)
    assert isinstance(phase, Pairwise)
    kernel = gibbs(Ising(phase.couplings, jnp.zeros_like(phase.fields[0]), jnp.zeros(()), phase.graph))

    def run(batch: tuple[jax.Array, jax.Array]) -> jax.Array:
        key, fields = batch
        biases = kernel.layout.inward(jnp.repeat(fields, count, 0), len(fields) * count)
        own = dataclasses.replace(kernel, layout=dataclasses.replace(kernel.layout, biases=biases, own_biases=biases))
        path, spread = _Patterns(own, None, np.ones(())), Replicas(biases.shape[1], None)
        log_weights, shift, _ = weigh(key, path, steps, spread, False)
        return (log_weights + shift).reshape(-1, count)

    patterns, size = phase.fields.shape
    batches = -(-patterns // max(_REPLICAS_AT_ONCE // count, 1))
    fields = jnp.pad(phase.fields, ((0, -patterns % batches), (0, 0))).reshape(batches, -1, size)
    log_weights = jax.lax.map(run, (jax.random.split(key, batches), fields)).reshape(-1, count)[:patterns]
    return judge(log_weights + phase.gain[:, None])
