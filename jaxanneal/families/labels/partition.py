"""Balanced graph partitioning."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, as_finite, is_traced, namespace
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core.finite import FiniteModel, check_finite_model, each_state
from jaxanneal.core.graphs import Graph
from jaxanneal.core.model import in_float64
from jaxanneal.families.labels.potts import as_labels, as_levels
from jaxanneal.families.spins.encodings import maxcut
from jaxanneal.families.spins.ising import rounding_of


@pytree
class Partition(FiniteModel):
    """A graph to split into parts, as built by `partition`. Its law is Boltzmann's on the feasible states.

    Attributes:
        weights: one for each edge.
        offset: a constant, which `partition` leaves at 0.
        graph: it has no loops or repeated edges.
        parts: how many there are.
        capacity, least: the most and the fewest sites in one part.

    >>> import jaxanneal as ja
    >>> halves = ja.partition(ja.graphs.lattice(6))
    >>> halves.capacity, halves.sizes([0, 0, 0, 0, 1, 1]).tolist()
    (3, [4, 2])
    """

    weights: Array
    offset: Array
    graph: Graph = static()
    parts: int = static()
    capacity: int = static()
    least: int = static(default=0)

    @property
    def num_sites(self) -> int:
        return self.graph.num_sites

    @property
    def alphabet(self) -> np.ndarray:
        return np.arange(self.parts, dtype=np.int32)

    @property
    def batched(self) -> bool:
        return self.weights.ndim != 1

    def as_states(self, name: str, values: ArrayLike) -> Array:
        return as_labels(name, values, self.num_sites, self.parts)

    def features(self, states: jax.Array) -> jax.Array:
        return jax.nn.one_hot(states.astype(int), self.parts)

    def energy(self, states: ArrayLike) -> Array:
        states = check_finite_model(self).as_states("states", states)
        if not is_traced(self, states):
            cut = np.vectorize(in_float64(self)._cut, [float], signature="(n)->()")
            return cut(np.asarray(states))[()]
        return each_state(self._cut, self.graph, jnp.asarray(states))

    def _cut(self, state: Array) -> Array:
        i, j = self.graph.edges.T
        return (self.weights * (state[i] != state[j])).sum() + self.offset

    def host_energy(self, state: ArrayLike) -> float:
        return float(in_float64(self)._cut(np.asarray(self.as_states("state", state))))

    def restricted_energy(self, states: jax.Array) -> jax.Array:
        return jnp.where(self.feasible(states), self.energy(states), jnp.inf)

    def sizes(self, states: ArrayLike) -> Array:
        """The number of sites in each part, [..., parts]."""
        states = self.as_states("states", states)
        return namespace(states).stack([(states == part).sum(-1) for part in range(self.parts)], -1)

    def feasible(self, states: ArrayLike) -> Array:
        return ~self.misfits(self.sizes(states)).any(-1)

    def violated(self, state: ArrayLike) -> np.ndarray:
        """The parts that have too many sites, or too few."""
        return np.flatnonzero(self.misfits(self.sizes(state)))

    def misfits(self, sizes: Any) -> Any:
        """Which of some sizes a part may not have."""
        return (sizes > self.capacity) | (sizes < self.least)

    @functools.cached_property
    def rounding(self) -> float:
        return rounding_of(self.weights, self.offset)

    @property
    def floor(self) -> float:
        return float(self.offset + np.minimum(np.asarray(self.weights, float), 0).sum())

    def __repr__(self) -> str:
        graph = f"{self.num_sites} sites, {self.graph.num_edges} edges"
        return f"Partition({graph}, {self.parts} parts of up to {self.capacity})"


@with_default_promotion
def partition(
    graph: Graph | ArrayLike, parts: int = 2, *, weights: ArrayLike | None = None, imbalance: float = 0.0
) -> Partition:
    """Split a graph into parts of equal size, with the least weight of edges between them.

    A state gives each site a label from 0 to parts - 1, and its energy is the weight of the edges whose ends differ.
    It is feasible if the parts' sizes differ by one at most. With an `imbalance`, each part may have from one site to
    (1 + imbalance) ceil(n / parts).

    Args:
        graph: a `Graph`, a list of edges, whose repeats are summed, or a NetworkX graph. A loop is never cut.
        parts: from 2 to 256.
        weights: one for each edge, or one for all. By default 1, or a NetworkX graph's own. They may be traced.
        imbalance: 0 or more. METIS allows 0.03 by default.

    >>> import jaxanneal as ja
    >>> ladder = ja.partition(ja.graphs.lattice((2, 6), periodic=False), 3)
    >>> found = ja.solve(0, ladder)
    >>> found.objective, ladder.sizes(found.best_state).tolist()
    (4.0, [4, 4, 4])
    """
    parts = as_levels("parts", parts)
    if is_traced(slack := as_finite("imbalance", imbalance)) or slack.ndim or slack < 0:
        raise ValueError(f"imbalance must be one concrete number from 0, such as 0.03, not {imbalance!r}")
    cuts = maxcut(1.0 if weights is None else weights, graph=graph)
    assert cuts.graph is not None
    size = cuts.size
    # The margin keeps a product such as 1.15 * 20 from rounding down to 22.
    capacity = min(math.floor((1 + float(slack)) * -(-size // parts) * (1 + 1e-7)), size)
    least = min(size // parts, 1) if slack else size // parts
    return Partition(-2 * cuts.couplings, np.zeros(()), cuts.graph, parts, capacity, least)
