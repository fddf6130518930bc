"""Three ways to estimate the moments of a conditional: enumeration, sampling and mean field."""

import dataclasses
from typing import Any, ClassVar

import jax
import numpy as np

from jaxanneal._runtime.arrays import as_count, check_choice, either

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
    _total_if_annealed: ClassVar[int] = 256
    _total_if_warm: ClassVar[int] = 16

    def count_chains(self, patterns: int, annealed: bool) -> int:
        """For each pattern."""
        return self.chains or -(-(self._total_if_annealed if annealed else self._total_if_warm) // patterns)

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
            the data, which is CD-k for k = `sweeps`. "renewed" carries them too, and lets them jump to states near the
            data and near freshly annealed ones; it needs a machine without inputs, or a model. "auto" is persistent
            when training an `rbm` or a model, and otherwise annealed. A clamped phase and inference always anneal.
        sweeps: up to and including the first sample: 40 if annealed, else 1; more for inference. If renewed, it is
            the length of each fresh annealing, 32 by default.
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
    _total_if_annealed: ClassVar[int] = 64
    _total_if_warm: ClassVar[int] = 1

    def __post_init__(self, replicas: int | None) -> None:
        super().__post_init__(replicas)
        if self.start == "renewed":
            raise ValueError("only sampled chains can be renewed; use ja.Sampled(start='renewed')")
        if self.damping is not None and not 0 <= self.damping < 1:
            raise ValueError(f"damping must be from 0 to below 1, not {self.damping}")


Statistics = Exact | Sampled | MeanField


def as_statistics(statistics: Any, is_exact_affordable: bool) -> Statistics:
    if statistics is None:
        return Exact() if is_exact_affordable else Sampled()
    if not isinstance(statistics, Statistics):
        raise TypeError(f"statistics must be ja.Exact(), ja.Sampled() or ja.MeanField(), not {statistics!r}")
    return statistics
