"""Annealed importance sampling."""

import abc
import functools
import warnings
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import Array, PyTree, as_count, as_key, as_temperature, is_traced, pytree, summary
from jaxanneal.drivers.loop import chunk_length, run_chunks
from jaxanneal.drivers.replicas import Replicas, prepare_alike, spread_over
from jaxanneal.drivers.weights import Sum, effective_size, from_infinity, log_gain, normalise
from jaxanneal.kernels import Kernel, State
from jaxanneal.kernels.choice import as_exact_kernel
from jaxanneal.kernels.spin import brisk_metropolis
from jaxanneal.sweeps import noise

_LEAST_ESS, _LEAST_SHARE = 10, 0.05
_Carry = tuple[tuple[State, Sum], jax.Array]  # the replicas, their log weights, and the last inverse temperature


@pytree
class AISResult:
    """What `ais` estimated.

    Attributes:
        log_z: ln of the mean weight. Z is unbiased, so ln Z is low by about stderr^2 / 2.
        stderr: its standard error, from the scatter of the weights.
        ess: the effective sample size, (sum w)^2 / sum w^2.
        collapsed: whether that is under 10 or under 5% of the replicas. Trust neither number then.
        log_weights: each replica's own estimate of ln Z, [R].
        final_states: where the replicas ended, [R, n]. With the weights, they are samples of the target.
    """

    log_z: jax.Array
    stderr: jax.Array
    ess: jax.Array
    collapsed: jax.Array
    log_weights: jax.Array
    final_states: PyTree

    def __repr__(self) -> str:
        return summary(self, "log_z", "stderr", "ess")


class Path(abc.ABC):
    """A family of laws, indexed by an inverse temperature, whose ln Z is known at 0. Subclasses are pytrees."""

    least_steps: ClassVar[int] = 2000
    """The shortest default schedule."""

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """As for a kernel."""

    @property
    @abc.abstractmethod
    def work(self) -> int:
        """As for a kernel."""

    @abc.abstractmethod
    def temperatures(self, steps: int) -> Array:
        """A schedule that ends at the target."""

    @abc.abstractmethod
    def start(self, spread: Replicas, key: jax.Array) -> State:
        """Replicas from the law at 0."""

    @abc.abstractmethod
    def move(self, key: jax.Array, state: State, old: jax.Array, new: jax.Array) -> tuple[State, jax.Array]:
        """A sweep at `new`. Also returns ln p_new - ln p_old, unnormalised, of the states from before it."""

    @abc.abstractmethod
    def finish(self, state: State) -> tuple[PyTree, Array | float]:
        """The users' states, and what to add to the log weights."""

    def refresh(self, state: State) -> State:
        return state


@pytree
class Cooling(Path):
    """A kernel's Boltzmann laws, from T = inf down to `temperature`."""

    kernel: Kernel
    clamp: PyTree
    temperature: Array

    @property
    def size(self) -> int:
        return self.kernel.size

    @property
    def work(self) -> int:
        return self.kernel.work

    def temperatures(self, steps: int) -> Array:
        return from_infinity(self.kernel, self.temperature, steps)

    def start(self, spread: Replicas, key: jax.Array) -> State:
        return spread.melt(self.kernel, key, self.clamp)

    def move(self, key: jax.Array, state: State, old: jax.Array, new: jax.Array) -> tuple[State, jax.Array]:
        return self.kernel.step(key, state, 1 / new)[0], log_gain(state.energy, old, new)

    def finish(self, state: State) -> tuple[PyTree, Array | float]:
        kernel = self.kernel
        return kernel.positions(state), jnp.asarray(kernel.log_volume(self.clamp)) - kernel.offset / self.temperature

    def refresh(self, state: State) -> State:
        return self.kernel.refresh(state)


