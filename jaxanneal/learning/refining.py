"""The likelihood of an Ising or a Potts model. Every site is seen, so the clamped phase is the data itself."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal import exact
from jaxanneal._arrays import Array, PyTree
from jaxanneal.kernels import gibbs
from jaxanneal.kernels.base import advance
from jaxanneal.learning.objectives import Objective
from jaxanneal.learning.pairs import Pairs
from jaxanneal.learning.pseudo import PseudoLikelihood
from jaxanneal.learning.renewal import are_alike
from jaxanneal.learning.statistics import Exact, Sampled, Statistics
from jaxanneal.learning.tables import Dense, Table
from jaxanneal.models.ising import Ising
from jaxanneal.models.potts import Potts
from jaxanneal.sweeps.noise import sweep_key

_AFFORDABLE, _MOST, _CHAINS, _CHECKED_FROM = 2**18, 2**25, 256, 200


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class ModelLikelihood(Objective):
    """What `Likelihood` settles on for a model. Its chains are states, [chains, n], moved by `gibbs`."""

    free: Exact | Sampled

    @property
    def persistent(self) -> bool:
        return getattr(self.free, "start", None) == "persistent"

    def loss(self, machine: Ising | Potts, batch: Array) -> jax.Array:
        return -mean_log_likelihood(machine, Dense(batch))

    def has_loss(self, machine: Ising | Potts, rows: int) -> bool:
        return isinstance(self.free, Exact) or cost(machine) <= _AFFORDABLE

    def start(self, machine: Ising | Potts, batch: Array) -> PyTree:
        return self._from_data(batch) if self.persistent else None

    def gradient(self, key: jax.Array, machine: Ising | Potts, batch: Array, chains: PyTree) -> tuple[Any, PyTree]:
        if isinstance(self.free, Exact):
            return self.exact_gradient(machine, batch), None
        states, sweeps = self._from_data(batch) if chains is None else chains, self.free.sweeps
        temperatures = _annealing(sweeps or 40) if self.free.start == "annealed" else jnp.ones(sweeps or 1)
        states = _sweep(key, machine, states, temperatures)
        return _contrast(machine, states, None, batch), states if self.persistent else None

    def exact_gradient(self, machine: Ising | Potts, batch: Array) -> Any:
        if cost(machine) > _MOST:
            raise ValueError(f"{machine!r} has too many states for exact statistics; use Sampled")
        states = jnp.asarray(machine.alphabet)[
            jnp.indices((len(machine.alphabet),) * machine.size).reshape(machine.size, -1).T
        ]
        return _contrast(machine, states, jax.nn.softmax(-machine.energy(states)), batch)

    def score(self, key: jax.Array, machine: Ising | Potts, rows: Table) -> jax.Array:
        if self.has_loss(machine, len(rows)):
            return mean_log_likelihood(machine, rows)
        return PseudoLikelihood().score(key, machine, rows)

    def mixed(
        self, key: jax.Array, machine: Ising | Potts, batch: Array, chains: PyTree, steps: int
    ) -> jax.Array | None:
        if not self.persistent or steps < _CHECKED_FROM:
            return None
        fresh = _sweep(key, machine, chains[:64], _annealing(min(steps // 4, 400)))
        return are_alike(-machine.energy(chains), -machine.energy(fresh))

    def _from_data(self, batch: Array) -> jax.Array:
        count = getattr(self.free, "chains", None) or _CHAINS
        return jnp.asarray(batch)[np.arange(count) * len(batch) // count]


def cost(model: Ising | Potts) -> int:
    return len(model.alphabet) ** model.size * model.biases.size


def learning_rate(model: Ising | Potts) -> float:
    """A rate that suits Adam."""
    return min(0.01, 0.02 * (max(model.size, 1) / max(model.couplings.size, 1)) ** 0.5)


def choose(model: Ising | Potts, statistics: Statistics | None, training: bool) -> ModelLikelihood:
    if statistics is None:
        statistics = Exact() if cost(model) <= _AFFORDABLE else Sampled()
    if isinstance(statistics, Sampled) and statistics.start == "auto":
        statistics = dataclasses.replace(statistics, start="persistent" if training else "annealed")
    if not isinstance(statistics, Exact | Sampled) or getattr(statistics, "start", None) == "renewed":
        raise ValueError(f"a model trains on ja.Exact() or on ja.Sampled() that is not renewed, not on {statistics!r}")
    if getattr(statistics, "samples", None) not in (None, 1):
        raise ValueError("a model's chains give one sample a step; ask for more chains instead")
    return ModelLikelihood(statistics)


def mean_log_likelihood(model: Ising | Potts, rows: Table) -> jax.Array:
    return -rows.total(lambda block, weights: jnp.sum(weights * model.energy(block)), None) - exact.log_z(model, 1.0)


def _annealing(sweeps: int) -> jax.Array:
    """From T = inf, with the last third at 1."""
    return 1 / jnp.minimum(1.5 * jnp.arange(sweeps) / sweeps + (sweeps < 3), 1)


def _sweep(key: jax.Array, model: Ising | Potts, states: jax.Array, temperatures: jax.Array) -> jax.Array:
    def sweep(index: jax.Array, state: PyTree) -> PyTree:
        return advance(kernel, sweep_key(key, index), state, temperatures[index])[0]

    kernel = gibbs(model)
    state = kernel.init(key, len(states), kernel.prepare(states, None)[0], None)
    return kernel.positions(lax.fori_loop(0, len(temperatures), sweep, state)).astype(states.dtype)


def _contrast(model: Ising | Potts, states: jax.Array, shares: jax.Array | None, batch: Array) -> Any:
    def moments(block: jax.Array, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
        features = pairs.features(block)
        weighted = weights[:, None, None] * features
        return pairs.products(weighted, features) / 2, weighted.sum(0)

    pairs = Pairs(model)
    free, seen = Dense(states).total(moments, shares, pairs.width), Dense(batch).total(moments, None, pairs.width)
    return pairs.shaped(*jax.tree.map(jnp.subtract, free, seen))
