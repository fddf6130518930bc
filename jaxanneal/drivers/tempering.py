"""Parallel tempering."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal import schedules
from jaxanneal._arrays import Array, PyTree, as_count, as_key, as_temperature, pytree, summary
from jaxanneal._cache import cached_jit
from jaxanneal.drivers.ladders import Ladders, respace
from jaxanneal.drivers.loop import chunk_length, run_chunks
from jaxanneal.drivers.records import Observe, blank, keep_better, measure, observed, sweep_and_record, winners
from jaxanneal.drivers.replicas import Replicas, plan_replicas, prepare_alike
from jaxanneal.kernels import Kernel, State
from jaxanneal.kernels.choice import as_exact_kernel, as_search_kernel
from jaxanneal.models import Model
from jaxanneal.sweeps import noise

_MOST_SAMPLES, _MOST_BYTES = 1000, 2**28
_HOTTER = 1.5  # than annealing starts, so that the top rung forgets quickly
_ROUNDS = np.array([1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 7 / 8, 1])  # where each ends, as a share of the burn-in


@pytree
class TemperingResult:
    """What `parallel_tempering` drew from L ladders of K rungs. `ja.estimate` of it gives one mean per rung.

    Attributes:
        values: the states, or what `observe` made of them, [samples, L, K, ...].
        energies: the energy of each sample, [samples, L, K].
        temperatures: the rungs, after any tuning, [K].
        swap_rates: the chance of an exchange between each rung and the next, [K - 1].
        round_trips: for each ladder, the journeys from the first rung to the last and back after burn-in, [L].
            If there are few, the cold rungs may be out of equilibrium.
        best_state, best_energy: the lowest that any replica has been.
        best_states, best_energies: the same for each replica, [L K, n] and [L K].
        final_states: what is on each rung at the end, ladder after ladder, [L K, n].
        sweeps: how many were made, with the burn-in.
    """

    values: PyTree
    energies: jax.Array
    temperatures: jax.Array
    swap_rates: jax.Array
    round_trips: jax.Array
    best_state: PyTree
    best_energy: jax.Array
    best_states: PyTree
    best_energies: jax.Array
    final_states: PyTree
    sweeps: jax.Array

    def __repr__(self) -> str:
        return summary(self, "best_energy", "values")


class _Settings(NamedTuple):
    spread: Replicas
    observe: Observe
    samples: int
    search: bool


class _Chains(NamedTuple):
    """Every leaf has the replica axis last."""

    state: State
    best: State
    ladders: Ladders
    records: PyTree


class _Carry(NamedTuple):
    chains: _Chains
    temperatures: jax.Array
    counted_from: jax.Array  # the sweep at which the ladders' counts were cleared
    done: jax.Array


def parallel_tempering(
    key: Any,
    problem: Model | Kernel,
    temperatures: Any = None,
    *,
    sweeps: int = 2000,
    burn_in: int | None = None,
    thin: int | None = None,
    ladders: int | None = None,
    rungs: int | None = None,
    tune: bool | None = None,
    observe: Observe = None,
    search: bool = False,
    start: Any = None,
    clamp: Any = None,
    progress: bool = False,
    stop: Callable[[float], bool] | None = None,
    devices: Sequence[Any] | None = None,
) -> TemperingResult:
    """Sample at several temperatures at once, and after each sweep let neighbouring rungs exchange their replicas.

    Args:
        temperatures: the rungs, rising or falling. By default they rise over the automatic range, and are tuned.
        sweeps: how many follow the burn-in.
        burn_in: a quarter of `sweeps` by default.
        thin: sweeps per sample. By default enough to record at most 1,000 samples and 256 MB.
        ladders: how many independent ones, by default enough for about 128 replicas. Each stays on one device.
        rungs: how many the automatic ladder has. By default about the square root of the number of variables.
        tune: during burn-in, move the inner rungs until their swap rates are even. By default only automatic ones.
        search: look only for minima. No samples are kept, the kernel takes the shortcuts of `anneal`, and the best
            states end with descent.
        start: states [n] or [L K, n], or an earlier result, whose ladders then go on.
        clamp: one for all replicas.
        stop: as for `anneal`, and only with `search`.
        key, problem, observe, progress, devices: as for `sample`.

    >>> import jaxanneal as ja
    >>> ja.parallel_tempering(0, ja.ising(1.0, graph=ja.graphs.lattice((8, 8))), [1.5, 2, 2.5, 3], sweeps=500)
    TemperingResult(best_energy=-128, values=[500, 32, 4, 64])
    """
    key, kernel = as_key(key), as_search_kernel(problem) if search else as_exact_kernel(problem)
    if stop is not None and not search:
        raise ValueError("a run that stops at a low energy would bias its samples; stop needs search=True")
    record = None
    if isinstance(start, TemperingResult):
        temperatures = start.temperatures if temperatures is None else temperatures
        start, record = start.final_states, kernel.prepare(start.best_states, None)[0]
    start, clamp, implied = prepare_alike(kernel, start, clamp, "exchanging")
    tune = temperatures is None if tune is None else bool(tune)
    temperatures = _as_ladder(kernel, temperatures, rungs)
    spread = _plan(kernel, len(temperatures), ladders, implied, devices)
    sweeps = as_count("sweeps", sweeps)
    burn_in = sweeps // 4 if burn_in is None else as_count("burn_in", burn_in, 0)
    if thin is None:
        thin = sweeps if search else _thinning(kernel, observe, sweeps, spread.count)
    if (thin := as_count("thin", thin)) > sweeps:
        raise ValueError(f"thin is {thin}, so {sweeps} sweeps would give no sample")
    settings = _Settings(spread, observe, 0 if search else sweeps // thin, search)

    rounds = np.append(burn_in * _ROUNDS, 2**31 - 1).astype(np.int32)
    kernel, key, temperatures, start, record, clamp = spread.share((kernel, key, temperatures, start, record, clamp))
    key, carry = _begin(settings, kernel, key, temperatures, start, record, clamp)
    carry, _ = run_chunks(
        _advance,
        settings,
        (kernel, key, rounds, thin, tune),
        carry,
        None,
        sweeps=as_count("burn_in + sweeps", burn_in + sweeps),
        length=chunk_length(kernel.work, spread.count),
        progress=progress,
        stop=None if stop is None else lambda lowest: stop(float(lowest[0])),
    )
    return _finish(settings, kernel, carry)


def default_rungs(kernel: Kernel) -> int:
    return int(np.clip(2 ** round(math.log2(kernel.size + 1) / 2), 8, 64))


def _as_ladder(kernel: Kernel, temperatures: Any, rungs: int | None) -> Array:
    if temperatures is None:
        hot, cold = schedules.temperature_range(kernel)
        rungs = default_rungs(kernel) if rungs is None else rungs
        return schedules.geometric(cold, _HOTTER * hot, steps=as_count("rungs", rungs, 2))
    temperatures = as_temperature("temperatures", temperatures, positive=True)
    if temperatures.ndim != 1 or len(temperatures) < 2:
        raise ValueError("temperatures must list two or more rungs; for one temperature use sample")
    if rungs not in (None, len(temperatures)):
        raise ValueError(f"rungs is {rungs} but there are {len(temperatures)} temperatures; leave rungs out")
    return temperatures


def _plan(kernel: Kernel, rungs: int, ladders: int | None, implied: int | None, devices: Any) -> Replicas:
    if implied is not None and implied % rungs:
        raise ValueError(f"start has {implied} states, which is not one for each of the {rungs} rungs of each ladder")
    if ladders is None and implied is None:
        ladders = 2 * max(kernel.default_replicas // rungs, 1)
    counts = {
        "ladders times rungs": None if ladders is None else as_count("ladders", ladders) * rungs,
        "start": implied,
    }
    return dataclasses.replace(plan_replicas(kernel, None, counts, devices), group=rungs)


def _thinning(kernel: Kernel, observe: Observe, sweeps: int, replicas: int) -> int:
    shapes = jax.eval_shape(lambda: observed(kernel, kernel.init(jax.random.key(0), 1), observe))
    size = replicas * sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))
    return -(-sweeps // int(np.clip(_MOST_BYTES // max(size, 1), 1, _MOST_SAMPLES)))


@cached_jit(static=(0,))
def _begin(
    settings: _Settings,
    kernel: Kernel,
    key: jax.Array,
    temperatures: Array,
    start: PyTree,
    record: PyTree,
    clamp: PyTree,
) -> tuple[jax.Array, _Carry]:
    spread = settings.spread
    start_key, key = jax.random.split(key)
    state = spread.init(kernel, start_key, start, clamp)
    best = keep_better(None if record is None else spread.init(kernel, start_key, record, clamp), state)
    padded = Replicas(len(state.stream), spread.mesh)
    records = blank(lambda: measure(kernel, state, settings.observe), settings.samples, padded.count)
    ladders, records = padded.pad((Ladders.start(padded.count, spread.group), None if settings.search else records))
    return key, _Carry(_Chains(state, best, ladders, records), jnp.asarray(temperatures), jnp.int32(0), jnp.int32(0))


def _climb(settings: _Settings, common: PyTree, chains: _Chains) -> _Chains:
    """A span of sweeps and exchanges on one device."""
    kernel, key, temperatures, span, burn_in, thin = common

    def sweep(index: jax.Array, carry: tuple[State, State, Ladders]) -> tuple[State, State, Ladders]:
        state, best, ladders = carry
        sweep_key = noise.sweep_key(key, index)
        state = kernel.step(sweep_key, state, temperatures[ladders.rung])[0]
        # The highest streams belong to no replica.
        draws = noise.independent(noise.exponential, sweep_key, ~state.stream)(jnp.uint32(0))
        return state, keep_better(best, state), ladders.exchange(state.energy, temperatures, draws, index)

    def take(carry: tuple[State, State, Ladders]) -> PyTree:
        values = measure(kernel, carry[0], settings.observe)
        return jax.tree.map(lambda leaf: carry[2].by_slot(leaf, len(temperatures)), values)

    if settings.search:
        (state, best, ladders), records = lax.fori_loop(span[0], span[1], sweep, chains[:3]), None
    else:
        (state, best, ladders), records = sweep_and_record(sweep, take, chains[:3], chains.records, span, burn_in, thin)
    return _Chains(kernel.refresh(state), best, ladders, records)


@cached_jit(static=(0,), donate=(2,))
def _advance(settings: _Settings, common: PyTree, carry: _Carry, _: Array, end: Array, __: None) -> PyTree:
    spread, (kernel, key, rounds, thin, tune) = settings.spread, common
    burn_in = rounds[-2]

    def one_round(carry: _Carry) -> _Carry:
        ending = rounds[jnp.argmax(rounds > carry.done)]
        until = jnp.minimum(ending, end)
        shared = kernel, key, carry.temperatures, (carry.done, until), burn_in, thin
        chains = spread.run(functools.partial(_climb, settings), shared, carry.chains)
        carry, ended = carry._replace(chains=chains, done=until), until == ending
        spaced = respace(carry.temperatures, _swap_rates(spread, carry))
        trips, chances = (jnp.where(ended, 0, count) for count in (chains.ladders.trips, chains.ladders.chances))
        return _Carry(
            chains._replace(ladders=chains.ladders._replace(trips=trips, chances=chances)),
            jnp.where(ended & tune & (until < burn_in), spaced, carry.temperatures),
            jnp.where(ended, until, carry.counted_from),
            until,
        )

    carry = lax.while_loop(lambda carry: carry.done < end, one_round, carry)
    return carry, spread.collect(carry.chains.best.energy).min(keepdims=True) + kernel.offset


def _swap_rates(spread: Replicas, carry: _Carry) -> jax.Array:
    chances = spread.collect(carry.chains.ladders.chances).reshape(-1, spread.group)
    rates = chances.mean(0)[:-1] / jnp.maximum(carry.done - carry.counted_from, 1)
    return jnp.minimum(rates, 1)  # rounding can take them over


@cached_jit(static=(0,))
def _finish(settings: _Settings, kernel: Kernel, carry: _Carry) -> TemperingResult:
    spread, (state, best, ladders, records) = settings.spread, carry.chains
    best = spread.run(lambda k, best: k.refresh(k.descend(best) if settings.search else best), kernel, best)
    state, best, ladders = spread.collect((state, best, ladders))
    state = jax.tree.map(lambda leaf: ladders.by_slot(leaf, spread.group), state)

    def by_rung(leaf: jax.Array) -> jax.Array:
        leaf = jnp.moveaxis(leaf[..., : spread.count], -1, 1)
        return leaf.reshape(len(leaf), spread.count // spread.group, spread.group, *leaf.shape[2:])

    values, energies = jax.tree.map(by_rung, records or blank(lambda: measure(kernel, state, None), 0, spread.count))
    found = winners(kernel, best)
    return TemperingResult(
        values,
        energies,
        carry.temperatures,
        _swap_rates(spread, carry),
        ladders.trips.reshape(-1, spread.group).sum(1),
        found["best_state"],
        found["best_energy"],
        found["states"],
        found["energies"],
        kernel.positions(state),
        carry.done,
    )
