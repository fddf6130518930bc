"""Heat-bath and Metropolis kernels for labels."""

import dataclasses
from types import ModuleType
from typing import Any, ClassVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree, is_traced
from jaxanneal._runtime.host import library
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.kernels.choice import default_kernel
from jaxanneal.kernels.sites import DESCENT_SWEEPS, PROBING_SWEEPS, SiteKernel, probing_replicas
from jaxanneal.kernels.spin import gibbs, site_kernel
from jaxanneal.kernels.state import State
from jaxanneal.models.potts import Potts, as_labels, check_allowed
from jaxanneal.models.sites import split_clamp
from jaxanneal.sweeps import noise
from jaxanneal.sweeps.host_descent import Block, block_of, descend, independent_blocks
from jaxanneal.sweeps.labels.building import lay_out_labels
from jaxanneal.sweeps.labels.layout import LabelLayout, Move, over_labels
from jaxanneal.sweeps.reading import rows
from jaxanneal.sweeps.spins.sparse import SiteLoop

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


def heat_bath(source: noise.Source, temperature: jax.Array) -> Move:
    """Draw from softmax(gains / T)."""
    coldness = jnp.minimum(1 / temperature, jnp.finfo(jnp.result_type(float)).max)  # so that 0 / 0 is 0

    def choose(sites: jax.Array, visits: jax.Array, old: jax.Array, _: jax.Array, gains: jax.Array) -> jax.Array:
        weights = jnp.exp((gains - lax.optimization_barrier(_highest(gains))[..., None, :]) * coldness)
        return draw_label(lax.optimization_barrier(jnp.where(gains > -jnp.inf, weights, 0)), source(visits))

    return Move(None, choose)


def metropolis_move(source: noise.Source, offers: noise.Source, temperature: jax.Array, levels: Array | int) -> Move:
    """Offer one of the other labels, and take it if dE < T * noise."""

    def propose(visits: jax.Array, old: jax.Array) -> jax.Array:
        # Rounding makes the chances of the offsets differ by 1e-7, which the coin of their sign makes harmless.
        bits = offers(visits)
        offset = ((bits >> 8) * (levels - 1) >> 24) + 1
        ahead = old + jnp.where(bits & 1, offset, levels - offset)
        new = jnp.minimum(ahead, ahead - levels).astype(jnp.uint8)
        return jnp.where(np.arange(2)[:, None] == 0, old[..., None, :], new[..., None, :])

    def choose(sites: jax.Array, visits: jax.Array, old: jax.Array, offered: jax.Array, gains: jax.Array) -> jax.Array:
        return jnp.where(gains[..., 0, :] - gains[..., 1, :] < temperature * source(visits), offered[..., 1, :], old)

    return Move(propose, choose)


@pytree
class LabelKernel(SiteKernel):
    """The kernel that `gibbs` and `metropolis` return for labels."""

    layout: LabelLayout

    host_steps = "place", "positions", "range", "descend", "pad"
    per_replica: ClassVar[tuple[str, ...]] = "biases", "offset", ".weight"

    def can_on_host(self, step: str, replicas: int) -> bool:
        if step in ("range", "descend"):
            loop = self.layout.sweep
            count = probing_replicas(self.size) if step == "range" else replicas
            if not isinstance(loop, SiteLoop) or len(loop.neighbours) * self.layout.levels * count > _GAINS_ON_HOST:
                return False
        if step == "pad" and not (isinstance(self.layout.sweep, SiteLoop) and self.scan == "systematic"):
            return False
        return super().can_on_host(step, replicas)

    def padded(self) -> "LabelKernel":
        return dataclasses.replace(self, layout=self.layout.padded())

    def descend_on_host(self, state: State) -> State:
        return state.replace(position=self._descend_on_host(state.position, state.held, DESCENT_SWEEPS))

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

    def _inward(self, values: Array, replicas: int, xp: ModuleType) -> jax.Array:
        return self.layout.inward(values.astype(np.uint8), replicas, xp)

    def _place(self, key: jax.Array, stream: jax.Array, start: PyTree) -> jax.Array:
        xp = library(stream)
        if start is not None:
            return self._inward(start, len(stream), xp)
        fractions = noise.independent(noise.fraction, key, stream)(xp.arange(self.size, dtype=np.uint32))
        allowed = xp.asarray(self.layout.biases > -np.inf)
        if xp is jnp:
            return draw_label(allowed.astype(fractions.dtype)[..., None], fractions)
        ranks = np.ceil(fractions * allowed.sum(1, keepdims=True).astype(np.float32)).astype(int) - 1
        return xp.take_along_axis(np.argsort(~allowed, 1, stable=True).astype(np.uint8), ranks, 1)

    def _step(self, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
        source, order_key = self._draw(
            noise.fraction if self.rule == "gibbs" else self._metropolis_law, key, state.stream
        )
        if self.rule == "gibbs":
            move = heat_bath(source, temperature)
        else:
            offers = self._draw(noise.raw, noise.sweep_key(key, np.array(1)), state.stream)[0]
            move = metropolis_move(source, offers, temperature, self.layout.levels)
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

    def _costs_on_host(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels = self._descend_on_host(position, None, PROBING_SWEEPS)
        with np.errstate(divide="ignore", invalid="ignore"):  # of the entries that are masked out
            return usual_and_low_costs(
                self.layout.gains_on_host(labels, block_of(cast(SiteLoop, self.layout.sweep), 0, self.size))
            )

    def _descend_on_host(self, position: np.ndarray, held: np.ndarray | None, limit: int) -> np.ndarray:
        loop: Any = self.layout.sweep
        labels = position.copy()

        def move(block: Block) -> bool:
            gains = self.layout.gains_on_host(labels, block)
            old = labels[block.sites]
            moves = gains.max(1) > np.take_along_axis(gains, old[:, None], 1)[:, 0]
            if held is not None:
                moves &= ~held[block.sites]
            sites, replicas = np.nonzero(moves)
            old[sites, replicas] = gains[sites, :, replicas].argmax(1)
            return len(sites) > 0

        descend(independent_blocks(loop, loop.weights.weight != 0), move, limit)
        return labels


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
