"""Mean field for spins: the naive and TAP equations, the temperature at which m = 0 is unstable, and a kernel.

The equations are here twice: as a fast sweep, and as differentiable functions of a model in spins.
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal import schedules
from jaxanneal._runtime.arrays import (
    Array,
    ArrayLike,
    PyTree,
    as_finite,
    is_traced,
)
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import per_replica, pytree
from jaxanneal.core import noise
from jaxanneal.core import noise as noises
from jaxanneal.core.finite import as_sitewise
from jaxanneal.core.fixed_points import coldness_of
from jaxanneal.core.site_loop import rows
from jaxanneal.drivers.anneal import AnnealResult
from jaxanneal.families.spins.ising import Ising, energy, in_spins, local_fields
from jaxanneal.families.spins.kernel import SpinKernel, signs
from jaxanneal.families.spins.sweeps.base import Update
from jaxanneal.families.spins.sweeps.layout import Layout, lay_out
from jaxanneal.families.spins.sweeps.panels import Panels
from jaxanneal.kernels import State

_LANCZOS_STEPS = 32
# The limits on the first temperature, as multiples of that of stochastic annealing.
_HOTTEST = 4.0
_COOLEST = 0.5
_START = 0.1  # the size of random starting means
_DROWNS_ROUNDING = 0.05  # noise beside which a mean needs only eight bits


@pytree
class Equations:
    """m_i = tanh(f_i/T - m_i sum_j W_ij^2 (1 - m_j^2)/T^2), on means [n, R] in visiting order.

    Attributes:
        layout: the model.
        squares: the squared couplings, or None for the naive equations, which lack the second term.
    """

    layout: Layout
    squares: Layout | None

    def residual(self, means: jax.Array, held: jax.Array, temperature: Array) -> jax.Array:
        """The largest difference between the two sides, [R]."""
        fields = self.layout.fields(means)
        if (variances := self._variances(means)) is not None:
            fields -= means * variances / temperature
        return jnp.max(jnp.abs(jnp.tanh(fields / temperature) - means), 0, where=~held, initial=0)

    def sweep(self, means: jax.Array, held: jax.Array, temperature: Array, damping: Array | float) -> jax.Array:
        """Update each free site in turn, keeping the share `damping` of its old mean."""
        return self.layout.run(self.update(means, held, temperature, damping), means)[0]

    def update(
        self,
        means: jax.Array,
        held: jax.Array | None,
        temperature: Array,
        damping: Array | float,
        push: Callable[[jax.Array], jax.Array] | None = None,
    ) -> Update:
        """The rule of one sweep from `means`. `push(visits)` is added to what is inside the tanh."""
        variances = self._variances(means)  # they lag by a sweep, which leaves the fixed points as they are
        coldness = coldness_of(temperature)

        def update(sites: jax.Array, visits: jax.Array, old: jax.Array, field: jax.Array) -> jax.Array:
            if variances is not None:
                field -= old * rows(variances, sites) * coldness
            new = jnp.tanh(field * coldness if push is None else field * coldness + push(visits))
            new += damping * (old - new)
            return new if held is None else jnp.where(rows(held, sites), old, new)

        return update

    def _variances(self, means: jax.Array) -> jax.Array | None:
        """Of each site's field, sum_j W_ij^2 (1 - m_j^2)."""
        return None if self.squares is None else self.squares.coupled(1 - means**2)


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


@with_default_promotion
def critical_temperature(model: Ising) -> jax.Array:
    """The temperature at which m = 0 loses stability, biases aside: the largest eigenvalue of W, in spins.

    It is estimated from below by 32 Lanczos steps, typically to within 1%.

    >>> import jaxanneal as ja
    >>> round(float(ja.critical_temperature(ja.ising(1.0, graph=ja.graphs.lattice((8, 8))))), 3)
    4.0
    """
    return _largest_eigenvalue(lay_out(model))


