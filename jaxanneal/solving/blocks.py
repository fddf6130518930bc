"""Genetic renormalisation (Houdayer and Martin): good states show which spins move together, and those move as one."""

import dataclasses
import functools

import jax
import numpy as np

from jaxanneal.devices import hardware
from jaxanneal.drivers.anneal import anneal
from jaxanneal.kernels import SpinKernel
from jaxanneal.models.ising import Ising
from jaxanneal.reduction import Reduced, contract, joined, reduce
from jaxanneal.schedules import temperature_range
from jaxanneal.solving.search import Search
from jaxanneal.sweeps.layout import ROOMY, lay_out_padded

PARENTS = 8
_SWEEPS, _KEPT, _SHRINKS_TO, _SOLVED = 300, 6, 0.7, 100
_COMPILING = 5.0  # seconds that must be left to pay for a new shape
_compiled = set[int]()


@dataclasses.dataclass
class Blocks:
    """Searches among the mixtures of some states. Every model of blocks is padded to one size, and so compiled once."""

    search: Search
    model: Ising
    made: int = 0
    elders: list[np.ndarray] = dataclasses.field(default_factory=list)  # the answers of earlier runs, newest first

    @property
    def room(self) -> int:
        return max(512, 1 << (self.model.size // 6).bit_length())

    @property
    def affordable(self) -> bool:
        return self.room in _compiled or self.search.seconds_left > _COMPILING

    def improve(self, states: np.ndarray, model: Ising | None = None) -> np.ndarray:
        """A state that is as good as the first of `states`: the best of the blocks, and then of their blocks."""
        model = self.model if model is None else model
        while not self._fits((blocks := _blocks(model, states)).model, model) and len(states) > 2:
            states = states[: max(2, 2 * len(states) // 3)]
        small, best = blocks.model, blocks.restrict(states[0])
        if small.size and self._fits(small, model) and not self.search.reason():
            found = np.r_[best[None], self._anneal(small)]
            found[[0, 1]] = found[[1, 0] if small.host_energy(found[1]) <= small.host_energy(best) else [0, 1]]
            best = self.improve(found, small) if small.size > _SOLVED else found[0]
        return blocks.expand(best)

    @functools.cached_property
    def _schedule(self) -> np.ndarray:
        hot, cold = map(float, temperature_range(self.search.task.kernel))
        return np.geomspace(hot, cold, _SWEEPS)

    def _fits(self, small: Ising, model: Ising) -> bool:
        slots = 2 * len(small.couplings) + 3 * small.size
        return small.size <= min(self.room, _SHRINKS_TO * model.size) and slots <= ROOMY * self.room

    def _anneal(self, small: Ising) -> np.ndarray:
        """The best few replicas. Blocks are cheap to move only where sites were, so the temperatures are the same."""
        self.made += 1
        _compiled.add(self.room)
        kernel = SpinKernel(lay_out_padded(small, self.room), "metropolis", "systematic")
        key, replicas = jax.random.fold_in(self.search.key, 2**31 + self.made), hardware().replicas(64, self.room)
        run = anneal(key, kernel, self._schedule, replicas=replicas, stop=lambda _: self.search.reason() is not None)
        return np.asarray(run.states)[np.argsort(np.asarray(run.energies))[:_KEPT], : small.size]


def _blocks(model: Ising, states: np.ndarray) -> Reduced:
    blocks = contract(model, states)
    return joined(blocks, reduce(blocks.model))


def blocks_for(search: Search) -> Blocks | None:
    model = search.task.model
    suits = isinstance(model, Ising) and model.graph is not None and model.sparse and search.task.clamp is None
    return Blocks(search, model) if suits and isinstance(model, Ising) else None
