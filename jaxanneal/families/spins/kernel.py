"""Single-spin Gibbs and Metropolis kernels.

Both flip a spin when dE < T * noise, with dE = 2 s f. Logistic noise makes that Gibbs sampling and exponential
noise Metropolis, and neither T = 0 nor T = inf needs a branch.
"""

import functools
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core import noise
from jaxanneal.core.padding import LEAST_SITES, Room, roomy
from jaxanneal.core.site_loop import UNROLL, WIDE, rows
from jaxanneal.families.spins.ising import Ising, as_clamp, as_states
from jaxanneal.families.spins.site_kernel import SiteKernel
from jaxanneal.families.spins.sweeps.base import Update, flip_below, flip_if
from jaxanneal.families.spins.sweeps.byte_loop import in_units, limits_of_rule
from jaxanneal.families.spins.sweeps.host_descent import Block, block_of, descend, independent_blocks
from jaxanneal.families.spins.sweeps.layout import Layout, lay_out
from jaxanneal.families.spins.sweeps.sparse import SiteLoop
from jaxanneal.kernels.choice import by_drivers_rule, default_kernel, site_kernel
from jaxanneal.kernels.state import DESCENT_SWEEPS, State
from jaxanneal.kernels.temperatures import PROBING_SWEEPS

SMALL_MODEL = 256  # sites up to which a common shape has room for every pair, and so ignores the graph
_ENTRIES_OF_A_SITE = 16  # in a larger common shape
_TIES = 1e-5  # a cost below this share of a site's largest field is a tie, so that scaling a model changes nothing
_PROBED_ON_HOST = 2**17  # slots up to which NumPy finds the automatic temperatures in a few milliseconds


@pytree
class SpinKernel(SiteKernel):
    """The kernel that `gibbs` and `metropolis` return for spins."""

    layout: Layout

    @property
    def sweeps_to_descend(self) -> int:
        return DESCENT_SWEEPS if self.annealing and self.scan == "systematic" and not self.acceptance else 0

    def log_volume(self, clamp: PyTree) -> Array | float:
        return np.log(2) * (self.size - (0 if clamp is None else clamp[0].sum()))

    def _downhill(self, held: jax.Array | None) -> Update:
        return flip_below(lambda *_: 0, held)

    def _costs(self, state: State) -> tuple[jax.Array]:
        ties = _TIES * self.layout.strengths()
        state = state.replace(position=state.position.astype(float))  # compiles one loop, not two
        spins = self._descend(state, flip_below(lambda sites, _: -rows(ties, sites), None), PROBING_SWEEPS).position
        costs = 2 * spins * self.layout.fields(spins)
        return (jnp.where(costs > ties, costs, 0),)

    @property
    def _is_quick_to_probe(self) -> bool:
        return len(cast(SiteLoop, self.layout.sweep).neighbours) <= _PROBED_ON_HOST

    def _costs_in_numpy(self, bits: Any) -> tuple[np.ndarray]:
        loop: Any = self.layout.sweep
        biases = np.asarray(self.layout.biases)[:, None]
        weights = loop.weights[:, None]
        neighbours = loop.neighbours.astype(np.intp)
        ties = _TIES * (loop.row_sums(abs(loop.weights))[:, None] + abs(biases))
        spins: Any = noise.coin(bits).astype(weights.dtype)

        def costs(block: Block) -> np.ndarray:
            pulls = block.row_sums(weights[block.slots] * spins.take(neighbours[block.slots], 0))
            return 2 * spins[block.sites] * (pulls + biases[block.sites])

        def move(block: Block) -> bool:
            flips = costs(block) < -ties[block.sites]
            own = spins[block.sites]
            np.negative(own, out=own, where=flips)
            return bool(np.count_nonzero(flips))

        descend(independent_blocks(loop, loop.weights != 0), move, PROBING_SWEEPS)
        found = costs(block_of(loop, 0, self.size))
        return (np.where(found > ties, found, 0),)

    def _as_clamp(self, clamp: Clamp) -> tuple[Array, Array]:
        mask, values = as_clamp(clamp, self.size, self.layout.binary)
        return mask, values > 0

    def _inward(self, values: Array, replicas: int) -> jax.Array:
        return signs(self.layout.inward(values, replicas) > 0)

    def _as_start(self, start: ArrayLike) -> Array:
        return as_states("start", start, self.layout.num_sites, self.layout.binary) > 0

    def _place(self, key: jax.Array, stream: jax.Array, start: PyTree) -> jax.Array:
        if start is None:
            return noise.independent(noise.coin, key, stream)(jnp.arange(self.size, dtype=np.uint32))
        return self._inward(start, len(stream))

    def _step(self, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
        source, order_key = self._draw(self._law, key, state.stream)
        layout: Any = self.layout
        update = flip_if(lambda _, visits, change: self._passes(change, temperature, source(visits)), state.held)
        if layout.narrow is None or not isinstance(source, noise.Pool) or temperature.ndim or source.width < WIDE:
            state, flips = self._run(update, state, order_key)
            return state, self._share(flips, state)
        loop = layout.sweep
        if self.acceptance is None:
            limit_of, applies = lambda draws: in_units(temperature * draws, loop.unit), None
        else:
            limit_of, applies = limits_of_rule(
                functools.partial(self.acceptance.chances, temperatures=temperature), loop.unit
            )
        limits = self._draw(lambda bits: limit_of(self._law(bits)), key, state.stream)[0]
        otherwise = functools.partial(loop.visit, update, layout.biases, lambda site: site)
        spins, (change, distance) = layout.narrow.run(loop, limits, state.held, state.position, otherwise, applies)
        return state.replace(position=spins, energy=state.energy + change), self._share(distance / 2, state)

    @property
    def _law(self) -> noise.Law:
        return noise.logistic if self.rule == "gibbs" else self._metropolis_law


def signs(up: jax.Array) -> jax.Array:
    return jnp.where(up, np.int8(1), np.int8(-1))


def in_common_shape(
    model: Ising, sites: int | None = None, rule: str = "metropolis", scan: str = "systematic"
) -> SpinKernel:
    """A kernel for a caller that runs many different models, and wants them to share a program.

    All models whose `sites_needed` is at most `sites` share one. Without `sites`, all small models of like size do.
    """
    if sites is not None:
        room, sweep = Room(sites, _ENTRIES_OF_A_SITE * sites), "sparse"
    elif model.size <= SMALL_MODEL:
        sites = roomy(model.size, LEAST_SITES)
        room, sweep = Room(sites, sites**2), "sparse" if hardware().cpu else "dense"
    else:
        room, sweep = None, "auto"
    return SpinKernel(lay_out(model, sweep), rule, scan, room=room)


def sites_needed(model: Ising) -> float:
    """For `in_common_shape`, of a model on a graph. Each edge takes two entries, and rows are padded."""
    entries = 2 * len(model.couplings) + (UNROLL - 1) * model.size
    return max(model.size, entries / _ENTRIES_OF_A_SITE)


def is_default_metropolis(kernel: object) -> bool:
    """Whether `kernel` came from `metropolis(model)` for spins, with no scan or sweep chosen."""
    binding = kernel.binding if type(kernel) is SpinKernel else None
    return binding is not None and binding.options == ("metropolis", "systematic", "auto", None)


site_kernel.register(Ising, lambda model, rule, scan, sweep: SpinKernel(lay_out(model, sweep), rule, scan))
default_kernel.register(Ising, by_drivers_rule)
