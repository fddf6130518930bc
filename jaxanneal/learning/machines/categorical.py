"""A restricted Boltzmann machine whose visible units are labels, for sequences and tables of categories."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.control import select
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core import noise
from jaxanneal.drivers.resampling import draw_parents
from jaxanneal.families.functions.energy_model import FunctionModel
from jaxanneal.families.labels.kernel import draw_label
from jaxanneal.learning.machines.base import as_trainable
from jaxanneal.learning.machines.function_models import VisibleFunction
from jaxanneal.learning.machines.visible import VisibleModel, label_shares
from jaxanneal.learning.machines.whitening import Whitening, softened, whitening_in
from jaxanneal.learning.phases import units
from jaxanneal.learning.phases.base import matmul
from jaxanneal.learning.statistics.moments import Exact, Statistics
from jaxanneal.learning.tables import Dense, Table

_MOST_TERMS = 2**27  # in a sum over the hidden states, which holds them all at once
# docs/methods.md explains how these were chosen.
_RATE = 0.1  # over the root of the number of visible units
_CHAINS = 1024
_DAMPING = 0.3
_SWEEPS = 10
_SOFTNESS = 0.05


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

    def started_on(self, rows: Table) -> "CategoricalRBM":
        """With the visible biases set to the shares of the labels in `rows`, and the hidden units centred on those."""
        shares = label_shares(rows.whole(), self.levels)
        hidden_biases = -jnp.tensordot(shares, self.couplings, 2, precision="highest")
        return CategoricalRBM(self.couplings, jnp.log(shares), hidden_biases)

    def __repr__(self) -> str:
        return f"CategoricalRBM(visible={self.size}, hidden={self.hidden}, levels={self.levels})"


class _VisibleCategories(VisibleFunction):
    """Its chains move by block Gibbs sampling."""

    @property
    def learning_rate(self) -> float:
        return _RATE / self.model.size**0.5

    @property
    def persistent_defaults(self) -> tuple[int, int]:
        return _CHAINS, _SWEEPS

    def default_batch(self, rows: int) -> int:
        return min(rows, _CHAINS)

    def before_training(self, rows: Table, default_optimizer: bool) -> CategoricalRBM:
        is_blank = default_optimizer & jnp.all(self.model.biases == 0) & jnp.all(self.model.hidden_biases == 0)
        return select(is_blank, self.model.started_on(rows), self.model)

    def first_chains(self, batch: Array, free: Statistics) -> PyTree:
        if (states := VisibleModel.first_chains(self, batch, free)) is None:
            return None
        return states, Whitening.of(batch, self.model.levels, _DAMPING), self.model.energy(states)

    def moved(self, key: jax.Array, chains: PyTree, sweeps: int) -> PyTree:
        """The chains are first resampled by the change in their energies, so that modes follow their new shares."""
        states, whitening, before = chains
        shares = jax.nn.softmax(before - self.model.energy(states))
        states = states[draw_parents(jax.random.fold_in(key, 1), shares[None])[0]]
        states = _cool(self.model, key, states, jnp.ones(sweeps + 1))[0]
        return states, whitening, self.model.energy(states)

    def default_updates(self, gradient: Any, chains: PyTree, adam: Callable[..., PyTree]) -> tuple[Any, PyTree]:
        """Steps in the couplings of centred and whitened labels, which leave the hidden units' mean fields alone."""
        if (whiten := whitening_in(chains)) is None:
            return adam(gradient)
        centred = gradient.couplings - whiten.means[..., None] * gradient.hidden_biases
        couplings, biases = (
            whiten(each.reshape(self.model.biases.size, -1)).reshape(each.shape) for each in (centred, gradient.biases)
        )
        updates, state = adam(softened(CategoricalRBM(couplings, biases, gradient.hidden_biases), _SOFTNESS))
        shift = jnp.tensordot(whiten.means, updates.couplings, 2, precision="highest")
        return dataclasses.replace(updates, hidden_biases=updates.hidden_biases - shift), state

    def mean_slope(self, states: jax.Array, weights: jax.Array) -> CategoricalRBM:
        x = self.model.features(states)
        return _minus_moments(x, jnp.tanh(self.model.hidden_fields(x)), weights)

    def cooler(self) -> Callable[..., tuple[jax.Array, jax.Array]]:
        return functools.partial(_cool, self.model)

    def exact_cost(self, rows: int) -> int:
        return min(self.count_states, 2**self.model.hidden) * self.model.biases.size

    def exact_log_z(self) -> jax.Array:
        return jax.nn.logsumexp(self._over_hidden()[2]) if self._has_fewer_hidden_states else super().exact_log_z()

    def likelihood_gradient(
        self, key: jax.Array, batch: Array, free: Statistics, clamped: Statistics, chains: PyTree
    ) -> tuple[Any, PyTree]:
        if not isinstance(free, Exact) or not self._has_fewer_hidden_states:
            return super().likelihood_gradient(key, batch, free, clamped, chains)
        hidden, fields, log_weights = self._over_hidden()
        expected = _minus_moments(jax.nn.softmax(fields), hidden, jax.nn.softmax(log_weights))
        return jax.tree.map(jnp.subtract, Dense(batch).total(self.mean_slope, None), expected), None

    @property
    def _has_fewer_hidden_states(self) -> bool:
        return 2**self.model.hidden < self.count_states

    def _over_hidden(self) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Every hidden state, the fields that it puts on the labels, and its ln weight with the labels summed out."""
        model = self.model
        if self.exact_cost(0) > _MOST_TERMS:
            raise ValueError(f"{model!r} has too many states to sum exactly; use Sampled, or estimate_log_likelihood")
        hidden = 2.0 * (jnp.arange(2**model.hidden)[:, None] >> np.arange(model.hidden) & 1) - 1
        fields = jnp.tensordot(hidden, model.couplings, (1, 2), precision="highest") + model.biases
        return hidden, fields, jax.nn.logsumexp(fields, 2).sum(1) + matmul(hidden, model.hidden_biases)


def _minus_moments(x: jax.Array, hidden: jax.Array, weights: jax.Array) -> CategoricalRBM:
    """The weighted sum of dE/dparameters over rows of labels' chances `x` and of hidden means."""
    pairs = jnp.tensordot(x, weights[:, None] * hidden, (0, 0), precision="highest")
    return CategoricalRBM(-pairs, -jnp.tensordot(weights, x, 1, precision="highest"), -matmul(weights, hidden))


