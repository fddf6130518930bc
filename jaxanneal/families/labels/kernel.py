"""Heat-bath and Metropolis kernels for labels."""

from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree, is_traced
from jaxanneal._runtime.host import library
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core import noise
from jaxanneal.core.finite import split_clamp
from jaxanneal.core.fixed_points import coldness_of
from jaxanneal.core.site_loop import rows
from jaxanneal.families.labels.building import lay_out_labels
from jaxanneal.families.labels.layout import LabelLayout, Move, over_labels
from jaxanneal.families.labels.potts import Potts, as_labels, check_allowed
from jaxanneal.families.spins.site_kernel import SiteKernel
from jaxanneal.families.spins.sweeps.host_descent import Block, block_of, descend, independent_blocks
from jaxanneal.families.spins.sweeps.sparse import SiteLoop
from jaxanneal.kernels.choice import default_kernel, gibbs, site_kernel
from jaxanneal.kernels.state import DESCENT_SWEEPS, State
from jaxanneal.kernels.temperatures import PROBING_SWEEPS, probing_replicas

_GAINS_ON_HOST = 2**21  # slots times labels times replicas, up to which a sweep in NumPy takes a few milliseconds


def draw_label(weights: jax.Array, fraction: jax.Array) -> jax.Array:
    """The label at which the running sum of weights [..., levels, R] reaches that `fraction` of their total."""
    zero = jnp.zeros_like(fraction, weights.dtype)
    mark = fraction * over_labels(jnp.add, zero, weights)

    def count(carry: PyTree, weight: jax.Array) -> PyTree:
        return carry[0] + weight, carry[1] + (carry[0] + weight < mark)

    return over_labels(count, (zero, zero.astype(jnp.int32)), weights)[1].astype(jnp.uint8)


def _highest(gains: jax.Array) -> jax.Array:
    return over_labels(jnp.maximum, gains[..., 0, :], gains)


def _unless_held(move: Move, held: jax.Array | None) -> Move:
    def choose(sites: jax.Array, visits: jax.Array, old: jax.Array, *priced: jax.Array) -> jax.Array:
        return jnp.where(rows(held, sites), old, move.choose(sites, visits, old, *priced))  # type: ignore[arg-type]

    return move if held is None else move._replace(choose=choose)


def heat_bath(source: noise.Source, temperature: jax.Array, is_frozen: Array | bool = False) -> Move:
    """Draw from softmax(gains / T). If it `is_frozen` at T = 0, a tie goes to the old label, or else to the first."""
    coldness = coldness_of(temperature)
    # When frozen, the other labels together weigh less than the fixed draw.
    others = jnp.where(is_frozen, 2.0**-20, 1)

    def choose(sites: jax.Array, visits: jax.Array, old: jax.Array, labels: jax.Array, gains: jax.Array) -> jax.Array:
        weights = jnp.exp((gains - lax.optimization_barrier(_highest(gains))[..., None, :]) * coldness)
        weights = jnp.where(gains > -jnp.inf, weights * jnp.where(labels == old[..., None, :], 1, others), 0)
        return draw_label(lax.optimization_barrier(weights), jnp.where(is_frozen, 2.0**-10, source(visits)))

    return Move(None, choose)


def metropolis_move(
    passes: Callable[[jax.Array, jax.Array], jax.Array], offers: noise.Source, levels: Array | int
) -> Move:
    """Offer one of the other labels, and take it if `passes(visits, dE)`."""

    def propose(visits: jax.Array, old: jax.Array) -> jax.Array:
        # Rounding makes the chances of the offsets differ by 1e-7, which the coin of their sign makes harmless.
        bits = offers(visits)
        offset = ((bits >> 8) * (levels - 1) >> 24) + 1
        ahead = old + jnp.where(bits & 1, offset, levels - offset)
        new = jnp.minimum(ahead, ahead - levels).astype(jnp.uint8)
        return jnp.where(np.arange(2)[:, None] == 0, old[..., None, :], new[..., None, :])

    def choose(sites: jax.Array, visits: jax.Array, old: jax.Array, offered: jax.Array, gains: jax.Array) -> jax.Array:
        return jnp.where(passes(visits, gains[..., 0, :] - gains[..., 1, :]), offered[..., 1, :], old)

    return Move(propose, choose)


