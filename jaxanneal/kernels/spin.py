"""Single-spin Gibbs and Metropolis kernels.

Both flip a spin when dE < T * noise, with dE = 2 s f. Logistic noise makes that Gibbs sampling and exponential
noise Metropolis, and neither T = 0 nor T = inf needs a branch.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import Array, ArrayLike, Clamp, PyTree, check_choice, chex, namespace, pytree, static
from jaxanneal.kernels.barriers import typical_and_low
from jaxanneal.kernels.base import Kernel, State, rebuildable, remember
from jaxanneal.models.ising import Ising, as_clamp, as_states
from jaxanneal.sweeps import noise
from jaxanneal.sweeps.base import Update, rows
from jaxanneal.sweeps.layout import Layout, lay_out
from jaxanneal.sweeps.rules import Threshold, flip_below

SCANS = ("systematic", "random")
_POOL_FROM = 256  # sites; fewer would make replicas share much of their noise
_DESCENT_SWEEPS = 10_000  # only rounding can keep a descent going so long
_PROBED_SITES = 4096
_HOT, _COLD, _LEAST_SPAN = 0.35, 0.18, 5.5  # docs/methods.md explains these ratios
_LAWS = {
    "gibbs": noise.logistic,
    "metropolis": noise.lazy_exponential,
    "slightly_lazy": noise.slightly_lazy_exponential,
}


@pytree
class SpinKernel(Kernel):
    """The kernel that `gibbs` and `metropolis` return."""

    layout: Layout
    rule: str = static()
    scan: str = static()
    annealing: bool = static(default=False)
    uses_streams = tracks_energy = True

    @property
    def offset(self) -> Array:
        return self.layout.offset

    @property
    def work(self) -> int:
        return self.layout.sweep.work

    @property
    def size(self) -> int:
        return self.layout.num_sites

    @property
    def exact(self) -> bool:
        return super().exact and not self.annealing

    def for_annealing(self) -> "SpinKernel":
        return dataclasses.replace(self, annealing=True)

    def log_volume(self, clamp: PyTree) -> Array | float:
        return np.log(2) * (self.size - (0 if clamp is None else clamp[0].sum()))

    def draw_at_infinity(self, key: jax.Array, state: State) -> State:
        spins = self._place(key, state.stream, None)
        spins = spins if state.held is None else jnp.where(state.held, state.position, spins)
        return self.refresh(state.replace(position=spins))

    def prepare(self, start: ArrayLike | None, clamp: Clamp | None) -> tuple[PyTree, PyTree, int | None]:
        size, binary = self.layout.num_sites, self.layout.binary
        if start is not None:
            start = self._as_start(start)
        if clamp is not None:
            mask, values = as_clamp(clamp, size, binary)
            clamp = (mask, values > 0)
        shapes = {leaf.shape[:-1] for leaf in jax.tree.leaves((start, clamp))} - {()}
        if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
            raise ValueError(f"start and clamp must have shape [{size}] or [replicas, {size}], with the same replicas")
        return start, clamp, shapes.pop()[0] if shapes else None

    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        layout, held = self.layout, None
        stream = lax.optimization_barrier(jnp.arange(replicas, dtype=jnp.uint32))  # XLA folds constants slowly
        spins = self._place(key, stream, start)
        if clamp is not None:
            held = layout.inward(clamp[0], replicas) != 0
            spins = jnp.where(held, signs(layout.inward(clamp[1], replicas) > 0), spins)
        return self.refresh(State(spins, jnp.zeros(replicas), stream, held))

    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        chex.assert_shape(state.position, (self.size, len(state.stream)))
        step = self.layout.unbatched(type(self)._step, len(state.stream), self.scan == "random")
        return step(self, key, state, jnp.asarray(temperature))

    def energy(self, state: State) -> jax.Array:
        return self.layout.unbatched(Layout.energy, len(state.stream))(self.layout, state.position)

    def positions(self, state: State) -> jax.Array:
        return self.layout.outward(state.position)

    def descend(self, state: State) -> State:
        def descend(kernel: SpinKernel, state: State) -> State:
            return kernel._descend(state, lambda *_: 0, _DESCENT_SWEEPS)

        return self.layout.unbatched(descend, len(state.stream))(self, state)

    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        layout = self.layout
        replicas = int(np.clip(_PROBED_SITES // max(layout.num_sites, 1), 1, 64))
        # Costs at the level of rounding count as ties, so that scaling or re-encoding a model changes nothing.
        ties = 1e-5 * layout.strengths()
        state = self.init(jax.random.key(0), replicas)
        state = state.replace(position=state.position.astype(float))  # compiles one loop, not two
        spins = self._descend(state, lambda sites, _: -rows(ties, sites), 20).position
        costs = 2 * spins * layout.fields(spins)
        typical, low = typical_and_low(jnp.where(costs > ties, costs, 0).ravel(), inflated=2 * replicas)
        return _HOT * typical, jnp.minimum(_COLD * low, _HOT * typical / _LEAST_SPAN)

    def _as_start(self, start: ArrayLike) -> Array:
        return as_states("start", start, self.layout.num_sites, self.layout.binary) > 0

    def _place(self, key: jax.Array, stream: jax.Array, start: PyTree) -> jax.Array:
        if start is None:
            return noise.independent(noise.coin, key, stream)(jnp.arange(self.layout.num_sites, dtype=jnp.uint32))
        return signs(self.layout.inward(start, len(stream)) > 0)

    def _draw(self, law: noise.Law, key: jax.Array, stream: jax.Array) -> tuple[noise.Source, jax.Array | None]:
        """The noise of one sweep, and the key of its order if that is random."""
        if self.scan == "random":
            key, order_key = jax.random.split(key)
            return noise.independent(law, key, stream), order_key
        if self.annealing and self.layout.num_sites >= _POOL_FROM:
            return noise.pooled(law, key, stream, self.layout.num_sites), None
        return noise.independent(law, key, stream), None

    def _run(self, update: Update, state: State, key: jax.Array | None) -> tuple[State, jax.Array]:
        """One sweep. Returns the state and the number of flips."""
        spins, (change, distance) = self.layout.run(update, state.position, key)
        return state.replace(position=spins, energy=state.energy + change), distance / 2

    def _share(self, flips: jax.Array, state: State) -> jax.Array:
        free = self.layout.num_sites if state.held is None else jnp.sum(~state.held, 0)
        return flips / namespace(free).maximum(free, 1)

    def _step(self, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
        # Metropolis always passes a move with dE = 0, so without laziness it can cycle and miss the Boltzmann law.
        law = noise.exponential if self.annealing and self.rule != "gibbs" else _LAWS[self.rule]
        source, order_key = self._draw(law, key, state.stream)
        state, flips = self._run(
            flip_below(lambda _, visits: temperature * source(visits), state.held), state, order_key
        )
        return state, self._share(flips, state)

    def _descend(self, state: State, threshold: Threshold, limit: int) -> State:
        def sweep(carry: tuple[State, jax.Array, int]) -> tuple[State, jax.Array, int]:
            state, flips = self._run(flip_below(threshold, carry[0].held), carry[0], None)
            return state, flips.any(), carry[2] + 1

        return lax.while_loop(lambda carry: carry[1] & (carry[2] < limit), sweep, (state, jnp.array(True), 0))[0]

    def __repr__(self) -> str:
        return f"{self.rule}({self.layout.num_sites} sites, scan={self.scan!r}, {type(self.layout.sweep).__name__})"


def signs(up: jax.Array) -> jax.Array:
    return jnp.where(up, jnp.int8(1), jnp.int8(-1))


def gibbs(model: Ising, *, scan: str = "systematic", sweep: str = "auto") -> SpinKernel:
    """The Gibbs (Glauber) kernel: a visited spin becomes +1 with probability sigmoid(2 f / T).

    Args:
        scan: "systematic" visits each site once; "random" draws n sites.
        sweep: "sparse" (the site loop), "coloured" (colour blocks), "dense" (matmul panels) or "auto".
            An accelerator has no site loop, and takes colour blocks for it.

    >>> import jaxanneal as ja
    >>> ja.gibbs(ja.ising(1.0, graph=ja.graphs.lattice((8, 8))), sweep="coloured")
    gibbs(64 sites, scan='systematic', ColourBlocks)
    """
    return _bind(model, "gibbs", scan, sweep)


def metropolis(model: Ising, *, scan: str = "systematic", sweep: str = "auto") -> SpinKernel:
    """The Metropolis kernel: a proposed flip passes with probability min(1, exp(-dE / T)).

    A visit proposes a flip three times in four, which makes the chain ergodic; `anneal` always proposes.
    `scan` and `sweep` are as for `gibbs`.

    >>> import jaxanneal as ja
    >>> ja.metropolis(ja.ising(1.0, graph=ja.graphs.lattice(6)), scan="random", sweep="dense")
    metropolis(6 sites, scan='random', Panels)
    """
    return _bind(model, "metropolis", scan, sweep)


def slightly_lazy_metropolis(model: Ising) -> SpinKernel:
    """Metropolis that proposes fifteen times in sixteen. It forgets slowly near T = inf, but fastest when cold."""
    return _bind(model, "slightly_lazy", "systematic", "auto")


brisk_metropolis = slightly_lazy_metropolis


def _bind(model: Ising, rule: str, scan: str, sweep: str) -> SpinKernel:
    check_choice("scan", scan, SCANS)
    return rebuildable(functools.partial(_build, model, rule, scan, sweep))


def _build(model: Ising, rule: str, scan: str, sweep: str) -> SpinKernel:
    return remember(SpinKernel(lay_out(model, sweep), rule, scan), model)
