"""What all Boltzmann machines share: the learning rule, which is the moments of a free phase less a clamped one's."""

import abc
import dataclasses
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, Data, PyTree, as_finite, namespace
from jaxanneal.core import noise
from jaxanneal.learning.conditionals import enumeration
from jaxanneal.learning.conditionals.base import Draws
from jaxanneal.learning.conditionals.layers import QUICK_MEAN_FIELD
from jaxanneal.learning.conditionals.spins import Spins
from jaxanneal.learning.data import (
    as_known,
    as_sparse,
    as_spins,
    as_table,
    beside,
    check_same_rows,
    compress,
    is_sparse,
)
from jaxanneal.learning.equilibrium.moments import estimate
from jaxanneal.learning.equilibrium.renewal import MOST_ANCHORS, have_mixed, renew
from jaxanneal.learning.machines.base import AFFORDABLE, Trainable
from jaxanneal.learning.machines.pairs import pairs_of
from jaxanneal.learning.machines.site_laws import PairSiteLaws, SiteLaws
from jaxanneal.learning.statistics import Exact, MeanField, Sampled, Statistics, as_statistics
from jaxanneal.learning.tables import Dense, Table, thinned

_NEARLY_ZERO = 1e-30  # stands for a known 0, since 0 marks what is unknown
_CHECKED_FROM = 2**15  # sweeps of single chains in a run, beside which the check of mixing costs little
_HARMLESS = 0.03  # nats for each output, by which persistent chains may fall short of fresh ones


