"""Training an Ising or a Potts model. Every site is visible, so the clamped phase is the data itself."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, Data, PyTree
from jaxanneal.drivers.resampling import anneal_populations
from jaxanneal.drivers.weights import log_gain
from jaxanneal.exact import log_z
from jaxanneal.kernels import gibbs
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.state import advance
from jaxanneal.learning.data import as_sparse, as_spins, as_table, compress, is_sparse
from jaxanneal.learning.machines.base import AFFORDABLE, Trainable, as_trainable
from jaxanneal.learning.machines.conditionals import Conditionals, PairConditionals
from jaxanneal.learning.machines.pairs import pairs_of
from jaxanneal.learning.statistics.moments import Exact, Sampled, Statistics
from jaxanneal.learning.statistics.renewal import are_alike
from jaxanneal.learning.tables import Dense, Table
from jaxanneal.models.ising import Ising
from jaxanneal.models.potts import Potts, as_labels, check_allowed, label_type
from jaxanneal.models.sites import check_sites
from jaxanneal.sweeps.noise import sweep_key

_MOST_TERMS = 2**25  # in exact statistics, which hold all the states at once
_CHAINS = 256  # by default
_ANNEALED_SWEEPS = 40  # by default
_STAGE_LENGTH = 4  # sweeps between two chances to resample
_CHECKED_FROM = 200  # steps in a run, beside which the check of mixing costs little


class VisibleModel(Trainable):
    """A model with the methods that training needs. Its chains are states [chains, n], which `gibbs` moves."""

    def __init__(self, model: Any) -> None:
        self._model = model

    @property
    def model(self) -> Any:
        return self._model

    def check(self) -> None:
        check_sites(self.model)

    def check_rows(self, data: Data) -> Table:
        return Dense(self.check_dense(data))

    @property
    def learning_rate(self) -> float:
        return min(0.01, 0.02 * (max(self.model.size, 1) / max(self.model.couplings.size, 1)) ** 0.5)

    def before_training(self, rows: Table, default_optimizer: bool) -> Any:
        return self.model

    def after_update(self, before: Any) -> Any:
        """Weight decay must not move the offset, or the biases of forbidden labels."""
        biases = jnp.where(jnp.isinf(before.biases), before.biases, self.model.biases)
        return dataclasses.replace(self.model, offset=before.offset, biases=biases)

    def exact_cost(self, rows: int) -> int:
        return len(self.model.alphabet) ** self.model.size * self.model.biases.size

    def mean_log_likelihood(self, rows: Table) -> jax.Array:
        mean_energy = rows.total(lambda block, weights: jnp.sum(weights * self.model.energy(block)), None)
        return -mean_energy - log_z(self.model, 1.0)

    def held_out_score(self, key: jax.Array, rows: Table, exact: bool) -> jax.Array:
        if exact or self.exact_cost(len(rows)) <= AFFORDABLE:
            return self.mean_log_likelihood(rows)
        return -self.conditionals().loss_and_gradient(rows)[0]

    def choose_statistics(
        self, rows: int, free: Statistics | None, clamped: Statistics | None, training: bool
    ) -> tuple[Statistics, Statistics]:
        if free is None:
            free = Exact() if self.exact_cost(rows) <= AFFORDABLE else Sampled()
        if isinstance(free, Exact):
            return free, Exact()
        if not isinstance(free, Sampled) or free.start == "renewed":
            raise ValueError(f"a model trains on ja.Exact() or on ja.Sampled() that is not renewed, not on {free!r}")
        if free.samples not in (None, 1):
            raise ValueError("a model's chains give one sample a step; ask for more chains instead")
        if free.start == "auto":
            free = dataclasses.replace(free, start="persistent" if training else "annealed")
        return free, Exact()

    def first_chains(self, batch: Array, free: Statistics) -> PyTree:
        if isinstance(free, Exact) or free.start != "persistent":
            return None
        return Dense(batch).evenly_spaced(free.chains or _CHAINS)

    def likelihood_gradient(
        self, key: jax.Array, batch: Array, free: Statistics, clamped: Statistics, chains: PyTree
    ) -> tuple[Any, PyTree]:
        if isinstance(free, Exact):
            states = self._all_states()
            return self._contrast(states, jax.nn.softmax(-self.model.energy(states)), batch), None
        count = free.chains or _CHAINS
        if free.start == "annealed":
            return self._contrast(self._anneal(key, count, free.sweeps or _ANNEALED_SWEEPS), None, batch), None
        states = Dense(batch).evenly_spaced(count) if chains is None else chains
        states = _cool(gibbs(self.model), key, states, jnp.ones((free.sweeps or 1) + 1))[0]
        return self._contrast(states, None, batch), states if free.start == "persistent" else None

    def have_chains_mixed(
        self, key: jax.Array, batch: Array, free: Sampled, chains: PyTree, steps: int
    ) -> jax.Array | None:
        if steps < _CHECKED_FROM:
            return None
        fresh = self._anneal(key, min(len(chains), 64), min(steps // 4, 400))
        return are_alike(-self.model.energy(chains), -self.model.energy(fresh))

    def conditionals(self) -> Conditionals:
        return PairConditionals(pairs_of(self.model))

    def _all_states(self) -> jax.Array:
        model = self.model
        if self.exact_cost(0) > _MOST_TERMS:
            raise ValueError(f"{model!r} has too many states for exact statistics; use Sampled")
        digits = jnp.indices((len(model.alphabet),) * model.size).reshape(model.size, -1).T
        return jnp.asarray(model.alphabet)[digits]

    def _anneal(self, key: jax.Array, count: int, sweeps: int) -> jax.Array:
        """States from one population that cools from T = inf. The last third of its sweeps are at T = 1."""
        start_key, key = jax.random.split(key)
        kernel = gibbs(self.model)
        stage_length = math.gcd(sweeps, _STAGE_LENGTH)
        betas = np.minimum(np.arange(sweeps + 1) / max(2 * sweeps // 3, 1), 1)
        states = kernel.positions(kernel.init(start_key, count))
        return anneal_populations(key, functools.partial(_cool, kernel), states, betas, stage_length, 1).states

    def _contrast(self, states: jax.Array, shares: jax.Array | None, batch: Array) -> Any:
        """The moments of `states`, weighted by `shares` if there are any, less the moments of the batch."""
        pairs = pairs_of(self.model)

        def moments(block: jax.Array, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
            features = pairs.features(block)
            weighted = weights[:, None, None] * features
            return pairs.products(weighted, features) / 2, weighted.sum(0)

        free = Dense(states).total(moments, shares, pairs.width)
        seen = Dense(batch).total(moments, None, pairs.width)
        return pairs.shaped(*jax.tree.map(jnp.subtract, free, seen))


class _VisibleSpins(VisibleModel):
    def check_dense(self, data: Data) -> Array:
        spins = as_spins("data", data, self.model.size)
        return (spins + 1) // 2 if self.model.binary else spins

    def check_rows(self, data: Data) -> Table:
        if not is_sparse(data):
            return super().check_rows(data)
        return compress(as_sparse("data", data, self.model.size, real=False), background=self.model.levels[0])


class _VisibleLabels(VisibleModel):
    def check_dense(self, data: Data) -> Array:
        model = self.model
        labels = as_labels("data", as_table("data", data, model.size), model.size, model.levels)
        check_allowed("data", labels, model.biases)
        return labels.astype(label_type(model.levels))


def _cool(kernel: Kernel, key: jax.Array, states: jax.Array, betas: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A kernel's sweeps as the `Cool` of `anneal_populations`."""

    def sweep(index: jax.Array, carry: PyTree) -> PyTree:
        state, gained = carry
        gained += log_gain(state.energy, betas[index], betas[index + 1])
        return advance(kernel, sweep_key(key, index), state, 1 / betas[index + 1])[0], gained

    state = kernel.init(key, len(states), kernel.prepare(states, None)[0], None)
    state, gained = lax.fori_loop(0, len(betas) - 1, sweep, (state, jnp.zeros(len(states))))
    return kernel.positions(state).astype(states.dtype), gained


as_trainable.register(Ising, _VisibleSpins)
as_trainable.register(Potts, _VisibleLabels)
