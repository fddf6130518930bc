"""Heat-bath and Metropolis sweeps on a factor graph."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, PyTree, check_choice, is_traced, namespace
from jaxanneal._runtime.control import until_still
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.gradients import refusing_gradients
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core import noise
from jaxanneal.core.site_loop import random_sites
from jaxanneal.families.factors.blocks import Blocks, blocks_of
from jaxanneal.families.factors.factor_graph import FactorGraph, padded, sum_rows
from jaxanneal.families.labels.kernel import draw_label, usual_and_low_costs
from jaxanneal.kernels.choice import default_kernel, gibbs, site_kernel
from jaxanneal.kernels.plain import PlainKernel
from jaxanneal.kernels.state import State
from jaxanneal.kernels.temperatures import ends_for, probing_replicas

_DESCENT_SWEEPS = 1000  # only rounding can keep a descent going so long
_PROBING_SWEEPS = 8
_LEAST_PENALTY = 3.0  # of a forbidden entry while a replica may pass through it, over T


@pytree
class FactorKernel(PlainKernel):
    """The kernel that `gibbs` and `metropolis` return for a factor graph.

    A sampler never enters a forbidden combination. A search may, and so may a chain that is not yet feasible. Each then
    costs a penalty.

    Attributes:
        flat: a zero, and then the entries of all the tables on two variables or more, less each table's highest.
        biases: [n + 1, labels].
        penalty: twice the widest range of any table.
        is_cut: whether forbidden combinations may keep single moves from reaching every feasible state.
    """

    blocks: tuple[Blocks, ...]
    flat: Array
    biases: Array
    penalty: Array
    is_cut: Array
    rule: str = static()
    scan: str = static()
    forbids: bool = static()
    annealing: bool = static(default=False)
    tracks_energy = False

    @property
    def offset(self) -> Array:
        return self.model.offset

    @property
    def work(self) -> int:
        return 4 * self.biases.shape[1] * sum(blocks.firsts.size + blocks.sites.size for blocks in self.blocks)

    @property
    def exact(self) -> bool:
        return not self.annealing

    def for_annealing(self) -> "FactorKernel":
        return dataclasses.replace(self, annealing=self.forbids)

    @refusing_gradients
    def energy(self, state: State) -> jax.Array:
        labels = state.position.astype(jnp.uint32)
        total = jnp.zeros(labels.shape[1])
        for group, table in self.model.groups:
            strides = np.prod(table.shape[1:]) // np.cumprod(table.shape[1:])
            places = sum(labels[sites] * np.uint32(stride) for sites, stride in zip(group.T, strides, strict=True))
            total -= jnp.take_along_axis(table.reshape(len(table), -1), places, 1, mode="promise_in_bounds").sum(0)
        return total

    def log_volume(self, clamp: PyTree) -> jax.Array:
        return jnp.log(jnp.sum(self.biases[:-1] > -jnp.inf, 1)).sum(where=None if clamp is None else ~clamp[0])

    def trapped(self, state: State) -> Array:
        return self.is_cut

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        coldness = jnp.minimum(1 / jnp.asarray(temperature, float), 1e18)
        is_soft = self.annealing | jnp.isinf(state.energy)
        penalty = jnp.where(is_soft, self.penalty * coldness + _LEAST_PENALTY, 1e30)
        fractions = noise.independent(noise.fraction, key, state.stream)
        limits = noise.independent(noise.lazy_exponential, noise.sweep_key(key, np.array(1)), state.stream)

        def choose(visits: jax.Array, old: jax.Array, gains: jax.Array, forbidden: Any) -> jax.Array:
            exists = gains > -jnp.inf
            odds = (gains - gains.max(1, keepdims=True)) * coldness - forbidden * penalty
            odds = jnp.where(exists, odds, -jnp.inf)
            if self.rule == "gibbs":
                return draw_label(
                    lax.optimization_barrier(jnp.exp(odds - odds.max(1, keepdims=True))), fractions(visits)
                )
            is_old = old[:, None] == np.arange(gains.shape[1])[:, None]
            new = draw_label((exists & ~is_old).astype(float), fractions(visits))
            before, after = (jnp.take_along_axis(odds, each[:, None].astype(int), 1)[:, 0] for each in (old, new))
            return jnp.where(before - after < limits(visits), new, old)

        labels = self._sweep(state, choose, noise.sweep_key(key, np.array(2)) if self.scan == "random" else None)
        return state.replace(position=labels), (labels != state.position).mean(0)

    @with_default_promotion
    def descend(self, state: State, limit: int = _DESCENT_SWEEPS) -> State:
        def choose(visits: jax.Array, old: jax.Array, gains: jax.Array, forbidden: Any) -> jax.Array:
            forbidden = jnp.where(gains > -jnp.inf, forbidden, jnp.inf)
            gains = jnp.where(forbidden == forbidden.min(1, keepdims=True), gains, -jnp.inf)
            stays = jnp.take_along_axis(gains, old[:, None].astype(int), 1)[:, 0] >= gains.max(1)
            return jnp.where(stays, old, gains.argmax(1))

        def sweep(_: jax.Array, state: State) -> tuple[State, jax.Array]:
            labels = self._sweep(state, choose, None)
            return state.replace(position=labels), labels != state.position

        return until_still(sweep, state, limit)

    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        replicas = probing_replicas(self.size)
        minima = FactorKernel.descend(self, PlainKernel.init(self, jax.random.key(0), replicas), _PROBING_SWEEPS)
        labels = jnp.pad(minima.position, ((0, 1), (0, 0)))

        def gains_of(block: Blocks) -> jax.Array:
            gains, forbidden = self._gains(block, labels)
            return gains - forbidden * self.penalty

        gains = jnp.concatenate([lax.collapse(lax.map(gains_of, blocks), 0, 2) for blocks in self.blocks])
        return ends_for(usual_and_low_costs(gains), replicas)

    def _uniform(self, key: jax.Array, stream: jax.Array) -> jax.Array:
        fractions = noise.independent(noise.fraction, key, stream)(jnp.arange(self.size, dtype=jnp.uint32))
        return draw_label(jnp.asarray(self.biases[:-1, :, None] > -jnp.inf, float), fractions)

    def _gains(self, block: Blocks, labels: jax.Array) -> tuple[jax.Array, Any]:
        """Each label's gain from the entries that allow it, and the number that forbid it, [sites, labels, R]."""
        biases = jnp.asarray(self.biases)[block.sites]
        levels = jnp.where(biases > -jnp.inf, np.arange(biases.shape[1], dtype=np.uint32), 0)
        entries = block.entries(jnp.asarray(self.flat), labels.astype(jnp.uint8), levels)
        if not self.forbids:
            return biases[..., None] + entries.sum(1), 0
        is_forbidden = entries == -jnp.inf
        return biases[..., None] + jnp.where(is_forbidden, 0, entries).sum(1), is_forbidden.sum(1, dtype=float)

    def _sweep(self, state: State, choose: Any, order_key: jax.Array | None) -> jax.Array:
        """`choose(visits, old, gains, forbidden)` for each block in turn or, with a key, for blocks drawn at random."""
        held = None if state.held is None else jnp.pad(state.held, ((0, 1), (0, 0)))

        def visit(labels: jax.Array, turn: PyTree) -> tuple[jax.Array, None]:
            visits, block = turn
            old = labels[block.sites]
            new = choose(visits, old, *self._gains(block, labels)).astype(labels.dtype)
            return labels.at[block.sites].set(new if held is None else jnp.where(held[block.sites], old, new)), None

        labels = jnp.pad(state.position, ((0, 1), (0, 0)))
        done = 0
        for number, blocks in enumerate(self.blocks):
            if order_key is not None:
                drawn = random_sites(noise.sweep_key(order_key, np.array(number)), len(blocks.sites))
                blocks = jax.tree.map(lambda table, drawn=drawn: jnp.asarray(table)[drawn], blocks)
            visits = done + jnp.arange(blocks.sites.size, dtype=jnp.uint32).reshape(blocks.sites.shape)
            labels = lax.scan(visit, labels, (visits, blocks))[0]
            done += blocks.sites.size
        return labels[:-1]

    def __repr__(self) -> str:
        return f"{self.rule}({self.size} sites, scan={self.scan!r}, factors)"