class Machine(Trainable):
    """A pytree of parameters, with the numbers of its input, output and hidden units.

    A subclass defines `model`, `settings`, `conditional` and `contrast`.
    """

    couplings: Array
    biases: Array
    inputs: int
    outputs: int
    hidden: int

    in_layers: ClassVar[bool] = False
    """Whether it is an `rbm`, whose sweeps are matmuls."""

    @abc.abstractmethod
    def conditional(self, rows: jax.Array, known: jax.Array | None = None) -> Spins:
        """The machine with its inputs, or its inputs and outputs, clamped to each row. `known` is as in `Spins`."""

    @abc.abstractmethod
    def contrast(self, visible: jax.Array, free: Draws, clamped: Draws) -> Self:
        """The free moments less the clamped ones on a batch of inputs and outputs, shaped like the parameters."""

    @property
    def real_valued(self) -> bool:
        """Whether the outputs are real numbers. If not, they are spins."""
        return False

    @property
    def has_inputs(self) -> bool:
        return self.inputs > 0

    @property
    def hidden_statistics(self) -> Statistics:
        """How to estimate the hidden units given the visible ones, if that is too slow to do exactly."""
        return Sampled()

    def inward(self, outputs: Array) -> Array:
        """The user's outputs in the units that the machine computes with."""
        return outputs

    def outward(self, outputs: Array) -> Array:
        """Outputs, or their means, in the user's units. Spins become 0/1, or the probability of 1."""
        return jnp.clip((outputs + 1) / 2, 0, 1)

    def free(self, rows: jax.Array | None = None) -> Spins:
        """With `rows`, it has a pattern for each even if the machine has no inputs."""
        return self.conditional(jnp.zeros((1, 0)) if rows is None else rows[:, : self.inputs])

    def clamped(self, rows: jax.Array) -> Spins:
        return self.conditional(rows)

    def anchors(self, key: jax.Array, rows: jax.Array) -> jax.Array:
        spins = jnp.asarray(rows, float)
        return self.with_hidden(spins, estimate(key, QUICK_MEAN_FIELD, self.clamped(spins)).draws[0])[:, None]

    def evidence(self, data: Data | None, known: ArrayLike | None) -> tuple[Array, Array | None]:
        """The inputs, and the other units with 0 for unknown. Without `known`, `data` is the inputs alone."""
        if data is None and (self.inputs or known is not None):
            raise ValueError("pass given=: the inputs of a machine that has them, or the data that known refers to")
        if known is None:
            if data is not None and not self.inputs:
                raise ValueError("this machine has no inputs; pass known= to say which entries of given to hold")
            return np.zeros((1, 0)) if data is None else as_spins("x", data, self.inputs), None
        inputs, outputs = self.split(data)
        outputs = as_table("data", outputs, self.outputs)
        mask = as_known(known, outputs)
        xp = namespace(self, outputs)
        outputs = self.check_outputs("data", outputs, mask)
        if self.real_valued:
            outputs = xp.asarray(self.inward(outputs))
            outputs = xp.where(mask, xp.where(outputs == 0, _NEARLY_ZERO, outputs), 0)
        visible = beside(inputs, outputs)
        return visible[:, : self.inputs], namespace(visible).pad(outputs, ((0, 0), (0, self.hidden))).astype(float)

    def as_marginals(self, means: jax.Array) -> jax.Array:
        return jnp.asarray(self.outward(means[:, : self.outputs]))

    def as_draws(self, states: jax.Array) -> jax.Array:
        return self.as_marginals(states).astype(float if self.real_valued else jnp.int8)

    def labelled(self, rows: jax.Array) -> jax.Array:
        return (rows[:, self.inputs :] > 0).astype(jnp.int8)

    def check(self) -> None:
        if self.biases.ndim != 1:
            raise ValueError("this is a batch of machines; map over it with jax.vmap, or pick one with jax.tree.map")

    def check_dense(self, data: Data) -> Array:
        inputs, outputs = self.split(data)
        return beside(inputs, self.check_outputs("data" if inputs is None else "y", outputs))

    def check_rows(self, data: Data) -> Table:
        paired = self.inputs and isinstance(data, tuple | list) and len(data) == 2
        if not any(map(is_sparse, data if paired else [data])):
            return Dense(self.check_dense(data))
        if not paired:
            matrix = as_sparse("data", self.split(data)[1], self.outputs, self.real_valued)
            return compress(matrix, background=0 if self.real_valued else -1)
        import scipy.sparse  # slow to import

        x = as_sparse("x", data[0], self.inputs, real=False)
        y = as_sparse("y", data[1], self.outputs, real=False)
        check_same_rows(x.shape[0], y.shape[0])
        return compress(scipy.sparse.hstack([x, y], "csr"), background=-1)

    def check_outputs(self, name: str, values: ArrayLike, known: Array | bool = True) -> Array:
        """A table of outputs, as spins or as real numbers. Entries that are not `known` become 0."""
        if not self.real_valued:
            return as_spins(name, values, self.outputs, known)
        table = as_table(name, values, self.outputs)
        return as_finite(name, namespace(table, known).where(known, table, 0))

    def split(self, data: Data) -> tuple[Array | None, Any]:
        """The inputs as spins, or None if the machine has none, and the unchecked outputs of `y` or `(x, y)`."""
        if not self.inputs:
            if isinstance(data, tuple) and len(data) == 2 and np.ndim(data[0]) == 2:
                raise ValueError("this machine has no inputs, so data is one table; join x and y side by side")
            return None, data
        if not isinstance(data, tuple | list) or len(data) != 2:
            raise ValueError(f"this machine has {self.inputs} inputs, so data must be a pair (x, y)")
        return as_spins("x", data[0], self.inputs), data[1]

    def exact_cost(self, rows: int) -> int:
        return sum(map(enumeration.cost, self._phase_shapes(rows)))

    def choose_statistics(
        self, rows: int, free: Statistics | None, clamped: Statistics | None, training: bool
    ) -> tuple[Statistics, Statistics]:
        free_shapes, clamped_shapes = self._phase_shapes(rows)
        by_default = free is None
        free = as_statistics(free, free_shapes.exact_cost <= AFFORDABLE)
        if getattr(clamped, "start", "auto") not in ("auto", "annealed"):
            raise ValueError("the clamped phase has a new clamp for each pattern, so its start must be 'annealed'")
        if isinstance(free, Exact):
            return free, as_statistics(clamped or free, clamped_shapes.exact_cost <= AFFORDABLE)
        if free.start == "renewed" and self.inputs:
            raise ValueError("start='renewed' is for machines without inputs; use start='annealed'")
        clamped = clamped or self._default_clamped(free, clamped_shapes)
        if free.start == "auto":
            free = dataclasses.replace(free, start=self._default_start(free, by_default, training))
        return free, as_statistics(clamped, clamped_shapes.exact_cost <= AFFORDABLE)

    def first_persistent_chains(self, batch: Array, free: Sampled | MeanField) -> PyTree:
        spins = jnp.asarray(batch, float)
        chains = self.with_hidden(spins, jnp.tanh(self.clamped(spins).fields))
        return jnp.broadcast_to(chains, (free.count_chains(len(spins), annealed=False), *chains.shape))

    def have_chains_mixed(
        self, key: jax.Array, batch: Array, free: Sampled, chains: PyTree, steps: int
    ) -> jax.Array | None:
        states = lax.collapse(chains, 0, 2)[:, None]
        work = steps * len(states) * (free.sweeps or 1)
        if self.inputs or work < _CHECKED_FROM:
            return None
        anchors = self.anchors(key, thinned(batch, MOST_ANCHORS))
        return have_mixed(
            key, self.free(), states, anchors, int(np.clip(work // 1000, 40, 400)), _HARMLESS * self.outputs
        )

    def likelihood_gradient(
        self, key: jax.Array, batch: Array, free: Statistics, clamped: Statistics, chains: PyTree
    ) -> tuple[Self, PyTree]:
        clamped_key, free_key = noise.split(key)
        spins = jnp.asarray(batch, float)
        clamped_draws = estimate(clamped_key, clamped, self.clamped(spins))
        free_draws, chains = self._estimate_free_phase(free_key, spins, free, clamped_draws, chains)
        return self.contrast(spins, free_draws, clamped_draws), chains

    def site_laws(self) -> SiteLaws:
        if self.hidden:
            raise ValueError(f"the pseudo-likelihood of {self!r} has no closed form; train it by likelihood")
        return PairSiteLaws(pairs_of(self.model), self)

    def with_hidden(self, visible: jax.Array, hidden: jax.Array) -> jax.Array:
        """States of the free phase: the outputs of rows [P, visible], beside hidden values [..., P, hidden]."""
        outputs = self.inward(visible[:, self.inputs :])
        return jnp.concatenate([jnp.broadcast_to(outputs, (*hidden.shape[:-1], self.outputs)), hidden], -1)

    def _estimate_free_phase(
        self, key: jax.Array, spins: jax.Array, free: Statistics, clamped: Draws, chains: PyTree
    ) -> tuple[Draws, PyTree]:
        """The draws of the free phase, and the chains for the next step."""
        start = getattr(free, "start", None)
        if isinstance(free, Sampled) and start == "renewed":
            jump_key, key = noise.split(key)
            anchors = thinned(self.with_hidden(spins, clamped.draws[0]), MOST_ANCHORS)[:, None]
            chains = renew(jump_key, free, self.free(), chains, anchors)
            samples = free.samples or 1
            draws = self.free().gibbs(key, chains.states, jnp.ones(self.settings.sweeps + samples - 1), samples)
            return draws, chains._replace(states=draws.states)
        if start == "data":
            chains = self.with_hidden(spins, clamped.states)
        # Without inputs, the chains decide the number of patterns, so the size of a batch may change.
        inputs = spins if chains is None or self.inputs else chains[0]
        if chains is not None and chains.shape[1] != len(inputs):
            raise ValueError(
                f"the persistent chains were made for {chains.shape[1]} inputs, not {len(inputs)}; keep the data"
            )
        shared = isinstance(free, Exact) or (self.in_layers and chains is None and free.chains is None)
        draws = estimate(key, free, self.free(None if shared and not self.inputs else inputs), chains)
        persists = start == "persistent" and chains is not None
        return draws, jnp.broadcast_to(draws.states, chains.shape) if persists else None

    def _default_clamped(self, free: Sampled | MeanField, shapes: Spins) -> Statistics:
        """The statistics of the clamped phase, given those of the free one. The clamped phase always anneals."""
        if free.start in ("auto", "annealed"):
            return free
        # The sweeps and samples that suit a warm start would be too few to anneal with.
        lengths: Any = {"sweeps": None, "samples": None} if isinstance(free, Sampled) else {"sweeps": None}
        return dataclasses.replace(free, **lengths, chains=None if free.start == "renewed" else free.chains)

    def _default_start(self, free: Sampled | MeanField, by_default: bool, training: bool) -> str:
        """What start="auto" means. `by_default` says that the user gave no statistics at all."""
        if self.inputs:
            return "annealed"
        if isinstance(free, MeanField):
            return "data"
        if training and by_default:
            return "renewed"
        return "persistent" if training and self.in_layers else "annealed"

    def _phase_shapes(self, rows: int) -> tuple[Spins, Spins]:
        """The free and the clamped phase for so many rows, with shapes in place of their arrays."""
        visible = jax.ShapeDtypeStruct((rows, self.inputs + self.outputs), jnp.result_type(float))

        def phases(machine: Machine, rows: jax.Array) -> tuple[Spins, Spins]:
            return machine.free(rows if self.inputs else None), machine.clamped(rows)

        return jax.eval_shape(phases, self, visible)


def check_machine(machine: Any) -> None:
    if not isinstance(machine, Machine):
        hint = "; pass its .machine" if hasattr(machine, "machine") else ""
        raise TypeError(f"expected a machine from boltzmann_machine or rbm, not {type(machine).__name__}{hint}")
    machine.check()
