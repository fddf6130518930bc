"""What all Boltzmann machines share: the learning rule, which is the moments of a free phase less a clamped one's."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Data, PyTree, as_finite, namespace
from jaxanneal.learning.data import as_sparse, as_spins, as_table, beside, check_same_rows, compress, is_sparse
from jaxanneal.learning.machines.base import AFFORDABLE, Trainable
from jaxanneal.learning.machines.conditionals import Conditionals, PairConditionals
from jaxanneal.learning.machines.pairs import pairs_of
from jaxanneal.learning.phases.base import Draws, Phase
from jaxanneal.learning.statistics import enumeration
from jaxanneal.learning.statistics.cooling import rough_log_z
from jaxanneal.learning.statistics.moments import (
    Exact,
    MeanField,
    Sampled,
    Statistics,
    as_statistics,
    count_chains,
    estimate,
)
from jaxanneal.learning.tables import Dense, Table

_AFFORDABLE_SCORE = 2**24  # terms up to which a held-out score is exact; it is computed only at the records


class Machine(Trainable):
    """A pytree of parameters, with the numbers of its input, output and hidden units.

    A subclass defines `model`, `learning_rate`, `phase` and `contrast`.
    """

    couplings: Array
    biases: Array
    inputs: int
    outputs: int
    hidden: int

    in_layers: ClassVar[bool] = False
    """Whether its free phase is a `Layers`, whose chains can be renewed and whose ln Z has a path of its own."""

    @abc.abstractmethod
    def phase(self, clamped: jax.Array, known: jax.Array | None = None) -> Phase:
        """The machine with its inputs, or its inputs and outputs, clamped to each row of `clamped`."""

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

    def free_phase(self, visible: jax.Array, shared: bool = True) -> Phase:
        """The phase with only the inputs clamped. If there are no inputs, `shared` makes one pattern stand for all."""
        return self.phase(visible[: 1 if shared and not self.inputs else None, : self.inputs])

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

    def mean_log_likelihood(self, rows: Table) -> jax.Array:
        return self._mean_log_ratio(rows, enumeration.log_z)

    def held_out_score(self, key: jax.Array, rows: Table, exact: bool) -> jax.Array:
        return self._mean_log_ratio(rows, lambda phase: rough_log_z(key, phase, _AFFORDABLE_SCORE))

    def choose_statistics(
        self, rows: int, free: Statistics | None, clamped: Statistics | None, training: bool
    ) -> tuple[Statistics, Statistics]:
        free_shapes, clamped_shapes = self._phase_shapes(rows)
        by_default = free is None
        free = as_statistics(free, free_shapes, AFFORDABLE)
        if getattr(clamped, "start", "auto") not in ("auto", "annealed"):
            raise ValueError("the clamped phase has a new clamp for each pattern, so its start must be 'annealed'")
        if isinstance(free, Exact):
            return free, as_statistics(clamped or free, clamped_shapes, AFFORDABLE)
        if free.start == "renewed" and not self.in_layers:
            raise ValueError("start='renewed' is for machines from rbm; use start='annealed'")
        clamped = clamped or self._default_clamped(free, clamped_shapes)
        if free.start == "auto":
            free = dataclasses.replace(free, start=self._default_start(free, by_default, training))
        return free, as_statistics(clamped, clamped_shapes, AFFORDABLE)

    def first_chains(self, batch: Array, free: Statistics) -> PyTree:
        if isinstance(free, Exact) or free.start != "persistent":
            return None
        spins = jnp.asarray(batch, float)
        chains = self.with_hidden(spins, jnp.tanh(self.phase(spins).fields))
        return jnp.broadcast_to(chains, (count_chains(free, len(spins), annealed=False), *chains.shape))

    def likelihood_gradient(
        self, key: jax.Array, batch: Array, free: Statistics, clamped: Statistics, chains: PyTree
    ) -> tuple[Self, PyTree]:
        clamped_key, free_key = jax.random.split(key)
        spins = jnp.asarray(batch, float)
        clamped_draws = estimate(clamped_key, clamped, self.phase(spins))
        free_draws, chains = self._estimate_free_phase(free_key, spins, free, clamped_draws, chains)
        return self.contrast(spins, free_draws, clamped_draws), chains

    def conditionals(self) -> Conditionals:
        if self.hidden:
            raise ValueError(f"the pseudo-likelihood of {self!r} has no closed form; train it by likelihood")
        return PairConditionals(pairs_of(self.model), self)

    def with_hidden(self, visible: jax.Array, hidden: jax.Array) -> jax.Array:
        """States of the free phase: the outputs of rows [P, visible], beside hidden values [..., P, hidden]."""
        outputs = self.inward(visible[:, self.inputs :])
        return jnp.concatenate([jnp.broadcast_to(outputs, (*hidden.shape[:-1], self.outputs)), hidden], -1)

    def _estimate_free_phase(
        self, key: jax.Array, spins: jax.Array, free: Statistics, clamped: Draws, chains: PyTree
    ) -> tuple[Draws, PyTree]:
        """The draws of the free phase, and the chains for the next step."""
        start = getattr(free, "start", None)
        if start == "data":
            chains = self.with_hidden(spins, clamped.states)
        # Without inputs, the chains decide the number of patterns, so the size of a batch may change.
        inputs = spins if chains is None or self.inputs else chains[0]
        if chains is not None and chains.shape[1] != len(inputs):
            raise ValueError(
                f"the persistent chains were made for {chains.shape[1]} inputs, not {len(inputs)}; keep the data"
            )
        shared = isinstance(free, Exact) or (self.in_layers and chains is None and free.chains is None)
        draws = estimate(key, free, self.free_phase(inputs, shared), chains)
        persists = start == "persistent" and chains is not None
        return draws, jnp.broadcast_to(draws.states, chains.shape) if persists else None

    def _default_clamped(self, free: Sampled | MeanField, shapes: Phase) -> Statistics:
        """The statistics of the clamped phase, given those of the free one. The clamped phase always anneals."""
        if free.start in ("auto", "annealed"):
            return free
        # The sweeps and samples that suit a warm start would be too few to anneal with.
        lengths: Any = {"sweeps": None, "samples": None} if isinstance(free, Sampled) else {"sweeps": None}
        return dataclasses.replace(free, **lengths)

    def _default_start(self, free: Sampled | MeanField, by_default: bool, training: bool) -> str:
        """What start="auto" means. `by_default` says that the user gave no statistics at all."""
        return "data" if isinstance(free, MeanField) and not self.inputs else "annealed"

    def _phase_shapes(self, rows: int) -> tuple[Phase, Phase]:
        """The free and the clamped phase for so many rows, with shapes in place of their arrays."""
        visible = jax.ShapeDtypeStruct((rows, self.inputs + self.outputs), jnp.result_type(float))
        return jax.eval_shape(lambda machine, rows: (machine.free_phase(rows), machine.phase(rows)), self, visible)

    def _mean_log_ratio(self, rows: Table, log_z: Callable[[Phase], jax.Array]) -> jax.Array:
        """The mean over the rows of `log_z` of the clamped phase, less that of the free phase."""

        def of_block(block: jax.Array, weights: jax.Array) -> jax.Array:
            spins = block.astype(float)
            free = log_z(self.free_phase(spins)) if self.inputs else 0
            return jnp.sum(weights * (log_z(self.phase(spins)) - free))

        shared = 0 if self.inputs else log_z(self.phase(jnp.zeros((1, 0))))[0]
        return rows.total(of_block, None, len(self.biases)) - shared


def check_machine(machine: Any) -> None:
    if not isinstance(machine, Machine):
        hint = "; pass its .machine" if hasattr(machine, "machine") else ""
        raise TypeError(f"expected a machine from boltzmann_machine or rbm, not {type(machine).__name__}{hint}")
    machine.check()