def may_be_cut(model: FactorGraph) -> Array:
    """False if every variable has a safe label, to which it can always change. Every state then leads to one state."""
    xp = namespace(model)
    allowed = model.biases() > -np.inf
    dangers: Any = np.zeros(allowed.shape)
    for group, table in model.groups:
        if (width := group.shape[1]) == 1:
            continue
        is_allowed = table > -np.inf
        for axis, sites in enumerate(group.T):
            others = [each + 1 for each in range(width) if each != axis]
            is_allowed = is_allowed & xp.expand_dims(allowed[sites, : table.shape[axis + 1]], others)
        for axis, sites in enumerate(group.T):
            others = [each + 1 for each in range(width) if each != axis]
            is_unsafe = (is_allowed.any(axis + 1, keepdims=True) & ~is_allowed).any(tuple(others))
            dangers = dangers + sum_rows(sites, padded(is_unsafe.astype(float), allowed.shape[1]), model.size)
    return ~(allowed & (dangers == 0)).any(1).all()


@site_kernel.register
def factor_kernel(model: FactorGraph, rule: str, scan: str, sweep: str) -> FactorKernel:
    check_choice("sweep for a factor graph", sweep, ("auto", "coloured", "sparse"))
    xp = namespace(model)
    rows = [xp.asarray(table).reshape(len(table), -1) for table in model.tables if table.ndim > 2]
    rows = [each - xp.maximum(each.max(1, keepdims=True), -1e30) for each in rows]
    flat = xp.concatenate([np.zeros(1), *(each.ravel() for each in rows)])
    forbids = is_traced(flat) or bool(np.isinf(flat).any())
    widest = -xp.where(flat > -np.inf, flat, 0).min()
    idle = np.where(np.arange(len(model.alphabet)), -np.inf, 0)
    biases = xp.concatenate([model.biases(), idle[None]])
    spread = xp.where(biases > -np.inf, biases.max(1, keepdims=True) - biases, 0).max()
    blocks = blocks_of(model.scopes, sweep == "sparse", hardware().cpu)
    is_cut = may_be_cut(model) if forbids else np.array(False)
    return FactorKernel(model, blocks, flat, biases, 2 * xp.maximum(widest, spread), is_cut, rule, scan, forbids)


default_kernel.register(FactorGraph, lambda model, rule=None: gibbs(model))
