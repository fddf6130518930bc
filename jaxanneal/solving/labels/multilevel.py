"""The strategy for partitions: anneal a coarse copy of the graph, and refine its answer on the way back."""

import dataclasses
import itertools

import jax
import numpy as np

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.devices import hardware, local_devices
from jaxanneal._runtime.host import fold_in
from jaxanneal.core.padding import LEAST_SITES, Room, roomy
from jaxanneal.drivers.anneal import anneal
from jaxanneal.drivers.loop import Stop, paced_like
from jaxanneal.families.labels.partition import Partition
from jaxanneal.families.labels.partition_kernel import COLD, SETTLED, PartitionSearch, scales_of
from jaxanneal.families.labels.partition_sweep import lay_out_parts
from jaxanneal.solving.labels.coarsening import Level, coarsen
from jaxanneal.solving.methods import Method, Plan, Run
from jaxanneal.solving.search import Search
from jaxanneal.solving.strategies import Plans, Strategy, default_strategy, general_strategy
from jaxanneal.solving.task import Task

_SMALL_SHAPE = 8192  # sites; a level this small shares its shape with all the coarser ones
_SHAPE_RATIO = 16  # between the shapes of larger levels, which each have to be compiled
_SETTLING = 0.15  # the share of a run's sweeps in which the balance is restored


@dataclasses.dataclass(frozen=True)
class Multilevel(Strategy):
    """Cycles that coarsen the graph, anneal the coarsest copy, and reheat each finer copy in turn.

    The first cycles start afresh. Each later one starts from a kept answer, and contracts only the edges that neither
    it nor a second kept answer cuts. So the coarse graphs can express both answers, and their mixtures.

    Attributes:
        sweeps: on the finest graph in the first cycle. A coarser graph gets more, since they cost less.
        heats: where each refinement starts, as for `Plan.heat`. They are used in turn, since no one suits all graphs.
        coarsest: the sites for each part at which coarsening stops.
        kept: how many answers are kept, one from each fresh cycle.
        cycles: how many are made if there is no time limit.
        cycles_in_time: under a time limit, the cycles grow until about this many would fit in it.
        replicas_on_a_core: the replicas for each core of a CPU.

    >>> import jaxanneal as ja
    >>> halves = ja.partition(ja.graphs.lattice((4, 8), periodic=False))
    >>> ja.solve(0, halves, strategy=ja.solving.Multilevel(cycles=2)).objective
    4.0
    """

    sweeps: int = 60
    heats: tuple[float, ...] = (0.6, 0.7, 0.5)
    coarsest: int = 40
    kept: int = 6
    cycles: int = 4
    cycles_in_time: int = 24
    replicas_on_a_core: int = 16

    def method(self, search: Search) -> Method:
        model = search.task.model
        if not isinstance(model, Partition) or search.task.clamp is not None:
            raise TypeError("the strategy Multilevel needs a model from partition, and no clamp")
        usual = hardware().replicas(self.replicas_on_a_core * len(local_devices()), model.size)
        return _Cycles(search.task, search.request.replicas or usual, model, self.coarsest * model.parts)

    def plans(self, search: Search) -> Plans:
        random = np.random.default_rng(jax.random.key_data(search.key).tolist())
        answers = [] if search.start is None else [(search.energy, search.state)]
        kept = self.kept if search.deadline is not None else self.cycles // 2
        sweeps = search.request.sweeps or self.sweeps
        for cycle in itertools.count() if search.deadline is not None else range(self.cycles):
            answers.sort(key=lambda answer: answer[0])
            is_fresh = len(answers) < kept and (search.start is None or cycle > 0)
            parents = [] if is_fresh else np.sort(random.permutation(len(answers))[:2]).tolist()
            start = None if is_fresh else np.array([answers[parent][1] for parent in parents])
            run = yield Plan(sweeps, start, heat=self.heats[cycle % len(self.heats)])
            found = float(run.energies.min()), run.best_first[0]
            if is_fresh:
                answers.append(found)
            elif found[0] < answers[parents[0]][0]:
                answers[parents[0]] = found
            elif len(answers) >= kept:
                answers.pop()  # the worst makes room for a fresh answer
            if search.time_limit is not None and search.request.sweeps is None:
                fitting = search.sweeps_in(min(search.time_limit / self.cycles_in_time, search.seconds_left))
                sweeps = int(np.clip(fitting, self.sweeps / 2, 2 * sweeps))


