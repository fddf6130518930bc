"""The naive and TAP equations, twice: as a fast sweep, and as differentiable functions of a model in spins."""

import jax
import jax.numpy as jnp

from jaxanneal._runtime.arrays import Array, ArrayLike, as_finite, is_traced
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core.finite import as_sitewise
from jaxanneal.core.reading import rows
from jaxanneal.families.spins.ising import Ising, energy, local_fields
from jaxanneal.families.spins.sweeps.layout import Layout, lay_out


@pytree
class Equations:
    """m_i = tanh(f_i/T - m_i sum_j W_ij^2 (1 - m_j^2)/T^2), on means [n, R] in visiting order.

    Attributes:
        layout: the model.
        squares: the squared couplings, or None for the naive equations, which lack the second term.
    """

    layout: Layout
    squares: Layout | None

    def reaction(self, means: jax.Array, temperature: Array) -> jax.Array | None:
        """Onsager's sum_j W_ij^2 (1 - m_j^2)/T^2."""
        return None if self.squares is None else self.squares.coupled(1 - means**2) / temperature**2

    def residual(self, means: jax.Array, held: jax.Array, temperature: Array) -> jax.Array:
        """The largest difference between the two sides, [R]."""
        argument = self.layout.fields(means) / temperature
        reaction = self.reaction(means, temperature)
        gaps = jnp.tanh(argument if reaction is None else argument - means * reaction) - means
        return jnp.max(jnp.abs(gaps), 0, where=~held, initial=0)

    def sweep(self, means: jax.Array, held: jax.Array, temperature: Array, damping: Array | float) -> jax.Array:
        """Update each free site in turn, keeping the share `damping` of its old mean."""
        reaction = self.reaction(means, temperature)  # it lags by a sweep, which leaves the fixed points as they are

        def update(sites: jax.Array, _: jax.Array, old: jax.Array, field: jax.Array) -> jax.Array:
            argument = field / temperature
            new = jnp.tanh(argument if reaction is None else argument - old * rows(reaction, sites))
            return jnp.where(rows(held, sites), old, new + damping * (old - new))

        return self.layout.run(update, means)[0]


def equations(spins: Ising, tap: bool, sweep: str = "auto") -> Equations:
    return Equations(lay_out(spins, sweep), lay_out(squared(spins), sweep) if tap else None)


def squared(spins: Ising) -> Ising:
    return Ising(spins.couplings**2, spins.biases * 0, spins.offset * 0, spins.graph)


def argument(spins: Ising, temperature: jax.Array, means: jax.Array, tap: bool) -> jax.Array:
    """What is inside the tanh, for means [R, n] and temperatures [R]."""
    temperature = temperature[:, None]
    naive = local_fields(spins, means) / temperature
    return naive - means * local_fields(squared(spins), 1 - means**2) / temperature**2 if tap else naive


def free_energy(spins: Ising, temperature: jax.Array, means: jax.Array, entropy: jax.Array, tap: bool) -> jax.Array:
    """E(m) - T S, and for TAP less sum_(i<j) W_ij^2 (1 - m_i^2)(1 - m_j^2)/2T."""
    naive = energy(spins, means) - temperature * entropy
    return naive + energy(squared(spins), 1 - means**2) / (2 * temperature) if tap else naive


def as_means(name: str, values: ArrayLike, num_sites: int, binary: bool) -> Array:
    """Means in a model's encoding, as means of spins."""
    means = as_finite(name, as_sitewise(name, values, num_sites))
    means = 2 * means - 1 if binary else means
    if not is_traced(means) and (abs(means) > 1).any():
        raise ValueError(
            f"{name} must hold means from {0 if binary else -1} to 1, the two values of this model's sites"
        )
    return means


def as_damping(damping: ArrayLike | None, tap: bool) -> Array:
    damping = as_finite("damping", (0.5 if tap else 0.0) if damping is None else damping)
    if damping.ndim or not (is_traced(damping) or 0 <= damping < 1):
        raise ValueError(f"damping must be one number from 0 to below 1, not {damping}")
    return damping
