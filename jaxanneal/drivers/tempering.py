"""Parallel tempering."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal import schedules
from jaxanneal._runtime.arrays import (
    Array,
    ArrayLike,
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
from jaxanneal._runtime.devices import Devices, placed
from jaxanneal._runtime.pytrees import alias, pytree, summary
from jaxanneal.core import noise
from jaxanneal.core.model import Model
from jaxanneal.drivers.anneal import resume
from jaxanneal.drivers.checkpoint import Checkpoint, key_and_checkpoint
from jaxanneal.drivers.gradients import with_slopes_of_means
from jaxanneal.drivers.ladders import Ladders, inverse, on_rungs, respace
from jaxanneal.drivers.loop import Carry, Chunk, Driver, Stages, Start, Stop, first_states, run, step
from jaxanneal.drivers.precision import in_enough_precision, rescored, with_fine_energies
from jaxanneal.drivers.records import (
    Observe,
    are_finite,
    blank_samples,
    by_sample,
    check_finite,
    is_paired,
    measure,
    observed_bytes,
    once_for_each_pair,
    winners,
    write,
)
from jaxanneal.drivers.replicas import Replicas, plan_replicas, prepare_alike
from jaxanneal.kernels import Kernel, State
from jaxanneal.kernels.choice import as_exact_kernel, as_search_kernel
from jaxanneal.kernels.temperatures import range_of

if TYPE_CHECKING:
    from jaxtyping import Float, Integer

_MOST_SAMPLES = 1000  # recorded by default
_MOST_BYTES = 2**28  # in those samples
_SEARCH_PERIOD = 8  # sweeps in an accelerator's stage, if no samples are kept
_HOTTER = 1.5  # than annealing starts, so that the top rung forgets quickly
_ROUNDS = np.array([1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 7 / 8, 1])  # where each ends, as a share of the burn-in


@pytree
class TemperingResult:
    """What `parallel_tempering` drew from L ladders of K rungs. `ja.estimate` of it gives one mean per rung.

    Attributes:
        values: the states, or what `observe` made of them, [samples, L, K, ...].
        sample_energies: the energy of each sample, [samples, L, K]. Also named `energies`.
        temperatures: the rungs, after any tuning, [K].
        swap_rates: the chance of an exchange between each rung and the next, [K - 1].
        round_trips: for each ladder, the journeys from the first rung to the last and back after burn-in, [L].
            If there are few, the cold rungs may be out of equilibrium.
        best_state, best_energy: the lowest that any replica has been.
        best_states, best_energies: the same for each replica, [L K, n] and [L K].
        final_states: what is on each rung at the end, ladder after ladder, [L K, n].
        sweeps: how many were made, with the burn-in.
        finite, trapped, energies_less_offset, checkpoint: as for `Samples`; the first is [L, K].

    >>> import jaxanneal as ja
    >>> run = ja.parallel_tempering(0, ja.ising(1.0, graph=ja.graphs.lattice((8, 8))), [1.5, 2, 2.5, 3], sweeps=500)
    >>> run.swap_rates.shape, ja.estimate(run.sample_energies).mean.shape
    ((3,), (4,))
    """

    values: PyTree
    energies: Float[jax.Array, "samples ladders rungs"]
    temperatures: Float[jax.Array, " rungs"]
    swap_rates: Float[jax.Array, " rungs-1"]
    round_trips: Integer[jax.Array, " ladders"]
    best_state: PyTree
    best_energy: Float[jax.Array, ""]
    best_states: PyTree
    best_energies: Float[jax.Array, " ladders*rungs"]
    final_states: PyTree
    sweeps: Integer[jax.Array, ""]
    trapped: Array | bool | None = None
    energies_less_offset: Float[jax.Array, "samples ladders rungs"] | None = None
    checkpoint: Checkpoint | None = None

    sample_energies = alias("energies")
    sample_axis: ClassVar[int] = -3  # of the energies, counted from the end so that `vmap` keeps it
    finite = property(are_finite)

    def __repr__(self) -> str:
        return summary(self, "best_energy", "values")


@also_named(model="problem")
@placed
@in_enough_precision
def parallel_tempering(
    key: KeyLike | None,
    problem: Model | Kernel,
    temperatures: ArrayLike | None = None,
    *,
    sweeps: int = 2000,
    burn_in: int | None = None,
    thin: int | None = None,
    ladders: int | None = None,
    rungs: int | None = None,
    replicas: int | None = None,
    tune: bool | None = None,
    observe: Observe = None,
    search: bool = False,
    start: PyTree = None,
    clamp: Clamp | None = None,
    progress: bool = False,
    stop: Stop | None = None,
    devices: Devices = None,
) -> TemperingResult:
    """Sample at several temperatures at once, and after each sweep let neighbouring rungs exchange their replicas.

    Args:
        temperatures: the rungs, rising or falling. By default they rise over the automatic range, and are tuned.
        sweeps: how many follow the burn-in.
        burn_in: a quarter of `sweeps` by default, or none if a key of None continues the run.
        thin: sweeps per sample. By default enough to record at most 1,000 samples and 256 MB.
        ladders: how many independent ones, by default enough for twice `anneal`'s replicas. Each stays on one device.
        rungs: how many the automatic ladder has. By default about the square root of the number of variables.
        replicas: in place of `ladders`, the number in all, which is the ladders times the rungs.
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
    kernel = as_search_kernel(problem) if search else as_exact_kernel(problem)
    key, earlier = key_and_checkpoint(key, start, kernel, "parallel_tempering")
    if stop is not None and not search:
        raise ValueError("a run that stops at a low energy would bias its samples; stop needs search=True")
    if isinstance(start, TemperingResult) and (temperatures is None or earlier):
        _check_same_ends(temperatures, start.temperatures)
        temperatures = start.temperatures
    start, record = resume(kernel, None if earlier else start)
    start, clamp, implied = prepare_alike(kernel, start, clamp, "exchanging")
    implied = earlier.replicas if earlier else implied
    first = earlier.sweeps if earlier else 0
    tune = temperatures is None if tune is None else bool(tune)
    temperatures = _as_ladder(kernel, temperatures, rungs)
    spread = _plan(kernel, len(temperatures), ladders, replicas, implied, devices)
    spread = spread.paired(kernel.pairs or is_paired(observe))
    sweeps = as_count("sweeps", sweeps)
    burn_in = (0 if earlier else sweeps // 4) if burn_in is None else as_count("burn_in", burn_in, 0)
    if thin is None:
        thin = sweeps if search else _thinning(kernel, observe, sweeps, spread.count)
    if (thin := as_count("thin", thin)) > sweeps:
        raise ValueError(f"thin is {thin}, so {sweeps} sweeps would give no sample")
    rounds = namespace(first).append(first + (burn_in * _ROUNDS).astype(np.int32), np.int32(2**31 - 1))
    samples = 0 if search else sweeps // thin
    stages = Stages(
        first + burn_in, thin, Stages.period_of(first + burn_in, thin) if samples else _SEARCH_PERIOD, rounds
    )
    total = as_count("burn_in + sweeps", burn_in + sweeps)

    def draw(kernel: Kernel, temperatures: Array, observe: Observe) -> TemperingResult:
        driver = _Tempering(kernel, spread, temperatures, tune, stages=stages, samples=samples, observe=observe)
        options: dict[str, Any] = {"descend": search, "progress": progress, "stop": stop, "earlier": earlier}
        fresh = Start(start, record, clamp)
        result, _, checkpoint = run(key, driver, fresh, total, name="parallel_tempering", keep_after=total, **options)
        return dataclasses.replace(result, checkpoint=checkpoint)

    if search or tune:
        result = draw(kernel, temperatures, observe)
    else:
        result = with_slopes_of_means(draw, problem, kernel, temperatures, observe, True)
    return check_finite(with_fine_energies(problem, rescored(problem, result)))


def _check_same_ends(given: ArrayLike | None, ladder: Array) -> None:
    """The inner rungs may have been tuned since they were given."""
    if given is not None and not is_traced(given, ladder):
        ends = [0, -1]
        if np.shape(given) != ladder.shape or not np.allclose(
            np.asarray(given)[ends], np.asarray(ladder)[ends], 1e-5, 0
        ):
            raise ValueError("a run that is continued keeps its ladder; leave temperatures out")


def default_rungs(kernel: Kernel) -> int:
    return int(np.clip(2 ** round(math.log2(kernel.size + 1) / 2), 8, 64))


def _as_ladder(kernel: Kernel, temperatures: ArrayLike | None, rungs: int | None) -> Array:
    if temperatures is None:
        hot, cold = range_of(kernel)
        rungs = default_rungs(kernel) if rungs is None else rungs
        return schedules.geometric(cold, _HOTTER * hot, steps=as_count("rungs", rungs, 2))
    temperatures = as_temperature("temperatures", temperatures, positive=True)
    if temperatures.ndim != 1 or len(temperatures) < 2:
        raise ValueError("temperatures must list two or more rungs; for one temperature use sample")
    if rungs not in (None, len(temperatures)):
        raise ValueError(f"rungs is {rungs} but there are {len(temperatures)} temperatures; leave rungs out")
    return temperatures


def _plan(
    kernel: Kernel, rungs: int, ladders: int | None, replicas: int | None, implied: int | None, devices: Devices
) -> Replicas:
    if replicas is not None and as_count("replicas", replicas) % rungs:
        raise ValueError(f"replicas is {replicas}, but must be a multiple of the {rungs} rungs")
    if implied is not None and implied % rungs:
        raise ValueError(f"start has {implied} states, which is not one for each of the {rungs} rungs of each ladder")
    if ladders is None and replicas is None and implied is None:
        ladders = 2 * max(kernel.default_replicas // rungs, 1)
    counts = {
        "ladders times rungs": None if ladders is None else as_count("ladders", ladders) * rungs,
        "start": implied,
    }
    return plan_replicas(kernel, replicas, counts, devices, group=rungs)


def _thinning(kernel: Kernel, observe: Observe, sweeps: int, replicas: int) -> int:
    size = replicas * observed_bytes(kernel, observe)
    return -(-sweeps // int(np.clip(_MOST_BYTES // max(size, 1), 1, _MOST_SAMPLES)))


class _Shared(NamedTuple):
    temperatures: Float[jax.Array, " rungs"]
    counted_from: jax.Array  # the sweep at which the ladders' counts were cleared
    done: jax.Array

    def swap_rates(self, chances: jax.Array) -> jax.Array:
        totals = chances.reshape(-1, len(self.temperatures)).mean(0)[:-1]
        sweeps = jnp.maximum(self.done - self.counted_from, 1).astype(totals.dtype)
        return jnp.minimum(totals / sweeps, 1)  # rounding can take a rate over 1


class _Report(NamedTuple):
    best_energy: jax.Array


def _reordered(tree: PyTree, order: jax.Array) -> PyTree:
    return jax.tree.map(lambda leaf: leaf.at[..., order].get(mode="promise_in_bounds"), tree)


@pytree
class _Tempering(Driver[TemperingResult]):
    """The replicas carry their `Ladders`. A stage ends at each sample, and at each round of the burn-in."""

    temperatures: Array
    tune: bool
    stages: Stages = dataclasses.field(kw_only=True)
    replicas_meet = True

    def begin(self, key: jax.Array, start: Start) -> Carry:
        state, best = first_states(self, key, start)
        filled = self.spread.filled()
        samples = blank_samples(self.kernel, state, self.observe, self.samples, filled.count) if self.samples else None
        ladders, samples = filled.pad((Ladders.start(filled.count, filled.group), samples))
        shared = _Shared(jnp.asarray(self.temperatures), jnp.zeros((), np.int32), jnp.zeros((), np.int32))
        return Carry(state, best, own=ladders, samples=samples, shared=filled.alike(shared))

    def sweep(self, chunk: Chunk, key: jax.Array, index: jax.Array, carry: Carry) -> Carry:
        ladders = carry.own
        temperatures = on_rungs(carry.shared.temperatures, ladders.rung)
        replicas = Carry(carry.state, carry.best)
        if self.kernel.pairs:
            order = ladders.in_pairs(self.spread.group)
            replicas = _reordered(
                step(self.kernel, key, _reordered(replicas, order), temperatures[order])[0], inverse(order)
            )
        else:
            replicas = step(self.kernel, key, replicas, temperatures)[0]
        # The highest streams belong to no replica.
        draws = noise.independent(noise.exponential, key, ~replicas.state.stream)(jnp.uint32(0))
        return replicas._replace(own=ladders.exchange(replicas.state.energy, carry.shared.temperatures, draws, index))

    def record(self, first: jax.Array, carry: Carry) -> PyTree:
        return carry.samples and write(carry.samples, self._measure(carry.state, carry.own), self.stages.row(first))

    def meet(self, chunk: Chunk, first: jax.Array, last: jax.Array, carry: Carry) -> Carry:
        def end_round(ladders: Ladders, shared: _Shared) -> tuple[Ladders, _Shared]:
            spaced = respace(shared.temperatures, shared.swap_rates(chunk.collective.gather(ladders.chances)))
            temperatures = jnp.where(self.tune & (last < self.stages.burn_in), spaced, shared.temperatures)
            cleared = ladders._replace(trips=0 * ladders.trips, chances=0 * ladders.chances)
            return cleared, _Shared(temperatures, last, last)

        rounds = jnp.asarray(self.stages.other_ends)
        has_ended = jnp.any((first < rounds) & (rounds <= last))
        ladders, shared = when(has_ended, end_round, carry.own, carry.shared._replace(done=last))
        return carry._replace(own=ladders, shared=shared)

    def _measure(self, state: State, ladders: Ladders) -> PyTree:
        """A sample, in the order of the slots."""
        if not is_paired(self.observe):
            taken = measure(self.kernel, state, self.observe)
        else:
            order = ladders.in_pairs(self.spread.group)
            taken = _reordered(measure(self.kernel, _reordered(state, order), self.observe), inverse(order))
        return jax.tree.map(lambda leaf: ladders.by_slot(leaf, self.spread.group), taken)

    def report(self, carry: Carry, temperatures: jax.Array) -> _Report:
        best = carry.best or carry.state
        return _Report(self.spread.collect(best.energy).min(keepdims=True) + self.spread.whole(self.kernel.offset))

    def finish(self, carry: Carry) -> TemperingResult:
        kernel, spread = self.kernel, self.spread
        state, ladders = spread.collect((carry.state, carry.own))
        state = jax.tree.map(lambda leaf: ladders.by_slot(leaf, spread.group), state)
        samples = by_sample(carry.samples or blank_samples(kernel, state, None, 0, spread.count), spread.count)
        samples = lax.optimization_barrier(samples)  # fused with the reshaping, their transposition compiles slowly
        shape = spread.count // spread.group, spread.group
        values, energies = jax.tree.map(lambda leaf: leaf.reshape(len(leaf), *shape, *leaf.shape[2:]), samples)
        found = winners(kernel, spread, cast(State, carry.best))
        return TemperingResult(
            values=once_for_each_pair(values, self.observe),
            energies=energies + kernel.offset,
            temperatures=carry.shared.temperatures,
            swap_rates=carry.shared.swap_rates(ladders.chances),
            round_trips=ladders.trips.reshape(shape).sum(1),
            best_state=found.best_state,
            best_energy=found.best_energy,
            best_states=found.states,
            best_energies=found.energies,
            final_states=kernel.positions(state),
            sweeps=carry.shared.done,
            trapped=kernel.trapped(state),
            energies_less_offset=energies,
        )
