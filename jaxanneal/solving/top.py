"""The k best distinct answers, for `solve(top=k)`.

A search seldom keeps the runners-up, since most of them are not local minima. So after it, short chains are sampled
around the best states found, at temperatures where they make a few moves.
"""

import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxanneal as ja
from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.host import fold_in
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.choice import as_kernel, default_kernel
from jaxanneal.kernels.spin import metropolis
from jaxanneal.models.tsp import TSP
from jaxanneal.schedules import range_of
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


class Top:
    """The best `count` distinct feasible states of a task that have been offered so far."""

    def __init__(self, task: Task, count: int) -> None:
        self.task = task
        self.count = count
        self._kept: dict[bytes, tuple[float, PyTree]] = {}  # best first

    def offer(self, states: PyTree, rough: np.ndarray | None = None) -> bool:
        """Consider some states [k, ...], with their energies in float32 if known. Returns whether any was kept."""
        states = jax.tree.map(np.asarray, states)
        rough = np.full(len(jax.tree.leaves(states)[0]), np.nan) if rough is None else rough
        doubt = getattr(self.task.model, "rounding", 0.0)
        is_new = False
        seen = set(self._kept)
        for row in np.argsort(rough, stable=True):
            worst = self._worst
            if rough[row] > worst + _FLOAT32 * abs(worst) + doubt:
                break
            state = self._canonical(jax.tree.map(lambda leaf, row=row: leaf[row].copy(), states))
            if (name := self._name(state)) in seen:
                continue
            seen.add(name)
            energy = self.task.energy(state, float(rough[row]))
            if energy < worst and self.task.feasible(state, np.array(float(energy))):
                self._keep(name, energy, state)
                is_new = True
        return is_new

    def explore(self, key: jax.Array, stop: Callable[[], object]) -> None:
        """Sample around the kept states until that finds no more, or `stop()` is true."""
        task = self.task
        if not self._kept or (kernel := _sampler(task)) is None:
            return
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
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # these chains are not meant to mix
                drawn = jax.device_get(ja.sample(fold_in(key, turn), kernel, temperatures, **options))
            values = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), drawn.values)
            found = self.offer(values, np.ravel(drawn.energies))
            novelty = np.mean(np.diff(drawn.energies, axis=0) != 0) if samples > 1 else _NOVELTY
            if found or novelty < _NOVELTY / 4:
                temperature *= 1.3 if novelty < _NOVELTY else 1 / 1.3
            idle = 0 if found else idle + (1 if novelty > _NOVELTY / 4 else 0.25)

    @property
    def states(self) -> PyTree:
        return jax.tree.map(lambda *leaves: np.stack(leaves), *(state for _, state in self._kept.values()))

    @property
    def energies(self) -> np.ndarray:
        return np.array([energy for energy, _ in self._kept.values()], float)

    def __len__(self) -> int:
        return len(self._kept)

    @property
    def _worst(self) -> float:
        """The energy that a state must beat to be kept."""
        return next(reversed(self._kept.values()))[0] if len(self._kept) == self.count else np.inf

    def _keep(self, name: bytes, energy: float, state: PyTree) -> None:
        is_last = not self._kept or energy >= next(reversed(self._kept.values()))[0]
        self._kept[name] = energy, state
        if not is_last:
            self._kept = dict(sorted(self._kept.items(), key=lambda item: item[1][0])[: self.count])

    def _canonical(self, state: PyTree) -> PyTree:
        """A tour is the same from any city and, if it is symmetric, in both directions."""
        if not isinstance(self.task.model, TSP):
            return state
        tour = np.roll(state, -state.argmin())
        is_backward = self.task.model.symmetric and len(tour) > 2 and tour[1] > tour[-1]
        return np.roll(tour[::-1], 1) if is_backward else tour

    @staticmethod
    def _name(state: PyTree) -> bytes:
        return b"".join(np.asarray(leaf, float).tobytes() for leaf in jax.tree.leaves(state))


def _sampler(task: Task) -> Kernel | None:
    """A kernel that keeps the task's Boltzmann law, if there is one."""
    if task.given is task.model and default_kernel.dispatch(type(task.model)) is default_kernel.dispatch(object):
        return None
    kernel = as_kernel(task.given, metropolis)
    return kernel if kernel.exact and kernel.size else None
