"""Dense associative memories: Hopfield networks whose energy rises faster than the square of an overlap."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, as_count, check_choice
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core.finite import FiniteModel, check_finite_model
from jaxanneal.families.spins.hopfield import as_patterns
from jaxanneal.families.spins.ising import as_states

_HIGHEST_DEGREE = 32  # an overlap of 0.1 to a higher power would leave float32


@pytree
class DenseMemory(FiniteModel):
    """The memory that `dense_memory` builds.

    Attributes:
        patterns: [count, n].
        degree: a whole number, or "exponential".

    >>> import jaxanneal as ja
    >>> memory = ja.dense_memory([[1, 1, -1], [1, -1, 1]], degree=4)
    >>> memory.patterns.shape, memory.degree
    ((2, 3), 4)
    """

    patterns: Array
    degree: int | str = static()

    @property
    def num_sites(self) -> int:
        return self.patterns.shape[-1]

    @property
    def offset(self) -> float:  # type: ignore[override]
        return 0.0

    @property
    def alphabet(self) -> np.ndarray:
        return np.array([-1, 1], np.int8)

    @property
    def batched(self) -> bool:
        return self.patterns.ndim != 2

    def as_states(self, name: str, values: ArrayLike) -> Array:
        return as_states(name, values, self.num_sites, binary=False)

    def centred(self) -> Self:
        return self

    @with_default_promotion
    def energy(self, states: ArrayLike) -> jax.Array:
        states = check_finite_model(self).as_states("states", states)
        return self.energy_at(jnp.tensordot(self.patterns, states.astype(float), (1, -1), precision="highest"))

    def energy_at(self, loads: jax.Array) -> jax.Array:
        """The energies [...] of states whose products with the patterns are `loads`, [count, ...]."""
        if isinstance(self.degree, str):
            return -jax.nn.logsumexp(loads, 0)
        return -self.size / self.degree * jnp.sum((loads / self.size) ** self.degree, 0)

    def gain_of_up(self, others: jax.Array, column: jax.Array) -> jax.Array:
        """E with one spin down less E with it up, [R].

        `column` is that site of each pattern, [count, 1], and `others` the loads without it, [count, R].
        """
        if isinstance(self.degree, str):
            weights = jnp.exp(others - others.max(0))
            return jnp.log(jnp.sum(weights * jnp.exp(column), 0) / jnp.sum(weights * jnp.exp(-column), 0))
        up, down = (((others + sign * column) / self.size) ** self.degree for sign in (1, -1))
        return self.size / self.degree * jnp.sum(up - down, 0)

    def __repr__(self) -> str:
        return f"DenseMemory({self.size} sites, {self.patterns.shape[-2]} patterns, degree={self.degree!r})"


@with_default_promotion
def dense_memory(patterns: ArrayLike, degree: int | str = 3) -> DenseMemory:
    """A memory of `patterns` [count, n] of -1 and +1, for `recall` and every driver (Krotov and Hopfield, 2016).

    With m the overlap of a state with a pattern, which `overlaps` gives:

        E = -(n / degree) sum over patterns of m^degree, or
        E = -ln sum over patterns of exp(n m), for degree="exponential"

    Degree 2 is Hebb's rule, up to a constant. The number of random patterns that a memory holds grows as
    n^(degree - 1), or exponentially. The logarithm changes no recall, and keeps the energy from overflowing.

    Args:
        degree: from 2 to 32, or "exponential".

    >>> import jaxanneal as ja
    >>> memory = ja.dense_memory([[1, 1, 1, -1, -1, -1], [1, -1, 1, -1, 1, 1]])
    >>> ja.recall(0, memory, [1, 1, -1, -1, -1, -1]).tolist()
    [1, 1, 1, -1, -1, -1]
    """
    if isinstance(degree, str):
        check_choice("degree", degree, ("exponential",))
    elif (degree := as_count("degree", degree, 2)) > _HIGHEST_DEGREE:
        raise ValueError(f"degree is {degree}, over the limit of {_HIGHEST_DEGREE}; use degree='exponential'")
    patterns = as_patterns(patterns).astype(float)
    if not patterns.size:
        raise ValueError("patterns is empty; give one pattern or more, of one site or more")
    return DenseMemory(patterns[None] if patterns.ndim == 1 else patterns, degree)
