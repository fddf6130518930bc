"""The two kernels of a linear objective under rows such as x + y <= 1 or x + y >= 1. Both use the sweeps of spins.

A site is on if it has left its safe value, as `rows.monotone` explains. Two sites that share a row must not both
be on. The sampler counts each site's neighbours that are on. The search moves on the penalised model.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree
from jaxanneal._runtime.gradients import refusing_gradients
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core.site_loop import rows
from jaxanneal.families.rows.monotone import Monotone
from jaxanneal.families.spins.ising import Ising, as_clamp, as_states
from jaxanneal.families.spins.kernel import SpinKernel
from jaxanneal.families.spins.sweeps.base import Update
from jaxanneal.families.spins.sweeps.layout import Layout, lay_out
from jaxanneal.kernels.binding import BoundKernel, unbound
from jaxanneal.kernels.state import State, keep_better, rows_implied
from jaxanneal.kernels.temperatures import not_compiled, range_of

_TIE = 1e-4  # the share of a site's gain below which the cost of turning it off is taken for rounding


@pytree
class HardCore(BoundKernel):
    """Gibbs or Metropolis on the feasible states. A site turns on only if all its neighbours are off.

    Attributes:
        penalised: a kernel of the penalised model. A state of this kernel is one of that.
        conflicts: the same graph with an energy of 1 for each edge whose ends are both on.
        safe: each site's safe value, [n].
    """

    penalised: SpinKernel
    conflicts: Layout
    safe: Array
    uses_streams = True

    @property
    def size(self) -> int:
        return self.penalised.size

    @property
    def work(self) -> int:
        return 2 * self.penalised.work

    @property
    def offset(self) -> Array:
        return self.penalised.offset

    def for_annealing(self) -> "ConflictSearch":
        return ConflictSearch(self.penalised.for_annealing(), self.conflicts, self.safe, binding=self.binding)

    def prepare(self, start: ArrayLike | None, clamp: Clamp | None) -> tuple[PyTree, PyTree, int | None]:
        if start is not None:
            start = as_states("start", start, self.size, True) > 0
        if clamp is not None:
            mask, values = as_clamp(clamp, self.size, True)
            clamp = mask, values > 0
        return start, clamp, rows_implied(self.size, start, clamp)

    @with_default_promotion
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        """A start that is infeasible is repaired."""
        safe = jnp.asarray(self.safe)
        start = None if start is None else (start != 0) ^ safe
        clamp = None if clamp is None else (clamp[0], clamp[1] ^ safe)
        state = self.penalised.init(key, replicas, start, clamp)
        return self._with_energy(self._repaired(state))

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        def sweep(kernel: HardCore, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
            spins = kernel.penalised
            source, order_key = spins._draw(spins._law, key, state.stream)

            def rule(sites: jax.Array, visits: jax.Array, old: jax.Array, field: jax.Array) -> jax.Array:
                flips = old * _at(kernel._gains, sites) < temperature * source(visits)
                return jnp.where(kernel._is_free(sites, field) & (flips ^ (old > 0)), np.int8(1), np.int8(-1))

            position, (_, distance) = kernel.conflicts.run(_unless_held(rule, state), state.position, order_key)
            return state.replace(position=position), spins._share(distance / 2, state)

        return self._unbatched(sweep, state)(unbound(self), key, state, jnp.asarray(temperature))

    @refusing_gradients
    def energy(self, state: State) -> jax.Array:
        return self._unbatched(HardCore._energy, state)(unbound(self), state.position)

    @with_default_promotion
    def positions(self, state: State) -> jax.Array:
        return self.conflicts.outward(state.position) ^ jnp.asarray(self.safe, np.int8)

    def log_volume(self, clamp: PyTree) -> Array | float:
        """Of all the states, from which `draw_at_infinity` draws. The infeasible among them get no weight."""
        return self.penalised.log_volume(clamp)

    def draw_at_infinity(self, key: jax.Array, state: State) -> State:
        return self._with_energy(self.penalised.draw_at_infinity(key, state))

    @not_compiled
    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        return range_of(self.penalised)

    @with_default_promotion
    def descend(self, state: State) -> State:
        lower = self._with_energy(self._repaired(self.penalised.descend(state)))
        return keep_better(self.refresh(state), lower)

    @property
    def _gains(self) -> Array:
        return self.penalised.layout.own_biases

    def _is_free(self, sites: jax.Array, field: jax.Array) -> jax.Array:
        """Whether no neighbour is on, given the field of `conflicts`. Each neighbour that is on adds -1/2."""
        return field > -0.25

    def _energy(self, position: jax.Array) -> jax.Array:
        gained = jnp.sum(jnp.where(position > 0, self._gains[:, None], 0), 0)
        return jnp.where(self.conflicts.energy(position) > 0.5, jnp.inf, -gained)

    def _with_energy(self, state: State) -> State:
        return state.replace(energy=HardCore.energy(self, state))

    def _repaired(self, state: State) -> State:
        """Turn off one end of each violated edge, without raising the penalised energy."""

        def repair(kernel: HardCore, state: State) -> State:
            def drop_if_no_loss(sites: jax.Array, _: jax.Array, old: jax.Array, field: jax.Array) -> jax.Array:
                return jnp.where(2 * field < _TIE * _at(kernel._gains, sites), np.int8(-1), old)

            def drop_if_in_conflict(sites: jax.Array, _: jax.Array, old: jax.Array, field: jax.Array) -> jax.Array:
                return jnp.where(kernel._is_free(sites, field), old, np.int8(-1))

            # The first pass is enough, but for clamps and rounding. The second is exact.
            position = kernel.penalised.layout.run(_unless_held(drop_if_no_loss, state), state.position)[0]
            return state.replace(position=kernel.conflicts.run(_unless_held(drop_if_in_conflict, state), position)[0])

        return self._unbatched(repair, state)(unbound(self), state)

    def _unbatched(self, function: Any, state: State) -> Any:
        return self.conflicts.unbatched(function, len(state.stream), self.penalised.scan == "random")

    def __repr__(self) -> str:
        return f"{self.penalised.rule}({self.size} sites, scan={self.penalised.scan!r}, {type(self).__name__})"


@pytree
class ConflictSearch(HardCore):
    """Annealing on the penalised model. `positions` and `energy` give the feasible state that a replica stands for.

    The running energy is the penalised one, which is never lower.
    """

    tracks_energy = True

    @property
    def exact(self) -> bool:
        return False

    @property
    def work(self) -> int:
        return self.penalised.work

    def for_annealing(self) -> "ConflictSearch":
        return self

    @with_default_promotion
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        state = super().init(key, replicas, start, clamp)
        if state.held is None:
            return state
        # A site that is held on cannot give way, so its neighbours are held off.
        held_on = jnp.where(state.held & (state.position > 0), 1.0, -1.0)
        return state.replace(held=state.held | (self.conflicts.fields(held_on) < -0.25))

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        return self.penalised.step(key, state, temperature)

    def refresh(self, state: State) -> State:
        return self._with_energy(self._repaired(state))

    @refusing_gradients
    def energy(self, state: State) -> jax.Array:
        return super().energy(self._repaired(state))

    @with_default_promotion
    def positions(self, state: State) -> jax.Array:
        return super().positions(self._repaired(state))


def conflict_kernel(problem: Monotone, rule: str, scan: str, sweep: str) -> HardCore:
    graph = problem.graph
    conflicts = Ising(-np.ones(graph.num_edges), np.zeros(graph.num_sites), np.zeros(()), graph, binary=True)
    penalised = SpinKernel(lay_out(problem.as_qubo(), sweep), rule, scan)
    return HardCore(penalised, dataclasses.replace(lay_out(conflicts, sweep), narrow=None), problem.safe)


def _at(values: Array, sites: jax.Array) -> jax.Array:
    """The values [n] of one site or a block of sites, in a shape that adds to their fields."""
    return rows(values, sites)[..., None]


def _unless_held(rule: Update, state: State) -> Update:
    if (held := state.held) is None:
        return rule
    return lambda sites, visits, old, field: jnp.where(rows(held, sites), old, rule(sites, visits, old, field))
