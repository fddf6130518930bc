"""The kernel that searches for a colouring."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import is_traced
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core import noise
from jaxanneal.families.labels.building import lay_out_labels
from jaxanneal.families.labels.colouring import Colouring, FewestColours
from jaxanneal.families.labels.colouring_sweep import WORD, sweep_colours
from jaxanneal.families.labels.kernel import LabelKernel
from jaxanneal.families.spins.site_kernel import SiteKernel
from jaxanneal.families.spins.sweeps.sparse import SiteLoop
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.binding import bound_to
from jaxanneal.kernels.choice import default_kernel, gibbs, metropolis
from jaxanneal.kernels.state import State
from jaxanneal.kernels.temperatures import not_compiled

# In conflicts. The plain heat bath needs less heat, but this sweep never makes the worst moves.
_HOT = 1.3
_COLD = 0.1
_CROWDED = 7  # neighbours for each colour, from which too few colours have under three conflicts


@pytree
class ColourSearch(LabelKernel):
    """A heat bath on words of 32 colours.

    Forbidden labels fill the last word, so 32 numbers of colours share a program.
    """

    sweeps_to_descend = 0

    @property
    def work(self) -> int:
        return self.layout.sweep.work * self.layout.levels // 8

    @property
    def _levels(self) -> int:
        return self.layout.levels if is_traced(self) else int(np.isfinite(np.asarray(self.layout.biases)[0]).sum())

    @not_compiled
    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        if not isinstance(self.layout.sweep, SiteLoop):
            return super().temperature_range()
        return _HOT * self.layout.unit, _COLD * self.layout.unit

    def _step(self, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
        layout = self.layout
        if not self.annealing or not isinstance(layout.sweep, SiteLoop):
            return super()._step(key, state, temperature)
        allowed = jnp.sum((layout.biases[0] == 0).reshape(-1, WORD) << np.arange(WORD, dtype=np.uint32), 1, jnp.uint32)
        source = noise.independent(noise.raw, key, state.stream)
        odds = jnp.exp(-layout.unit / temperature)
        colours, (change, moved) = sweep_colours(layout.sweep, allowed, odds, source, state.position, state.held)
        return state.replace(position=colours, energy=state.energy + layout.unit * change), self._share(
            moved / 2, state
        )


def colour_search(model: Colouring) -> SiteKernel:
    """`ColourSearch` where it is right and quicker, and otherwise the plain heat bath."""
    if is_traced(model) or model.floor == -np.inf or len(np.unique(model.couplings)) != 1 or model.couplings[0] == 0:
        return gibbs(model)
    if np.quantile(np.bincount(model.graph.edges.ravel()), 0.5) > _CROWDED * model.levels:
        return gibbs(model)
    biases = np.pad(model.biases, ((0, 0), (0, -model.levels % WORD)), constant_values=-np.inf)
    layout = lay_out_labels(dataclasses.replace(model, biases=biases))
    return bound_to(ColourSearch(layout, "gibbs", "systematic"), model)


@default_kernel.register
def _for_colouring(model: Colouring, rule: Callable[..., Kernel] = gibbs) -> Kernel:
    """Drivers ask for `metropolis` when they only search, which allows the faster sweep."""
    return colour_search(model) if rule is metropolis else gibbs(model)


@default_kernel.register
def _none_for_fewest(model: FewestColours, rule: Callable[..., Kernel] = gibbs) -> Kernel:
    raise ValueError("only solve, with no clamp, can look for the fewest colours; give a number of them as colours=")
