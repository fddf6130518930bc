"""Any number of reads from a few compilations, on every core.

On a CPU the batches run in threads. That needs no `configure_cpu`, which a program written for dimod does not call.
"""

import dataclasses
import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxanneal._runtime.arrays import Array
from jaxanneal._runtime.devices import hardware, local_devices, usable_cores
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core import noise
from jaxanneal.drivers.anneal import anneal
from jaxanneal.families.labels.kernel import LabelKernel
from jaxanneal.families.spins.kernel import SMALL_MODEL, SpinKernel
from jaxanneal.families.spins.site_kernel import SiteKernel

# Replicas in a batch.
_FEWEST = 16  # one vector register
_MOST_ON_A_CORE = 128  # more would no longer fit in its cache
_MOST = 4096  # on an accelerator
_MOST_SPINS = 2**26  # sites times replicas, which bounds the memory


@pytree
class _Batch(SpinKernel):
    """A kernel whose replicas are numbered from `first`, so that no read depends on how the reads were divided.

    Metropolis is lazy unless the reads only `search`. That flag is traced, so on a small model the choice of betas
    never causes a compilation. A large model that searches also shares its noise, which does compile.
    """

    first: Array | int = 0
    search: Array | bool = True

    @property
    def _metropolis_law(self) -> noise.Law:
        return functools.partial(noise.slightly_lazy_exponential, eager=self.search)

    def _draw(self, law: noise.Law, key: jax.Array, stream: jax.Array) -> tuple[noise.Source, jax.Array | None]:
        return super()._draw(law, key, stream + self.first)


def anneal_in_batches(
    key: jax.Array,
    kernel: SpinKernel,
    temperatures: np.ndarray,
    starts: np.ndarray,
    search: bool,
    interrupt: Callable[[], bool] | None,
) -> np.ndarray:
    """A read from each of `starts` [R, n]: its best state, or its last."""
    count = len(starts)
    on_cpu = hardware().cpu
    workers, most = (usable_cores(), _MOST_ON_A_CORE) if on_cpu else (1, _MOST)
    devices = local_devices()[: 1 if on_cpu else None]  # the threads do not see this one's default device
    wanted = min(-(-count // workers), most, _MOST_SPINS // kernel.size)
    replicas = max(_FEWEST, 1 << (wanted - 1).bit_length())
    abandoned = threading.Event()

    def run(first: int) -> np.ndarray:
        batch = starts[first : first + replicas]
        start = np.ones((replicas, kernel.size), np.int8)
        start[: len(batch)] = batch
        result = anneal(
            key,
            _Batch(
                kernel.layout,
                kernel.rule,
                kernel.scan,
                search and kernel.size > SMALL_MODEL,
                np.array(first, np.uint32),
                np.array(search),
                takes_shortcuts=False,
                room=kernel.room,
            ),
            temperatures,
            start=start,
            descend=search or kernel.size <= SMALL_MODEL,
            stop=lambda _: abandoned.is_set(),
            devices=devices,
        )
        return np.asarray(result.states if search else result.final_states)[: len(batch)]

    if count <= replicas and interrupt is None:
        return run(0)
    pool = ThreadPoolExecutor(workers)
    reads = []
    try:
        for batch in pool.map(run, range(0, count, replicas)):
            reads.append(batch)
            if interrupt is not None and _says_stop(interrupt):
                break
    finally:  # also after Ctrl-C
        abandoned.set()
        pool.shutdown(cancel_futures=True)
    return np.concatenate(reads)


def anneal_labels(
    seed: int, kernel: SiteKernel, betas: np.ndarray, count: int, search: bool, starts: np.ndarray | None
) -> np.ndarray:
    """`count` reads of a model of labels or products: each replica's best state, or its last."""
    with np.errstate(divide="ignore"):
        temperatures = 1 / betas if betas.size else np.array([np.inf])  # which leaves the states random
    if not search and isinstance(kernel, LabelKernel):
        kernel = dataclasses.replace(kernel, takes_shortcuts=False)  # so that the last states are independent samples
    result = anneal(seed, kernel, temperatures, descend=search and betas.size > 0, **replicas_from(starts, count))
    return np.asarray(result.states if search else result.final_states)[:count]


def replicas_from(starts: np.ndarray | None, count: int) -> dict[str, Any]:
    """The options of `anneal` for so many reads, in whole vectors of replicas that take any `starts` in turn."""
    replicas = count + -count % _FEWEST
    return {"replicas": replicas, "start": None if starts is None else starts[np.arange(replicas) % len(starts)]}


def _says_stop(interrupt: Callable[[], bool]) -> bool:
    try:
        return bool(interrupt())
    except Exception:  # as in dwave-samplers, which loses no reads to it
        return True
