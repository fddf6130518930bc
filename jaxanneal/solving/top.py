"""The k best distinct answers, for `solve(top=k)`.

A search seldom keeps the runners-up, since most of them are not local minima. So after it, the neighbours of the best
states are tried in the order of their energies. Short chains are then sampled around those states, at temperatures
where they make a few moves, to reach other valleys.
"""

import bisect
import hashlib
import heapq
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxanneal as ja
from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.host import fold_in
from jaxanneal._runtime.messages import quietly
from jaxanneal.core.model import in_float64, is_ready_made
from jaxanneal.families.permutations.tsp import TSP
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.choice import as_kernel, default_kernel, metropolis
from jaxanneal.kernels.temperatures import range_of
from jaxanneal.solving.neighbours import Moves, moves_from
from jaxanneal.solving.task import Task

MOST_ANSWERS = 10_000
_CHAINS = 64
_SAMPLES = 32  # from each chain in a round
_MOST_ENTRIES = 2**24  # in the samples of a round
_MOST_ROUNDS = 200
_PATIENCE = 8  # rounds without a new answer, after which the sampling ends
_WARMING = 1.25  # after each such round, so that the chains reach other valleys
_SPREAD = 4.0  # the hottest chain's temperature over the coldest's
_NOVELTY = 0.3  # the share of samples that should differ from the one before
_FLOAT32 = 1e-5  # a relative difference in energy that a kernel's own figures may get wrong


class _Answer(NamedTuple):
    energy: float
    state: PyTree


