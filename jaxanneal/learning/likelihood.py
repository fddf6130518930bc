"""The log-likelihood, and the gradient of its negative: free minus clamped moments."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._arrays import Array, Data, KeyLike, PyTree, as_key
from jaxanneal._jit import bounded_jit
from jaxanneal.learning import enumeration, refining
from jaxanneal.learning.base import Machine, Phase
from jaxanneal.learning.cooling import rough_log_z
from jaxanneal.learning.data import Learner, as_rows, as_visible
from jaxanneal.learning.layers import Layers
from jaxanneal.learning.objectives import Objective
from jaxanneal.learning.renewal import Renewed, have_mixed, renew
from jaxanneal.learning.restricted import RBM
from jaxanneal.learning.statistics import Exact, MeanField, Sampled, Statistics, as_statistics, count_chains, estimate
from jaxanneal.learning.tables import Dense, Table

AFFORDABLE = 2**18  # terms of an exact sum that take about as long as sampling
_AFFORDABLE_SCORE = 2**24
_Learner = TypeVar("_Learner", bound=Learner)
_SMALL, _NARROW = 2**12, (256, 2**17)  # the couplings, or the visible units and couplings, up to which chains renew
_CHECKED_FROM = 2**15  # sweeps of single chains in a run, beside which the check of mixing costs little
DEEP_POSTERIOR = MeanField(start="annealed", sweeps=6, chains=1, hottest=1)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Likelihood(Objective):
    """Minus the mean log-likelihood. Its gradient is the moments of a free phase less those of a clamped one.

    Attributes:
        free, clamped: the statistics of each phase, as `statistics` and `clamped` are for `fit`.
    """

    free: Statistics | None = None
    clamped: Statistics | None = None

    @property
    def persistent(self) -> bool:
        return getattr(self.free, "start", None) == "persistent"

    def settled(self, machine: Learner, rows: int) -> Objective:
        if isinstance(machine, Machine):
            return choose_phases(machine, rows, self.free, self.clamped, training=True)
        return refining.choose(machine, self.free, training=True)

    def loss(self, machine: Machine, batch: Array) -> jax.Array:
        return -mean_log_likelihood(machine, Dense(batch))

    def gradient(self, key: jax.Array, machine: Machine, batch: Array, chains: PyTree) -> tuple[Machine, PyTree]:
        return contrast(key, machine, batch, self, chains)

    def start(self, machine: Machine, batch: Array) -> PyTree:
        if isinstance(self.free, Sampled) and self.free.start == "renewed":
            return Renewed.due(self.free.chains or int(np.clip(len(batch), 64, 256)), len(machine.biases))
        if not self.persistent or not isinstance(self.free, Sampled | MeanField):
            return None
        spins = jnp.asarray(batch, float)
        chains = jnp.concatenate([machine.inward(spins[:, machine.inputs :]), jnp.tanh(machine.phase(spins).fields)], 1)
        return jnp.broadcast_to(chains, (count_chains(self.free, len(spins), annealed=False), *chains.shape))

    def has_loss(self, machine: Machine, rows: int) -> bool:
        return self == Likelihood(Exact(), Exact()) or is_cheap(machine, rows)

    def exact_gradient(self, machine: Machine, batch: Array) -> Machine:
        return contrast(jax.random.key(0), machine, batch, Likelihood(Exact(), Exact()), None)[0]

    def score(self, key: jax.Array, machine: Machine, rows: Table) -> jax.Array:
        return _mean_difference(machine, rows, lambda phase: rough_log_z(key, phase, _AFFORDABLE_SCORE))

    def mixed(self, key: jax.Array, machine: Machine, batch: Array, chains: PyTree, steps: int) -> jax.Array | None:
        if not (self.persistent and isinstance(self.free, Sampled) and isinstance(machine, RBM)):
            return None
        states, spins = jax.lax.collapse(chains, 0, 2)[:, None], jnp.asarray(batch[:1024], float)
        if (work := steps * len(states) * (self.free.sweeps or 1)) < _CHECKED_FROM:
            return None
        seeds = seeds_of(machine, spins, estimate(key, DEEP_POSTERIOR, machine.phase(spins)).draws)
        return have_mixed(key, _layers(machine, spins), states, seeds, int(np.clip(work // 1000, 40, 400)))


Phases = Likelihood


def free_phase(machine: Machine, visible: jax.Array, shared: bool = True) -> Phase:
    """The phase with the inputs clamped. Without inputs it is the same for all patterns, so one may stand for all."""
    return machine.phase(visible[: 1 if shared and not machine.inputs else None, : machine.inputs])


def is_cheap(machine: Learner, rows: int) -> bool:
    """Whether the exact likelihood of so many rows takes no longer than a step of sampling."""
    if not isinstance(machine, Machine):
        return refining.cost(machine) <= AFFORDABLE
    return sum(map(enumeration.cost, _outlines(machine, rows))) <= AFFORDABLE


def _outlines(machine: Machine, rows: int) -> tuple[Phase, Phase]:
    """The shapes of the free and the clamped phase."""
    visible = jax.ShapeDtypeStruct((rows, machine.inputs + machine.outputs), jnp.result_type(float))
    return jax.eval_shape(lambda machine, rows: (free_phase(machine, rows), machine.phase(rows)), machine, visible)


def choose_phases(
    machine: Machine, rows: int, statistics: Statistics | None, clamped: Any, training: bool
) -> Likelihood:
    """The statistics of each phase, with nothing left to "auto"."""
    outline, clamped_outline = _outlines(machine, rows)
    free, layered = as_statistics(statistics, outline, AFFORDABLE), isinstance(machine, RBM)
    if getattr(clamped, "start", "auto") not in ("auto", "annealed"):
        raise ValueError("the clamped phase has a new clamp for each pattern, so its start must be 'annealed'")
    if getattr(free, "start", None) == "renewed" and not layered:
        raise ValueError("start='renewed' is for machines from rbm; use start='annealed'")
    if layered and not isinstance(free, Exact) and clamped is None:
        cheap = isinstance(free, Sampled) and enumeration.cost(clamped_outline) <= AFFORDABLE
        posterior = (
            dataclasses.replace(DEEP_POSTERIOR, tap=True, sweeps=24) if getattr(free, "tap", False) else DEEP_POSTERIOR
        )
        clamped = Exact() if cheap or not clamped_outline.listed else posterior
    if not isinstance(free, Exact) and free.start != "annealed" and clamped is None:
        # The sweeps and samples of a warm start would be too few to anneal with.
        lengths = {"sweeps": None, "samples": None} if isinstance(free, Sampled) else {"sweeps": None}
        clamped = free if free.start == "auto" else dataclasses.replace(free, **lengths)  # type: ignore[arg-type]
    if isinstance(free, Sampled) and free.start == "auto":
        # Persistent chains stick on tightly clustered data, so by default a machine for a narrow table pays for more.
        size = machine.couplings.size
        renewed = statistics is None and (size <= _SMALL or (machine.outputs <= _NARROW[0] and size <= _NARROW[1]))
        free = dataclasses.replace(
            free, start=("renewed" if renewed else "persistent") if training and layered else "annealed"
        )
    if isinstance(free, MeanField) and free.start == "auto":
        free = dataclasses.replace(free, start="annealed" if machine.inputs else "data")
    return Likelihood(free, as_statistics(clamped or free, clamped_outline, AFFORDABLE))


@bounded_jit()
def contrast(
    key: jax.Array, machine: Machine, visible: Array, phases: Any, chains: PyTree = None
) -> tuple[Any, PyTree]:
    """The gradient on a batch, and the chains after it."""
    clamped_key, free_key = jax.random.split(key)
    spins, start = jnp.asarray(visible, float), getattr(phases.free, "start", None)
    clamped = estimate(clamped_key, phases.clamped, machine.phase(spins))
    if start == "renewed":
        free, chains = renew(
            free_key, phases.free, _layers(machine, spins), chains, seeds_of(machine, spins, clamped.draws)
        )
        return machine.contrast(spins, free, clamped), chains
    if start == "data":
        outputs = machine.inward(spins[:, machine.inputs :])
        chains = jnp.concatenate([jnp.broadcast_to(outputs, (len(clamped.states), *outputs.shape)), clamped.states], -1)
    inputs = spins if chains is None or machine.inputs else chains[0]
    if chains is not None and chains.shape[1] != len(inputs):
        raise ValueError(
            f"the persistent chains were made for {chains.shape[1]} inputs, not {len(inputs)}; keep the data"
        )
    shared = isinstance(phases.free, Exact) or (
        chains is None and isinstance(machine, RBM) and phases.free.chains is None
    )
    free = estimate(free_key, phases.free, free_phase(machine, inputs, shared), chains)
    kept = jnp.broadcast_to(free.states, chains.shape) if phases.persistent and chains is not None else None
    return machine.contrast(spins, free, clamped), kept


def seeds_of(machine: Machine, spins: jax.Array, hidden: jax.Array) -> jax.Array:
    """Rows as states of the free phase, given draws of their hidden units."""
    return jnp.concatenate([machine.inward(spins), hidden[0]], 1)


def _layers(machine: Machine, spins: jax.Array) -> Layers:
    phase = free_phase(machine, spins)
    assert isinstance(phase, Layers)
    return phase


def gradient(
    key: KeyLike,
    machine: _Learner,
    data: Data,
    *,
    statistics: Statistics | None = None,
    clamped: Statistics | None = None,
) -> _Learner:
    """The gradient of minus `log_likelihood`, which is that of the conditional KL divergence, shaped like `machine`.

    It is <s_i s_j>_free - <s_i s_j>_clamped for a coupling, and likewise with <s_i> for a bias. The free phase holds
    the inputs, and the clamped phase the outputs too. `data`, `statistics` and `clamped` are as for `fit`.

    >>> import jax, jaxanneal as ja
    >>> coin = ja.boltzmann_machine(jax.random.key(0), outputs=1, hidden=0, scale=0)
    >>> ja.gradient(jax.random.key(1), coin, [1, 1, 1, 0]).biases.tolist()
    [-0.5]
    """
    visible = as_visible(machine, data)
    if isinstance(machine, Machine):
        objective: Objective = choose_phases(machine, len(visible), statistics, clamped, training=False)
    else:
        objective = refining.choose(machine, statistics, training=False)
    if getattr(statistics, "start", None) in ("persistent", "renewed"):
        raise ValueError("persistent chains must be carried between steps; use fit, or ja.learning.step")
    return objective.gradient(as_key(key), machine, visible, None)[0]


def log_likelihood(machine: Learner, data: Data) -> jax.Array:
    """The exact mean of ln Q(y|x) over `data`, in nats.

    It enumerates the outputs and hidden units, less a last layer with no connections inside it; for an RBM, the
    smaller layer. The limit is 25 units. With Gaussian units it is ln of a density. An Ising or a Potts model has all
    its states enumerated.

    >>> import jax, jaxanneal as ja
    >>> coin = ja.boltzmann_machine(jax.random.key(0), outputs=1, hidden=0, scale=0)
    >>> round(float(ja.log_likelihood(coin, [1, 0])), 4)
    -0.6931
    """
    return mean_log_likelihood(machine, as_rows(machine, data))


@bounded_jit()
def mean_log_likelihood(machine: Learner, rows: Table) -> jax.Array:
    if isinstance(machine, Machine):
        return _mean_difference(machine, rows, enumeration.log_z)
    return refining.mean_log_likelihood(machine, rows)


def _mean_difference(machine: Machine, rows: Table, log_z: Callable[[Phase], jax.Array]) -> jax.Array:
    def part(block: jax.Array, weights: jax.Array) -> jax.Array:
        spins = block.astype(float)
        return jnp.sum(
            weights * (log_z(machine.phase(spins)) - (log_z(free_phase(machine, spins)) if machine.inputs else 0))
        )

    shared = 0 if machine.inputs else log_z(machine.phase(jnp.zeros((1, 0))))[0]
    return rows.total(part, None, len(machine.biases)) - shared
