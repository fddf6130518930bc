"""Single-spin moves in a dense memory, which keep the state's product with each pattern as a running load."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.control import until_still
from jaxanneal._runtime.gradients import refusing_gradients
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core import noise
from jaxanneal.core.site_loop import visiting
from jaxanneal.families.functions.dense_memory import DenseMemory
from jaxanneal.families.functions.sites import check_one_sweep
from jaxanneal.kernels.choice import by_drivers_rule, default_kernel, site_kernel
from jaxanneal.kernels.plain import PlainKernel
from jaxanneal.kernels.state import State
from jaxanneal.kernels.temperatures import ends_for

_DESCENT_SWEEPS = 1000  # only rounding can keep a descent going so long
_PROBES = 16  # replicas from which the automatic temperatures are found


@pytree
class MemoryKernel(PlainKernel):
    """The kernel that `gibbs` and `metropolis` return for a dense memory. Its data are the loads, [patterns, R]."""

    rule: str = static()
    scan: str = static()

    @property
    def work(self) -> int:
        return self.model.patterns.size + 20 * self.size

    @refusing_gradients
    def energy(self, state: State) -> jax.Array:
        return self.model.energy_at(self._loads(state.position))

    def refresh(self, state: State) -> State:
        loads = self._loads(state.position)
        return state.replace(energy=self.model.energy_at(loads), data=loads)

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        draws = noise.independent(noise.logistic if self.rule == "gibbs" else noise.lazy_exponential, key, state.stream)
        site_of = visiting(noise.sweep_key(key, np.array(1)) if self.scan == "random" else None, self.size)

        def rule(visit: jax.Array, old: jax.Array, gain: jax.Array) -> jax.Array:
            return jnp.where(old * gain < temperature * draws(visit), -old, old)

        moved = self._sweep(state, rule, site_of)
        return moved, (moved.position != state.position).mean(0)

    @with_default_promotion
    def descend(self, state: State, order: jax.Array | None = None) -> State:
        """Follow the fields, in the `order` of the sites, until no spin moves. A spin of 0 is not yet set."""

        def rule(_: jax.Array, old: jax.Array, gain: jax.Array) -> jax.Array:
            return jnp.where(gain == 0, jnp.where(old == 0, 1, old), jnp.sign(gain)).astype(old.dtype)

        def sweep(_: jax.Array, old: State) -> tuple[State, jax.Array]:
            new = self._sweep(old, rule, lambda visit: visit if order is None else order[visit])
            return new, new.position != old.position

        return until_still(sweep, self.refresh(state), _DESCENT_SWEEPS)

    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        minima = self.descend(self.init(jax.random.key(0), _PROBES))

        def costs(site: PyTree) -> jax.Array:
            column, spins = site
            return abs(self.model.gain_of_up(minima.data - column * spins, column))

        return ends_for((lax.map(costs, (self._columns, minima.position)),), _PROBES)

    @property
    def _columns(self) -> jax.Array:
        return jnp.asarray(self.model.patterns).T[..., None]

    def _loads(self, spins: jax.Array) -> jax.Array:
        return jnp.matmul(self.model.patterns, spins.astype(float), precision="highest")

    def _sweep(self, state: State, rule: Callable[..., jax.Array], site_of: Callable[..., jax.Array]) -> State:
        columns = self._columns

        def visit(number: jax.Array, carry: PyTree) -> PyTree:
            spins, loads = carry
            site = site_of(number)
            old = spins[site]
            others = loads - columns[site] * old
            new = rule(number, old, self.model.gain_of_up(others, columns[site]))
            new = new if state.held is None else jnp.where(state.held[site], old, new)
            return spins.at[site].set(new), others + columns[site] * new

        spins, loads = lax.fori_loop(np.uint32(0), np.uint32(self.size), visit, (state.position, state.data))
        return state.replace(position=spins, data=loads, energy=self.model.energy_at(loads))

    def __repr__(self) -> str:
        return f"{self.rule}({self.size} sites, scan={self.scan!r}, running overlaps)"


@site_kernel.register
def _on_a_memory(model: DenseMemory, rule: str, scan: str, sweep: str) -> MemoryKernel:
    check_one_sweep(sweep)
    return MemoryKernel(model, rule, scan)


default_kernel.register(DenseMemory, by_drivers_rule)
