"""The log-likelihood, and the gradient of its negative: free minus clamped moments."""

import dataclasses
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from jaxanneal._arrays import Array, Data, KeyLike, as_key
from jaxanneal._jit import bounded_jit
from jaxanneal.learning import enumeration
from jaxanneal.learning.base import Machine, Phase
from jaxanneal.learning.data import as_visible
from jaxanneal.learning.restricted import RBM
from jaxanneal.learning.statistics import Exact, MeanField, Sampled, Statistics, as_statistics, estimate

AFFORDABLE = 2**18  # terms of an exact sum that take about as long as sampling
_Machine = TypeVar("_Machine", bound=Machine)
_ANNEALED_UP_TO = 4096  # couplings


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Phases:
    """The statistics of each phase, with nothing left to "auto"."""

    free: Statistics
    clamped: Statistics

    @property
    def persistent(self) -> bool:
        return getattr(self.free, "start", None) == "persistent"


def free_phase(machine: Machine, visible: jax.Array, shared: bool = True) -> Phase:
    """The phase with the inputs clamped. Without inputs it is the same for all patterns, so one may stand for all."""
    return machine.phase(visible[: 1 if shared and not machine.inputs else None, : machine.inputs])


def choose_phases(machine: Machine, rows: int, statistics: Statistics | None, clamped: Any, training: bool) -> Phases:
    visible = jax.ShapeDtypeStruct((rows, machine.inputs + machine.outputs), jnp.result_type(float))
    free = as_statistics(statistics, jax.eval_shape(free_phase, machine, visible), AFFORDABLE)
    if getattr(clamped, "start", "auto") not in ("auto", "annealed"):
        raise ValueError("the clamped phase has a new clamp for each pattern, so its start must be 'annealed'")
    if not isinstance(free, Exact) and free.start != "annealed" and clamped is None:
        # The sweeps and samples of a warm start would be too few to anneal with.
        lengths = {"sweeps": None, "samples": None} if isinstance(free, Sampled) else {"sweeps": None}
        clamped = free if free.start == "auto" else dataclasses.replace(free, **lengths)  # type: ignore[arg-type]
    if isinstance(free, Sampled) and free.start == "auto":
        # Persistent chains stick on tightly clustered data, so by default a small RBM pays for annealing.
        warm = training and isinstance(machine, RBM) and (statistics or machine.couplings.size > _ANNEALED_UP_TO)
        free = dataclasses.replace(free, start="persistent" if warm else "annealed")
    if isinstance(free, MeanField) and free.start == "auto":
        free = dataclasses.replace(free, start="annealed" if machine.inputs else "data")
    phase = jax.eval_shape(type(machine).phase, machine, visible)
    return Phases(free, as_statistics(clamped or free, phase, AFFORDABLE))


@bounded_jit()
def contrast(
    key: jax.Array, machine: _Machine, visible: Array, phases: Phases, chains: jax.Array | None = None
) -> tuple[_Machine, jax.Array | None]:
    """The gradient on a batch of spins, and the persistent chains after it."""
    clamped_key, free_key = jax.random.split(key)
    spins = jnp.asarray(visible, float)
    clamped = estimate(clamped_key, phases.clamped, machine.phase(spins))
    if getattr(phases.free, "start", None) == "data":
        outputs = jnp.broadcast_to(spins[:, machine.inputs :], (*clamped.states.shape[:2], machine.outputs))
        chains = jnp.concatenate([outputs, clamped.states], -1)
    free = estimate(free_key, phases.free, free_phase(machine, spins, isinstance(phases.free, Exact)), chains)
    if phases.persistent and chains is not None:
        return machine.contrast(spins, free, clamped), jnp.broadcast_to(free.states, chains.shape)
    return machine.contrast(spins, free, clamped), None


def gradient(
    key: KeyLike,
    machine: _Machine,
    data: Data,
    *,
    statistics: Statistics | None = None,
    clamped: Statistics | None = None,
) -> _Machine:
    """The gradient of minus `log_likelihood`, which is that of the conditional KL divergence, shaped like `machine`.

    It is <s_i s_j>_free - <s_i s_j>_clamped for a coupling, and likewise with <s_i> for a bias. The free phase holds
    the inputs, and the clamped phase the outputs too. `data`, `statistics` and `clamped` are as for `fit`.

    >>> import jax, jaxanneal as ja
    >>> coin = ja.boltzmann_machine(jax.random.key(0), outputs=1, hidden=0, scale=0)
    >>> ja.gradient(jax.random.key(1), coin, [1, 1, 1, 0]).biases.tolist()
    [-0.5]
    """
    visible = as_visible(machine, data)
    phases = choose_phases(machine, len(visible), statistics, clamped, training=False)
    if phases.persistent:
        raise ValueError("persistent chains must be carried between steps; use fit, or ja.learning.step")
    return contrast(as_key(key), machine, visible, phases)[0]


def log_likelihood(machine: Machine, data: Data) -> jax.Array:
    """The exact mean of ln Q(y|x) over `data`, in nats.

    It enumerates the outputs and hidden units, less a last layer with no connections inside it; for an RBM, the
    smaller layer. The limit is 25 units.

    >>> import jax, jaxanneal as ja
    >>> coin = ja.boltzmann_machine(jax.random.key(0), outputs=1, hidden=0, scale=0)
    >>> round(float(ja.log_likelihood(coin, [1, 0])), 4)
    -0.6931
    """
    return mean_log_likelihood(machine, as_visible(machine, data))


@bounded_jit()
def mean_log_likelihood(machine: Machine, visible: Array) -> jax.Array:
    spins = jnp.asarray(visible, float)
    return jnp.mean(enumeration.log_z(machine.phase(spins)) - enumeration.log_z(free_phase(machine, spins)))
