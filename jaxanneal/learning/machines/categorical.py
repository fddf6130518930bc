"""A restricted Boltzmann machine whose visible units are labels, for sequences and tables of categories."""

import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.control import select
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core import noise
from jaxanneal.families.functions.energy_model import FunctionModel
from jaxanneal.families.labels.kernel import draw_label
from jaxanneal.learning.conditionals import units
from jaxanneal.learning.conditionals.base import matmul
from jaxanneal.learning.conditionals.sites import Sites
from jaxanneal.learning.machines.base import WHITENED_DIRECTIONS, Defaults, as_trainable, smoothed
from jaxanneal.learning.machines.function_models import VisibleFunction
from jaxanneal.learning.machines.visible import VisibleModel
from jaxanneal.learning.statistics import Exact, Statistics
from jaxanneal.learning.tables import Dense, Table

_MOST_HIDDEN = 22  # units in an exact ln Z
_MOST_TERMS = 2**27  # in exact statistics, which hold all the hidden states at once


@pytree
class CategoricalRBM(FunctionModel):
    """-E = sum over i of (b[i, v_i] + W[i, v_i]'h) + c'h, with hidden spins h. Built by `rbm`.

    It is also a model of the visible labels alone, whose energy has h summed out. So every driver takes it.

    Attributes:
        couplings: W, [visible, levels, hidden].
        biases: b, [visible, levels].
        hidden_biases: c, [hidden].

    >>> import jaxanneal as ja
    >>> machine = ja.rbm(0, 6, 2, units="categorical", levels=4)
    >>> machine.couplings.shape, ja.energy(machine, [[0, 1, 2, 3, 0, 1]]).shape
    ((6, 4, 2), (1,))
    """

    couplings: Array
    biases: Array
    hidden_biases: Array

    @property
    def num_sites(self) -> int:
        return self.biases.shape[-2]

    @property
    def levels(self) -> int:  # type: ignore[override]
        return self.biases.shape[-1]

    @property
    def hidden(self) -> int:
        return self.hidden_biases.shape[-1]

    @property
    def batched(self) -> bool:
        return self.biases.ndim != 2

    @property
    def model(self) -> "CategoricalRBM":
        return self

    def hidden_fields(self, x: jax.Array) -> jax.Array:
        """[..., hidden], for one-hot labels [..., visible, levels]."""
        return jnp.tensordot(x, self.couplings, 2, precision="highest") + self.hidden_biases

    def energy_of(self, x: jax.Array) -> jax.Array:
        return -jnp.sum(x * self.biases) - units.log_sum(self.hidden_fields(x)).sum()

    def neighbour_energies(self, state: jax.Array) -> jax.Array:
        sites = np.arange(self.size)[:, None]
        labels = (state[:, None] + np.arange(self.levels)) % self.levels  # the first of each site is its own
        couplings, biases = (jnp.asarray(table)[sites, labels] for table in (self.couplings, self.biases))
        fields = couplings[:, 0].sum(0) + self.hidden_biases + couplings[:, 1:] - couplings[:, :1]
        return biases[:, :1] - biases[:, 1:] - biases[:, 0].sum() - units.log_sum(fields).sum(-1)

    def __repr__(self) -> str:
        return f"CategoricalRBM(visible={self.size}, hidden={self.hidden}, levels={self.levels})"


