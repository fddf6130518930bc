"""Training a model whose sites are all visible, so that the clamped phase is the data itself."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, Data, PyTree
from jaxanneal.core.finite import check_finite_model
from jaxanneal.core.noise import sweep_key
from jaxanneal.drivers.resampling import anneal_populations
from jaxanneal.drivers.weights import log_gain
from jaxanneal.exact import log_z
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.choice import default_kernel
from jaxanneal.kernels.state import advance
from jaxanneal.learning.machines.base import AFFORDABLE, Trainable
from jaxanneal.learning.statistics.moments import Exact, Sampled, Statistics
from jaxanneal.learning.statistics.renewal import are_alike
from jaxanneal.learning.tables import Dense, Table

STAGE_LENGTH = 4  # sweeps between two chances to resample
_MOST_TERMS = 2**25  # in exact statistics, which hold all the states at once
_CHAINS = 256  # by default
_ANNEALED_SWEEPS = 40  # by default
_CHECKED_FROM = 200  # steps in a run, beside which the check of mixing costs little


class VisibleModel(Trainable):
    """A model with the methods that training and inference need. Its chains are states [chains, n].

    A subclass defines `check_dense`, `learning_rate`, `contrast` and `conditionals`.
    """

    def __init__(self, model: Any) -> None:
        self._model = model

    @property
    def model(self) -> Any:
        return self._model

    @abc.abstractmethod
    def contrast(self, states: jax.Array, shares: jax.Array | None, batch: Array) -> Any:
        """The mean of dE/dparameters on the batch, less its mean on `states`, weighted by any `shares`."""

    def cooler(self) -> Callable[..., tuple[jax.Array, jax.Array]]:
        """The `Cool` of `anneal_populations`. It also takes `held`, a mask [R, n] of the sites that stay."""
        return functools.partial(cool_by, default_kernel(self.model))

    @property
    def allowed(self) -> Array:
        """Which of the alphabet's values each site may take, [n, levels]."""
        return np.ones((self.model.size, len(self.model.alphabet)), bool)

    @property
    def persistent_defaults(self) -> tuple[int, int]:
        """The number of persistent chains, and their sweeps in a step."""
        return _CHAINS, 1

    def check(self) -> None:
        check_finite_model(self.model)

    def check_rows(self, data: Data) -> Table:
        return Dense(self.check_dense(data))

    @property
    def num_couplings(self) -> int:
        return sum(map(np.size, jax.tree.leaves(self.model)))

    def before_training(self, rows: Table, default_optimizer: bool) -> Any:
        return self.model

    def after_update(self, before: Any) -> Any:
        return self.model

    def exact_cost(self, rows: int) -> int:
        return self.count_states * self.model.size * len(self.model.alphabet)

    @property
    def count_states(self) -> int:
        return len(self.model.alphabet) ** self.model.size

    def exact_log_z(self) -> jax.Array:
        return log_z(self.model, 1.0)

    def mean_energy(self, rows: Table) -> jax.Array:
        return rows.total(lambda block, weights: jnp.sum(weights * self.model.energy(block)), None)

    def mean_log_likelihood(self, rows: Table) -> jax.Array:
        return -self.mean_energy(rows) - self.exact_log_z()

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
        return Dense(batch).evenly_spaced(free.chains or self.persistent_defaults[0])

    def likelihood_gradient(
        self, key: jax.Array, batch: Array, free: Statistics, clamped: Statistics, chains: PyTree
    ) -> tuple[Any, PyTree]:
        if isinstance(free, Exact):
            states = self.all_states()
            return self.contrast(states, jax.nn.softmax(-self.model.restricted_energy(states)), batch), None
        count = free.chains or _CHAINS
        if free.start == "annealed":
            return self.contrast(self._anneal(key, count, free.sweeps or _ANNEALED_SWEEPS), None, batch), None
        if chains is None:
            states = self.cooler()(key, Dense(batch).evenly_spaced(count), jnp.ones((free.sweeps or 1) + 1))[0]
        else:
            chains = self.moved(key, chains, free.sweeps or self.persistent_defaults[1])
            states = jax.tree.leaves(chains)[0]
        return self.contrast(states, None, batch), chains

    def moved(self, key: jax.Array, chains: PyTree, sweeps: int) -> PyTree:
        """Persistent chains after some sweeps. Their first leaf is their states."""
        leaves, structure = jax.tree.flatten(chains)
        return jax.tree.unflatten(structure, [self.cooler()(key, leaves[0], jnp.ones(sweeps + 1))[0], *leaves[1:]])

    def have_chains_mixed(
        self, key: jax.Array, batch: Array, free: Sampled, chains: PyTree, steps: int
    ) -> jax.Array | None:
        if steps < _CHECKED_FROM:
            return None
        states = jax.tree.leaves(chains)[0]
        fresh = self._anneal(key, min(len(states), 64), min(steps // 4, 400))
        return are_alike(-self.model.energy(states), -self.model.energy(fresh))

    def all_states(self) -> jax.Array:
        model = self.model
        if self.count_states * model.size > _MOST_TERMS:
            raise ValueError(f"{model!r} has too many states for exact statistics; use Sampled")
        digits = jnp.indices((len(model.alphabet),) * model.size).reshape(model.size, -1).T
        return jnp.asarray(model.alphabet)[digits]

    def uniform(self, key: jax.Array, count: int) -> jax.Array:
        """States [count, n] from the law at T = inf."""
        digits = jax.random.categorical(key, jnp.where(self.allowed, 0, -jnp.inf), shape=(count, self.model.size))
        return jnp.asarray(self.model.alphabet)[digits]

    def _anneal(self, key: jax.Array, count: int, sweeps: int) -> jax.Array:
        """States from one population that cools from T = inf. The last third of its sweeps are at T = 1."""
        start_key, key = jax.random.split(key)
        betas = np.minimum(np.arange(sweeps + 1) / max(2 * sweeps // 3, 1), 1)
        states = self.uniform(start_key, count)
        return anneal_populations(key, self.cooler(), states, betas, math.gcd(sweeps, STAGE_LENGTH), 1).states


def cool_by(
    kernel: Kernel, key: jax.Array, states: jax.Array, betas: jax.Array, held: jax.Array | None = None
) -> tuple[jax.Array, jax.Array]:
    """A kernel's sweeps as a `Cool`."""

    def sweep(index: jax.Array, carry: PyTree) -> PyTree:
        state, gained = carry
        gained += log_gain(state.energy, betas[index], betas[index + 1])
        return advance(kernel, sweep_key(key, index), state, 1 / betas[index + 1])[0], gained

    state = kernel.init(key, len(states), *kernel.prepare(states, None if held is None else (held, states))[:2])
    state, gained = lax.fori_loop(0, len(betas) - 1, sweep, (state, jnp.zeros(len(states))))
    return kernel.positions(state).astype(states.dtype), gained


def label_shares(labels: Array, levels: int) -> jax.Array:
    """The share of each label at each site of some rows, as if they had half a row more of each, [n, levels]."""
    counts = Dense(labels).total(lambda block, weights: jnp.tensordot(weights, jax.nn.one_hot(block, levels), 1), None)
    return (len(labels) * counts + 0.5) / (len(labels) + levels / 2)
