"""Any number of reads from a few compilations, on every core.

On a CPU the batches run in threads. That needs no `configure_cpu`, which a program written for dimod does not call.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._arrays import Array, pytree
from jaxanneal.devices import hardware, local_devices, usable_cores
from jaxanneal.drivers.anneal import anneal
from jaxanneal.kernels.labels import LabelKernel
from jaxanneal.kernels.sites import SiteKernel
from jaxanneal.kernels.spin import SpinKernel
from jaxanneal.sweeps import noise

_FEWEST, _MOST_ON_A_CORE, _MOST, _MOST_SPINS = 16, 128, 4096, 2**26
_SMALL = 256  # sites


@pytree
class _Batch(SpinKernel):
    """Replicas numbered from `first`, so that no read depends on how the reads were divided.

    Unless they only `search`, they take none of annealing's shortcuts, which would spoil samples. On a small model
    that is data, so that the betas never cause a compilation. A large one that searches is `annealing`.
    """

    first: Array | int = 0
    search: Array | bool = True

    def for_annealing(self) -> "_Batch":
        return self

    @property
    def _metropolis_law(self) -> noise.Law:
        return lambda bits: jnp.where(self.search | (bits & 15 != 0), noise.exponential(bits), -jnp.inf)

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
    """A read from each of `starts` [R, n], for a kernel padded to n sites or more: its best state, or its last."""
    (count, size), on_cpu = starts.shape, hardware().cpu
    workers, most = (usable_cores(), _MOST_ON_A_CORE) if on_cpu else (1, _MOST)
    devices = local_devices()[: 1 if on_cpu else None]  # the threads do not see this one's default device
    wanted = min(-(-count // workers), most, _MOST_SPINS // kernel.size)
    replicas, abandoned = max(_FEWEST, 1 << (wanted - 1).bit_length()), threading.Event()

    def run(first: int) -> np.ndarray:
        batch, start = starts[first : first + replicas], np.ones((replicas, kernel.size), np.int8)
        start[: len(batch), :size] = batch
        result = anneal(
            key,
            _Batch(
                kernel.layout,
                kernel.rule,
                kernel.scan,
                search and kernel.size > _SMALL,
                np.array(first, np.uint32),
                np.array(search),
            ),
            temperatures,
            start=start,
            descend=search or kernel.size <= _SMALL,
            stop=lambda _: abandoned.is_set(),
            devices=devices,
        )
        return np.asarray(result.states if search else result.final_states)[: len(batch), :size]

    if count <= replicas and interrupt is None:
        return run(0)
    pool, reads = ThreadPoolExecutor(workers), []
    try:
        for batch in pool.map(run, range(0, count, replicas)):
            reads.append(batch)
            if interrupt is not None and _says_stop(interrupt):
                break
    finally:  # also after Ctrl-C
        abandoned.set()
        pool.shutdown(cancel_futures=True)
    return np.concatenate(reads)


@pytree
class _Unshared(LabelKernel):
    """Its replicas share no noise, even when annealing, so that their last states are independent samples."""

    def for_annealing(self) -> "_Unshared":
        return self


def anneal_labels(seed: int, kernel: SiteKernel, betas: np.ndarray, count: int, search: bool) -> np.ndarray:
    """`count` reads of a model of labels or products: each replica's best state, or its last."""
    with np.errstate(divide="ignore"):
        temperatures = 1 / betas if betas.size else np.array([np.inf])  # which leaves the states random
    if not search and isinstance(kernel, LabelKernel):
        kernel = _Unshared(kernel.layout, kernel.rule, kernel.scan)
    result = anneal(seed, kernel, temperatures, replicas=whole_vectors(count), descend=search and betas.size > 0)
    return np.asarray(result.states if search else result.final_states)[:count]


def whole_vectors(count: int) -> int:
    return count + -count % _FEWEST


def _says_stop(interrupt: Callable[[], bool]) -> bool:
    try:
        return bool(interrupt())
    except Exception:  # as in dwave-samplers, which loses no reads to it
        return True
