"""Sampling the Boltzmann law at fixed temperatures."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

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
)
from jaxanneal._runtime.control import select
from jaxanneal._runtime.devices import Devices, hardware, placed
from jaxanneal._runtime.messages import warn
from jaxanneal._runtime.pytrees import alias, pytree, summary
from jaxanneal.core.model import Model
from jaxanneal.drivers.checkpoint import Checkpoint, key_and_checkpoint
from jaxanneal.drivers.gradients import with_slopes_of_means
from jaxanneal.drivers.loop import Carry, Chunk, Driver, Stages, Start, run, step
from jaxanneal.drivers.precision import in_enough_precision, with_fine_energies
from jaxanneal.drivers.records import (
    Observe,
    Sites,
    are_finite,
    blank_samples,
    by_sample,
    check_finite,
    is_paired,
    measure,
    observed_bytes,
    once_for_each_pair,
    write,
)
from jaxanneal.drivers.replicas import plan_replicas
from jaxanneal.kernels import Kernel
from jaxanneal.kernels.choice import as_exact_kernel

if TYPE_CHECKING:
    from jaxtyping import Float

_BURN_IN = 1000  # sweeps by default


@pytree
class Samples:
    """What `sample` drew.

    Attributes:
        values: the states, or what `observe` made of them, [samples, R, ...].
        sample_energies: the energy of each sample, [samples, R]. Also named `energies`. Outside a trace, it is NumPy's
            float64 if the model's offset would blur it.
        final_states: where the chains ended, [R, n].
        acceptance: each replica's share of visits that made a move after burn-in, [R].
        finite: whether all of a replica's samples have a finite energy, [R]. Outside a trace, False is an error.
        trapped: whether constraints have plainly kept the chains apart. Outside a trace, True is a warning.
        energies_less_offset: the energies without the model's constant. Take variances of these.
        checkpoint: what a key of None needs to continue the run.

    >>> import jaxanneal as ja
    >>> draws = ja.sample(0, ja.ising(1.0, graph=ja.graphs.lattice(10)), 2.0, samples=100)
    >>> draws.values.shape, draws.sample_energies.shape
    ((100, 64, 10), (100, 64))
    """

    values: PyTree
    energies: Float[jax.Array, "samples replicas"]
    final_states: PyTree
    acceptance: Float[jax.Array, " replicas"]
    trapped: Array | bool | None = None
    energies_less_offset: Float[jax.Array, "samples replicas"] | None = None
    checkpoint: Checkpoint | None = None

    sample_energies = alias("energies")
    sample_axis: ClassVar[int] = -2  # of the energies, counted from the end so that `vmap` keeps it
    finite = property(are_finite)

    def __repr__(self) -> str:
        return summary(self, "values", "energies")


@also_named(model="problem")
@placed
@in_enough_precision
def sample(
    key: KeyLike | None,
    problem: Model | Kernel,
    temperature: ArrayLike,
    *,
    samples: int | None = None,
    sweeps: int | None = None,
    burn_in: int | None = None,
    thin: int = 1,
    replicas: int | None = None,
    observe: Observe = None,
    start: PyTree = None,
    clamp: Clamp | None = None,
    progress: bool = False,
    devices: Devices = None,
) -> Samples:
    """Draw from P(s) = exp(-E(s)/T)/Z with independent chains.

    The plain mean of `values` or `energies` can be differentiated in the model and the temperature.

    Args:
        key: a PRNG key or a seed. None continues the run that `start` is the result of, as if it had not stopped.
        problem: a kernel, or a model, which gets `gibbs` or `tour_moves`. Also named `model`.
        temperature: a scalar, or one per replica.
        samples: how many to record from each replica.
        sweeps: in place of `samples`, how many sweeps follow the burn-in, as for `parallel_tempering`.
        burn_in: sweeps to discard first: 1,000 by default, or none if the run is continued.
        thin: sweeps per recorded sample.
        replicas: by default as for `anneal`, or as many as `temperature`, `start` or `clamp` has rows.
        observe: a JAX function of one state, whose result (any pytree) is recorded in place of the state.
            It is compiled in, so define it once and not anew for each call. For two states, see `observables.Paired`.
        start: states [n] or [R, n], or an earlier result to continue from. Random by default.
        clamp, progress, devices: as for `anneal`.

    >>> import jax, jaxanneal as ja
    >>> ferromagnet = ja.ising(1.0, graph=ja.graphs.lattice((8, 8)))
    >>> ja.sample(jax.random.key(0), ferromagnet, [2.0, 2.3, 3.0], samples=100, observe=lambda s: s.mean())
    Samples(values=[100, 3], energies=[100, 3])
    """
    kernel = as_exact_kernel(problem)
    key, earlier = key_and_checkpoint(key, start, kernel, "sample")
    burn_in = (0 if earlier else _BURN_IN) if burn_in is None else as_count("burn_in", burn_in, 0)
    thin = as_count("thin", thin)
    if (samples is None) == (sweeps is None):
        raise TypeError("give exactly one of samples and sweeps")
    count = as_count("samples", samples) if sweeps is None else as_count("sweeps", sweeps, thin) // thin
    total = as_count("burn_in + samples * thin", burn_in + count * thin)
    temperature = as_temperature("temperature", temperature)
    if temperature.ndim > 1:
        raise ValueError(f"temperature must be a scalar or one per replica, not of shape {list(temperature.shape)}")
    start, clamp, implied = kernel.prepare(None if earlier else getattr(start, "final_states", start), clamp)
    implied = earlier.replicas if earlier else implied
    first = earlier.sweeps if earlier else 0
    counts = {"temperature": len(temperature) if temperature.ndim else None, "start or clamp": implied}
    spread = plan_replicas(kernel, replicas, counts, devices, _default_replicas(kernel, observe, count))
    spread = spread.paired(is_paired(observe))
    if (
        spread.pairs
        and temperature.ndim
        and not is_traced(temperature)
        and (temperature[::2] != temperature[1::2]).any()
    ):
        raise ValueError(
            "replicas move or are observed in pairs here, so give each temperature twice, as np.repeat does"
        )

    def draw(kernel: Kernel, temperature: Array, observe: Observe) -> Samples:
        stages = Stages(first + burn_in, thin, period=Stages.period_of(first + burn_in, thin) if count > 1 else 0)
        driver = _Sampling(kernel, spread, temperature, stages=stages, samples=count, observe=observe)
        options: dict[str, Any] = {"progress": progress, "earlier": earlier, "keep_after": total}
        result, _, checkpoint = run(key, driver, Start(start, None, clamp), total, name="sample", **options)
        return dataclasses.replace(result, checkpoint=checkpoint)

    alike = not temperature.ndim and all(leaf.ndim == 1 for leaf in jax.tree.leaves(clamp))
    result = with_slopes_of_means(draw, problem, kernel, temperature, observe, alike)
    result = check_finite(with_fine_energies(problem, result))
    _warn_if_still(result.acceptance, kernel.least_acceptance, count * thin)
    return result


def _warn_if_still(acceptance: Array, least: float, sweeps: int) -> None:
    is_telling = least * sweeps * len(acceptance) >= 1  # a shorter run may accept nothing by chance
    if is_telling and not is_traced(acceptance) and (share := np.asarray(acceptance).mean()) < least:
        warn(
            f"the chains accepted {share:.2%} of their moves, so the samples have hardly left their start; "
            "use a smaller step, such as random_walk(scale) with 2.4/sqrt(entries) times the width of the target"
        )


def _default_replicas(kernel: Kernel, observe: Observe, samples: int) -> int:
    """The kernel's, less any that an accelerator has added and whose samples would fill its memory."""
    count = kernel.default_replicas
    return (
        count
        if hardware().cpu
        else min(count, hardware().replicas(64, samples * observed_bytes(kernel, observe) // 16))
    )


class _Counts(NamedTuple):
    """Each replica's total acceptance since the burn-in, and the number of sweeps in that total."""

    accepted: Float[jax.Array, " replicas"]
    sweeps: jax.Array


@pytree
class _Sampling(Driver[Samples]):
    """Each replica has its `_Counts`, and its temperature in its `scratch`. A stage ends at each sample."""

    temperature: Array
    stages: Stages = dataclasses.field(kw_only=True)

    def begin(self, key: jax.Array, start: Start) -> Carry:
        spread = self.spread
        state = spread.init(self.kernel, key, start.states, start.clamp)
        samples = spread.pad(blank_samples(self.kernel, state, self.observe, self.samples, spread.count))
        temperatures = spread.pad(jnp.zeros(spread.count) + self.temperature)
        return Carry(state, own=_Counts(spread.zeros(), spread.zeros()), scratch=temperatures, samples=samples)

    def sweep(self, chunk: Chunk, key: jax.Array, index: jax.Array, carry: Carry) -> Carry:
        carry, acceptance = step(self.kernel, key, carry, carry.scratch)
        if (tuned := self.kernel.tuned(carry.state)) is not carry.state:
            # The last quarter lets the chains forget that their step sizes depended on their past.
            carry = carry._replace(state=select(index < self.stages.burn_in // 4 * 3, tuned, carry.state))
        counts = index >= self.stages.burn_in
        return carry._replace(
            own=_Counts(carry.own.accepted + jnp.where(counts, acceptance, 0), carry.own.sweeps + counts)
        )

    def record(self, first: jax.Array, carry: Carry) -> PyTree:
        return write(carry.samples, measure(self.kernel, carry.state, self.observe), self.stages.row(first))

    def finish(self, carry: Carry) -> Samples:
        state, counts = self.spread.collect((carry.state, carry.own))
        values, energies = by_sample(carry.samples, self.spread.count)
        return Samples(
            values=Sites(once_for_each_pair(values, self.observe)),
            energies=energies + self.kernel.offset,
            final_states=Sites(self.spread.positions(self.kernel, carry.state)),
            acceptance=counts.accepted / counts.sweeps,
            trapped=self.kernel.trapped(state),
            energies_less_offset=energies,
        )