def _cool(
    model: CategoricalRBM, key: jax.Array, states: jax.Array, betas: jax.Array, held: jax.Array | None = None
) -> tuple[jax.Array, jax.Array]:
    """A `Cool` by block Gibbs sampling of the machine with all its parameters times beta."""
    count = len(states)
    couplings = jnp.asarray(model.couplings).reshape(-1, model.hidden)
    biases = jnp.asarray(model.biases)[..., None]
    stream = jnp.arange(count, dtype=jnp.uint32)
    visits = jnp.arange(model.size + model.hidden, dtype=jnp.uint32)

    def sweep(carry: PyTree, step: PyTree) -> PyTree:
        labels, gained = carry
        index, old_beta, beta = step
        draws = functools.partial(noise.independent, key=noise.sweep_key(key, index), streams=stream)
        x = jax.nn.one_hot(labels, model.levels, axis=1, dtype=float)
        fields = matmul(couplings.T, x.reshape(-1, count)) + model.hidden_biases[:, None]
        gained += (beta - old_beta) * jnp.sum(x * biases, (0, 1))
        gained += jnp.sum(units.log_sum(beta * fields) - units.log_sum(old_beta * fields), 0)
        hidden = jnp.where(2 * beta * fields > draws(noise.logistic)(visits[model.size :]), 1.0, -1.0)
        gains = beta * (matmul(couplings, hidden).reshape(x.shape) + biases)
        weights = lax.optimization_barrier(jnp.exp(gains - gains.max(1, keepdims=True)))
        new = draw_label(weights, draws(noise.fraction)(visits[: model.size])).astype(labels.dtype)
        return (new if held is None else jnp.where(held.T, labels, new), gained), None

    steps = jnp.arange(len(betas) - 1), betas[:-1], betas[1:]
    labels, gained = lax.scan(sweep, (states.T, jnp.zeros(count)), steps)[0]
    # At beta = 0 each hidden unit counts ln 2, which the labels' own volume leaves out.
    return labels.T, gained + (betas[0] == 0) * model.hidden * np.log(2)


as_trainable.register(CategoricalRBM, _VisibleCategories)
