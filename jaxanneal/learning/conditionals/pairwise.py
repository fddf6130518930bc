"""The conditionals of a machine on any graph. The library's sweeps run them, with a replica per chain and pattern."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core import noise
from jaxanneal.core.graphs import Graph
from jaxanneal.core.site_loop import rows
from jaxanneal.families.spins.ising import Ising
from jaxanneal.families.spins.mean_field import Equations, equations
from jaxanneal.learning.conditionals import units
from jaxanneal.learning.conditionals.base import Draws
from jaxanneal.learning.conditionals.spins import Spins
from jaxanneal.learning.conditionals.wiring import products, pull_within


@pytree
class Pairwise(Spins):
    """Free units with one coupling per edge of `graph`. No edge joins two of those from `linked` on."""

    fields: jax.Array
    gain: jax.Array
    known: jax.Array | None
    couplings: jax.Array
    graph: Graph = static()
    linked: int = static()

    weighs_each_sweep: ClassVar[bool] = False
    annealing_sweeps: ClassVar[int] = 2000

    @property
    def listed(self) -> range:
        return range(self.linked)

    def listed_couplings(self) -> jax.Array:
        i, j = self.graph.edges.T
        upper = jnp.zeros((self.linked, self.graph.num_sites), self.fields.dtype).at[i, j].set(self.couplings)
        return upper.at[:, : self.linked].add(upper[:, : self.linked].T)

    def per_coupling(self, pairs: jax.Array) -> jax.Array:
        return pairs[tuple(self.graph.edges.T)]

    def log_z_at_start(self) -> jax.Array:
        return self.gain + self.shape[1] * np.log(2)

    def cool(self, key: jax.Array, states: jax.Array, betas: jax.Array) -> tuple[jax.Array, jax.Array]:
        states = self.gibbs(key, states, jnp.full(len(betas) - 1, 1 / betas[0]), 1).states
        return states, (betas[0] - betas[-1]) * self._energies(states)

    def log_weights(self, states: jax.Array) -> jax.Array:
        return self.gain - self._energies(states)

    def labels(self, states: jax.Array) -> jax.Array:
        return (states[:, 0] > 0).astype(jnp.uint8)

    def with_labels(self, labels: jax.Array) -> jax.Array:
        return self.hold(2.0 * labels[:, None] - 1)

    def label_gains(self, states: jax.Array) -> jax.Array:
        fields = self.fields + pull_within(self.graph, self.couplings, states[:, 0])
        spins = np.array([-1, 1])[:, None, None]
        return spins * fields if self.known is None else jnp.where(self.known == -spins, -jnp.inf, spins * fields)

    def gibbs(self, key: jax.Array, states: jax.Array, temperatures: jax.Array, kept: int) -> Draws:
        def run(system: Equations, spins: jax.Array, held: jax.Array, key: jax.Array, temperatures: PyTree) -> PyTree:
            source = noise.independent(noise.uniform, key, jnp.arange(spins.shape[1], dtype=jnp.uint32))

            def sweep(index: jax.Array, carry: PyTree) -> PyTree:
                def update(sites: jax.Array, visits: jax.Array, old: jax.Array, field: jax.Array) -> jax.Array:
                    new = units.round_at_random(jnp.tanh(field / temperature), source(visits + index * len(spins)))
                    return new if self.known is None else jnp.where(rows(held, sites), old, new)

                temperature = rows(temperatures, index)
                moved = system.layout.run(update, carry[0])[0]
                slot = jnp.maximum(index + kept, len(temperatures)) - len(temperatures)
                return moved, lax.dynamic_update_index_in_dim(carry[1], moved, slot, 0)

            draws = jnp.zeros((kept, *spins.shape), spins.dtype)
            return lax.fori_loop(np.uint32(0), np.uint32(len(temperatures)), sweep, (spins, draws))[1]

        system, spins, held = self._bind(states, tap=False)
        draws = system.layout.unbatched(run, spins.shape[1])(system, spins, held, key, temperatures)
        draws = jax.vmap(system.layout.outward)(draws).reshape(-1, *self.fields.shape)
        return Draws(draws, None, draws[-len(states) :])

    def relax(self, means: jax.Array, temperatures: jax.Array, tap: bool, damping: float) -> Draws:
        def run(system: Equations, means: jax.Array, held: jax.Array, temperatures: jax.Array) -> jax.Array:
            return lax.scan(lambda means, t: (system.sweep(means, held, t, damping), None), means, temperatures)[0]

        system, start, held = self._bind(means, tap)
        end = system.layout.unbatched(run, start.shape[1])(system, start, held, temperatures)
        means = system.layout.outward(end).reshape(means.shape)
        variances = (1 - means**2).reshape(-1, means.shape[-1])
        covariance = self.couplings * products(self.graph.edges, variances, variances) if tap else None
        return Draws(means, covariance, means)

    def _energies(self, states: jax.Array) -> jax.Array:
        """Without `gain`, [chains, P]."""
        system, spins, _ = self._bind(states, tap=False)
        layout = system.layout
        return -jnp.sum(spins * (layout.coupled(spins) / 2 + layout.biases), 0).reshape(states.shape[:2])

    def _bind(self, states: jax.Array, tap: bool) -> tuple[Equations, jax.Array, jax.Array]:
        """The equations with a bias for each replica, and the states and the mask in their layout."""
        system = equations(Ising(self.couplings, jnp.zeros_like(self.fields[0]), jnp.zeros(()), self.graph), tap)

        def inward(values: jax.Array) -> jax.Array:
            values = jnp.broadcast_to(values, states.shape).reshape(-1, states.shape[-1])
            return system.layout.inward(values, len(values))

        held = inward(jnp.array(False) if self.known is None else self.known != 0)
        layout = dataclasses.replace(system.layout, biases=inward(self.fields))
        return Equations(layout, system.squares), inward(self.hold(states)), held