def ais(
    key: Any,
    problem: Any,
    temperature: Any = 1.0,
    *,
    steps: int | None = None,
    replicas: int = 256,
    clamp: Any = None,
    data: Any = None,
    progress: bool = False,
    devices: Sequence[Any] | None = None,
) -> AISResult:
    """Estimate ln Z, the logarithm of the sum of exp(-E/T) over all states, by cooling replicas from T = inf.

    It warns if the weights have collapsed onto a few replicas. More `steps` cure that sooner than more `replicas`.

    Args:
        problem: a model, a kernel or a Boltzmann machine. An RBM has its hidden layer summed out.
        temperature: one positive temperature.
        steps: the number of temperatures, with a sweep at each. By default 16 per variable, from 2,000 to 16,384
            (for an RBM, from 10,000).
        clamp: one for all replicas; the sum is then over the free sites.
        data: for an RBM, a table whose base rates the path starts from. By default the one that it was built with.
        key, progress, devices: as for `anneal`.

    >>> import jaxanneal as ja
    >>> ring = ja.ising(1.0, graph=ja.graphs.lattice(10))
    >>> round(float(ja.ais(0, ring, 2.0).log_z), 1), round(float(ja.exact.log_z(ring, 2.0)), 1)
    (8.1, 8.1)
    """
    key, temperature = as_key(key), as_temperature("temperature", temperature, positive=True)
    if temperature.ndim:
        raise ValueError("temperature must be one number; population_anneal gives ln Z along a whole schedule")
    if clamp is None and hasattr(problem, "marginal_path"):
        path = problem.marginal_path(temperature, data)
    elif data is not None:
        raise ValueError("data is only for an RBM without a clamp")
    else:
        kernel = as_exact_kernel(getattr(problem, "model", problem), brisk_metropolis)
        path = Cooling(kernel, prepare_alike(kernel, None, clamp, "averaging over")[1], temperature)
        if kernel.log_volume(path.clamp) is None:
            raise ValueError(
                "ln Z starts from T = inf, where this kernel's law is unknown; build it with a start(key) that draws "
                "from that law, and with log_volume=, its ln Z (0 for a normalised log_prior)"
            )
    result = _summarise(*weigh(key, path, steps, spread_over(as_count("replicas", replicas, 2), devices), progress))
    warn_of_collapse(result.ess, replicas)
    return result


def weigh(key: jax.Array, path: Path, steps: int | None, spread: Replicas, progress: bool) -> tuple[PyTree, ...]:
    """The log weights of replicas that have followed `path`, a constant to add to them, and the final states."""
    steps = int(np.clip(16 * path.size, path.least_steps, 2**14)) if steps is None else as_count("steps", steps)
    temperatures, length = path.temperatures(steps), chunk_length(path.work, spread.count)
    path, key = spread.share((path, key))
    key, carry = _begin(spread, path, key)
    options: dict[str, Any] = {"sweeps": steps, "length": length, "progress": progress}
    return _finish(spread, path, run_chunks(_advance, spread, (path, key), carry, temperatures, **options)[0])


def judge(log_weights: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """ln of the mean weight, its standard error and the effective sample size, along the last axis."""
    (log_z, shares), count = normalise(log_weights), log_weights.shape[-1]
    stderr = jnp.sqrt(jnp.sum((shares - 1 / count) ** 2, -1) * count / (count - 1))
    return log_z, stderr, jnp.where(log_z > -jnp.inf, effective_size(shares), 0)


def has_collapsed(ess: Array, replicas: int) -> Array:
    return ess < max(min(_LEAST_ESS, replicas / 2), _LEAST_SHARE * replicas)


def warn_of_collapse(ess: jax.Array, replicas: int) -> None:
    if not is_traced(ess) and has_collapsed(np.asarray(ess), replicas):
        warnings.warn(
            f"the weights have collapsed: the effective sample size is {ess:.1f} of {replicas} replicas, so ln Z is "
            "probably too low by more than its standard error; use more steps",
            stacklevel=3,
        )


@functools.partial(jax.jit, static_argnums=0)
def _begin(spread: Replicas, path: Path, key: jax.Array) -> tuple[jax.Array, _Carry]:
    start_key, key = jax.random.split(key)
    zeros = spread.pad(jnp.zeros(spread.count))
    return key, ((path.start(spread, start_key), Sum(zeros, zeros)), jnp.zeros(()))


@functools.partial(jax.jit, static_argnums=0, donate_argnums=2)
def _advance(
    spread: Replicas, common: PyTree, carry: _Carry, begin: Array, end: Array, temperatures: jax.Array
) -> tuple[_Carry, None]:
    def run(common: PyTree, own: tuple[State, Sum]) -> tuple[State, Sum]:
        (path, key), begin, end, coldness = common

        def sweep(index: jax.Array, own: tuple[State, Sum]) -> tuple[State, Sum]:
            old, new = coldness[index - begin], coldness[index - begin + 1]
            state, gain = path.move(noise.sweep_key(key, index), own[0], old, new)
            return state, own[1].add(gain)

        state, weights = lax.fori_loop(begin, end, sweep, own)
        return path.refresh(state), weights

    coldness = jnp.append(carry[1], 1 / temperatures)
    return (spread.run(run, (common, begin, end, coldness), carry[0]), coldness[-1]), None


@functools.partial(jax.jit, static_argnums=0)
def _finish(spread: Replicas, path: Path, carry: _Carry) -> tuple[PyTree, ...]:
    state, weights = spread.collect(carry[0])
    states, shift = path.finish(state)
    return weights.total, shift, states


@jax.jit
def _summarise(log_weights: jax.Array, shift: jax.Array, states: PyTree) -> AISResult:
    log_z, stderr, ess = judge(log_weights)
    return AISResult(
        log_z + shift, stderr, ess, jnp.asarray(has_collapsed(ess, len(log_weights))), log_weights + shift, states
    )
