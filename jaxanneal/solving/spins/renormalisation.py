"""Genetic renormalisation (Houdayer and Martin), for large sparse models of spins.

Spins that keep their relative signs in several good states form a block. Annealing a model of such blocks moves whole
clusters, which no single flip could.
"""

import dataclasses
import functools
import time

import numpy as np

from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.host import fold_in
from jaxanneal.drivers.anneal import anneal
from jaxanneal.families.spins.ising import Ising
from jaxanneal.families.spins.kernel import in_common_shape, sites_needed
from jaxanneal.kernels.temperatures import range_of
from jaxanneal.solving.methods import Plan, Run
from jaxanneal.solving.replica_counts import replicas_for_long_runs
from jaxanneal.solving.search import Search
from jaxanneal.solving.spins.reduction import Reduced, contract, joined, reduce
from jaxanneal.solving.strategies import (
    Plans,
    Reheating,
    RunLengths,
    Strategy,
    default_strategy,
    general_strategy,
    require_deadline,
)


@dataclasses.dataclass(frozen=True)
class Renormalisation(Strategy):
    """Anneal for ever longer until the deadline, and improve each run's best state by annealing blocks of its spins.

    The settings were chosen on the Gset graphs G55, G70 and G81.

    Attributes:
        lengths: how the runs from random states grow.
        parents: how many states join the best one to define the blocks. More parents make more and smaller blocks.
        sweeps: the length of a run on a model of blocks.
        kept: how many replicas of that run are the parents of the next, coarser model.
        shrinks_to: the most blocks for each site. If there are more, some parents are left out.
        solved: the number of blocks up to which one run is taken to find their best state.
        patience: after this share of a run's time without a gain, and two groups of parents, the next run begins.
        seconds_to_compile: the time that must be left after the first run, since the blocks need a program of their
            own. With less, the search goes on by `otherwise`.
        otherwise: the strategy for that case.

    >>> import jaxanneal as ja
    >>> torus = ja.maxcut(1, graph=ja.graphs.lattice((7, 7)))
    >>> ja.solve(0, torus, time_limit=60, target=-84, strategy=ja.solving.Renormalisation(parents=4)).stopped
    'target'
    """

    lengths: RunLengths = dataclasses.field(default_factory=RunLengths)
    parents: int = 8
    sweeps: int = 300
    kept: int = 6
    shrinks_to: float = 0.7
    solved: int = 100
    patience: float = 0.5
    seconds_to_compile: float = 5.0
    otherwise: Reheating = dataclasses.field(default_factory=Reheating)

    def replicas(self, search: Search) -> int:
        return replicas_for_long_runs(search.task.kernel)

    def plans(self, search: Search) -> Plans:
        require_deadline(self, search)
        model = search.task.model
        if not isinstance(model, Ising) or model.graph is None or search.task.clamp is not None:
            raise TypeError("the strategy Renormalisation needs a model of spins on a graph, with no clamp")
        run = yield Plan(search.method.shortest, search.start)
        if search.seconds_left <= self.seconds_to_compile:
            yield from self.otherwise.plans_after(search, run)
        blocks = _BlockSearch(self, search, model)
        answers: list[np.ndarray] = []  # of the runs so far, newest first
        while True:
            earlier = search.state
            answers.insert(0, self._improve(search, blocks, run))
            if not search.reason():
                search.offer(blocks.improve(_distinct([search.state, earlier, *answers[: self.parents]])))
            # The first run was short, so that there would be an answer soon.
            growth = self.lengths.growth ** (2 if search.runs == 1 else 1)
            run = yield self.lengths.plan_after(search, run, growth)

    def _improve(self, search: Search, blocks: "_BlockSearch", run: Run) -> np.ndarray:
        """Improve the run's best state with its other states, a group of parents at a time, while that gains."""
        ranked = run.best_first
        state = ranked[0]
        energy = np.inf
        misses = 0
        last_gain = time.perf_counter()
        for first in range(1, len(ranked), self.parents):
            state = blocks.improve(np.r_[state[None], ranked[first : first + self.parents]])
            misses += 1
            if (found := search.offer(state)) < energy:
                energy = found
                misses = 0
                last_gain = time.perf_counter()
            has_waited = time.perf_counter() - last_gain > self.patience * search.seconds_for(run.sweeps)
            if search.reason() or search.runs == 1 or (misses >= 2 and has_waited):
                break  # the states of the first run are too poor for a second group to pay
        return state


@dataclasses.dataclass
class _BlockSearch:
    """Searches among the mixtures of some states. All models of blocks share a program."""

    settings: Renormalisation
    search: Search
    model: Ising
    runs: int = 0

    def improve(self, states: np.ndarray, model: Ising | None = None) -> np.ndarray:
        """A state that is at least as good as the first of `states`.

        It anneals the blocks of those states, then the blocks of the best results, and so on until few are left.
        """
        model = self.model if model is None else model
        blocks = _blocks_of(model, states)
        while not self._fits(blocks.model, model) and len(states) > 2:
            states = states[: max(2, 2 * len(states) // 3)]
            blocks = _blocks_of(model, states)
        coarse = blocks.model
        best = blocks.restrict(states[0])
        if coarse.size and self._fits(coarse, model) and not self.search.reason():
            found = np.r_[best[None], self._anneal(coarse)]
            if coarse.host_energy(found[1]) <= coarse.host_energy(best):
                found[[0, 1]] = found[[1, 0]]
            best = self.improve(found, coarse) if coarse.size > self.settings.solved else found[0]
        return blocks.expand(best)

    @property
    def _room(self) -> int:
        """The sites in the shared shape: a power of two from a sixth to a third of the model's size, at least 512."""
        return max(512, 1 << (self.model.size // 6).bit_length())

    @functools.cached_property
    def _schedule(self) -> np.ndarray:
        """The model's own temperatures. A block is cheap to flip only where its sites were, so they suit blocks too."""
        hot, cold = map(float, range_of(self.search.task.kernel))
        return np.geomspace(hot, cold, self.settings.sweeps)

    def _fits(self, coarse: Ising, model: Ising) -> bool:
        return coarse.size <= self.settings.shrinks_to * model.size and sites_needed(coarse) <= self._room

    def _anneal(self, coarse: Ising) -> np.ndarray:
        """The best few states of one run on a model of blocks."""
        self.runs += 1
        run = anneal(
            fold_in(self.search.key, 2**31 + self.runs),  # the search's own runs take the low numbers
            in_common_shape(coarse, self._room),
            self._schedule,
            replicas=hardware().replicas(64, self._room),
            stop=lambda _: self.search.reason() is not None,
        )
        best_first = np.argsort(np.asarray(run.energies))
        return np.asarray(run.states)[best_first[: self.settings.kept]]


def _blocks_of(model: Ising, states: np.ndarray) -> Reduced:
    blocks = contract(model, states)
    return joined(blocks, reduce(blocks.model))


def _distinct(states: list[np.ndarray]) -> np.ndarray:
    """The states in order, without repeats, which would take the places of other parents."""
    return np.array(list({state.tobytes(): state for state in states}.values()))


@default_strategy.register
def _for_spins(model: Ising, search: Search) -> Strategy:
    """Renormalisation replaces reheating on a sparse model that is too large for all its replicas to be merged."""
    usual = general_strategy(search)
    recombination = search.task.recombination
    if not isinstance(usual, Reheating) or recombination is None or not model.sparse or search.task.clamp is not None:
        return usual
    return usual if recombination.is_cheap(search.request.replicas or usual.replicas(search)) else Renormalisation()