@pytree
class _Categories(Sites):
    """A state is the visible labels and then the hidden units as 0/1. Jumps replace the hidden units.

    It cools by block Gibbs sampling, with all the parameters times the inverse temperature.
    """

    hottest: ClassVar[float] = 2

    @property
    def shape(self) -> tuple[int, int]:
        return super().shape[0], self.model.size + self.model.hidden

    @property
    def is_quick_to_sum(self) -> bool:
        return _fewest_states(self.model) * self.model.biases.size <= 2**18

    def exact_log_z(self) -> jax.Array:
        if not _has_fewer_hidden_states(self.model):
            return super().exact_log_z()
        blocks = _hidden_states(self.model).reshape(-1, min(2**self.model.hidden, 1024), self.model.hidden)
        return jax.nn.logsumexp(lax.map(lambda hidden: _given_hidden(self.model, hidden)[1], blocks))[None]

    def start(self, key: jax.Array, chains: int) -> jax.Array:
        """The labels are drawn first in any sweep, so only those that are held matter."""
        hidden = jax.random.bernoulli(key, shape=(chains, self.shape[0], self.model.hidden))
        return self._with_hidden(hidden)

    def log_z_at_start(self) -> jax.Array:
        return super().log_z_at_start() + self.model.hidden * np.log(2)

    def cool_rows(
        self, key: jax.Array, states: jax.Array, betas: jax.Array, held: jax.Array | None
    ) -> tuple[jax.Array, jax.Array]:
        model = self.model
        count = len(states)
        couplings = jnp.asarray(model.couplings).reshape(-1, model.hidden)
        stream = jnp.arange(count, dtype=jnp.uint32)
        visits = jnp.arange(model.size + model.hidden, dtype=jnp.uint32)
        given = states[:, : model.size].T

        def sweep(carry: PyTree, step: PyTree) -> PyTree:
            _, hidden, gained = carry
            index, old_beta, beta = step
            draws = functools.partial(noise.independent, key=noise.sweep_key(key, index), streams=stream)
            gains = matmul(couplings, hidden).reshape(model.size, model.levels, count) + model.biases[..., None]
            top = gains.max(1)
            weights = lax.optimization_barrier(jnp.exp(beta * (gains - top[:, None])))
            growth = (beta - old_beta) * top + jnp.log(
                weights.sum(1) / jnp.exp(old_beta * (gains - top[:, None])).sum(1)
            )
            labels = draw_label(weights, draws(noise.fraction)(visits[: model.size])).astype(given.dtype)
            if held is not None:
                labels = jnp.where(held.T, given, labels)
                growth = jnp.where(
                    held.T, (beta - old_beta) * jnp.take_along_axis(gains, given[:, None], 1)[:, 0], growth
                )
            gained += growth.sum(0) + (beta - old_beta) * matmul(model.hidden_biases, hidden)
            x = jax.nn.one_hot(labels, model.levels, axis=1, dtype=float)
            fields = matmul(couplings.T, x.reshape(-1, count)) + model.hidden_biases[:, None]
            hidden = jnp.where(2 * beta * fields > draws(noise.logistic)(visits[model.size :]), 1.0, -1.0)
            return (labels, hidden.astype(fields.dtype), gained), None

        steps = jnp.arange(len(betas) - 1), betas[:-1], betas[1:]
        labels, hidden, gained = lax.scan(sweep, (given, self._spins(states).T, jnp.zeros(count)), steps)[0]
        return jnp.concatenate([labels, (hidden > 0).astype(labels.dtype)]).T, gained

    def log_weights(self, states: jax.Array) -> jax.Array:
        hidden = self._spins(states[:, 0])
        gains, log_weights = _given_hidden(self.model, hidden)
        if self.rows is not None:
            chances = jnp.sum(jax.nn.log_softmax(gains) * self.model.features(self.rows), 2)
            log_weights += jnp.sum(self.held * chances, 1)  # type: ignore[operator]
        return log_weights[:, None]

    def labels(self, states: jax.Array) -> jax.Array:
        return states[:, 0, self.model.size :]

    def with_labels(self, labels: jax.Array) -> jax.Array:
        return self._with_hidden(labels[:, None])

    def label_gains(self, states: jax.Array) -> jax.Array:
        fields = self.model.hidden_fields(self.features(states[:, 0]))
        return jnp.stack([-fields, fields])

    def _spins(self, states: jax.Array) -> jax.Array:
        return 2 * states[..., self.model.size :].astype(float) - 1

    def _with_hidden(self, hidden: jax.Array) -> jax.Array:
        labels = self._with_values(jnp.zeros((*hidden.shape[:2], self.model.size), int))
        return jnp.concatenate([labels, hidden.astype(labels.dtype)], 2)


