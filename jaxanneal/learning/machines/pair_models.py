"""Training an Ising or a Potts model."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxanneal._runtime.arrays import Array, Data, PyTree
from jaxanneal.families.labels.potts import Potts, as_labels, check_allowed, label_type
from jaxanneal.families.spins.ising import Ising
from jaxanneal.learning.data import as_sparse, as_spins, as_table, compress, is_sparse
from jaxanneal.learning.machines.base import as_trainable
from jaxanneal.learning.machines.conditionals import Conditionals, PairConditionals
from jaxanneal.learning.machines.pairs import pairs_of
from jaxanneal.learning.machines.visible import VisibleModel, label_shares
from jaxanneal.learning.machines.whitening import Whitening, softened, whitening_in
from jaxanneal.learning.phases.dense_labels import cool_densely
from jaxanneal.learning.statistics.moments import Statistics
from jaxanneal.learning.tables import Dense, Table

# For a model with a table on most pairs, as for an alignment. docs/methods.md explains how these were chosen.
_TABLES_RATE = 0.1  # over the root of the number of sites
_TABLES_CHAINS = 1024
_TABLES_SWEEPS = 6
_TABLES_SOFTNESS = 0.06
_TABLES_DAMPING = 2.0
_TABLES_DECAY = 2e-4  # the L2 penalty on the tables, for each site of the model


class _PairModel(VisibleModel):
    @property
    def learning_rate(self) -> float:
        return min(0.01, 0.02 * (max(self.model.size, 1) / max(self.model.couplings.size, 1)) ** 0.5)

    @property
    def num_couplings(self) -> int:
        return self.model.couplings.size

    def after_update(self, before: Any) -> Any:
        """Weight decay must not move the offset, or the entries that forbid."""
        couplings, biases = (
            jnp.where(jnp.isinf(old), old, new)
            for old, new in ((before.couplings, self.model.couplings), (before.biases, self.model.biases))
        )
        return dataclasses.replace(self.model, offset=before.offset, couplings=couplings, biases=biases)

    def exact_cost(self, rows: int) -> int:
        return self.count_states * self.model.biases.size

    def conditionals(self) -> Conditionals:
        return PairConditionals(pairs_of(self.model))

    def contrast(self, states: jax.Array, shares: jax.Array | None, batch: Array) -> Any:
        pairs = pairs_of(self.model)

        def moments(block: jax.Array, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
            features = pairs.features(block)
            weighted = weights[:, None, None] * features
            return pairs.products(weighted, features) / 2, weighted.sum(0)

        free = Dense(states).total(moments, shares, pairs.width)
        seen = Dense(batch).total(moments, None, pairs.width)
        return pairs.shaped(*jax.tree.map(jnp.subtract, free, seen))


class _VisibleSpins(_PairModel):
    def check_dense(self, data: Data) -> Array:
        spins = as_spins("data", data, self.model.size)
        return (spins + 1) // 2 if self.model.binary else spins

    def check_rows(self, data: Data) -> Table:
        if not is_sparse(data):
            return super().check_rows(data)
        return compress(as_sparse("data", data, self.model.size, real=False), background=self.model.levels[0])


class _VisibleLabels(_PairModel):
    @property
    def allowed(self) -> Array:
        return self.model.biases > -jnp.inf

    def check_dense(self, data: Data) -> Array:
        model = self.model
        labels = as_labels("data", as_table("data", data, model.size), model.size, model.levels)
        check_allowed("data", labels, model.biases)
        return labels.astype(label_type(model.levels))


class _VisibleTables(_VisibleLabels):
    """A Potts model with a table on most pairs."""

    @property
    def learning_rate(self) -> float:
        return _TABLES_RATE / self.model.size**0.5

    @property
    def persistent_defaults(self) -> tuple[int, int]:
        return _TABLES_CHAINS, _TABLES_SWEEPS

    def default_batch(self, rows: int) -> int:
        return min(rows, _TABLES_CHAINS)

    def cooler(self) -> Callable[..., tuple[jax.Array, jax.Array]]:
        return functools.partial(cool_densely, pairs_of(self.model).matrix, self.model.biases)  # type: ignore[arg-type]

    def before_training(self, rows: Table, default_optimizer: bool) -> Any:
        """A blank model starts as the independent one."""
        model = self.model
        is_blank = default_optimizer & jnp.all(model.biases == 0) & jnp.all(model.couplings == 0)
        independent = jnp.log(label_shares(rows.whole(), model.levels))
        return dataclasses.replace(model, biases=jnp.where(is_blank, independent, model.biases))

    def first_chains(self, batch: Array, free: Statistics) -> PyTree:
        states = super().first_chains(batch, free)
        return None if states is None else (states, Whitening.of(batch, self.model.levels, _TABLES_DAMPING))

    def default_updates(self, gradient: Any, chains: PyTree, adam: Callable[..., PyTree]) -> tuple[Any, PyTree]:
        """Steps in the couplings of centred and whitened labels. A change of a table leaves the mean fields alone."""
        if (whiten := whitening_in(chains)) is None:
            return adam(softened(gradient, _TABLES_SOFTNESS))
        size, levels = self.model.biases.shape
        i, j = self.model.graph.edges.T
        means = whiten.means
        slopes = gradient.biases
        centred = gradient.couplings - means[i, :, None] * slopes[j, None] - slopes[i, :, None] * means[j, None]
        centred += _TABLES_DECAY * size * self.model.couplings
        matrix = pairs_of(dataclasses.replace(gradient, couplings=centred)).matrix
        tables = whiten(whiten(matrix).T).reshape(size, levels, size, levels)[i, :, j]
        biases = whiten(slopes.reshape(-1, 1)).reshape(size, levels)
        updates, state = adam(
            softened(dataclasses.replace(gradient, couplings=tables, biases=biases), _TABLES_SOFTNESS)
        )
        return dataclasses.replace(updates, biases=updates.biases - updates.pull(means)), state


@as_trainable.register
def _as_trainable_labels(model: Potts) -> VisibleModel:
    has_many_tables = model.couplings.ndim == 3 and 8 * model.graph.num_edges >= model.size**2 >= 16**2
    return _VisibleTables(model) if has_many_tables else _VisibleLabels(model)


as_trainable.register(Ising, _VisibleSpins)
