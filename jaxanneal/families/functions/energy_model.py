"""Models whose energy is a function of the whole state, such as a neural network."""

import abc
import operator
from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, PyTree, as_count, is_traced
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core.finite import FiniteModel, check_finite_model, over_states
from jaxanneal.families.labels.potts import as_labels, as_levels, label_type


class FunctionModel(FiniteModel):
    """Labels from 0 to `levels` - 1, and an energy that is defined on their `features`."""

    levels: int

    @abc.abstractmethod
    def energy_of(self, x: jax.Array) -> jax.Array:
        """The energy of one state's features."""

    @property
    def offset(self) -> float:  # type: ignore[override]
        return 0.0

    @property
    def alphabet(self) -> np.ndarray:
        return np.arange(self.levels, dtype=label_type(self.levels))

    @property
    def num_parameters(self) -> int:
        return sum(np.size(leaf) for leaf in jax.tree.leaves(self))

    def as_states(self, name: str, values: ArrayLike) -> Array:
        return as_labels(name, values, self.num_sites, self.levels)

    def features(self, states: jax.Array) -> jax.Array:
        return jax.nn.one_hot(states.astype(int), self.levels, dtype=float)

    def centred(self) -> Self:
        return self

    def energy(self, states: ArrayLike) -> jax.Array:
        return _energy(check_finite_model(self), self.as_states("states", states))

    def restricted_energy(self, states: jax.Array) -> jax.Array:
        return finite_or_inf(self.energy(states))

    def state_energy(self, state: jax.Array) -> jax.Array:
        """The energy of one state [n], with +inf for all that is not finite."""
        return finite_or_inf(self.energy_of(self.features(state)))

    def neighbour_energies(self, state: jax.Array) -> jax.Array:
        """The energy of one state with each site in turn moved up by 1 to levels - 1 labels, around a circle.

        Its shape is [n, levels - 1].
        """
        is_moved = np.eye(self.num_sites, dtype=bool)[:, None]
        shifts = np.arange(1, self.levels)[:, None]
        return jax.vmap(jax.vmap(self.state_energy))(jnp.where(is_moved, (state + shifts) % self.levels, state))


def finite_or_inf(energy: jax.Array) -> jax.Array:
    return jnp.where(jnp.isfinite(energy), energy, jnp.inf)


@bounded_jit()
def _energy(model: FunctionModel, states: jax.Array) -> jax.Array:
    return over_states(lambda state: model.energy_of(model.features(state)), model.size * model.levels, states)


@pytree
class EnergyModel(FunctionModel):
    """E(x) = function(parameters, x), as built by `energy_model`.

    Attributes:
        parameters: any pytree. Its arrays are the model's only leaves.
        function, levels: as they were given.
        num_sites: the size of a state.
        ranks: the number of axes of each parameter, which tells one model from a batch of them.

    >>> import jax, numpy as np, jaxanneal as ja
    >>> model = ja.energy_model(lambda weights, x: weights @ x, np.array([1.0, 2.0, 3.0]), 3)
    >>> jax.grad(ja.energy)(model, np.array([1, 0, 1])).parameters.tolist()
    [1.0, 0.0, 1.0]
    """

    parameters: PyTree
    function: Callable[[PyTree, jax.Array], ArrayLike] = static()
    num_sites: int = static()
    levels: int = static()
    ranks: tuple[int, ...] = static()

    @property
    def batched(self) -> bool:
        return any(map(operator.gt, map(np.ndim, jax.tree.leaves(self.parameters)), self.ranks))

    def features(self, states: jax.Array) -> jax.Array:
        return states.astype(float) if self.levels == 2 else super().features(states)

    def energy_of(self, x: jax.Array) -> jax.Array:
        return jnp.asarray(self.function(self.parameters, x), float).reshape(())

    def host_energy(self, state: ArrayLike) -> float:
        try:
            return super().host_energy(state)
        except TypeError:  # the function mixes in types of its own, so float32 is all that it has
            return float(self.energy(state))

    def __repr__(self) -> str:
        return f"EnergyModel({self.size} sites, {self.levels} levels, {self.num_parameters:,} parameters)"


@with_default_promotion
def energy_model(
    function: Callable[[PyTree, jax.Array], ArrayLike], parameters: PyTree, size: int, *, levels: int = 2
) -> EnergyModel:
    """A model from any function of some parameters and one state. States are labels from 0 to `levels` - 1.

    Every driver takes it, with `discrete_langevin` as its kernel, and `fit` trains it. The parameters are its leaves,
    so new values compile nothing, and `vmap` and `grad` reach them.

    Args:
        function: `function(parameters, x)` gives the energy of one state. x is float: [size] for two levels, and
            one-hot [size, levels] for more. A state whose energy is inf or NaN is forbidden. The function is compiled
            in, so define it once. For Flax, pass `module.apply`.
        parameters: a pytree of arrays. Split an Equinox module with `eqx.partition(module, eqx.is_array)`.
        size: the number of sites.
        levels: from 2 to 256.

    >>> import jaxanneal as ja
    >>> def near(goal, x):
    ...     return (x.sum() - goal) ** 2
    >>> drawn = ja.sample(0, ja.energy_model(near, 3.0, 10), 0.05, samples=10)
    >>> drawn.values.sum(-1).mean().item()
    3.0
    """
    if not callable(function):
        raise TypeError(f"function must be a function of the parameters and one state, not {type(function).__name__}")
    parameters = jax.tree.map(_as_parameter, parameters)
    ranks = tuple(leaf.ndim for leaf in jax.tree.leaves(parameters))
    model = EnergyModel(parameters, function, as_count("size", size), as_levels("levels", levels), ranks)

    def of_one_state(model: EnergyModel) -> jax.Array:
        return jnp.asarray(function(model.parameters, model.features(jnp.zeros(model.size, int))))

    if (returned := jax.eval_shape(of_one_state, model)).size != 1:
        raise ValueError(f"function must return one number for one state, not shape {list(returned.shape)}; sum it")
    return model


def _as_parameter(leaf: object) -> Array:
    if isinstance(leaf, int | float):
        return np.asarray(leaf, float)
    if not isinstance(leaf, np.ndarray | np.generic | jax.Array):
        raise TypeError(
            f"parameters must hold only arrays, not a {type(leaf).__name__}; let the function close over the rest, "
            "as after eqx.partition(module, eqx.is_array)"
        )
    if not is_traced(leaf) and jnp.issubdtype(leaf.dtype, jnp.floating) and np.isnan(leaf).any():
        raise ValueError("parameters contains NaN")
    return np.asarray(leaf) if isinstance(leaf, np.generic) else leaf
