"""Boltzmann machines on any graph."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Data, KeyLike, as_count, as_finite, as_key
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core.graphs import Graph, simplify
from jaxanneal.families.spins.ising import Ising
from jaxanneal.learning.conditionals import wiring
from jaxanneal.learning.conditionals.base import Draws
from jaxanneal.learning.conditionals.layers import QUICK_MEAN_FIELD
from jaxanneal.learning.conditionals.pairwise import Pairwise
from jaxanneal.learning.equilibrium.moments import estimate
from jaxanneal.learning.machines.base import Defaults, as_rows
from jaxanneal.learning.machines.boltzmann import Machine

_FULL_SCALE_DEGREE = 16  # neighbours up to which the first weights lie between -1 and 1; with more they are smaller
_RATE = 0.05
# A bottleneck starts small and grows slowly, so that the data choose its code, and not the noise.
_NARROW_SCALE = 0.1
_NARROW_RATE = 0.02
_NARROW_STARTS = 6  # one start in five still gives two hidden units the same job


@pytree
class BoltzmannMachine(Machine):
    """Q(y, h | x) is proportional to exp(s'Ws/2 + b's), on spins s = (x, y, h). Built by `boltzmann_machine`.

    Attributes:
        couplings: one per edge of `graph`.
        biases: one per unit.
        inputs, outputs, hidden: the numbers of units in x, y and h.

    >>> import jaxanneal as ja
    >>> machine = ja.boltzmann_machine(0, inputs=2, outputs=1, hidden=3)
    >>> machine.couplings.shape, machine.model
    ((14,), Ising(6 sites, 14 edges, states -1/+1))
    """

    couplings: Array
    biases: Array
    graph: Graph = static()
    inputs: int = static()
    outputs: int = static()
    hidden: int = static()

    @property
    def model(self) -> Ising:
        return Ising(self.couplings, self.biases, np.zeros(self.biases.shape[:-1]), self.graph)

    @property
    def settings(self) -> Defaults:
        if _is_bottleneck(self.inputs, self.outputs, self.hidden):
            return Defaults(_NARROW_RATE * _scale(self.graph) ** 2, starts=_NARROW_STARTS)
        return Defaults(_RATE * _scale(self.graph) ** 2)

    @property
    def whitened_layers(self) -> list[tuple[int, int]]:
        return [(len(self.biases), 0)]

    def activities(self, rows: jax.Array) -> list[jax.Array]:
        hidden = estimate(jax.random.key(0), QUICK_MEAN_FIELD, self.clamped(rows)).draws[0]
        return [jnp.concatenate([rows, hidden], 1)]

    def from_whitened(self, step: "BoltzmannMachine", axes: list[Any]) -> "BoltzmannMachine":
        return step._centred_on(axes[0].means)

    def _centred_on(self, means: jax.Array) -> "BoltzmannMachine":
        """With each bias lowered by the pull that the unit's neighbours have at these means."""
        pull = wiring.pull_within(self.graph, self.couplings, means[None])[0]
        return dataclasses.replace(self, biases=self.biases - pull)

    def conditional(self, rows: jax.Array, known: jax.Array | None = None) -> Pairwise:
        clamped = jnp.asarray(rows, float)
        first = clamped.shape[1]
        edges = self.graph.edges
        fixed, across, inner, rest = wiring.cut(self.graph, first)
        couplings = jnp.asarray(self.couplings)
        biases = jnp.asarray(self.biases)
        fields = biases[first:] + wiring.pull(edges[across] - (0, first), couplings[across], clamped, rest.num_sites)
        gain = jnp.sum(clamped * (biases[:first] + wiring.pull(edges[fixed], couplings[fixed], clamped, first)), 1)
        return Pairwise(fields, gain, known, couplings[inner], rest, int(rest.edges[:, 0].max(initial=-1)) + 1)

    def contrast(self, visible: jax.Array, free: Draws, clamped: Draws) -> "BoltzmannMachine":
        return jax.tree.map(
            jnp.subtract, self._moments(visible[:, : self.inputs], free), self._moments(visible, clamped)
        )

    def _moments(self, clamped: jax.Array, estimate: Draws) -> "BoltzmannMachine":
        """<s_i s_j> for each edge and <s_i> for each unit, averaged over the patterns."""
        first = clamped.shape[1]
        edges = self.graph.edges
        fixed, across, inner, rest = wiring.cut(self.graph, first)
        means = estimate.draws.mean(0)
        draws = jax.lax.collapse(estimate.draws, 0, 2)
        clamped = clamped if first else means[:, :0]  # chains need not match the rows of a batch
        parts = [
            wiring.products(edges[fixed], clamped, clamped),
            wiring.products(edges[across] - (0, first), clamped, means),
            wiring.products(rest.edges, draws, draws) + (0 if estimate.covariance is None else estimate.covariance),
        ]
        pairs = jnp.concatenate(parts)[np.argsort(np.concatenate([fixed, across, inner]))]
        return dataclasses.replace(self, couplings=pairs, biases=jnp.concatenate([clamped.mean(0), means.mean(0)]))

    def __repr__(self) -> str:
        units = f"inputs={self.inputs}, outputs={self.outputs}, hidden={self.hidden}"
        return f"BoltzmannMachine({units}, {self.graph.num_edges} edges)"


