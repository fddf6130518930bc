"""The two kernels of a constrained model: one samples its feasible states, and the other searches them.

Both move a walker, which may violate rows on its way. A replica's position is the last feasible state of its walker.
Until the walker has found a feasible state, the replica's energy is inf and the replica is called lost.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import gammaln

from jaxanneal._runtime.arrays import Array, PyTree, namespace
from jaxanneal._runtime.control import select
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core import noise
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.families.rows.kernels.conflicts import conflict_kernel
from jaxanneal.families.rows.kernels.penalties import Scales, Weights, leaks, scales_of
from jaxanneal.families.rows.kernels.products import RowKernel, check_sweep, downhill
from jaxanneal.families.rows.monotone import as_monotone
from jaxanneal.families.rows.sweeps.building import lay_out_rows
from jaxanneal.families.rows.sweeps.layout import Penalty, Walker
from jaxanneal.families.rows.sweeps.moves import Conditions
from jaxanneal.families.rows.sweeps.walk import Walk, sweep
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.choice import by_drivers_rule, default_kernel, site_kernel
from jaxanneal.kernels.state import DESCENT_SWEEPS, State
from jaxanneal.kernels.temperatures import not_compiled

_HOT = 0.3  # the hot temperature over the typical amount that a site can add to the energy
_COLD = 0.005  # the cold temperature over a low such amount
_ROUNDS = 4  # passes over all the moves in one sweep of a search; they share one exact check of the best state
_STUCK_SHARE = 0.02  # the share of chains that must be frozen at each value of a site for them to count as trapped
_LEAST_AGE = 20  # sweeps before which no chain counts as frozen


class Walking(NamedTuple):
    """A state's `data`.

    Attributes:
        violated: how many rows an infeasible position violates, or inf before the first sweep, [R].
        age, changed: a sampler's number of sweeps [R], and the last in which each site changed, [n, R].
    """

    walker: Walker
    weights: Weights
    violated: jax.Array
    age: PyTree = None
    changed: PyTree = None


@pytree
class ConstrainedKernel(RowKernel):
    """A reversible sweep under fixed weights, which is undone if it ends on an infeasible state.

    That keeps the Boltzmann law on the feasible states whatever the weights, and can reach any of them. A third of the
    sweeps refuse every violation, and the others draw how heavy the weights are.
    """

    scales: Scales = dataclasses.field(kw_only=True)
    tracks_energy = True

    @property
    def work(self) -> int:
        return 16 * super().work

    def for_annealing(self) -> "RowSearch":
        return RowSearch(self.layout, self.rule, "systematic", True, scales=self.scales, binding=self.binding)

    @not_compiled
    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        return _HOT * self.scales.typical, _COLD * self.scales.low

    def log_volume(self, clamp: PyTree) -> Array | float:
        """Of the states that keep the groups, from which `init` draws. The infeasible among them get no weight."""
        if (groups := self.layout.groups) is None:
            return super().log_volume(clamp)
        free, needed = groups.room(*(clamp or np.zeros((2, self.size), bool)))
        ways = gammaln(free + 1.0) - gammaln(needed + 1.0) - gammaln(free - needed + 1.0)
        ways = jnp.where((needed >= 0) & (needed <= free), ways, -jnp.inf)
        return super().log_volume(clamp) + jnp.sum(ways - np.log(2) * free)

    def trapped(self, state: State) -> Array | bool:
        """Whether some site has stayed 0 in some chains, and 1 in others, for the latter half of the run."""
        age = state.data.age
        changed = state.data.changed
        frozen = (2 * changed <= age) & (age >= _LEAST_AGE) & jnp.isfinite(state.energy)
        shares = [jnp.mean(frozen & (state.position == value), 1) for value in (0, 1)]
        alike = (
            True
            if state.held is None
            else jnp.all(~state.held.any(1, keepdims=True) | state.held & (state.position == state.position[:, :1]))
        )
        return alike & jnp.any(jnp.minimum(*shares) >= _STUCK_SHARE)

    def _loaded(self, key: jax.Array, state: State) -> State:
        layout = self.layout
        values = state.position
        if layout.groups is not None:
            values = layout.groups.mended(key, state.stream, values, state.held)
        walker = layout.walker(values)
        weights = tuple(jnp.zeros(side.shape) + self.scales.first for side in layout.sides(walker.excess))
        energy = self._assess(values, walker.zeros)[0]
        violated = jnp.full(len(state.stream), jnp.inf, float)
        ages = () if self.annealing else (jnp.zeros(len(state.stream), jnp.int32), jnp.zeros(values.shape, jnp.int32))
        return state.replace(position=values, energy=energy, data=Walking(walker, weights, violated, *ages))

    def _assess(self, values: jax.Array, zeros: PyTree = None) -> tuple[jax.Array, jax.Array]:
        """The energies and the numbers of violated rows, afresh and to the rows' full precision."""
        layout = self.layout
        violated = self.layout.violations(values)
        zeros = layout.products and layout.products.loads(layout.zeros, values) if zeros is None else zeros
        return jnp.where(violated > 0, jnp.inf, layout.energy(values, zeros)), violated

    def _energy(self, state: State) -> jax.Array:
        return self._assess(state.position)[0]

    def _step(self, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
        layout = self.layout
        scales = self.scales
        walker, weights, violated, age, changed = state.data
        draw = 1.5 * noise.independent(noise.fraction, noise.sweep_key(key, np.array(-1)), state.stream)(jnp.uint32(0))
        lost = jnp.isinf(state.energy)
        strict = ~lost & (draw > 1)
        fixed = jnp.where(strict, 0, scales.fixed(temperature, draw))
        penalty = Penalty(tuple(jnp.where(lost, weight, fixed) for weight in weights))
        # A replica that has yet to find a feasible state does so cold, since the temperature may be infinite.
        temperature = jnp.where(lost, jnp.minimum(temperature, scales.typical), temperature)
        conditions = Conditions(temperature, self._law, state.stream, state.held, penalty, strict)
        walk = sweep(layout, conditions, key, Walk.start(layout, walker), self.scan, back=True)
        energy, violated = self._assess(walk.walker.values, walk.walker.zeros)
        kept = lost | (violated == 0)
        weights = scales.adapted(weights, layout.sides(walk.walker.excess), state.stream, lost)
        changed = jnp.where(walk.walker.values != state.position, age + 1, changed)
        walker, energy, violated, changed = select(
            kept,
            (walk.walker, energy, violated, changed),
            (walker, state.energy, state.data.violated, state.data.changed),
        )
        state = state.replace(
            position=walker.values, energy=energy, data=Walking(walker, weights, violated, age + 1, changed)
        )
        return state, kept * walk.score.moves / (2 * self._visits)

    def _descend(self, state: State, limit: int = DESCENT_SWEEPS) -> State:
        layout = dataclasses.replace(self.layout, exchanges=(), swaps=())
        penalty = Penalty(tuple(0 * weight for weight in state.data.weights))
        strict = jnp.ones(len(state.stream), bool)
        conditions = Conditions(0.0, noise.exponential, state.stream, state.held, penalty, strict)
        start = layout.walker(state.position)
        walker = downhill(layout, conditions, start, limit)
        violated = layout.violations(walker.values)
        walker, violated = select(_no_worse(violated, state), (walker, violated), (start, state.data.violated))
        return state.replace(position=walker.values, data=state.data._replace(walker=walker, violated=violated))

    @property
    def _visits(self) -> Any:
        """The most sites that one pass over the moves could change."""
        layout = self.layout
        sites: Any = self.size
        if any(batch.used is not None for batch in layout.flips + layout.redraws + layout.exchanges):
            grouped = 0 if layout.groups is None else layout.groups.starts[-1]
            sites = grouped + sum(batch.turns for batch in layout.flips)
        for batches, changed in (layout.exchanges, 2), (layout.swaps, 4):
            sites = sites + changed * sum(batch.turns for batch in batches)
        return namespace(sites).maximum(sites, 1)


@pytree
class RowSearch(ConstrainedKernel):
    """A search whose walker moves in and out of the feasible states, as the penalty weights rise and fall.

    A sweep is a few passes over the moves. The replica's position becomes the best state that the walker passed
    through.
    """

    def padded(self) -> "RowSearch":
        kernel = super().padded()
        if kernel is self:
            return self
        rows = len(kernel.layout.excess) if len(self.scales.first) else 0
        return dataclasses.replace(kernel, scales=self.scales.padded(rows))

    @property
    def default_sweeps(self) -> int:
        return 250

    def for_annealing(self) -> "RowSearch":
        return self

    def trapped(self, state: State) -> bool:
        return False

    def focused(self, wanted: np.ndarray) -> "RowSearch":
        """This kernel with its exchanges restricted to the `wanted` sites [n].

        Sites that have no other move keep theirs.
        """
        layout = self.layout
        if layout.pools is None:
            return self
        grouped = np.isin(np.arange(self.size), () if layout.groups is None else layout.groups.members)
        return dataclasses.replace(self, layout=dataclasses.replace(layout, pools=layout.pools.among(wanted | grouped)))

    def _step(self, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
        layout = self.layout
        lost = jnp.isinf(state.energy)

        def one_round(turn: jax.Array, carry: tuple[Walk, Weights]) -> tuple[Walk, Weights]:
            walk, weights = carry
            penalty = Penalty(weights, leaks(state.stream, lost))
            warmed = self.scales.warmed(temperature, weights, state.stream, lost)
            conditions = Conditions(warmed, self._law, state.stream, state.held, penalty)
            walk = sweep(layout, conditions, noise.sweep_key(key, turn), walk)
            return walk, self.scales.adapted(weights, layout.sides(walk.walker.excess), state.stream, lost)

        first = Walk.start(layout, state.data.walker, record=True), state.data.weights
        walk, weights = lax.fori_loop(0, _ROUNDS, one_round, first)
        energy, violated = self._assess(walk.best)
        position, energy, violated = select(
            _no_worse(violated, state),
            (walk.best, energy, violated),
            (state.position, state.energy, state.data.violated),
        )
        state = state.replace(position=position, energy=energy, data=Walking(walk.walker, weights, violated))
        return state, walk.score.moves / (_ROUNDS * self._visits)


def _no_worse(violated: jax.Array, state: State) -> jax.Array:
    return violated <= jnp.where(jnp.isinf(state.energy), state.data.violated, 0)


@site_kernel.register
def _on_rows(model: Constrained, rule: str, scan: str, sweep: str) -> Kernel:
    if (monotone := as_monotone(model)) is not None and monotone.is_pairwise:
        return conflict_kernel(monotone, rule, scan, sweep)
    check_sweep(sweep)
    layout = lay_out_rows(model.objective, model.limits)
    return ConstrainedKernel(layout, rule, scan, scales=scales_of(model.objective, layout))


default_kernel.register(Constrained, by_drivers_rule)