class Top:
    """The best `count` distinct feasible states of a task that have been offered so far."""

    def __init__(self, task: Task, count: int) -> None:
        self.task = task
        self.count = count
        self._kept: list[_Answer] = []  # best first
        self._unvisited: list[_Answer] = []  # those whose neighbours have not been tried
        self._seen: set[bytes] = set()

    def offer(self, states: PyTree, rough: np.ndarray | None = None) -> bool:
        """Consider some states [k, ...], with their energies in float32 if known. Returns whether any was kept."""
        states = jax.tree.map(np.asarray, states)
        rough = np.full(len(jax.tree.leaves(states)[0]), np.nan) if rough is None else rough
        rounding = getattr(self.task.model, "rounding", 0.0)
        is_new = False
        for row in np.argsort(rough, stable=True):
            if rough[row] > self._worst + _FLOAT32 * abs(self._worst) + rounding:
                break
            is_new |= self._offer_one(jax.tree.map(lambda leaf, row=row: leaf[row].copy(), states), float(rough[row]))
        return is_new

    def explore(self, key: jax.Array, stop: Callable[[], object]) -> None:
        """Look for better runners-up until no more are found, or `stop()` is true."""
        self._try_neighbours(stop)
        if self._kept and (kernel := _sampler(self.task)) is not None:
            self._sample(key, kernel, stop)

    def _try_neighbours(self, stop: Callable[[], object]) -> None:
        """Offer the neighbours of the kept states, best first, until none is better than the worst that is kept."""
        task = self.task
        if task.model is None or not is_ready_made(task.model) or not task.is_free_to_choose:
            return
        model = in_float64(task.model)
        held = np.zeros(model.size, bool) if task.clamp is None else np.atleast_2d(task.clamp[0])[0] != 0
        queue: list[tuple[float, int, np.ndarray, Iterator]] = []  # the best untried neighbour of each state
        ties = itertools.count()

        def queue_next(neighbours: Iterator[tuple[float, np.ndarray]]) -> None:
            for energy, state in itertools.islice(neighbours, 1):
                heapq.heappush(queue, (energy, next(ties), state, neighbours))

        while not stop():
            if self._unvisited:
                answer = self._unvisited.pop()
                if answer.energy <= self._worst and (moves := moves_from(model, answer.state, held)):
                    queue_next(self._best_first(answer, moves))
            elif queue and queue[0][0] < self._worst:
                energy, _, state, neighbours = heapq.heappop(queue)
                self._offer_one(state, energy)
                queue_next(neighbours)
            else:
                break

    def _best_first(self, answer: _Answer, moves: Moves) -> Iterator[tuple[float, np.ndarray]]:
        """The energies and the states of those neighbours that may be worth keeping."""
        energies = answer.energy + moves.changes.ravel()
        useful = np.flatnonzero(energies < self._worst)
        useful = useful[np.argsort(energies[useful], stable=True)[: self.count]]
        states = map(moves.make, *np.unravel_index(useful, moves.changes.shape))
        return zip(energies[useful], states, strict=True)

    def _sample(self, key: jax.Array, kernel: Kernel, stop: Callable[[], object]) -> None:
        task = self.task
        temperature = float(range_of(kernel)[1])
        spread = np.geomspace(_SPREAD**-0.5, _SPREAD**0.5, _CHAINS)
        samples = int(np.clip(_MOST_ENTRIES // (_CHAINS * kernel.size), 1, _SAMPLES))
        random = np.random.default_rng(0)
        idle = 0.0
        for turn in range(_MOST_ROUNDS):
            if stop() or idle >= _PATIENCE:
                break
            rows = random.integers(len(self._kept), size=_CHAINS)
            starts = jax.tree.map(lambda leaf, rows=rows: leaf[rows], self.states)
            options: dict[str, Any] = {"samples": samples, "burn_in": 0, "start": starts, "clamp": task.clamp}
            temperatures = temperature * spread * _WARMING**idle
            with quietly():  # these chains are not meant to mix
                drawn = jax.device_get(ja.sample(fold_in(key, turn), kernel, temperatures, **options))
            values = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), drawn.values)
            found = self.offer(values, np.ravel(drawn.energies))
            self._try_neighbours(stop)
            novelty = np.mean(np.diff(drawn.energies, axis=0) != 0) if samples > 1 else _NOVELTY
            if found or novelty < _NOVELTY / 4:
                temperature *= 1.3 if novelty < _NOVELTY else 1 / 1.3
            idle = 0 if found else idle + (1 if novelty > _NOVELTY / 4 else 0.25)

    @property
    def states(self) -> PyTree:
        return jax.tree.map(lambda *leaves: np.stack(leaves), *(state for _, state in self._kept))

    @property
    def energies(self) -> np.ndarray:
        return np.array([energy for energy, _ in self._kept], float)

    def __len__(self) -> int:
        return len(self._kept)

    @property
    def _worst(self) -> float:
        """The energy that a state must beat to be kept."""
        return self._kept[-1].energy if len(self._kept) == self.count else np.inf

    def _offer_one(self, state: PyTree, rough: float) -> bool:
        state = self._canonical(state)
        if (name := self._name(state)) in self._seen:
            return False
        self._seen.add(name)
        answer = _Answer(self.task.energy(state, rough), state)
        if not (answer.energy < self._worst and self.task.feasible(state, np.array(float(answer.energy)))):
            return False
        bisect.insort(self._kept, answer, key=lambda each: each.energy)
        del self._kept[self.count :]
        self._unvisited.append(answer)
        return True

    def _canonical(self, state: PyTree) -> PyTree:
        """A tour is the same from any city and, if it is symmetric, in both directions."""
        if not isinstance(self.task.model, TSP):
            return state
        tour = np.roll(state, -state.argmin())
        is_backward = self.task.model.symmetric and len(tour) > 2 and tour[1] > tour[-1]
        return np.roll(tour[::-1], 1) if is_backward else tour

    @staticmethod
    def _name(state: PyTree) -> bytes:
        return hashlib.sha256(b"".join(np.asarray(leaf, float).tobytes() for leaf in jax.tree.leaves(state))).digest()


def _sampler(task: Task) -> Kernel | None:
    """A kernel that keeps the task's Boltzmann law, if there is one."""
    if task.given is task.model and default_kernel.dispatch(type(task.model)) is default_kernel.dispatch(object):
        return None
    kernel = as_kernel(task.given, metropolis)
    return kernel if kernel.exact and kernel.size else None
