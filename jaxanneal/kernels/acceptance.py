"""A user's own rule for accepting a move."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, is_traced
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.pytrees import per_replica, pytree, static
from jaxanneal._runtime.unstable import with_vector_powers
from jaxanneal.kernels.users_states import bind

Accept = Callable[[jax.Array, jax.Array], Any]

# Detailed balance is checked at each of these temperatures, for each of these changes over the temperature.
_TEMPERATURES = np.array([1, 0.3, 5])[:, None]
_RATIOS = np.array([1, 0.03, 0.2, 0.5, 2, 4, 8])
_TOLERANCE = 1e-3  # of the ratio of two chances


@pytree
class Acceptance:
    """`accept(change, temperature)`, the chance of taking a move.

    Attributes:
        function: it takes two numbers. Its leaves are the traced values that it closes over.
        ranks: the number of axes that each of those has for one replica.
    """

    function: Accept = per_replica()
    ranks: tuple[int, ...] = static()

    @staticmethod
    def of(accept: Accept) -> "Acceptance":
        if not callable(accept):
            raise TypeError(f"accept must be a function of the change in energy and the temperature, not {accept!r}")
        number = jax.ShapeDtypeStruct((), jnp.result_type(float))
        try:
            function = bind(accept, number, number)
        except jax.errors.JAXTypeError as error:
            raise TypeError("accept is compiled in, so write it with jax.numpy: jnp.where in place of `if`") from error
        chance = jax.eval_shape(lambda *args: jnp.asarray(function(*args)), number, number)
        if chance.shape:
            raise ValueError(f"accept must give one probability for one change, not an array of {list(chance.shape)}")
        return Acceptance(function, tuple(map(jnp.ndim, jax.tree.leaves(function))))

    def chances(self, changes: Array, temperatures: Array) -> jax.Array:
        """Elementwise. A replica axis comes last."""
        leaves, structure = jax.tree.flatten(self.function)
        axes = [-1 if jnp.ndim(leaf) > rank else None for leaf, rank in zip(leaves, self.ranks, strict=True)]

        def chance(leaves: list[jax.Array], change: jax.Array, temperature: jax.Array) -> jax.Array:
            return jnp.asarray(jax.tree.unflatten(structure, leaves)(change, temperature), float)

        mapped = jax.vmap(functools.partial(with_vector_powers, chance), (axes, 0, 0))
        for _ in range(changes.ndim - 1):
            mapped = jax.vmap(mapped, (None, 0, 0))
        return mapped(leaves, *jnp.broadcast_arrays(jnp.asarray(changes, float), jnp.asarray(temperatures, float)))

    def passes(self, changes: jax.Array, temperatures: Array, fractions: jax.Array) -> jax.Array:
        """Which moves are taken, given draws above 0 and at most 1. A move to a forbidden state never is."""
        return (fractions <= self.chances(changes, temperatures)) & (changes < jnp.inf)

    def imbalance(self) -> str | None:
        """Where the rule plainly breaks detailed balance, if it does. One with traced values cannot be checked."""
        if is_traced(self):
            return None
        changes = _RATIOS * _TEMPERATURES
        with jax.ensure_compile_time_eval():
            up, down = np.clip(np.nan_to_num(_chances(self, np.stack([changes, -changes]), _TEMPERATURES)), 0, 1)
        if not down.any():
            return "its rule accepts no move that lowers the energy"
        for row, column in np.argwhere(~np.isclose(up, down * np.exp(-_RATIOS), _TOLERANCE, 1e-6)):
            return (
                f"its rule breaks detailed balance, which needs accept(d, T) = exp(-d/T) accept(-d, T): for "
                f"d = {changes[row, column]:g} and T = {_TEMPERATURES[row, 0]:g} the two sides are "
                f"{up[row, column]:.3g} and {down[row, column] * np.exp(-_RATIOS[column]):.3g}"
            )
        return None


_chances = bounded_jit()(Acceptance.chances)
