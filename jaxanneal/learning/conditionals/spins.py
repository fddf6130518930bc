"""What the conditionals of all machines on spins share."""

import abc
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import PyTree
from jaxanneal.core import noise
from jaxanneal.learning.conditionals import enumeration, units
from jaxanneal.learning.conditionals.base import Conditional, Draws
from jaxanneal.learning.statistics import MeanField


class Spins(Conditional):
    """A machine with its leading units clamped to each of P patterns. The other k units then form an Ising model.

    Attributes:
        fields: the biases of the free units plus the fields from the clamped ones, [P, k].
        gain: minus the energy among the clamped units, [P].
        known: None, or [P, k] with the value of each further unit that is held, and 0 elsewhere.
    """

    fields: jax.Array
    gain: jax.Array
    known: jax.Array | None

    @property
    @abc.abstractmethod
    def listed(self) -> Sequence[int]:
        """The units whose states must be enumerated. The others, unconnected among themselves, are summed out."""

    @abc.abstractmethod
    def listed_couplings(self) -> jax.Array:
        """The rows of W for the `listed` units, [listed, k]."""

    @abc.abstractmethod
    def per_coupling(self, pairs: jax.Array) -> PyTree:
        """The entries of [listed, k] that belong to couplings, as in `Draws.covariance`."""

    @abc.abstractmethod
    def gibbs(self, key: jax.Array, states: jax.Array, temperatures: jax.Array, kept: int) -> Draws:
        """Sweep chains [chains, P, k] once at each temperature, and draw them after each of the last `kept`."""

    @abc.abstractmethod
    def relax(self, means: jax.Array, temperatures: jax.Array, tap: bool, damping: float) -> Draws:
        """A mean-field sweep of means [chains, P, k] at each temperature."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.fields.shape  # type: ignore[return-value]

    @property
    def shared(self) -> bool:
        """Whether the patterns differ in `known` alone."""
        return False

    @property
    def variances(self) -> jax.Array | None:
        """The variance of each real-valued unit given the others, with 0 for spins, [k].

        None if all the units are spins.
        """
        return None

    @property
    def exact_cost(self) -> float:
        return enumeration.cost(self) if len(self.listed) <= enumeration.MAX_LISTED else math.inf

    @property
    def is_quick_to_sum(self) -> bool:
        return len(self.listed) <= 10

    @property
    def is_independent(self) -> bool:
        return not self.listed

    def exact_log_z(self) -> jax.Array:
        return enumeration.log_z(self) if self.listed else self.gain + units.log_sum(self.fields).sum(1)

    def exact_means(self) -> jax.Array:
        return enumeration.moments(self).draws[0] if self.listed else self.hold(jnp.tanh(self.fields))

    def exact_draws(self, key: jax.Array, count: int) -> jax.Array:
        return enumeration.draw(key, self, count)

    def mean_field_means(self, key: jax.Array, statistics: MeanField) -> jax.Array:
        return self.hold(self.mean_field(key, statistics).draws.mean(0))

    def mean_field(self, key: jax.Array, statistics: MeanField, start: jax.Array | None = None) -> Draws:
        """Fixed points, by annealing or from the means `start`, [chains, P, k]."""
        annealed = start is None
        sweeps = statistics.sweeps or (24 if annealed else 3) * (1 + statistics.tap)
        damping = statistics.tap / 2 if statistics.damping is None else statistics.damping
        means = self.uniform(key, statistics.count_chains(self.shape[0], annealed)) / 10 if start is None else start
        return self.relax(means, cooling(statistics.hottest if annealed else 1, sweeps), statistics.tap, damping)

    def start(self, key: jax.Array, chains: int, means: jax.Array | None = None) -> jax.Array:
        """States [chains, P, k] with these `means`, or from the law at which cooling begins."""
        means = jnp.zeros_like(self.fields) if means is None else means
        return self.hold(units.round_at_random(means, self.uniform(key, chains)))

    def uniform(self, key: jax.Array, chains: int) -> jax.Array:
        """Uniform noise [chains, P, k] for starts. It takes the highest streams, because the lowest move the chains."""
        patterns, size = self.fields.shape
        source = noise.independent(noise.uniform, key, ~jnp.arange(size, dtype=jnp.uint32))
        return source(jnp.arange(chains * patterns, dtype=jnp.uint32).reshape(chains, patterns)).astype(float)

    def hold(self, values: jax.Array) -> jax.Array:
        """`values` [..., P, k] with the known units put in."""
        return values if self.known is None else jnp.where(self.known == 0, values, self.known)


def cooling(hottest: float, sweeps: int, extra: int = 0) -> jax.Array:
    """Temperatures that fall geometrically to 1, and stay there for the last third of `sweeps` and `extra` more."""
    falling = np.geomspace(hottest, 1, 2 * sweeps // 3, endpoint=False)
    return jnp.asarray(np.r_[falling, np.ones(sweeps - len(falling) + extra)])
