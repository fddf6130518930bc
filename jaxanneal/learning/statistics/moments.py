"""Three ways to estimate a machine's moments: enumeration, sampling and mean field."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import as_count, check_choice, either
from jaxanneal.learning.phases.base import Draws, Phase
from jaxanneal.learning.statistics import enumeration
from jaxanneal.learning.statistics.cooling import cool_from_start, cool_together, cooling

STARTS = ("auto", "annealed", "persistent", "renewed", "data")


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Exact:
    """Moments by enumeration, of up to 25 units. A last layer with no connections inside it is summed out for free.

    >>> import jaxanneal as ja
    >>> coin = ja.boltzmann_machine(0, outputs=1, hidden=0, scale=0)
    >>> ja.gradient(0, coin, [1, 1, 1, 0], statistics=ja.Exact()).biases.tolist()
    [-0.5]
    """


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Chains:
    start: str = "auto"
    sweeps: int | None = None
    chains: int | None = None
    hottest: float = 4.0
    replicas: dataclasses.InitVar[int | None] = None

    def __post_init__(self, replicas: int | None) -> None:
        object.__setattr__(self, "chains", either(chains=self.chains, replicas=replicas))
        check_choice("start", self.start, STARTS)
        for name in ("sweeps", "chains", "samples"):
            if getattr(self, name, None) is not None:
                object.__setattr__(self, name, as_count(name, getattr(self, name)))
        if not 1 <= self.hottest < np.inf:
            raise ValueError(
                f"hottest must be a finite temperature of at least the machine's own, 1, not {self.hottest}"
            )


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, kw_only=True)
class Sampled(_Chains):
    """Moments from Gibbs sampling: the stochastic machine.

    Attributes:
        start: where the chains of the free phase begin. "annealed" cools them from `hottest` to 1 for each pattern,
            and resamples them on the way. "persistent" carries them from step to step, and "data" starts them at
            the data, which is CD-k for k = `sweeps`. "renewed", for an `rbm`, anneals them every few steps,
            and pools them with states near the data. "auto" is persistent when training an `rbm` or a model, and
            otherwise annealed. A clamped phase and inference always anneal.
        sweeps: up to and including the first sample: 40 if annealed, 64 if renewed, else 1; more for inference.
        samples: from each chain, a sweep apart: 20 if annealed and otherwise 1.
        chains: for each pattern. By default enough to make 256 in all if annealed, and
            otherwise 16; more for inference. If renewed, or for a model, it is the number in all.
        replicas: another name for the argument `chains`.

    >>> import jaxanneal as ja
    >>> coin = ja.boltzmann_machine(0, outputs=1, hidden=0, scale=0)
    >>> round(float(ja.gradient(0, coin, [1, 1, 1, 0], statistics=ja.Sampled(chains=1000)).biases[0]), 1)
    -0.5
    """

    samples: int | None = None


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, kw_only=True)
class MeanField(_Chains):
    """Moments from the mean-field equations, with m_i m_j for a pair: the deterministic machine.

    Attributes:
        start: as for `Sampled`. "auto" anneals if the machine has inputs. Without them, annealing would find
            only one mode, so training starts from the data.
        sweeps: 24 if annealed, of which the last third are at T = 1, and otherwise 3.
        chains: starts for each pattern. By default enough to make 64 in all if annealed, and otherwise 1.
        hottest: as for `Sampled`.
        tap: use the TAP equations, and add W_ij (1 - m_i^2)(1 - m_j^2) to a pair's moment.
        damping: the share of its old mean that a unit keeps. By default 0, or 0.5 for TAP, which doubles `sweeps`.

    >>> import jaxanneal as ja
    >>> coin = ja.boltzmann_machine(0, outputs=1, hidden=0, scale=0)
    >>> round(float(ja.gradient(0, coin, [1, 1, 1, 0], statistics=ja.MeanField()).biases[0]), 1)
    -0.5
    """

    tap: bool = False
    damping: float | None = None

    def __post_init__(self, replicas: int | None) -> None:
        super().__post_init__(replicas)
        if self.start == "renewed":
            raise ValueError("only sampled chains can be renewed; use ja.Sampled(start='renewed')")
        if self.damping is not None and not 0 <= self.damping < 1:
            raise ValueError(f"damping must be from 0 to below 1, not {self.damping}")


Statistics = Exact | Sampled | MeanField


def as_statistics(statistics: Any, phase: Phase, affordable: int) -> Statistics:
    """`statistics` or, for None, exact ones if they take no more than `affordable` terms."""
    if statistics is None:
        return Exact() if enumeration.cost(phase) <= affordable else Sampled()
    if not isinstance(statistics, Statistics):
        raise TypeError(f"statistics must be ja.Exact(), ja.Sampled() or ja.MeanField(), not {statistics!r}")
    return statistics


def count_chains(statistics: Sampled | MeanField, patterns: int, annealed: bool) -> int:
    cooled, warm = (64, 1) if isinstance(statistics, MeanField) else (256, 16)
    return statistics.chains or -(-(cooled if annealed else warm) // patterns)


def estimate(key: jax.Array, statistics: Statistics, phase: Phase, start: jax.Array | None = None) -> Draws:
    """The moments of `phase`, by annealing or from the states or means `start`, [any, P, k]."""
    if not phase.listed:  # unconnected units need no approximation
        means = phase.hold(jnp.tanh(phase.fields))[None]
        return Draws(means, None, means)
    if isinstance(statistics, Exact):
        return enumeration.moments(phase)

    annealed = start is None
    chains = count_chains(statistics, len(phase.fields), annealed)
    hottest = statistics.hottest if annealed else 1
    start = None if start is None else start[np.arange(chains) % len(start)]
    if isinstance(statistics, MeanField):
        sweeps = statistics.sweeps or (24 if annealed else 3) * (1 + statistics.tap)
        damping = statistics.tap / 2 if statistics.damping is None else statistics.damping
        means = phase.uniform(key, chains) / 10 if start is None else start
        return phase.relax(means, cooling(hottest, sweeps), statistics.tap, damping)
    sweeps = statistics.sweeps or (40 if annealed else 1)
    samples = statistics.samples or (20 if annealed else 1)
    if hottest == 1 or min(chains, sweeps) == 1:
        states = start if start is not None and statistics.start == "persistent" else phase.start(key, chains, start)
        return phase.gibbs(key, states, cooling(hottest, sweeps, samples - 1), samples)
    if not phase.weighs_each_sweep:
        return cool_together(key, phase, phase.start(key, chains), hottest, sweeps, samples)
    cooling_key, key = jax.random.split(key)
    states = cool_from_start(cooling_key, phase, chains, sweeps - 1, hottest=hottest).states
    return phase.gibbs(key, states, jnp.ones(samples), samples)