@with_default_promotion
def boltzmann_machine(
    key: KeyLike,
    *,
    inputs: int = 0,
    outputs: int,
    hidden: int | Sequence[int],
    graph: Graph | ArrayLike | None = None,
    data: Data | None = None,
    scale: ArrayLike | None = None,
) -> BoltzmannMachine:
    """A machine that learns Q(outputs | inputs), or with no inputs the law of the outputs.

    Args:
        hidden: a number of units, all connected to everything. Or a list of layer sizes: inputs, layers and outputs
            then form a chain, which starts at the outputs if there are no inputs.
        graph: a `Graph` or a list of edges, in place of those. Units are numbered inputs, outputs, hidden.
        data: the training data. The visible biases then start at its base rates. Give it, with a small `scale`, when
            units are mostly off, as one-hot codes and images are; otherwise hidden units are spent as biases.
        scale: parameters start uniform between -scale and scale. By default 1, or 4/sqrt(d) if a unit has
            d > 16 neighbours. It is a tenth of that if the hidden units are fewer than both inputs and outputs.
            Otherwise, small values can leave a deterministic machine stuck.

    >>> import jax, jaxanneal as ja
    >>> ja.boltzmann_machine(jax.random.key(0), inputs=2, outputs=1, hidden=3)
    BoltzmannMachine(inputs=2, outputs=1, hidden=3, 14 edges)
    """
    inputs = as_count("inputs", inputs, 0)
    outputs = as_count("outputs", outputs)
    layers = [as_count("each layer in hidden", size) for size in hidden] if isinstance(hidden, Sequence) else None
    count = as_count("hidden", hidden, 0) if layers is None else sum(layers)
    size = inputs + outputs + count
    if graph is None:
        graph = wiring.fully_connected(inputs, size) if layers is None else wiring.layered(inputs, outputs, layers)
    else:
        graph = graph if isinstance(graph, Graph) else Graph(graph, size)
        if graph.num_sites != size:
            raise ValueError(f"the graph has {graph.num_sites} sites, but inputs + outputs + hidden is {size}")
        graph = Graph(np.sort(simplify(graph)[0].edges, 1), size)
    is_bottleneck = _is_bottleneck(inputs, outputs, count)
    scale = _scale(graph) * (_NARROW_SCALE if is_bottleneck else 1) if scale is None else as_finite("scale", scale)
    values = scale * jax.random.uniform(as_key(key), (size + graph.num_edges,), minval=-1)
    machine = BoltzmannMachine(values[size:], values[:size], graph, inputs, outputs, count)
    if data is None:
        return machine
    means = jnp.pad(as_rows(machine, data).base_rates(), (0, count))
    return dataclasses.replace(machine, biases=machine.biases + jnp.arctanh(means))._centred_on(means)


def _is_bottleneck(inputs: int, outputs: int, hidden: int) -> bool:
    return 0 < hidden < min(inputs, outputs)


def _scale(graph: Graph) -> float:
    return float(_FULL_SCALE_DEGREE / np.bincount(graph.edges.ravel()).max(initial=_FULL_SCALE_DEGREE)) ** 0.5
