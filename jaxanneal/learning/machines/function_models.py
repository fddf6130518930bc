"""Training any energy by the Boltzmann rule: the mean of dE/dparameters on the data, less its mean on the chains."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._runtime.arrays import Array, Data, PyTree
from jaxanneal.core.noise import sweep_key
from jaxanneal.families.functions.energy_model import FunctionModel
from jaxanneal.families.functions.langevin import LOG_RATES, Langevin, Steps
from jaxanneal.learning.data import as_spins, as_table
from jaxanneal.learning.machines.base import Defaults, as_trainable
from jaxanneal.learning.machines.site_laws import SiteLaws
from jaxanneal.learning.machines.visible import VisibleModel
from jaxanneal.learning.statistics import MeanField, Sampled
from jaxanneal.learning.tables import Dense, Table


class VisibleFunction(VisibleModel):
    """Its persistent chains are their states and the ln rate of their Langevin moves, which follows the parameters."""

    default_start: ClassVar[str] = "persistent"  # renewal would need a good guess at each site's law
    persistent_defaults: ClassVar[tuple[int, int]] = 128, 20

    @property
    def settings(self) -> Defaults:
        return Defaults(rate=0.01, batch=256, sweeps=20)

    def check_dense(self, data: Data) -> Array:
        model = self.model
        if model.levels == 2:
            return (as_spins("data", data, model.size) + 1) // 2
        return model.as_states("data", as_table("data", data, model.size)).astype(model.alphabet.dtype)

    def before_training(self, rows: Table, default_optimizer: bool) -> Any:
        leaves = jax.tree.leaves(self.model)
        if not leaves or not all(jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in leaves):
            raise TypeError("to be trained, the parameters must be floats; let the function close over other arrays")
        return self.model

    def exact_cost(self, rows: int) -> int:
        return self.count_states * max(self.model.size, self.model.num_parameters // 64)

    def contrast(self, states: jax.Array, shares: jax.Array | None, batch: Array) -> Any:
        seen = Dense(batch).total(self.mean_slope, None)
        return jax.tree.map(jnp.subtract, seen, Dense(states).total(self.mean_slope, shares))

    def mean_slope(self, states: jax.Array, weights: jax.Array) -> Any:
        """The sum of weights times dE/dparameters, with the states held constant."""
        states = jnp.where(weights[:, None] > 0, states, states[weights.argmax()])  # a forbidden one may give NaN
        return jax.vjp(lambda model: jax.vmap(model.energy_of)(model.features(states)), self.model)[1](weights)[0]

    def first_persistent_chains(self, batch: Array, free: Sampled | MeanField) -> PyTree:
        return super().first_persistent_chains(batch, free), jnp.full((), -1.0, float)

    def moved(self, key: jax.Array, chains: PyTree, sweeps: int) -> PyTree:
        states, log_rate = chains
        kernel = Langevin(self.model, Steps.fixed(log_rate, self.model))

        def sweep(index: jax.Array, state: PyTree) -> PyTree:
            return kernel.step(sweep_key(key, index), state, 1.0)[0]

        state = lax.fori_loop(0, sweeps, sweep, kernel.init(key, len(states), states))
        return kernel.positions(state), jnp.clip(log_rate + state.data.surplus.mean(), *LOG_RATES)

    def site_laws(self) -> SiteLaws:
        return _Neighbours(self.model)


class _Neighbours(SiteLaws):
    """Each site's law given the others, from the energies of the states that differ from a row in that site.

    The gradient for one site is dE/dparameters at the row, less its mean under that law.
    """

    def __init__(self, model: FunctionModel) -> None:
        self.model = model
        self.width = model.size * model.levels * max(model.size, 256)

    def of_block(self, block: jax.Array, weights: jax.Array) -> tuple[jax.Array, Any, Any]:
        def rises(model: FunctionModel) -> jax.Array:
            return jax.vmap(lambda state: model.neighbour_energies(state) - model.state_energy(state))(block)

        changes, pull_back = jax.vjp(rises, self.model)
        logs = jax.nn.log_softmax(jnp.pad(-changes, ((0, 0), (0, 0), (1, 0))))
        return -logs[..., 0].sum(1), pull_back(-weights[:, None, None] * jnp.exp(logs[..., 1:]))[0], ()

    def shaped(self, pairs: Any, singles: Any) -> Any:
        return pairs


as_trainable.register(FunctionModel, VisibleFunction)
