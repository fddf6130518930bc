"""A few short reads of a small model, made by one call of one program.

For such a call, the host's work in `anneal` would take longer than the sweeps. And with only 16 replicas, LLVM does not
vectorise the site loop. So this loop is vectorised over the sites: each replica keeps all its fields, and a flip adds a
row of couplings to them.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.devices import hardware
from jaxanneal.core import noise
from jaxanneal.core.model import is_wide
from jaxanneal.core.ordering import is_well_connected, ordering
from jaxanneal.core.site_loop import apart, in_turn, rows
from jaxanneal.families.spins.ising import Ising, in_spins
from jaxanneal.kernels.state import DESCENT_SWEEPS
from jaxanneal.kernels.temperatures import ends_for

# The one shape of the program.
SITES = 128
REPLICAS = 16
MOST_SWEEPS = 1024

MOST_READS = 32  # beyond this, the batches of `anneal` are faster
_PROBES = np.random.default_rng(0).choice([-1, 1], (REPLICAS, SITES))


class SmallModel:
    """A model as one table in visiting order: its couplings between spins, and then its biases."""

    def __init__(self, model: Ising) -> None:
        spins = in_spins(model)
        self.size = model.size
        self.off = model.levels[0]
        assert spins.graph is not None
        self.sites = np.arange(self.size) if is_well_connected(spins.graph) else ordering(spins.graph).sites
        self.ranks = np.argsort(self.sites)
        self.table = np.zeros((SITES + 1, SITES))
        i, j = self.ranks[spins.graph.edges.T]
        self.table[i, j] = self.table[j, i] = spins.couplings
        self.table[SITES, : self.size] = spins.biases[self.sites]
        self._table = self.table.astype(jnp.result_type(float))

    @staticmethod
    def suits(model: Ising) -> bool:
        """Whether this loop can take `model`. Its running fields would lose small terms beside huge ones."""
        return 0 < model.size <= SITES and hardware().cpu and not is_wide(model.couplings, model.biases)

    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        """The hot and the cold temperature, by the rule of `schedules.temperature_range`."""
        spins = self._call(0, 0, np.zeros(0), _PROBES, True)[:, : self.size].astype(float)
        table = self.table[:, : self.size]
        costs = 2 * spins * (spins @ table[: self.size] + table[SITES])
        return ends_for((np.where(costs > 1e-5 * abs(table).sum(0), costs, 0),), REPLICAS)

    def anneal(self, seed: int, temperatures: np.ndarray, starts: np.ndarray, search: bool) -> np.ndarray:
        """A read from each of `starts` [R, n]: its best state after a descent, or its last."""
        batches = ((first, starts[first : first + REPLICAS, self.sites]) for first in range(0, len(starts), REPLICAS))
        reads = np.concatenate([self._call(seed, first, temperatures, batch, search) for first, batch in batches])
        return np.where(reads[: len(starts), self.ranks] > 0, 1, self.off).astype(np.int8)

    def _call(self, seed: int, first: int, temperatures: np.ndarray, starts: np.ndarray, search: bool) -> np.ndarray:
        inputs = np.ones(REPLICAS * SITES + MOST_SWEEPS, self._table.dtype)
        inputs[: REPLICAS * SITES].reshape(REPLICAS, SITES)[: len(starts), : starts.shape[1]] = np.where(
            starts > 0, 1, -1
        )
        inputs[REPLICAS * SITES :][: len(temperatures)] = temperatures
        words = np.random.SeedSequence(seed).generate_state(2)
        return np.asarray(
            _run(self._table, inputs, np.array([*words, first, self.size, len(temperatures), search], np.uint32))
        )


@bounded_jit()
def _run(table: jax.Array, inputs: jax.Array, numbers: jax.Array) -> jax.Array:
    """Anneal one batch. Each argument costs the host some microseconds, so the inputs are packed into three arrays.

    `inputs` holds the starts and then the temperatures. `numbers` holds two words of the key, the first stream, the
    number of sites, the number of sweeps, and whether to search.
    """
    key = jax.random.wrap_key_data(numbers[:2], impl="threefry2x32")
    first, size, sweeps, search = numbers[2:]
    streams = first + jnp.arange(REPLICAS, dtype=jnp.uint32)[:, None]
    sites = jnp.arange(SITES, dtype=jnp.uint32)

    law = functools.partial(noise.slightly_lazy_exponential, eager=search != 0)

    def sweep(spins: jax.Array, fields: jax.Array, limits: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Also returns each site's part of the change in energy."""

        def column(values: jax.Array, site: jax.Array) -> jax.Array:
            return lax.dynamic_index_in_dim(values, site, 1, False)

        def decide(fields: jax.Array, site: jax.Array) -> jax.Array:
            old = column(spins, site)
            return jnp.where(2 * old * column(fields, site) < column(limits, site), -2 * old, 0)

        def visit(site: jax.Array, carry: PyTree) -> PyTree:
            fields, steps, change = carry
            step = apart(decide)(fields, site)
            fields = apart(lambda fields, step: fields + step[:, None] * rows(table, site))(fields, step)
            return fields, lax.dynamic_update_index_in_dim(steps, step, site, 1), change - step * column(fields, site)

        fields, steps, change = in_turn(size, visit, (fields, jnp.zeros_like(spins), jnp.zeros_like(spins[:, 0])), None)
        return spins + steps, fields, change

    def cool(carry: PyTree) -> PyTree:
        """After the last temperature, the best states take over and descend."""
        index, spins, fields, energy, best, lowest, _ = carry
        spins, fields = lax.cond((index == 0) | (index == sweeps), afresh, lambda _, *same: same, best, spins, fields)
        source = noise.by_replica(law, noise.sweep_key(key, index), streams)
        limits = jnp.where(index < sweeps, rows(inputs, REPLICAS * SITES + index) * source(sites), 0)
        spins, fields, change = sweep(spins, fields, limits)
        better = (energy + change <= lowest) | (index >= sweeps)
        best = jnp.where(better[:, None], spins, best)
        lowest = jnp.where(better, energy + change, lowest)
        more = (index + 1 < sweeps + search) | ((index >= sweeps) & change.any() & (index < sweeps + DESCENT_SWEEPS))
        return index + 1, spins, fields, energy + change, best, lowest, more

    def afresh(best: jax.Array, *_: jax.Array) -> tuple[jax.Array, jax.Array]:
        return best, jnp.matmul(best, table[:SITES], precision="highest") + table[SITES]

    start = inputs[: REPLICAS * SITES].reshape(REPLICAS, SITES)
    zeros = jnp.zeros(REPLICAS, table.dtype)
    return lax.while_loop(lambda carry: carry[-1], cool, (jnp.uint32(0), start, start, zeros, start, zeros, True))[
        1
    ].astype(jnp.int8)
