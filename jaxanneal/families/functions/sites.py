"""Gibbs and Metropolis on any energy: each visit computes the energies of whole states."""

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
from jaxanneal.families.functions.energy_model import FunctionModel
from jaxanneal.kernels.choice import site_kernel
from jaxanneal.kernels.plain import PlainKernel
from jaxanneal.kernels.state import State
from jaxanneal.kernels.temperatures import ends_for

_DESCENT_SWEEPS = 32
_PROBES = 8  # replicas from which the automatic temperatures are found
_TRIALS = 32  # changes of one site that are priced in each


@pytree
class FunctionSites(PlainKernel):
    """The kernel that `gibbs` and `metropolis` return for a model from `energy_model`."""

    rule: str = static()
    scan: str = static()

    @property
    def work(self) -> int:
        return self.size * evaluation_work(self.model) * (self.model.levels - 1 if self.rule == "gibbs" else 1)

    @refusing_gradients
    def energy(self, state: State) -> jax.Array:
        return jax.vmap(self.model.state_energy, 1)(state.position)

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        levels = self.model.levels
        site_of = visiting(noise.sweep_key(key, np.array(1)) if self.scan == "random" else None, self.size)
        is_gibbs = self.rule == "gibbs"
        draws = noise.independent(noise.gumbel if is_gibbs else noise.lazy_exponential, key, state.stream)
        offers = noise.independent(noise.raw, noise.sweep_key(key, np.array(2)), state.stream)
        coldness = jnp.minimum(1 / jnp.asarray(temperature, float), 1e18)

        def visit(number: jax.Array, carry: PyTree) -> PyTree:
            labels, energy, moves = carry
            site = site_of(number)
            old = labels[site].astype(int)
            shifts = np.arange(1, levels)[:, None] if is_gibbs else 1 + offers(number[None]) % (levels - 1)
            offered = (old + shifts.astype(int)) % levels
            is_site = (np.arange(self.size) == site)[:, None]
            energies = jax.vmap(lambda new: jax.vmap(self.model.state_energy, 1)(jnp.where(is_site, new, labels)))(
                offered
            )
            # From a forbidden state, every allowed one gains without limit, and the other forbidden ones are as good.
            gains = jnp.where(jnp.isinf(energies), -jnp.inf, (energy - energies) * coldness)
            gains = jnp.where(jnp.isinf(energy), jnp.where(jnp.isinf(energies), 0, 1e4), gains)
            if is_gibbs:
                heat = draws(number * levels + np.arange(levels, dtype=np.uint32))
                gains += (heat[1:] - heat[0]) * (temperature > 0)
            else:
                gains += draws(number)
            best = gains.argmax(0)[None]
            moved = (gains.max(0) > 0) & (state.held is None or ~state.held[site])
            new = jnp.where(moved, jnp.take_along_axis(offered, best, 0)[0], old).astype(labels.dtype)
            energy = jnp.where(moved, jnp.take_along_axis(energies, best, 0)[0], energy)
            return labels.at[site].set(new), energy, moves + moved

        first = state.position, state.energy, jnp.zeros_like(state.energy)
        labels, energy, moves = lax.fori_loop(np.uint32(0), np.uint32(self.size), visit, first)
        return state.replace(position=labels, energy=energy), moves / self.size

    @with_default_promotion
    def descend(self, state: State) -> State:
        greedy = FunctionSites(self.model, "gibbs", "systematic")
        first = greedy.refresh(state)
        return until_still(lambda _, state: greedy.step(jax.random.key(0), state, 0.0), first, _DESCENT_SWEEPS)

    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        minima = self.descend(self.init(jax.random.key(0), _PROBES))
        return ends_for((move_costs(self.model, minima),), 1)

    def __repr__(self) -> str:
        return f"{self.rule}({self.size} sites, scan={self.scan!r}, whole energies)"


def evaluation_work(model: FunctionModel) -> int:
    """The rough cost of one energy, counted in updates of a spin."""
    return 20 + model.size * model.levels + model.num_parameters // 16


def move_costs(model: FunctionModel, state: State) -> jax.Array:
    """The sizes of the changes in energy when random sites of each replica get other labels, or 0 if not finite."""
    bits = noise.independent(noise.raw, jax.random.key(0), state.stream)(jnp.arange(_TRIALS, dtype=jnp.uint32))[:, None]
    is_moved = (bits >> 8) % model.size == np.arange(model.size)[:, None]
    shifts = 1 + (bits % (model.levels - 1)).astype(int)
    moved = (state.position + is_moved * shifts) % model.levels
    costs = abs(jax.vmap(jax.vmap(model.state_energy, 1))(moved) - state.energy)
    return jnp.where(jnp.isfinite(costs) & (costs > 1e-6 * abs(state.energy)), costs, 0)


def check_one_sweep(sweep: str) -> None:
    if sweep != "auto":
        raise ValueError("this model has only one kind of sweep, so leave out sweep=")


@site_kernel.register
def _on_a_function(model: FunctionModel, rule: str, scan: str, sweep: str) -> FunctionSites:
    check_one_sweep(sweep)
    return FunctionSites(model, rule, scan)