@bounded_jit()
def cooling_range(layout: Layout) -> tuple[jax.Array, jax.Array]:
    """From the critical temperature, unless outliers or biases make it meaningless, to where the spins freeze."""
    hot, cold = schedules.temperature_range(SpinKernel(layout, "metropolis", "systematic"))
    return jnp.clip(_largest_eigenvalue(layout), _COOLEST * hot, _HOTTEST * hot), cold


@bounded_jit()
def _largest_eigenvalue(layout: Layout) -> jax.Array:
    layout = lax.stop_gradient(layout)
    tiny = jnp.finfo(layout.biases.dtype).tiny
    scale = jnp.max(layout.strengths(), initial=tiny)  # keeps the squares in the norms within range

    def step(carry: PyTree, _: None) -> PyTree:
        previous, vector = carry
        norm = jnp.linalg.norm(vector)
        vector /= jnp.maximum(norm, tiny)
        image = layout.coupled(vector) / scale - norm * previous
        diagonal = jnp.sum(vector * image)
        return (vector, image - diagonal * vector), (diagonal, norm)

    draw = noise.independent(noise.logistic, jax.random.key(0), jnp.zeros(1, jnp.uint32))
    start = draw(jnp.arange(layout.num_sites, dtype=jnp.uint32)).astype(layout.biases.dtype)
    _, (diagonal, norms) = lax.scan(step, (jnp.zeros_like(start), start), length=_LANCZOS_STEPS)
    return scale * jnp.linalg.eigvalsh(jnp.diag(diagonal) + jnp.diag(norms[1:], 1) + jnp.diag(norms[1:], -1))[-1]


@pytree
class MeanFieldKernel(SpinKernel):
    """The sweep of `Equations`, with `noise * uniform(-1, 1)` inside the tanh.

    It samples nothing, so it serves `mean_field_anneal` alone.
    """

    noise: Array | float = per_replica(default=0.0)
    damping: Array | float = per_replica(default=0.0)
    squares: Layout | None = None
    keeps_last_state = True

    def _as_start(self, start: ArrayLike) -> Array:
        return as_means("start", start, self.layout.num_sites, self.layout.binary)

    def _place(self, key: jax.Array, stream: jax.Array, start: PyTree) -> jax.Array:
        if start is not None:
            return self.layout.inward(start, len(stream)).astype(float)
        return _START * super()._place(key, stream, None).astype(float)

    @with_default_promotion
    def descend(self, state: State) -> State:
        rounded = state.replace(position=signs(state.position >= 0))
        state = super().descend(rounded)
        return state.replace(position=state.position.astype(float))

    def cooling_range(self) -> tuple[jax.Array, jax.Array]:
        return cooling_range(self.layout)

    def resumed(self, earlier: AnnealResult) -> PyTree:
        return getattr(earlier, "means", earlier.final_states)

    def split(self, positions: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The nearest states, and the means."""
        off = 0 if self.layout.binary else -1
        return jnp.where(positions < (off + 1) / 2, jnp.int8(off), jnp.int8(1)), positions

    def _step(self, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
        source, order_key = self._draw(noises.uniform, key, state.stream)
        update = Equations(self.layout, self.squares).update(
            state.position, state.held, temperature, self.damping, lambda visits: self.noise * source(visits)
        )
        kernel = self
        if isinstance(sweep := self.layout.sweep, Panels):
            rough = dataclasses.replace(sweep, rough=jnp.min(self.noise) >= _DROWNS_ROUNDING)
            kernel = dataclasses.replace(self, layout=dataclasses.replace(self.layout, sweep=rough))
        state, moved = kernel._run(update, state, order_key)
        return state, self._share(moved, state)


def spin_mean_field(
    model: Ising, scan: str = "systematic", sweep: str = "auto", tap: bool = False, **settings: Array | float
) -> MeanFieldKernel:
    squares = lay_out(squared(in_spins(model)), sweep) if tap else None
    return MeanFieldKernel(lay_out(model, sweep), "mean field", scan, squares=squares, **settings)  # type: ignore[arg-type]