class _Cycles(Method):
    """Each run is one cycle. A plan's `start` holds the answers that the coarse graphs must express, the best first."""

    cools = False

    def __init__(self, task: Task, replicas: int, model: Partition, fewest: int) -> None:
        super().__init__(task, replicas)
        self.model = model
        self.fewest = fewest
        weights = np.asarray(model.weights, float)
        self.finest = Level(model.graph.edges, weights, np.ones(model.size, np.int32), np.arange(model.size))

    def first_states(self, start: PyTree) -> tuple[np.ndarray, np.ndarray] | None:
        if start is None:
            return None
        states = np.atleast_2d(self.model.as_states("start", start)).astype(np.int32)
        return states, np.asarray(self.model.energy(states))

    def run(self, key: jax.Array, plan: Plan, stop: Stop, progress: bool) -> Run:
        size = self.model.size
        random = np.random.default_rng(jax.random.key_data(key).tolist())
        kinds = np.zeros(size, int) if plan.start is None else np.unique(plan.start, return_inverse=True, axis=1)[1]
        levels = coarsen(self.finest, self.fewest, max(3 * size // self.fewest, 2), kinds.ravel(), random)
        states = None if plan.start is None else plan.start[:1]  # on the finest graph
        works = np.sqrt([len(level.sizes) for level in reversed(levels)])
        for number, level in enumerate(reversed(levels)):
            is_last = level is self.finest
            if not is_last and stop(np.inf):
                continue
            kernel = self._kernel(level)
            sweeps = int(plan.sweeps * np.sqrt(size / len(level.sizes)) * (1 if number else 2))
            heat = plan.heat if number or states is not None else max(plan.heat, 1.1)
            start = None if states is None else _spread(states[:, level.members], self.replicas)
            # The cuts of a coarse graph may be below any feasible cut of the finest.
            watch = paced_like(stop, stop if is_last else lambda _: stop(np.inf), works[number] / works[number:].sum())
            schedule = _schedule(kernel, heat, sweeps)
            found = anneal(fold_in(key, number), kernel, schedule, replicas=self.replicas, start=start, stop=watch)
            labels, energies, final = jax.device_get((found.states, found.energies, found.final_states))
            states = labels[np.argsort(energies, stable=True)[: max(self.replicas // 4, 1)]][:, level.site_of]
        trace = jax.device_get(found.trace)
        return Run(labels, energies, len(trace.energy), final, trace)

    def _kernel(self, level: Level) -> PartitionSearch:
        """A coarse graph may not be able to balance exactly, so its parts may be off by one typical site."""
        model = self.model
        graph = level.edges, level.weights, level.sizes
        leeway = 0 if level is self.finest else int(np.median(level.sizes)) - 1
        capacity = max(model.capacity, -(-model.size // model.parts) + leeway)
        layout = lay_out_parts(*graph, model.parts, capacity, min(model.least, model.size // model.parts - leeway))
        return PartitionSearch(layout, scales_of(*graph), model.offset, 0, room=self._room(len(level.sizes)))

    def _room(self, sites: int) -> Room:
        """The smallest of a few shapes that holds a level."""
        room = roomy(self.model.size, LEAST_SITES)
        while room > _SMALL_SHAPE and sites < room // _SHAPE_RATIO:
            room //= _SHAPE_RATIO
        return Room(room, 2 * self.model.graph.num_edges + 1)


def _spread(states: np.ndarray, replicas: int) -> np.ndarray:
    """Some states as the start of all the replicas. Each goes to several neighbouring replicas."""
    return states[np.arange(replicas) * len(states) // replicas]


def _schedule(kernel: PartitionSearch, heat: float, sweeps: int) -> np.ndarray:
    hot, cold = map(float, kernel.temperature_range())
    settled = cold * SETTLED / COLD
    settling = max(int(_SETTLING * sweeps), 8)
    first = max(cold * (hot / cold) ** heat, settled)
    return np.r_[np.geomspace(first, settled, max(sweeps - settling, 1)), np.geomspace(settled, cold, settling)]


@default_strategy.register
def _for_partitions(model: Partition, search: Search) -> Strategy:
    task = search.task
    suits = search.request.anneals and task.clamp is None and task.given is model
    return Multilevel() if suits else general_strategy(search)
