"""Training a model whose sites are all visible, so that the clamped phase is the data itself."""

import abc
import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Data, PyTree, namespace
from jaxanneal.core import noise
from jaxanneal.core.finite import check_finite_model
from jaxanneal.core.graphs import Graph
from jaxanneal.learning.conditionals.pairwise import Pairwise
from jaxanneal.learning.conditionals.sites import Sites, all_states
from jaxanneal.learning.data import as_known, as_table
from jaxanneal.learning.equilibrium.annealing import anneal
from jaxanneal.learning.equilibrium.renewal import MOST_ANCHORS, have_mixed, renew
from jaxanneal.learning.machines.base import AFFORDABLE, Trainable
from jaxanneal.learning.statistics import Exact, MeanField, Sampled, Statistics
from jaxanneal.learning.tables import Dense, Table, thinned

_CHAINS = 256  # by default, unless they are renewed
_ANNEALED_SWEEPS = 40  # by default
_CHECKED_FROM = 200  # steps in a run, beside which the check of mixing costs little


class VisibleModel(Trainable):
    """A model with the methods that training and inference need. Its persistent chains are states [chains, n].

    A subclass defines `check_dense`, `settings`, `contrast` and `site_laws`.
    """

    sites: ClassVar[type[Sites]] = Sites
    default_start: ClassVar[str] = "renewed"
    persistent_defaults: ClassVar[tuple[int, int]] = _CHAINS, 1
    """The number of persistent chains, and their sweeps in a step."""

    def __init__(self, model: Any) -> None:
        self._model = model

    @property
    def model(self) -> Any:
        return self._model

    @abc.abstractmethod
    def contrast(self, states: jax.Array, shares: jax.Array | None, batch: Array) -> Any:
        """The mean of dE/dparameters on the batch, less its mean on `states`, weighted by any `shares`."""

    @property
    def allowed(self) -> Array:
        """Which of the alphabet's values each site may take, [n, levels]."""
        return np.ones((self.model.size, self.levels), bool)

    @property
    def levels(self) -> int:
        return len(self.model.alphabet)

    @property
    def num_couplings(self) -> int:
        return sum(map(np.size, jax.tree.leaves(self.model)))

    def check(self) -> None:
        check_finite_model(self.model)

    def check_rows(self, data: Data) -> Table:
        return Dense(self.check_dense(data))

    def evidence(self, data: Data | None, known: ArrayLike | None) -> tuple[Array, Array | None]:
        """Rows of states, in which each unknown entry holds some allowed value, and the mask of the known."""
        if (data is None) != (known is None):
            raise ValueError("given and known go together: the rows to condition on, and a mask of the entries to hold")
        if known is None:
            return np.zeros((1, 0)), None
        table = as_table("data", data, self.model.size)
        held = namespace(table, known).broadcast_to(as_known(known, table), table.shape)
        fillers = self.levels - 1 - self.allowed[:, ::-1].argmax(1)
        return self.check_dense(namespace(table, held, fillers).where(held, table, fillers)), held

    def as_marginals(self, means: jax.Array) -> jax.Array:
        off, on = map(float, self.model.alphabet[:2])
        return (means - off) / (on - off)

    def as_draws(self, states: jax.Array) -> jax.Array:
        return states[:, : self.model.size].astype(self.model.alphabet.dtype)

    def conditional(self, rows: jax.Array, known: jax.Array | None = None) -> Sites:
        return self.sites(self.model, jnp.asarray(self.allowed), None if known is None else rows, known)

    def clamped(self, rows: jax.Array) -> Pairwise:
        """No unit is left free."""
        return Pairwise(jnp.zeros((len(rows), 0)), -self.model.energy(rows), None, jnp.zeros(0), Graph([], 0), 0)

    def anchors(self, key: jax.Array, rows: jax.Array) -> jax.Array:
        return jnp.asarray(rows, self.model.alphabet.dtype)[:, None]

    def before_training(self, rows: Table, default_optimizer: bool) -> Any:
        return self.model

    def after_update(self, before: Any) -> Any:
        return self.model

    @property
    def count_states(self) -> int:
        return self.levels**self.model.size

    def choose_statistics(
        self, rows: int, free: Statistics | None, clamped: Statistics | None, training: bool
    ) -> tuple[Statistics, Statistics]:
        if free is None:
            start = self.default_start if training else "annealed"
            free = Exact() if self.exact_cost(rows) <= AFFORDABLE else Sampled(start=start)
        if isinstance(free, Exact):
            return free, Exact()
        if not isinstance(free, Sampled):
            raise ValueError(f"a model trains on ja.Exact() or on ja.Sampled(), not on {free!r}")
        if free.samples not in (None, 1):
            raise ValueError("a model's chains give one sample a step; ask for more chains instead")
        if free.start == "auto":
            free = dataclasses.replace(free, start="persistent" if training else "annealed")
        return free, Exact()

    def first_persistent_chains(self, batch: Array, free: Sampled | MeanField) -> PyTree:
        return Dense(batch).evenly_spaced(free.chains or self.persistent_defaults[0])

    def likelihood_gradient(
        self, key: jax.Array, batch: Array, free: Statistics, clamped: Statistics, chains: PyTree
    ) -> tuple[Any, PyTree]:
        if isinstance(free, Exact):
            states = all_states(self.model)
            return self.contrast(states, jax.nn.softmax(-self.model.restricted_energy(states)), batch), None
        assert isinstance(free, Sampled)
        keys = noise.split(key, 3)
        conditional = self.free()
        if free.start == "renewed":
            chains = renew(keys[0], free, conditional, chains, self.anchors(keys[1], thinned(batch, MOST_ANCHORS)))
            chains = chains._replace(states=conditional.sweep(keys[2], chains.states, self.settings.sweeps))
            states = self.as_draws(chains.states[:, 0])
        elif free.start == "annealed":
            sweeps = free.sweeps or _ANNEALED_SWEEPS
            cooled = anneal(keys[0], conditional, free.chains or _CHAINS, sweeps - sweeps // 3, islands=1, hottest=2)
            states = self.as_draws(conditional.sweep(keys[1], cooled.states, sweeps // 3 or 1)[:, 0])
        elif chains is None:
            states = self._swept(key, Dense(batch).evenly_spaced(free.chains or _CHAINS), free.sweeps or 1)
        else:
            chains = self.moved(key, chains, free.sweeps or self.persistent_defaults[1])
            states = jax.tree.leaves(chains)[0]
        return self.contrast(states, None, batch), chains

    def moved(self, key: jax.Array, chains: PyTree, sweeps: int) -> PyTree:
        """Persistent chains after some sweeps. Their first leaf is their states."""
        return self._swept(key, chains, sweeps)

    def have_chains_mixed(
        self, key: jax.Array, batch: Array, free: Sampled, chains: PyTree, steps: int
    ) -> jax.Array | None:
        if steps < _CHECKED_FROM:
            return None
        states, anchors = (
            self.anchors(key, rows) for rows in (jax.tree.leaves(chains)[0], thinned(batch, MOST_ANCHORS))
        )
        return have_mixed(key, self.free(), states, anchors, min(steps // 4, 400), harmless=0)

    def _swept(self, key: jax.Array, rows: jax.Array, sweeps: int) -> jax.Array:
        states = self.anchors(noise.split(key)[0], rows)
        return self.as_draws(self.free().sweep(key, states, sweeps)[:, 0]).astype(rows.dtype)