class _VisibleCategories(VisibleFunction):
    sites: ClassVar[type[Sites]] = _Categories
    default_start: ClassVar[str] = "renewed"
    persistent_defaults: ClassVar[tuple[int, int]] = 1024, 10
    first_persistent_chains = VisibleModel.first_persistent_chains
    moved = VisibleModel.moved

    @property
    def settings(self) -> Defaults:
        return Defaults.for_layers(self.model.biases.size, self.model.hidden)

    def started_on(self, rows: Table) -> CategoricalRBM:
        """With the visible biases set to the shares of the labels in `rows`, and the hidden units centred on those."""
        shares = smoothed(self.label_shares(rows, None), len(rows))
        hidden_biases = -jnp.tensordot(shares, self.model.couplings, 2, precision="highest")
        return CategoricalRBM(self.model.couplings, jnp.log(shares), hidden_biases)

    def before_training(self, rows: Table, default_optimizer: bool) -> CategoricalRBM:
        is_blank = default_optimizer & jnp.all(self.model.biases == 0) & jnp.all(self.model.hidden_biases == 0)
        return select(is_blank, self.started_on(rows), self.model)

    def anchors(self, key: jax.Array, rows: jax.Array) -> jax.Array:
        labels = super().anchors(key, rows)
        chances = jax.nn.sigmoid(2 * self.model.hidden_fields(self.model.features(labels)))
        return jnp.concatenate([labels, jax.random.bernoulli(key, chances).astype(labels.dtype)], 2)

    @property
    def whitened_layers(self) -> list[tuple[int, int]]:
        return [(size, WHITENED_DIRECTIONS) for size in (self.model.biases.size, self.model.hidden)]

    def activities(self, rows: jax.Array) -> list[jax.Array]:
        x = self.model.features(rows)
        return [x.reshape(len(x), -1), jnp.tanh(self.model.hidden_fields(x))]

    def from_whitened(self, step: CategoricalRBM, axes: list[Any]) -> CategoricalRBM:
        visible, hidden = axes
        couplings = hidden.shrink(visible.shrink(step.couplings.reshape(-1, step.hidden)), axis=1)
        biases = visible.shrink(step.biases.ravel()) - matmul(couplings, hidden.means)
        hidden_biases = hidden.shrink(step.hidden_biases) - matmul(visible.means, couplings)
        return CategoricalRBM(couplings.reshape(step.couplings.shape), biases.reshape(step.biases.shape), hidden_biases)

    def mean_slope(self, states: jax.Array, weights: jax.Array) -> CategoricalRBM:
        x = self.model.features(states)
        return _minus_moments(x, jnp.tanh(self.model.hidden_fields(x)), weights)

    def exact_cost(self, rows: int) -> int:
        return _fewest_states(self.model) * self.model.biases.size

    def likelihood_gradient(
        self, key: jax.Array, batch: Array, free: Statistics, clamped: Statistics, chains: PyTree
    ) -> tuple[Any, PyTree]:
        if not isinstance(free, Exact) or not _has_fewer_hidden_states(self.model):
            return super().likelihood_gradient(key, batch, free, clamped, chains)
        if self.exact_cost(0) > _MOST_TERMS:
            raise ValueError(f"{self.model!r} has too many states for exact statistics; use Sampled")
        hidden = _hidden_states(self.model)
        gains, log_weights = _given_hidden(self.model, hidden)
        expected = _minus_moments(jax.nn.softmax(gains), hidden, jax.nn.softmax(log_weights))
        return jax.tree.map(jnp.subtract, Dense(batch).total(self.mean_slope, None), expected), None


def _fewest_states(model: CategoricalRBM) -> int:
    return min(model.levels**model.size, 2**model.hidden)


def _has_fewer_hidden_states(model: CategoricalRBM) -> bool:
    return 2**model.hidden < model.levels**model.size


def _hidden_states(model: CategoricalRBM) -> jax.Array:
    if model.hidden > _MOST_HIDDEN:
        raise ValueError(f"{model!r} has too many states to sum exactly; use Sampled, or estimate_log_likelihood")
    return 2.0 * (jnp.arange(2**model.hidden)[:, None] >> np.arange(model.hidden) & 1) - 1


def _given_hidden(model: CategoricalRBM, hidden: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For hidden spins [rows, hidden]: the gains of the labels, and ln of the weight with the labels summed out."""
    gains = jnp.tensordot(hidden, model.couplings, (1, 2), precision="highest") + model.biases
    return gains, jax.nn.logsumexp(gains, 2).sum(1) + matmul(hidden, model.hidden_biases)


def _minus_moments(x: jax.Array, hidden: jax.Array, weights: jax.Array) -> CategoricalRBM:
    """The weighted sum of dE/dparameters over rows of labels' chances `x` and of hidden means."""
    pairs = jnp.tensordot(x, weights[:, None] * hidden, (0, 0), precision="highest")
    return CategoricalRBM(-pairs, -jnp.tensordot(weights, x, 1, precision="highest"), -matmul(weights, hidden))


as_trainable.register(CategoricalRBM, _VisibleCategories)
