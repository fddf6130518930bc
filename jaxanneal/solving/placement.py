"""Which kind of device a search runs on, if the user has not said."""

import contextlib

import jax

from jaxanneal._runtime.devices import hardware, is_chosen, running_on
from jaxanneal.core.model import Model
from jaxanneal.families.labels.partition import Partition
from jaxanneal.families.permutations.assignment import QuadraticAssignment
from jaxanneal.families.permutations.tsp import TSP
from jaxanneal.families.rows.constraints import Constrained
from jaxanneal.solving.task import Task

_MOST_LAUNCHES = 2000  # in a sweep; at some microseconds each, a CPU then makes a whole sweep sooner


def launches_in_a_sweep(model: Model | None) -> int:
    """Roughly, by the counts in docs/accelerators.md. It is 0 for a model whose sites move in blocks."""
    if isinstance(model, QuadraticAssignment):
        return 14 * model.size**2
    for kind, for_each_site in (Constrained, 100), (TSP, 14), (Partition, 9):
        if isinstance(model, kind):
            return for_each_site * model.size
    return 0


def on_suitable_devices(task: Task) -> contextlib.AbstractContextManager:
    """Moves a search from an accelerator to the CPU, if its moves are made one at a time."""
    if not hardware().cpu and not is_chosen() and launches_in_a_sweep(task.model) > _MOST_LAUNCHES:
        with contextlib.suppress(RuntimeError):  # JAX was told to use no CPU
            return running_on(jax.local_devices(backend="cpu"))
    return contextlib.nullcontext()