@pytree
class LabelKernel(SiteKernel):
    """The kernel that `gibbs` and `metropolis` return for labels."""

    layout: LabelLayout

    @property
    def sweeps_to_descend(self) -> int:
        return DESCENT_SWEEPS if self.annealing and self.rule == "gibbs" and self.scan == "systematic" else 0

    @property
    def work(self) -> int:
        layout = self.layout
        each = 1 if layout.table is None else 2 if layout.shares_table else 8
        return layout.sweep.work * (layout.levels if self.rule == "gibbs" else 2) * each

    def log_volume(self, clamp: PyTree) -> jax.Array:
        counts = jnp.log(jnp.sum(self.layout.biases > -jnp.inf, 1))[self.layout.ranks]
        return counts.sum(where=None if clamp is None else ~clamp[0])

    @property
    def _levels(self) -> int:
        """How many labels the user's model has."""
        return self.layout.levels

    def _as_start(self, start: ArrayLike) -> Array:
        labels = as_labels("start", start, self.size, self._levels)
        self._check_allowed("start", labels)
        return labels

    def _as_clamp(self, clamp: Clamp) -> tuple[Array, Array]:
        mask, labels = split_clamp(
            clamp, self.size, lambda name, values: as_labels(name, values, self.size, self._levels)
        )
        self._check_allowed("the clamp", labels, mask)
        return mask, labels

    def _check_allowed(self, name: str, labels: Array, mask: Array | bool = True) -> None:
        if self.layout.biased and not is_traced(self):
            check_allowed(name, labels, np.asarray(self.layout.biases)[np.asarray(self.layout.ranks)], mask)

    def _inward(self, values: Array, replicas: int) -> jax.Array:
        return self.layout.inward(values.astype(np.uint8), replicas)

    def _place(self, key: jax.Array, stream: jax.Array, start: PyTree) -> jax.Array:
        if start is not None:
            return self._inward(start, len(stream))
        fractions = noise.independent(noise.fraction, key, stream)(jnp.arange(self.size, dtype=np.uint32))
        return draw_label(jnp.asarray(self.layout.biases > -np.inf, fractions.dtype)[..., None], fractions)

    def _step(self, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
        source, order_key = self._draw(
            noise.fraction if self.rule == "gibbs" else self._metropolis_law, key, state.stream
        )
        if self.rule == "gibbs":
            move = heat_bath(source, temperature, self.annealing and temperature == 0)
        else:
            offers = self._draw(noise.raw, noise.sweep_key(key, np.array(1)), state.stream)[0]
            move = metropolis_move(
                lambda visits, change: self._passes(change, temperature, source(visits)), offers, self.layout.levels
            )
        state, moves = self._run(_unless_held(move, state.held), state, order_key)
        return state, self._share(moves, state)

    def _downhill(self, held: jax.Array | None) -> Move:
        def choose(sites: jax.Array, _: jax.Array, old: jax.Array, labels: jax.Array, gains: jax.Array) -> jax.Array:
            def better(best: PyTree, label: jax.Array, gain: jax.Array) -> PyTree:
                wins = (gain > best[1]) | ((gain == best[1]) & (label == old))
                return jnp.where(wins, label, best[0]), jnp.where(wins, gain, best[1])

            return over_labels(better, (old, jnp.full(old.shape, -jnp.inf, gains.dtype)), labels, gains)[0]

        return _unless_held(Move(None, choose), held)

    def _costs(self, state: State) -> tuple[jax.Array, jax.Array]:
        return usual_and_low_costs(
            self.layout.gains(self._descend(state, self._downhill(None), PROBING_SWEEPS).position)
        )

    @property
    def _is_quick_to_probe(self) -> bool:
        slots = len(cast(SiteLoop, self.layout.sweep).neighbours)
        return slots * self.layout.levels * probing_replicas(self.size) <= _GAINS_ON_HOST

    def _costs_in_numpy(self, bits: Any) -> tuple[np.ndarray, np.ndarray]:
        allowed = np.asarray(self.layout.biases) > -np.inf
        ranks = np.ceil(noise.fraction(bits) * allowed.sum(1, keepdims=True).astype(np.float32)).astype(int) - 1
        labels = np.take_along_axis(np.argsort(~allowed, 1, stable=True).astype(np.uint8), ranks, 1)
        self._descend_in_numpy(labels)
        with np.errstate(divide="ignore", invalid="ignore"):  # of the entries that are masked out
            return usual_and_low_costs(
                self.layout.gains_on_host(labels, block_of(cast(SiteLoop, self.layout.sweep), 0, self.size))
            )

    def _descend_in_numpy(self, labels: np.ndarray) -> None:
        loop: Any = self.layout.sweep

        def move(block: Block) -> bool:
            gains = self.layout.gains_on_host(labels, block)
            old = labels[block.sites]
            moves = gains.max(1) > np.take_along_axis(gains, old[:, None], 1)[:, 0]
            sites, replicas = np.nonzero(moves)
            old[sites, replicas] = gains[sites, :, replicas].argmax(1)
            return len(sites) > 0

        descend(independent_blocks(loop, loop.weights.weight != 0), move, PROBING_SWEEPS)


def usual_and_low_costs(gains: Any) -> tuple[Any, Any]:
    """Two costs for each site of leaving its best label, given the gains [n, levels, R] in some local minima."""
    xp = library(gains)
    costs = gains.max(1, keepdims=True) - gains
    ties = 1e-5 * xp.max(abs(gains), 1, keepdims=True, where=gains > -np.inf, initial=0)
    real = (costs > ties) & (gains > -np.inf)
    cheapest = xp.nan_to_num(xp.min(costs, 1, where=real, initial=np.inf), posinf=0)
    typical = xp.exp(xp.sum(xp.log(costs), 1, where=real) / real.sum(1).astype(costs.dtype))
    usual = xp.where(cheapest > 0, xp.sqrt(cheapest) * xp.sqrt(typical), 0)
    return usual, xp.minimum(usual, 4 * cheapest)  # or penalties on most labels would leave the end too warm


site_kernel.register(Potts, lambda model, rule, scan, sweep: LabelKernel(lay_out_labels(model, sweep), rule, scan))


default_kernel.register(Potts, lambda model, rule=None: gibbs(model))  # one heat bath does more than many offers
