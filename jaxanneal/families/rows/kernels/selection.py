"""A search for "choose k of n" under a dense quadratic cost.

A move drops one chosen site, and draws its successor from all the others by a heat bath. With each site's field at
hand that takes O(n), where pricing a single exchange by the model's terms would take as long.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.gradients import refusing_gradients
from jaxanneal._runtime.host import float_type
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core import noise
from jaxanneal.core.model import in_float64
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.spins.ising import as_states
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.move_costs import typical_and_low
from jaxanneal.kernels.state import State, as_columns, rows_implied
from jaxanneal.kernels.temperatures import not_compiled

_SIZES = range(64, 4097)  # smaller models share the programs of the general search
_LEAST_DENSITY = 0.1  # the share of the pairs that have a term
# Each chosen site of a local minimum has a cheapest exchange. These multiply a typical and a low cost among those.
_HOT = 0.5
_COLD = 0.2


@pytree
class Selection(Kernel):
    """E(x) = constant + x'Qx/2 + costs'x, over the 0/1 states with `count` ones. A position is [n, R].

    Attributes:
        couplings: Q, which is symmetric and has a zero diagonal.
        ends: the hot and the cold temperature.
    """

    couplings: Array
    costs: Array
    constant: Array
    ends: Array
    count: int = static()
    uses_streams = True
    sweeps_to_descend = 100

    @property
    def size(self) -> int:
        return len(self.costs)

    @property
    def offset(self) -> Array:
        return self.constant

    @property
    def work(self) -> int:
        return self.size * (self.count + self.size // 32)

    @property
    def default_replicas(self) -> int:
        return hardware().replicas(16, self.size * self.count)

    @property
    def default_sweeps(self) -> int:
        return 100

    @property
    def exact(self) -> bool:
        """The moves of a sweep share their noise."""
        return False

    def prepare(self, start: ArrayLike | None, clamp: Clamp | None) -> tuple[PyTree, PyTree, int | None]:
        start = None if start is None else as_states("start", start, self.size, binary=True) > 0
        return start, None, rows_implied(self.size, start, None)

    @with_default_promotion
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        """A start with too many or too few ones loses or gains some at random."""
        stream = jnp.arange(replicas, dtype=np.uint32)
        ranks = noise.independent(noise.raw, key, stream)(jnp.arange(self.size, dtype=np.uint32)) >> 1
        if start is not None:
            ranks = jnp.where(as_columns(start, self.size, replicas) > 0, ranks, ranks | np.uint32(2**31))
        chosen = jnp.argsort(jnp.argsort(ranks, 0, stable=True), 0) < self.count
        return self.refresh(State(chosen.astype(np.int8), jnp.zeros(replicas), stream))

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        pairs = jnp.asarray(self.couplings)
        sites = np.arange(self.size, dtype=float_type())
        draws = noise.independent(noise.gumbel, key, state.stream)(jnp.arange(self.size + self.count, dtype=np.uint32))
        heat = lax.optimization_barrier((temperature * draws).T)

        def replace(carry: PyTree, turn: PyTree) -> PyTree:
            fields, is_chosen = carry
            number, old = turn
            fields -= pairs[old]
            is_chosen &= sites != old[:, None]
            prices = jnp.where(is_chosen, jnp.inf, fields - lax.dynamic_slice_in_dim(heat, number, self.size, 1))
            new = jnp.where(prices == prices.min(1, keepdims=True), sites, 0).max(1).astype(old.dtype)
            return (fields + pairs[new], is_chosen | (sites == new[:, None])), new != old

        x = state.position.T.astype(float)
        fields = jnp.matmul(x, pairs, precision="highest") + self.costs
        chosen = lax.top_k(x, self.count)[1].T
        (_, is_chosen), moved = lax.scan(replace, (fields, x > 0), (jnp.arange(self.count), chosen))
        return state.replace(position=is_chosen.T.astype(np.int8)), moved.mean(0)

    @refusing_gradients
    def energy(self, state: State) -> jax.Array:
        x = state.position.astype(float)
        return jnp.sum(x * (jnp.matmul(self.couplings, x, precision="highest") / 2 + self.costs[:, None]), 0)

    @with_default_promotion
    def positions(self, state: State) -> jax.Array:
        return state.position.T

    @not_compiled
    def temperature_range(self) -> tuple[Any, Any]:
        return self.ends[0], self.ends[1]

    def descended(self, x: np.ndarray) -> np.ndarray:
        """One state [n] after the best exchange has been made until none gains."""
        x = x.copy()
        fields = self.couplings[x > 0].sum(0, dtype=float) + self.costs
        while True:
            on, off, changes = self._exchanges(x, fields)
            leaving, entering = np.unravel_index(changes.argmin(), changes.shape)
            if changes[leaving, entering] >= -1e-9 * abs(fields).max():
                return x
            x[[on[leaving], off[entering]]] = 0, 1
            fields += self.couplings[off[entering]].astype(float) - self.couplings[on[leaving]]

    def _exchanges(self, x: np.ndarray, fields: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The sites that are on and off, and the cost of exchanging each of the first for each of the second."""
        on = np.flatnonzero(x)
        off = np.flatnonzero(x == 0)
        return on, off, fields[off] - fields[on, None] - self.couplings[on][:, off]

    def __repr__(self) -> str:
        return f"Selection({self.count} of {self.size})"


def as_selection(model: Constrained) -> Selection | None:
    """The search for a concrete model with a dense quadratic objective and the one row sum(x) = k. Otherwise None."""
    size = model.size
    limits = model.limits
    terms = model.objective.terms
    if size not in _SIZES or limits.rows.count != 1 or terms.count < _LEAST_DENSITY * size**2 / 2:
        return None
    row = np.bincount(limits.rows.sites, limits.rows.values, size)
    if np.ptp(row) or not row[0] or limits.lower[0] != limits.upper[0]:
        return None
    count = limits.upper[0] / row[0]
    if (
        count % 1
        or not 0 < count < size
        or terms.lengths.max() > 2
        or not terms.lengths.all()
        or terms.values.min() < 0
    ):
        return None
    objective = in_float64(model.objective)
    ends = np.cumsum(terms.lengths)
    places = terms.sites[ends - terms.lengths].astype(np.int64) * size + terms.sites[ends - 1]
    matrix = np.bincount(places, objective.coefficients, size**2).reshape(size, size)
    costs = matrix.diagonal().copy()
    pairs = matrix + matrix.T - 2 * np.diag(costs)
    kernel = Selection(pairs, costs, objective.offset, np.ones(2), int(count))
    x = kernel.descended((np.argsort(np.argsort(costs)) < count).astype(np.int8))
    typical, low = typical_and_low(kernel._exchanges(x, pairs @ x + costs)[2].min(1))
    return dataclasses.replace(kernel, ends=np.array([_HOT * typical, _COLD * low]))
