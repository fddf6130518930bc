"""Gibbs and Metropolis on products and clauses."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree
from jaxanneal._runtime.control import until_still
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.gradients import refusing_gradients
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal._runtime.unstable import looped
from jaxanneal.core import noise
from jaxanneal.families.rows.polynomials import Polynomial
from jaxanneal.families.rows.sweeps.building import lay_out_rows
from jaxanneal.families.rows.sweeps.layout import RowLayout, Walker
from jaxanneal.families.rows.sweeps.moves import Conditions
from jaxanneal.families.rows.sweeps.padding import pad_rows
from jaxanneal.families.rows.sweeps.walk import Walk, flip_costs, sweep
from jaxanneal.families.spins.ising import as_clamp, as_states
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.binding import BoundKernel, unbound
from jaxanneal.kernels.choice import by_drivers_rule, default_kernel, site_kernel
from jaxanneal.kernels.state import DESCENT_SWEEPS, State, as_columns, rows_implied
from jaxanneal.kernels.temperatures import range_from_costs

_HOTTEST = 1e24  # as good as infinite, but leaves noise in its order and weights finite
_LAWS = {
    "gibbs": noise.logistic,
    "metropolis": noise.lazy_exponential,
    "slightly_lazy": noise.slightly_lazy_exponential,
}
_TURN = 1024  # the cost of launching one block on an accelerator, in updates of each replica
_IN_CACHE = 2**17  # entries, up to which the loads stay in the processor's cache
_ROOMY = 2**19  # bytes of loads in a replica, beyond which there are fewer replicas by default


@pytree
class RowKernel(BoundKernel):
    """Single flips, priced from running loads.

    A state's position holds 0 or 1 for each site, even if the model has spins. Its `data` holds the loads.
    """

    layout: RowLayout
    rule: str = static()
    scan: str = static()
    annealing: bool = static(default=False)
    uses_streams = True

    @property
    def offset(self) -> Array:
        return self.layout.offset

    @property
    def size(self) -> int:
        return self.layout.num_sites

    @property
    def work(self) -> int:
        layout = self.layout
        turns = sum(
            len(batch.items) * batch.longest
            for batch in layout.flips + layout.redraws + layout.exchanges + layout.swaps
        )
        entries = sum(len(table.rows) for table in layout.tables if table)
        per_update = 8 if entries < _IN_CACHE else 1  # entries that take as long as the update of a spin
        return 64 + self.size + entries // per_update + (0 if hardware().cpu else _TURN * turns)

    @property
    def default_replicas(self) -> int:
        loads = self.size + self.layout.zeros.size + (0 if self.layout.excess is None else 12 * self.layout.excess.size)
        return hardware().replicas(64 if loads < _ROOMY else 32, loads)

    @property
    def exact(self) -> bool:
        return not self.annealing

    def for_annealing(self) -> Kernel:
        return dataclasses.replace(self, annealing=True)

    def prepare(self, start: ArrayLike | None, clamp: Clamp | None) -> tuple[PyTree, PyTree, int | None]:
        if start is not None:
            start = as_states("start", start, self.size, self.layout.binary) > 0
        if clamp is not None:
            mask, values = as_clamp(clamp, self.size, self.layout.binary)
            clamp = mask, values > 0
        return start, clamp, rows_implied(self.size, start, clamp)

    @with_default_promotion
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        state = self._unloaded(key, replicas, start, clamp)
        return self._unbatched(type(self)._loaded, noise.sweep_key(key, np.array(0)), state)

    def padded(self) -> Self:
        suits = self.annealing and self.scan == "systematic" and hardware().cpu
        return dataclasses.replace(self, layout=pad_rows(self.layout)) if suits else self

    def _unloaded(self, key: Any, replicas: int, start: PyTree, clamp: PyTree) -> State:
        stream = lax.optimization_barrier(jnp.arange(replicas, dtype=np.uint32))  # XLA folds constants slowly
        if start is None:
            values = noise.independent(noise.coin, key, stream)(jnp.arange(self.size, dtype=np.uint32)) > 0
        else:
            values = as_columns(start, self.size, replicas)
        held = None
        if clamp is not None:
            held = as_columns(clamp[0], self.size, replicas)
            values = jnp.where(held, as_columns(clamp[1], self.size, replicas), values)
        return State(values.astype(np.int8), jnp.zeros(replicas), stream, held)

    def log_volume(self, clamp: PyTree) -> Array | float:
        return np.log(2) * (self.size - (0 if clamp is None else clamp[0].sum()))

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        return self._unbatched(type(self)._step, key, state, jnp.minimum(temperature, _HOTTEST))

    @refusing_gradients
    def energy(self, state: State) -> jax.Array:
        return self._unbatched(type(self)._energy, state)

    @with_default_promotion
    def positions(self, state: State) -> jax.Array:
        return self.layout.encode(state.position).T

    @with_default_promotion
    def descend(self, state: State) -> State:
        return self.refresh(self._unbatched(type(self)._descend, state))

    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        return range_from_costs(self, lambda state: (self._unbatched(RowKernel._costs, state),))

    def _loaded(self, key: jax.Array, state: State) -> State:
        state = state.replace(data=self.layout.walker(state.position).zeros)
        return state.replace(energy=self._energy(state))

    def _energy(self, state: State) -> jax.Array:
        return self.layout.energy(state.position, state.data)

    def _step(self, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
        conditions = Conditions(temperature, self._law, state.stream, state.held)
        walk = sweep(
            self.layout, conditions, key, Walk.start(self.layout, Walker(state.position, state.data)), self.scan
        )
        free = self.size if state.held is None else jnp.sum(~state.held, 0)
        if any(batch.used is not None for batch in self.layout.flips):
            free = self.layout.flips[0].turns
        return state.replace(position=walk.walker.values, data=walk.walker.zeros), walk.score.moves / jnp.maximum(
            free, 1
        )

    def _descend(self, state: State, limit: int = DESCENT_SWEEPS) -> State:
        conditions = Conditions(0.0, noise.exponential, state.stream, state.held)
        walker = downhill(self.layout, conditions, Walker(state.position, state.data), limit)
        return state.replace(position=walker.values, data=walker.zeros)

    def _costs(self, state: State) -> jax.Array:
        state = self._descend(state, 20)
        conditions = Conditions(0.0, noise.exponential, state.stream, None)
        costs = flip_costs(self.layout, conditions, Walker(state.position, state.data))
        typical = jnp.nanmedian(jnp.where(costs == 0, jnp.nan, abs(costs)))
        return jnp.where(costs > 1e-6 * typical, costs, 0)  # the least are ties, but for rounding

    @property
    def _law(self) -> noise.Law:
        return noise.exponential if self.annealing and self.rule != "gibbs" else _LAWS[self.rule]

    def _unbatched(self, method: Callable[..., PyTree], *args: PyTree) -> PyTree:
        """Call `method`. Under `vmap` it runs as a loop, if a batch axis would split a kernel or need scatters."""
        shared = hardware().cpu or self.scan == "random" or self.layout.pools is not None or bool(self.layout.swaps)
        return (looped(method) if shared else method)(unbound(self), *args)

    def __repr__(self) -> str:
        return f"{self.rule}({self.size} sites, scan={self.scan!r}, {type(self).__name__})"


def downhill(layout: RowLayout, conditions: Conditions, walker: Walker, limit: int) -> Walker:
    """Sweeps at T = 0 for as long as any replica gains."""

    def once(_: jax.Array, walker: Walker) -> tuple[Walker, jax.Array]:
        walk = sweep(layout, conditions, jax.random.key(0), Walk.start(layout, walker))
        return walk.walker, walk.score.energy < 0

    return until_still(once, walker, limit)


def check_sweep(sweep: str) -> None:
    if sweep != "auto":
        raise ValueError(f"products, clauses and constraints have only one sweep, so leave out sweep={sweep!r}")


@site_kernel.register
def _on_terms(model: Polynomial, rule: str, scan: str, sweep: str) -> Kernel:
    check_sweep(sweep)
    return RowKernel(lay_out_rows(model, None), rule, scan)


default_kernel.register(Polynomial, by_drivers_rule)
