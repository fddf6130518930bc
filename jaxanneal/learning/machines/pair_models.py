"""Training an Ising or a Potts model."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from jaxanneal._runtime.arrays import Array, Data
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.families.labels.potts import Potts, as_labels, check_allowed, label_type
from jaxanneal.families.spins.ising import Ising
from jaxanneal.learning.conditionals.dense_labels import cool_densely
from jaxanneal.learning.conditionals.sites import Sites
from jaxanneal.learning.data import as_sparse, as_spins, as_table, compress, is_sparse
from jaxanneal.learning.machines.base import WHITENED_DIRECTIONS, Defaults, as_trainable, smoothed
from jaxanneal.learning.machines.pairs import pairs_of
from jaxanneal.learning.machines.site_laws import PairSiteLaws, SiteLaws
from jaxanneal.learning.machines.visible import VisibleModel
from jaxanneal.learning.tables import Dense, Table


@pytree
class _PairSites(Sites):
    def site_gains(self, states: jax.Array) -> jax.Array:
        pairs = pairs_of(self.model)
        fields = jnp.nan_to_num(pairs.pull(pairs.features(states)) + pairs.biases, neginf=-1e4)
        return fields * self.model.alphabet if pairs.has_spins else fields


@pytree
class _DenseLabels(_PairSites):
    """A Potts model with a table on most pairs, which is swept and weighed by matmuls."""

    def cool_rows(
        self, key: jax.Array, states: jax.Array, betas: jax.Array, held: jax.Array | None
    ) -> tuple[jax.Array, jax.Array]:
        return cool_densely(pairs_of(self.model).matrix, self.model.biases, key, states, betas, held)  # type: ignore[arg-type]

    def log_weights(self, states: jax.Array) -> jax.Array:
        pairs = pairs_of(self.model)
        features = pairs.features(states[:, 0])
        terms = jnp.where(features > 0, pairs.pull(features) / 2 + pairs.biases, 0)
        return terms.sum((1, 2))[:, None] - self.model.offset


class _PairModel(VisibleModel):
    sites: ClassVar[type[Sites]] = _PairSites

    @property
    def settings(self) -> Defaults:
        if self.is_dense:
            dense = Defaults.for_layers(self.model.biases.size, self.model.biases.size)
            prior = self.model.size / 2 if self.model.couplings.ndim == 3 else 0  # with less, false modes form
            return dense._replace(prior=prior, steps=1200, batch=256, chains=256)
        rate = min(0.01, 0.02 * (max(self.model.size, 1) / max(self.model.couplings.size, 1)) ** 0.5)
        return Defaults(rate, batch=256, chains=256, sweeps=1)

    @property
    def is_dense(self) -> bool:
        """Whether most pairs of sites have a coupling or a table of their own."""
        model = self.model
        has_own = isinstance(model, Ising) or model.couplings.ndim == 3
        return has_own and model.size >= 16 and (model.graph is None or 8 * model.graph.num_edges >= model.size**2)

    @property
    def whitened_layers(self) -> list[tuple[int, int]]:
        return [(self.model.biases.size, WHITENED_DIRECTIONS * self.is_dense)]

    def activities(self, rows: jax.Array) -> list[jax.Array]:
        return [pairs_of(self.model).features(rows).reshape(len(rows), -1)]

    def from_whitened(self, step: Any, axes: list[Any]) -> Any:
        (sites,) = axes
        if self.is_dense:
            pairs = pairs_of(step)
            matrix = sites.shrink(sites.shrink(pairs.matrix), axis=1)
            step = pairs.shaped(matrix / 2, sites.shrink(step.biases.ravel()))
        shared = getattr(self.model, "compatibility", None)
        pairs = pairs_of(
            step if shared is None else dataclasses.replace(step, compatibility=jnp.nan_to_num(shared, neginf=0))
        )
        pull = pairs.pull(sites.means.reshape(1, *pairs.biases.shape))
        return dataclasses.replace(step, biases=step.biases - pull.reshape(step.biases.shape))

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

    def site_laws(self) -> SiteLaws:
        return PairSiteLaws(pairs_of(self.model))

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

    sites: ClassVar[type[Sites]] = _DenseLabels
    persistent_defaults: ClassVar[tuple[int, int]] = 1024, 6

    def before_training(self, rows: Table, default_optimizer: bool) -> Any:
        """A blank model starts as the independent one."""
        model = self.model
        is_blank = default_optimizer & jnp.all(model.biases == 0) & jnp.all(model.couplings == 0)
        independent = jnp.log(smoothed(self.label_shares(rows, None), len(rows)))
        return dataclasses.replace(model, biases=jnp.where(is_blank, independent, model.biases))


@as_trainable.register
def _as_trainable_labels(model: Potts) -> VisibleModel:
    labels = _VisibleLabels(model)
    return _VisibleTables(model) if labels.is_dense else labels


as_trainable.register(Ising, _VisibleSpins)
