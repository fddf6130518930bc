"""Sampling the Boltzmann law at fixed temperatures."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxanneal._arrays import Array, PyTree, as_count, as_key, as_temperature, pytree, summary
from jaxanneal.drivers.loop import chunk_length, run_chunks
from jaxanneal.drivers.records import blank, measure, sweep_and_record
from jaxanneal.drivers.replicas import Replicas, plan_replicas
from jaxanneal.kernels import Kernel, State
from jaxanneal.kernels.choice import as_exact_kernel
from jaxanneal.models import Model
from jaxanneal.sweeps import noise


@pytree
class Samples:
    """What `sample` drew.

    Attributes:
        values: the states, or what `observe` made of them, [samples, R, ...].
        energies: the energy of each sample, [samples, R].
        final_states: where the chains ended, [R, n].
        acceptance: each replica's share of visits that made a move after burn-in, [R].
    """

    values: PyTree
    energies: jax.Array
    final_states: PyTree
    acceptance: jax.Array

    def __repr__(self) -> str:
        return summary(self, "values", "energies")


class _Settings(NamedTuple):
    spread: Replicas
    observe: Callable[[PyTree], PyTree] | None


class _Chains(NamedTuple):
    """Every leaf has the replica axis last."""

    state: State
    temperature: jax.Array
    accepted: jax.Array
    records: PyTree


def sample(
    key: Any,
    problem: Model | Kernel,
    temperature: Any,
    *,
    samples: int,
    burn_in: int = 1000,
    thin: int = 1,
    replicas: int | None = None,
    observe: Callable[[PyTree], PyTree] | None = None,
    start: Any = None,
    clamp: Any = None,
    progress: bool = False,
    devices: Sequence[Any] | None = None,
) -> Samples:
    """Draw from P(s) = exp(-E(s)/T)/Z with independent chains.

    Args:
        key: a PRNG key or a seed.
        problem: a kernel, or a model, which gets `gibbs` or `tour_moves`.
        temperature: a scalar, or one per replica.
        samples: how many to record from each replica.
        burn_in: sweeps to discard first.
        thin: sweeps per recorded sample.
        replicas: 64 by default, or as many as `temperature`, `start` or `clamp` has rows.
        observe: a JAX function of one state, whose result (any pytree) is recorded in place of the state.
            It is compiled in, so define it once and not anew for each call.
        start: states [n] or [R, n], or an earlier result to continue from. Random by default.
        clamp, progress, devices: as for `anneal`.

    >>> import jax, jaxanneal as ja
    >>> ferromagnet = ja.ising(1.0, graph=ja.graphs.lattice((8, 8)))
    >>> ja.sample(jax.random.key(0), ferromagnet, [2.0, 2.3, 3.0], samples=100, observe=lambda s: s.mean())
    Samples(values=[100, 3], energies=[100, 3])
    """
    key, kernel = as_key(key), as_exact_kernel(problem)
    samples, burn_in, thin = as_count("samples", samples), as_count("burn_in", burn_in, 0), as_count("thin", thin)
    sweeps = as_count("burn_in + samples * thin", burn_in + samples * thin)
    temperature = as_temperature("temperature", temperature)
    if temperature.ndim > 1:
        raise ValueError(f"temperature must be a scalar or one per replica, not of shape {list(temperature.shape)}")
    start, clamp, implied = kernel.prepare(getattr(start, "final_states", start), clamp)
    counts = {"temperature": len(temperature) if temperature.ndim else None, "start or clamp": implied}
    settings = _Settings(plan_replicas(kernel, replicas, counts, devices), observe)

    kernel, key, temperature, start, clamp = settings.spread.share((kernel, key, temperature, start, clamp))
    key, chains = _begin(settings, samples, kernel, key, temperature, start, clamp)
    length = chunk_length(kernel.work, settings.spread.count)
    common = (kernel, key, burn_in, thin)
    chains, _ = run_chunks(_advance, settings, common, chains, None, sweeps=sweeps, length=length, progress=progress)
    return _finish(settings.spread, kernel, chains, sweeps - burn_in)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _begin(
    settings: _Settings, samples: int, kernel: Kernel, key: jax.Array, temperature: Array, start: PyTree, clamp: PyTree
) -> tuple[jax.Array, _Chains]:
    spread, observe = settings
    start_key, key = jax.random.split(key)
    state = spread.init(kernel, start_key, start, clamp)
    records = blank(lambda: measure(kernel, state, observe), samples, spread.count)
    zeros = jnp.zeros(spread.count)
    return key, _Chains(state, *spread.pad((zeros + temperature, zeros, records)))


@functools.partial(jax.jit, static_argnums=0, donate_argnums=2)
def _advance(settings: _Settings, common: PyTree, chains: _Chains, begin: Array, end: Array, _: None) -> PyTree:
    def run(common: PyTree, chains: _Chains) -> _Chains:
        (kernel, key, burn_in, thin), begin, end = common

        def sweep(index: jax.Array, carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
            state, acceptance = kernel.step(noise.sweep_key(key, index), carry[0], chains.temperature)
            return state, carry[1] + jnp.where(index >= burn_in, acceptance, 0)

        def take(carry: tuple[State, jax.Array]) -> PyTree:
            return measure(kernel, carry[0], settings.observe)

        carry = chains.state, chains.accepted
        (state, accepted), records = sweep_and_record(sweep, take, carry, chains.records, (begin, end), burn_in, thin)
        return _Chains(state, chains.temperature, accepted, records)

    return settings.spread.run(run, (common, begin, end), chains), None


@functools.partial(jax.jit, static_argnums=0)
def _finish(spread: Replicas, kernel: Kernel, chains: _Chains, sweeps: int) -> Samples:
    records = jax.tree.map(lambda leaf: jnp.moveaxis(leaf[..., : spread.count], -1, 1), chains.records)
    state, accepted = spread.collect((chains.state, chains.accepted))
    return Samples(records[0], records[1], kernel.positions(state), accepted / sweeps)
