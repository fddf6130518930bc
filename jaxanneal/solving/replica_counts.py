"""How many replicas `solve` gives a run, if the user has not chosen."""

import numpy as np

from jaxanneal._runtime.devices import hardware, local_devices
from jaxanneal.kernels.base import Kernel
from jaxanneal.solving.task import Task

_REPLICAS = 256  # by default; more than a driver's default, because `solve` wants the best state and not the mean
_MOST_VARIABLES = 2**26  # in all the replicas by default, which bounds the memory
_USUAL_REPLICAS = 64  # a kernel that asks for fewer than this is given what it asks for
HEAVY_SWEEP = 2**28  # work in a sweep from which a descent, which cannot be interrupted, would take seconds
WORK_PER_SECOND = 5e8  # a cautious guess of a core's spin updates, for choices that come before any measurement
_SHORT_RUN = 32  # sweeps that should fit in a time limit
_VECTOR = 16  # replicas on a core that fill its vector registers
_HEAVY_VISIT = 32  # the work of a site's visit from which the time falls with each replica fewer, as for many labels


def default_replicas(kernel: Kernel) -> int:
    """The replicas for a single run: as many as fit in memory, up to 256, unless the kernel asks for few."""
    if kernel.default_replicas < _USUAL_REPLICAS:
        return kernel.default_replicas if kernel.work < HEAVY_SWEEP // 2 else 2
    return replicas_that_fit(kernel.size)


def replicas_for_long_runs(kernel: Kernel) -> int:
    """Few enough replicas to leave time for long runs, but enough to fill each core's vector registers."""
    if not hardware().cpu:
        return default_replicas(kernel)
    on_a_core = 32 if kernel.size > 4096 else 64
    return min(default_replicas(kernel), on_a_core * len(local_devices()))


def replicas_within(task: Task, seconds: float, wanted: int | None) -> int | None:
    """The `wanted` replicas, halved until a short run is likely to fit in so many `seconds`."""
    if not hardware().cpu or task.is_dense_glass:
        return wanted
    replicas = wanted or default_replicas(task.kernel)
    cores = len(local_devices())
    fitting = seconds * WORK_PER_SECOND * cores / (_SHORT_RUN * max(task.kernel.work, 1))
    # Fewer than fill a vector register save no time, unless each visit is much work by itself.
    fewest = cores * (1 if task.kernel.work > _HEAVY_VISIT * task.kernel.size else _VECTOR)
    while replicas > fitting and replicas >= 2 * fewest:
        replicas //= 2
    return replicas


def replicas_that_fit(size: int) -> int:
    whole_vectors = _MOST_VARIABLES // max(size, 1) // 16 * 16
    return hardware().replicas(int(np.clip(whole_vectors, 16, _REPLICAS)), size)
