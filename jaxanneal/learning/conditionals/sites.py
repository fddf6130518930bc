"""The conditional of a model whose sites are all visible."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core.noise import sweep_key
from jaxanneal.drivers.weights import log_gain
from jaxanneal.exact import log_z
from jaxanneal.kernels.choice import default_kernel
from jaxanneal.kernels.state import advance
from jaxanneal.learning.conditionals.base import Conditional
from jaxanneal.learning.statistics import MeanField
from jaxanneal.meanfield.fixed_point import mean_field

_MOST_TERMS = 2**25  # states times sites, which an exact answer holds all at once
_CERTAIN = 30.0  # a gain that leaves the other labels no chance


@pytree
class Sites(Conditional):
    """A model with some sites held. It cools from T = inf, on the model's default kernel.

    Attributes:
        allowed: which of the alphabet's values each site may take, [n, levels].
        rows, held: states [P, n] and the mask of their sites that stay. Both are None if there is one free pattern.
    """

    model: Any
    allowed: jax.Array
    rows: jax.Array | None
    held: jax.Array | None

    hottest: ClassVar[float] = 4
    fewest_chains: ClassVar[int] = 32

    @property
    def shape(self) -> tuple[int, int]:
        return 1 if self.rows is None else len(self.rows), self.model.size

    @property
    def exact_cost(self) -> float:
        terms = len(self.model.alphabet) ** self.model.size * self.model.size
        return 8 * terms * max(self.shape[0], 4) if terms <= _MOST_TERMS else math.inf

    @property
    def is_quick_to_sum(self) -> bool:
        return len(self.model.alphabet) ** (self.model.size + 1) * self.model.size <= 2**18

    def exact_log_z(self) -> jax.Array:
        assert self.held is None
        return log_z(self.model, 1.0)[None]

    def exact_means(self) -> jax.Array:
        return self._for_each_law(lambda states, law: jnp.tensordot(law, self.features(states), 1, precision="highest"))

    def exact_draws(self, key: jax.Array, count: int) -> jax.Array:
        def draw(states: jax.Array, law: jax.Array, key: jax.Array) -> jax.Array:
            return jax.random.choice(key, states, (count,), p=law)

        return self._for_each_law(draw, jax.random.split(key, self.shape[0])).swapaxes(0, 1)

    def mean_field_means(self, key: jax.Array, statistics: MeanField) -> jax.Array:
        clamp: Any = self.held, self.rows
        return mean_field(self.model, 1.0, clamp=clamp, tap=statistics.tap, damping=statistics.damping).means

    def start(self, key: jax.Array, chains: int) -> jax.Array:
        logits = jnp.where(self.allowed, 0, -jnp.inf)
        return self._with_values(jax.random.categorical(key, logits, shape=(chains, self.shape[0], self.model.size)))

    def log_z_at_start(self) -> jax.Array:
        free = jnp.ones((1, self.model.size), bool) if self.held is None else ~self.held
        return jnp.sum(free * jnp.log(self.allowed.sum(1)), 1) - self.model.offset

    def cool(self, key: jax.Array, states: jax.Array, betas: jax.Array) -> tuple[jax.Array, jax.Array]:
        held = None if self.held is None else jnp.tile(self.held, (len(states), 1))
        moved, gained = self.cool_rows(key, lax.collapse(states, 0, 2), betas, held)
        return moved.reshape(states.shape), gained.reshape(states.shape[:2])

    def cool_rows(
        self, key: jax.Array, states: jax.Array, betas: jax.Array, held: jax.Array | None
    ) -> tuple[jax.Array, jax.Array]:
        """`cool` for states and a mask [R, k]."""
        kernel = default_kernel(self.model)

        def sweep(index: jax.Array, carry: PyTree) -> PyTree:
            state, gained = carry
            gained += log_gain(state.energy, betas[index], betas[index + 1])
            return advance(kernel, sweep_key(key, index), state, 1 / betas[index + 1])[0], gained

        state = kernel.init(key, len(states), *kernel.prepare(states, None if held is None else (held, states))[:2])
        state, gained = lax.fori_loop(0, len(betas) - 1, sweep, (state, jnp.zeros(len(states))))
        return kernel.positions(state).astype(states.dtype), gained

    def features(self, states: jax.Array) -> jax.Array:
        return self.model.features(states[..., : self.model.size])

    def log_weights(self, states: jax.Array) -> jax.Array:
        return -self.model.restricted_energy(states)

    def labels(self, states: jax.Array) -> jax.Array:
        return as_digits(states[:, 0])

    def with_labels(self, labels: jax.Array) -> jax.Array:
        return self._with_values(labels[:, None])

    def label_gains(self, states: jax.Array) -> jax.Array:
        gains = jnp.where(self.allowed, self.site_gains(states[:, 0]), -jnp.inf)
        if self.rows is not None:
            is_given = as_digits(self.rows)[..., None] == jnp.arange(gains.shape[2])
            gains = jnp.where(self.held[..., None], jnp.where(is_given, 0, -jnp.inf), gains)  # type: ignore[index]
        return jnp.moveaxis(gains, 2, 0)

    def site_gains(self, states: jax.Array) -> jax.Array:
        """`label_gains` for states [R, n], as [R, n, levels]. With no better guess, each site keeps its label."""
        return _CERTAIN * jax.nn.one_hot(as_digits(states), len(self.model.alphabet))

    def _with_values(self, digits: jax.Array) -> jax.Array:
        states = jnp.asarray(self.model.alphabet)[digits]
        return states if self.rows is None else jnp.where(self.held, self.rows, states).astype(states.dtype)  # type: ignore[arg-type]

    def _for_each_law(self, function: Callable[..., jax.Array], *own: PyTree) -> jax.Array:
        """`function(all states, their probabilities, *own)` for each pattern."""
        states = all_states(self.model)
        energies = self.model.centred().restricted_energy(states)

        def of_pattern(pattern: PyTree) -> jax.Array:
            row, held, *own = pattern
            agrees = True if held is None else jnp.all(~held | (states == row), 1)
            return function(states, jax.nn.softmax(jnp.where(agrees, -energies, -jnp.inf)), *own)

        return lax.map(of_pattern, (self.rows, self.held, *own))


def all_states(model: Any) -> jax.Array:
    levels = len(model.alphabet)
    if levels**model.size * model.size > _MOST_TERMS:
        raise ValueError(f"{model!r} has too many states for exact statistics; use Sampled")
    return jnp.asarray(model.alphabet)[jnp.indices((levels,) * model.size).reshape(model.size, -1).T]


def as_digits(states: jax.Array) -> jax.Array:
    """The place of each value in its alphabet. Only a spin's -1 is not its own place."""
    return jnp.maximum(states, 0)
