"""Population annealing."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import Array, PyTree, as_count, as_key, as_temperature, namespace, pytree, summary
from jaxanneal._cache import cached_jit
from jaxanneal.drivers.anneal import AnnealResult, Trace, as_schedule, finish
from jaxanneal.drivers.loop import chunk_length, run_chunks
from jaxanneal.drivers.records import Observe, blank, keep_better, observed, write
from jaxanneal.drivers.replicas import Meeting, Replicas, plan_replicas, prepare_alike
from jaxanneal.drivers.resampling import Population, resample
from jaxanneal.drivers.weights import Sum, effective_size, from_infinity, log_gain, normalise
from jaxanneal.kernels import Kernel, State
from jaxanneal.kernels.choice import as_exact_kernel, as_search_kernel
from jaxanneal.kernels.spin import brisk_metropolis
from jaxanneal.models import Model
from jaxanneal.sweeps import noise

_INTERVAL = 8  # sweeps between the moments at which the devices meet
_RESAMPLE_BELOW = 0.7  # the effective share of the population


@pytree
class PopulationTrace(Trace):
    """A `Trace` whose means are weighted, so that they estimate the equilibrium at each temperature.

    Attributes:
        energy_variance: the specific heat is this over n T^2.
        log_z: ln Z.
        families: how many of the first replicas still have descendants.
        values: the mean of `observe`, or None.
    """

    energy_variance: jax.Array
    log_z: jax.Array
    families: jax.Array
    values: PyTree


@pytree
class PopulationResult(AnnealResult):
    """An `AnnealResult` whose `final_states` are samples at the last temperature.

    Attributes:
        log_z: ln Z there. It is NaN with `search` or a `start`, and for a kernel that has no `log_volume`.
        stderr: its standard error, from the sizes of the families. It needs some dozens of them.
        families: how many of the first replicas have descendants.
    """

    trace: PopulationTrace
    log_z: jax.Array
    stderr: jax.Array
    families: jax.Array

    def __repr__(self) -> str:
        return summary(self, "best_energy", "log_z", "families")


class _Settings(NamedTuple):
    spread: Replicas
    observe: Observe
    melts: bool


def population_anneal(
    key: Any,
    problem: Model | Kernel,
    schedule: Any = None,
    *,
    sweeps: int | None = None,
    replicas: int | None = None,
    lead_in: int | None = None,
    observe: Observe = None,
    search: bool = False,
    start: Any = None,
    clamp: Any = None,
    progress: bool = False,
    descend: bool | None = None,
    stop: Callable[[float], bool] | None = None,
    devices: Sequence[Any] | None = None,
) -> PopulationResult:
    """Anneal weighted replicas from T = inf, and resample them whenever the weights have grown uneven.

    Args:
        schedule: one positive temperature per sweep. The default runs from T = inf to where the problem freezes.
        replicas: 1,024 by default, and fewer for tours.
        lead_in: unrecorded sweeps that cool from T = inf to the first of your `schedule`, by default as many again.
            Where ln Z is not estimated they are made at that temperature.
        observe: a JAX function of one state, whose mean is recorded at every temperature.
        search: look only for minima, with the shortcuts and the schedule of `anneal`, and no lead-in.
        clamp: one for all replicas.
        key, problem, sweeps, start, progress, descend, stop, devices: as for `anneal`.

    >>> import jaxanneal as ja
    >>> ring = ja.ising(1.0, graph=ja.graphs.lattice(10))
    >>> round(float(ja.population_anneal(0, ring, ja.schedules.geometric(5, 2, steps=100)).log_z), 1)
    8.1
    """
    key, kernel = as_key(key), as_search_kernel(problem) if search else as_exact_kernel(problem, brisk_metropolis)
    record = None
    if isinstance(start, AnnealResult):
        start, record = start.final_states, kernel.prepare(start.states, None)[0]
    start, clamp, implied = prepare_alike(kernel, start, clamp, "resampling")
    replicas = 16 * kernel.default_replicas if replicas is None and implied is None else replicas
    spread = plan_replicas(kernel, replicas, {"start": implied}, devices)
    melts = not search and start is None and kernel.log_volume(clamp) is not None
    if schedule is None and melts:
        temperatures = from_infinity(
            kernel, None, as_count("sweeps", kernel.default_sweeps if sweeps is None else sweeps)
        )
    else:
        temperatures = as_temperature("schedule", as_schedule(kernel, schedule, sweeps), positive=True)
    if lead_in is None:
        lead_in = 0 if search or (schedule is None and melts) else len(temperatures)
    lead_in = as_count("lead_in", lead_in, 0)
    slowing = (lead_in + 1) / np.arange(1, lead_in + 1) if melts else np.ones(lead_in)
    temperatures = namespace(temperatures).concatenate([temperatures[0] * slowing, temperatures])

    settings, made = _Settings(spread, observe, melts), 0

    def watch(trace: PopulationTrace) -> bool:
        nonlocal made
        made += len(trace.energy)
        return stop is not None and stop(float(trace.best_energy[-1])) and made > lead_in

    kernel, key, start, record, clamp = spread.share((kernel, key, start, record, clamp))
    key, population = _begin(settings, kernel, key, temperatures[0], start, record, clamp)
    length = _INTERVAL * int(np.clip(chunk_length(kernel.work, spread.count) // _INTERVAL, 1, 32))
    options: dict[str, Any] = {"length": length, "progress": progress, "stop": stop and watch}
    common = kernel, key, len(temperatures)
    population, trace = run_chunks(
        _advance, settings, common, population, temperatures, sweeps=len(temperatures), **options
    )
    trace = _rows(trace, slice(lead_in, None)) if lead_in else trace
    found = finish(spread, schedule is None if descend is None else descend, kernel, population[:2])
    log_z, (stderr, families) = _rows(trace.log_z, -1), _scatter(settings, population)
    return PopulationResult(**found, trace=trace, log_z=log_z, stderr=stderr, families=families)


def _rows(tree: PyTree, index: Any) -> PyTree:
    """`leaf[index]` of each leaf, without a compilation for each length."""
    return jax.device_put(jax.tree.map(lambda leaf: namespace(leaf).asarray(leaf)[index], tree))


@cached_jit(static=(0,))
def _begin(
    settings: _Settings, kernel: Kernel, key: jax.Array, first: Array, start: PyTree, record: PyTree, clamp: PyTree
) -> tuple[jax.Array, Population]:
    spread, zero = settings.spread, jnp.zeros(())
    start_key, key = jax.random.split(key)
    if settings.melts:
        state, log_z, coldness = (
            spread.melt(kernel, start_key, clamp),
            zero + jnp.asarray(kernel.log_volume(clamp)),
            zero,
        )
    else:
        state, log_z, coldness = spread.init(kernel, start_key, start, clamp), zero + jnp.nan, zero + 1 / first
    best = keep_better(None if record is None else spread.init(kernel, start_key, record, clamp), state)
    weights, family = jnp.zeros(spread.count), jnp.arange(spread.count)
    return key, Population(state, best, *spread.alike((weights, family, Sum(log_z, zero), coldness, zero)))


@cached_jit(static=(0,), donate=(2,))
def _advance(
    settings: _Settings, common: PyTree, population: Population, begin: Array, end: Array, temperatures: jax.Array
) -> tuple[Population, PopulationTrace]:
    def run(meeting: Meeting, shared: PyTree, own: PyTree) -> PyTree:
        common, begin, end, stages, books = shared
        stage = jax.jit(functools.partial(_stage, meeting, settings.observe))  # so that it is traced once

        def advance(index: jax.Array, carry: PyTree) -> PyTree:
            first = begin + index * _INTERVAL
            population, trace = stage(common, carry[0], first, jnp.minimum(first + _INTERVAL, end), stages[index])
            return population, write(carry[1], trace, index)

        population = Population(*own, *books)
        shapes = jax.eval_shape(stage, common, population, begin, end, stages[0])[1]
        traces = jax.tree.map(lambda leaf: jnp.zeros((len(stages), *leaf.shape), leaf.dtype), shapes)
        population, traces = lax.fori_loop(0, -((begin - end) // _INTERVAL), advance, (population, traces))
        own = common[0].refresh(population.state), population.best
        return own, (population[2:], jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2), traces))

    shared = common, begin, end, jnp.reshape(temperatures, (-1, _INTERVAL)), population[2:]
    own, (books, trace) = settings.spread.run_together(run, shared, population[:2])
    return Population(*own, *books), trace


def _stage(
    meeting: Meeting,
    observe: Observe,
    common: PyTree,
    population: Population,
    begin: Array,
    end: Array,
    temperatures: jax.Array,
) -> tuple[Population, PopulationTrace]:
    """One device's sweeps up to the next meeting, and any resampling there."""
    kernel, key, sweeps = common

    def row(state: State, best: State, *rest: jax.Array) -> PyTree:
        return jnp.stack([state.energy, best.energy, *rest]), observe and observed(kernel, state, observe)

    def sweep(index: jax.Array, carry: PyTree) -> PyTree:
        (state, best, gained, log), turn = carry, index - begin
        gained += log_gain(state.energy, coldness[turn], coldness[turn + 1])
        state, acceptance = kernel.step(noise.sweep_key(key, index), state, 1 / coldness[turn + 1])
        best = keep_better(best, state)
        return state, best, gained, write(log, row(state, best, gained, acceptance), turn)

    coldness, zeros = jnp.append(population.coldness, 1 / temperatures), jnp.zeros_like(population.state.energy)
    log = blank(lambda: row(*population[:2], zeros, zeros), _INTERVAL, len(zeros))
    state, best, _, log = lax.fori_loop(begin, end, sweep, (*population[:2], zeros, log))
    numbers, values = jax.tree.map(meeting.gather, log)
    energy, lowest, gained, acceptance = numbers.swapaxes(0, 1)
    log_weights = population.log_weights + gained
    growth, shares = normalise(log_weights)

    def mean(leaf: jax.Array) -> jax.Array:
        weights = jnp.expand_dims(shares, range(1, leaf.ndim - 1))
        return jnp.sum(weights * leaf, -1, where=weights > 0)

    trace = PopulationTrace(
        temperatures,
        mean(energy) + kernel.offset,
        lowest.min(1) + kernel.offset,
        acceptance.mean(1),
        mean((energy - mean(energy)[:, None]) ** 2),
        population.log_z.total + growth - kernel.offset / temperatures,
        jnp.full(_INTERVAL, population.families()),
        jax.tree.map(mean, values),
    )
    last = end - begin - 1
    # While every replica is at an infinite energy, none is preferred.
    log_weights = jnp.where(growth[last] > -jnp.inf, log_weights[last] - growth[last], 0)
    log_z = population.log_z.add(growth[last])
    population = Population(state, best, log_weights, population.family, log_z, coldness[-1], population.rounding)
    due = (effective_size(shares[last]) < _RESAMPLE_BELOW * meeting.replicas) | (end == sweeps)
    renew = functools.partial(resample, meeting, noise.sweep_key(key, ~begin), shares[last])
    return lax.cond(due, renew, lambda population: population, population), trace


@cached_jit(static=(0,))
def _scatter(settings: _Settings, population: Population) -> tuple[jax.Array, jax.Array]:
    return population.stderr() if settings.melts else jnp.array(jnp.nan), population.families()
