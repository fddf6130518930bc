"""Population annealing."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import (
    Array,
    Clamp,
    KeyLike,
    PyTree,
    also_named,
    as_count,
    as_temperature,
    is_traced,
    namespace,
)
from jaxanneal._runtime.control import when
from jaxanneal._runtime.devices import Devices, hardware, placed
from jaxanneal._runtime.messages import warn
from jaxanneal._runtime.pytrees import pytree, static, summary
from jaxanneal.core import noise
from jaxanneal.core.model import Model
from jaxanneal.drivers.anneal import Annealing, AnnealResult, Trace, as_schedule, resume
from jaxanneal.drivers.checkpoint import Checkpoint, count_of_all_runs, key_and_checkpoint
from jaxanneal.drivers.gradients import with_slope_of_log_z
from jaxanneal.drivers.loop import Carry, Chunk, Driver, Stages, Start, Stop, first_states, run, step
from jaxanneal.drivers.precision import in_enough_precision, rescored
from jaxanneal.drivers.records import Observe, blank, is_paired, warn_if_cut, write
from jaxanneal.drivers.replicas import plan_replicas, prepare_alike, refuse_pairs
from jaxanneal.drivers.resampling import Population, is_uneven, resample
from jaxanneal.drivers.weights import Sum, from_infinity, has_collapsed, log_gain, normalise, warn_of_collapse
from jaxanneal.kernels import Kernel, State
from jaxanneal.kernels.choice import as_exact_kernel, as_search_kernel, slightly_lazy_metropolis
from jaxanneal.schedules import Schedule

if TYPE_CHECKING:
    from jaxtyping import Float, Integer

_INTERVAL = 8  # sweeps between the moments at which the devices meet
_RESAMPLE_BELOW = 0.7  # the effective share of the population below which it is resampled


@pytree
class PopulationTrace(Trace):
    """A `Trace` whose means are weighted, so that they estimate the equilibrium at each temperature.

    Attributes:
        energy_variance: the specific heat is this over n T^2.
        log_z: ln Z.
        families: how many of the first replicas still have descendants.
        values: the mean of `observe`, or None.

    >>> import jaxanneal as ja
    >>> ring = ja.ising(1.0, graph=ja.graphs.lattice(10))
    >>> trace = ja.population_anneal(0, ring, ja.schedules.geometric(5, 2, steps=100)).trace
    >>> specific_heat = trace.energy_variance / (10 * trace.temperature**2)
    >>> round(float(specific_heat[-1]), 1)
    0.2
    """

    energy_variance: Float[jax.Array, " sweeps"]
    log_z: Float[jax.Array, " sweeps"]
    families: Integer[jax.Array, " sweeps"]


@pytree
class PopulationResult(AnnealResult):
    """An `AnnealResult` whose `final_states` are samples at the last temperature.

    Attributes:
        log_z: ln Z there, which can be differentiated in the model and that temperature. It is NaN with `search`,
            with a key and a `start`, and for a kernel that has no `log_volume`.
        stderr: its standard error, from the sizes of the families.
        families: how many of the first replicas have descendants.
        ess: the number of equal families that would give that error, and at most `families`.
        collapsed: whether that is under 10 or under 5% of the replicas, as for `ais`. Trust neither number then.

    >>> import jaxanneal as ja
    >>> ring = ja.ising(1.0, graph=ja.graphs.lattice(10))
    >>> cooled = ja.population_anneal(0, ring, ja.schedules.geometric(5, 2, steps=100))
    >>> bool(abs(cooled.log_z - ja.exact.log_z(ring, 2.0)) < 5 * cooled.stderr), cooled.final_states.shape
    (True, (1024, 10))
    """

    trace: PopulationTrace
    log_z: Float[jax.Array, ""]
    stderr: Float[jax.Array, ""]
    families: Integer[jax.Array, ""]

    @property
    def ess(self) -> Array:
        xp = namespace(self.stderr)
        ess = xp.minimum(1 / (xp.asarray(self.stderr) ** 2 + 1 / self.energies.shape[-1]), xp.asarray(self.families))
        return xp.where(xp.asarray(self.log_z) == -np.inf, 0, ess)[()]

    @property
    def collapsed(self) -> Array:
        return has_collapsed(self.ess, self.energies.shape[-1])

    def __repr__(self) -> str:
        return summary(self, "best_energy", "log_z", "families")


@also_named(model="problem")
@placed
@in_enough_precision
def population_anneal(
    key: KeyLike | None,
    problem: Model | Kernel,
    schedule: Schedule | None = None,
    *,
    sweeps: int | None = None,
    replicas: int | None = None,
    lead_in: int | None = None,
    observe: Observe = None,
    search: bool = False,
    start: PyTree = None,
    clamp: Clamp | None = None,
    progress: bool = False,
    descend: bool | None = None,
    stop: Stop | None = None,
    devices: Devices = None,
) -> PopulationResult:
    """Anneal weighted replicas from T = inf, and resample them whenever the weights have grown uneven.

    It warns if ln Z rests on too few families. More sweeps cure that sooner than more replicas.

    Args:
        schedule: one positive temperature per sweep, or a function as for `anneal`. The default runs from T = inf to
            where the problem freezes or, for a kernel with a `log_prior`, to T = 1, where `log_z` is the evidence.
        replicas: by default 1,024 (fewer for tours, and up to 4,096 on an accelerator).
        lead_in: unrecorded sweeps that cool from T = inf to the first of your `schedule`, by default as many again.
            Where ln Z is not estimated they are made at that temperature.
        observe: a JAX function of one state, whose mean is recorded at every temperature.
        search: look only for minima, with the shortcuts and the schedule of `anneal`, and no lead-in.
        clamp: one for all replicas.
        key: as for `sample`. A run that is continued keeps its weights and ln Z, and needs the rest of its `schedule`.
        problem, sweeps, start, progress, descend, stop, devices: as for `anneal`.

    >>> import jaxanneal as ja
    >>> ring = ja.ising(1.0, graph=ja.graphs.lattice(10))
    >>> round(float(ja.population_anneal(0, ring, ja.schedules.geometric(5, 2, steps=100)).log_z), 1)
    8.1
    """
    kernel = as_search_kernel(problem) if search else as_exact_kernel(problem, slightly_lazy_metropolis)
    key, earlier = key_and_checkpoint(key, start, kernel, "population_anneal")
    if not search:
        warn_if_cut(kernel)
        refuse_pairs(kernel)
    if is_paired(observe):
        raise ValueError(
            "resampled replicas are not independent, so pairs of them mean nothing; use parallel_tempering"
        )
    start, record = resume(kernel, None if earlier else start)
    start, clamp, implied = prepare_alike(kernel, start, clamp, "resampling")
    implied = earlier.replicas if earlier else implied
    spread = plan_replicas(
        kernel, replicas, {"start": implied}, devices, hardware().population * kernel.default_replicas
    )
    has_log_z = not search and kernel.log_volume(clamp) is not None
    if has_log_z and start is not None:
        warn(
            "log_z will be NaN, because a population that is given a start does not begin at T = inf; "
            "to continue a run with its weights and ln Z, give a key of None"
        )
    has_log_z &= start is None
    if earlier is not None and (schedule is None or callable(schedule)):
        raise ValueError("a population that is continued needs the rest of its schedule, as an array")
    recorded = _as_temperatures(kernel, schedule, sweeps, has_log_z, search)
    if earlier is None:
        if lead_in is None:
            lead_in = 0 if search or (schedule is None and has_log_z) else len(recorded)
        lead_in = as_count("lead_in", lead_in, 0)
        before = recorded[0] * ((lead_in + 1) / np.arange(1, lead_in + 1) if has_log_z else np.ones(lead_in))
    else:  # the checkpoint is from the start of the last stage, which is made again
        before, stage_length, _ = earlier.shared[-3:]
        lead_in, shared = count_of_all_runs(stage_length, earlier.shared[:-3])
        earlier = dataclasses.replace(earlier, shared=shared)
    temperatures = _joined(before, lead_in, recorded)
    total = lead_in + len(recorded)

    first = earlier.sweeps if earlier else 0
    stages = Stages(burn_in=0, thin=_INTERVAL, period=_INTERVAL)
    driver: Driver[Any] = _Resampling(
        kernel, spread, first + total, temperatures[0], has_log_z, stages=stages, observe=observe
    )
    ends = itertools.count(driver.length, driver.length)
    watch = stop and (lambda energy: (next(ends) > lead_in) & bool(stop(energy)))
    descend = schedule is None if descend is None else descend
    options: dict[str, Any] = {"descend": descend, "progress": progress, "stop": watch, "earlier": earlier}
    # The last stage ends in a resampling, which a longer run might not make. So the checkpoint comes before it.
    options["keep_after"] = (total - 1) // _INTERVAL * _INTERVAL
    (found, stderr, families), trace, checkpoint = run(
        key, driver, Start(start, record, clamp), temperatures, sweeps=total, name="population_anneal", **options
    )
    made = total if is_traced(total) else len(trace.temperature)  # fewer after a stop
    checkpoint = _with_last_stage(checkpoint, trace, checkpoint.sweeps - first, made)
    if is_traced(lead_in) or lead_in:
        trace = _rows(trace, lead_in + np.arange(len(recorded)) if is_traced(lead_in) else slice(lead_in, None))
    log_z: PyTree = with_slope_of_log_z(problem, recorded[-1], _rows(trace.log_z, -1), found.final_states)
    result = PopulationResult(
        **vars(found) | {"trace": trace, "checkpoint": checkpoint}, log_z=log_z, stderr=stderr, families=families
    )
    if not is_traced(result):
        warn_of_collapse(result.ess, spread.count)
    return rescored(problem, result)


def _joined(before: Array, count: Any, after: Array) -> Array:
    """The first `count` of `before`, and then `after`. Its length does not depend on `count`, which may be traced."""
    xp = namespace(before, count, after)
    places = np.arange(len(before) + len(after))
    places = namespace(count).where(places < count, places, places + len(before) - count)
    return xp.concatenate([before, after]).take(places, mode="clip")


def _with_last_stage(checkpoint: Checkpoint, trace: PopulationTrace, first: Any, end: Any) -> Checkpoint:
    """Add the temperatures of these rows of the trace, padded to a whole stage; their number; and if ln Z is known."""
    xp = namespace(trace)
    stage = xp.asarray(trace.temperature).take(first + np.arange(_INTERVAL), mode="clip")
    added = stage, namespace(first, end).int32(end - first), ~xp.isnan(xp.asarray(trace.log_z)[-1])
    return dataclasses.replace(checkpoint, shared=(*checkpoint.shared, *added))


def _as_temperatures(
    kernel: Kernel, schedule: Schedule | None, sweeps: int | None, has_log_z: bool, search: bool
) -> Array:
    to_posterior = kernel.has_prior and not search
    if schedule is None and (has_log_z or to_posterior):
        steps = as_count("sweeps", kernel.default_sweeps if sweeps is None else sweeps)
        return from_infinity(kernel, np.ones(()) if to_posterior else None, steps)
    temperatures = as_temperature("schedule", as_schedule(kernel, schedule, sweeps), positive=True)
    if temperatures.ndim > 1:
        raise ValueError("replicas that are resampled must share one schedule; use jax.vmap for several")
    return temperatures


def _rows(tree: PyTree, index: Any) -> PyTree:
    """`leaf[index]` of each leaf, without a compilation for each length."""
    return jax.device_put(jax.tree.map(lambda leaf: namespace(leaf).asarray(leaf)[index], tree))


@pytree
class _Resampling(Annealing):
    """A replica's `scratch` has its gain in log weight and a log of one stage. The devices share a `Population`."""

    sweeps: int
    hottest: Array
    has_log_z: bool = static()
    replicas_meet = True

    @property
    def length(self) -> int:
        return _INTERVAL * max(super().length // _INTERVAL, 1)

    def begin(self, key: jax.Array, start: Start) -> Carry:
        spread = self.spread
        if self.has_log_z:
            state = best = spread.draw_at_infinity(self.kernel, key, start.clamp)
        else:
            state, best = first_states(self, key, start)  # type: ignore[assignment]
        zero = jnp.zeros(())
        log_z, beta = (self.kernel.log_volume(start.clamp), 0) if self.has_log_z else (jnp.nan, 1 / self.hottest)
        weights = jnp.zeros(spread.count)
        family = jnp.arange(spread.count)
        population = Population(weights, family, Sum(zero + jnp.asarray(log_z), zero), zero + beta, zero)
        log = blank(lambda: self._row(state, state, state.energy, state.energy), _INTERVAL, spread.count)
        shapes = jax.eval_shape(self._weigh, population, log, jnp.ones(_INTERVAL))[0]
        trace = jax.tree.map(lambda leaf: jnp.zeros((self.length // _INTERVAL, *leaf.shape), leaf.dtype), shapes)
        scratch = spread.zeros(), spread.pad(log)
        return Carry(state, best, scratch=scratch, shared=spread.alike(population), trace=spread.alike(trace))

    def sweep(self, chunk: Chunk, key: jax.Array, index: jax.Array, carry: Carry) -> Carry:
        gained, log = carry.scratch
        place = index - chunk.begin
        turn = index % _INTERVAL
        beta = 1 / chunk.temperatures[place]
        earlier = jnp.where(turn == 0, carry.shared.beta, 1 / chunk.temperatures[place - 1])
        gained = jnp.where(turn == 0, 0, gained) + log_gain(carry.state.energy, earlier, beta)
        carry, acceptance = step(self.kernel, key, carry, 1 / beta)
        row = self._row(carry.state, carry.best or carry.state, gained, acceptance)
        return carry._replace(scratch=(gained, write(log, row, turn)))

    def meet(self, chunk: Chunk, first: jax.Array, last: jax.Array, carry: Carry) -> Carry:
        population = carry.shared
        row = last - first - 1
        temperatures = lax.dynamic_slice_in_dim(chunk.temperatures, first - chunk.begin, _INTERVAL)
        trace, *weights = self._weigh(population, jax.tree.map(chunk.collective.gather, carry.scratch[1]), temperatures)
        log_weights, growth, shares = (leaf[row] for leaf in weights)
        population = population._replace(
            # While every replica is at an infinite energy, none is preferred.
            log_weights=jnp.where(growth > -jnp.inf, log_weights - growth, 0),
            log_z=population.log_z.add(growth),
            beta=1 / temperatures[row],
        )
        due = is_uneven(shares, _RESAMPLE_BELOW) | (last == self.sweeps)
        renew = functools.partial(resample, chunk.collective, noise.sweep_key(chunk.key, ~first), shares)
        state, population = when(due, renew, carry.state, population)
        trace = write(carry.trace, trace, (first - chunk.begin) // _INTERVAL)
        return carry._replace(state=state, shared=population, trace=trace)

    def report(self, carry: Carry, temperatures: jax.Array) -> PopulationTrace:
        trace = self.spread.whole(carry.trace)
        return jax.tree.map(lambda leaf: leaf.reshape(self.length, *leaf.shape[2:])[: len(temperatures)], trace)

    def finish(self, carry: Carry) -> Any:
        """What annealing finds, the standard error of ln Z, and the number of families."""
        stderr = jnp.where(jnp.isnan(carry.shared.log_z.total), jnp.nan, carry.shared.stderr())
        return super().finish(carry), stderr, carry.shared.families()

    def _row(self, state: State, best: State, gained: jax.Array, acceptance: jax.Array) -> PyTree:
        return jnp.stack([state.energy, best.energy, gained, acceptance]), self.observed(state)

    def _weigh(self, population: Population, log: PyTree, temperatures: jax.Array) -> PyTree:
        """For each sweep of a stage: its trace, the log weights, the growth in ln Z and each replica's share."""
        energy, lowest, gained, acceptance = log[0].swapaxes(0, 1)
        offset = self.kernel.offset
        log_weights = population.log_weights + gained
        growth, shares = normalise(log_weights)

        def mean(leaf: jax.Array) -> jax.Array:
            weights = jnp.expand_dims(shares, range(1, leaf.ndim - 1))
            return jnp.sum(weights * leaf, -1, where=weights > 0)

        trace = PopulationTrace(
            temperatures,
            mean(energy) + offset,
            lowest.min(1) + offset,
            acceptance.mean(1),
            mean((energy - mean(energy)[:, None]) ** 2),
            population.log_z.total + growth - offset / temperatures,
            jnp.full(_INTERVAL, population.families()),
            values=jax.tree.map(mean, log[1]),
        )
        return trace, log_weights, growth, shares
