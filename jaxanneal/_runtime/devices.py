"""The devices that a call runs on, what they decide, and setting JAX up to use every core of a CPU."""

import contextlib
import contextvars
import dataclasses
import functools
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

from jaxanneal._runtime import unstable
from jaxanneal._runtime.messages import warn
from jaxanneal._runtime.promotion import with_default_promotion

Devices = Sequence[jax.Device] | None  # type: ignore[name-defined]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_chosen: contextvars.ContextVar[list | None] = contextvars.ContextVar("devices", default=None)


# LLVM unrolls a loop over 32 replicas or fewer before it would vectorise it, which costs up to three times. Without
# unrolling, 128 replicas cost a fifth more. So unrolling is turned off only from this many devices on, when each
# device has few replicas.
_MANY_DEVICES = 4
_MOST_FREE_ENTRIES = 2**26  # sites times replicas, up to which an accelerator gets more replicas by default
_SHORT_CHUNK = 32  # sweeps that spread the overhead of a chunk
_LONGEST_WAIT = 16  # how many times its usual work a chunk may have, to reach that length


@dataclasses.dataclass(frozen=True)
class Hardware:
    """What suits one kind of device. An accelerator pays for each launch, and more for each wait for the host.

    Attributes:
        cpu: whether the lengths of loops, and branches, may depend on data.
        chunk_work: the usual number of spin updates between two looks at the clock.
        longest_chunk: the most sweeps between two looks at the clock.
        free_replicas: how many replicas cost no more than one.
        population: the default size of a population, as a multiple of the default number of replicas.
    """

    cpu: bool
    chunk_work: int
    longest_chunk: int
    free_replicas: int
    population: int

    def sweep(self, size: int, degree: float) -> str:
        """The sweep expected to be fastest on a graph. The limit for a CPU was measured."""
        if self.cpu:
            return "dense" if degree > 50 + 0.6 * size else "sparse"
        return "dense" if degree > size / 4 else "coloured"

    def replicas(self, usual: int, size: int) -> int:
        """The `usual` number of replicas, or more where they are free and fit in memory at `size` entries each."""
        return max(usual, min(self.free_replicas, _MOST_FREE_ENTRIES >> (max(size, 1) - 1).bit_length()))

    def chunk_length(self, work: int, replicas: int) -> int:
        """Sweeps in a chunk: enough to spread its overhead, unless those would keep Ctrl-C waiting."""
        fitting = self.chunk_work / max(work * max(replicas, self.free_replicas), 1)
        least = max(min(_LONGEST_WAIT * fitting, _SHORT_CHUNK), 1)
        return int(min(max(fitting, least), self.longest_chunk))


CPU = Hardware(cpu=True, chunk_work=2**27, longest_chunk=1024, free_replicas=1, population=16)
ACCELERATOR = Hardware(cpu=False, chunk_work=2**29, longest_chunk=64, free_replicas=1024, population=4)


def _chosen_platform() -> str | None:
    device = jax.config.jax_default_device  # type: ignore[attr-defined]
    return getattr(device, "platform", device)


def hardware() -> Hardware:
    """The `Hardware` of JAX's default device, which `placed` sets for the length of a call."""
    return CPU if (_chosen_platform() or jax.default_backend()) == "cpu" else ACCELERATOR


def local_devices() -> list[jax.Device]:  # type: ignore[name-defined]
    """This process's devices that are of the same kind as the default device, or those that `placed` has chosen."""
    return _chosen.get() or jax.local_devices(backend=_chosen_platform())


def spans_processes(devices: Iterable[Any] | None) -> bool:
    return devices is not None and len({device.process_index for device in devices}) > 1


def is_chosen() -> bool:
    """Whether the user has named a device, by `devices=` or by `jax.default_device`."""
    return _chosen_platform() is not None


@contextlib.contextmanager
def running_on(devices: list[Any]) -> Iterator[None]:
    """Make these the local devices, and the first of them JAX's default."""
    token = _chosen.set(devices)
    try:
        with jax.default_device(devices[0]):
            yield
    finally:
        _chosen.reset(token)


def placed(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Make the first of a call's `devices=` JAX's default during the call.

    In a job of several processes, that is the first of this process's own.
    The function also runs `with_default_promotion`.
    """

    @functools.wraps(function)
    def call(*args: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        devices: Devices = options.get("devices")  # type: ignore[assignment]
        if devices is None:
            return function(*args, **options)
        if len({device.platform for device in devices}) != 1:
            raise ValueError("devices is empty or mixes kinds; give some of jax.devices(), or None for all")
        if len({device.process_index for device in devices}) not in (1, jax.process_count()):
            raise ValueError("devices must be all in this process, or include some of every process of the job")
        if not (own := [device for device in devices if device.process_index == jax.process_index()]):
            raise ValueError("none of the devices belongs to this process; give jax.devices() or jax.local_devices()")
        with running_on(own):
            return function(*args, **options)

    return with_default_promotion(call)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def configure_cpu(devices: int | None = None) -> None:
    """Give JAX one CPU device per usable core (or `devices` of them) and the XLA flags that the sweeps need.

    Call it before any JAX computation; afterwards it can only warn. A device count or flag that you have
    set yourself is kept. GPUs and TPUs are not affected.

    >>> import jax, jaxanneal as ja
    >>> ja.configure_cpu(4)
    >>> len(jax.devices("cpu"))
    4
    """
    if devices is not None and devices < 1:
        raise ValueError(f"devices must be at least 1, not {devices}")
    if not use_every_core(devices):
        warn("JAX has already started; call configure_cpu() first to use every core")


def use_every_core(devices: int | None = None) -> bool:
    """Do what `configure_cpu` does. If JAX has already started, change nothing and return False."""
    flags = os.environ.get("XLA_FLAGS", "")
    if flags.strip() and not flags.lstrip().startswith("--"):  # XLA takes it for the name of a file of flags
        flags = " ".join(Path(flags).read_text().split())
    chosen = jax.config.jax_num_cpu_devices > 0 or "xla_force_host_platform_device_count" in flags  # type: ignore[attr-defined]
    count = devices or usable_cores()
    if devices is not None or not chosen:
        try:
            jax.config.update("jax_num_cpu_devices", count)
        except RuntimeError:
            return False
    wanted = unstable.cpu_flags(unroll_loops=count < _MANY_DEVICES)
    added = [f"--{name}={value}" for name, value in wanted.items() if name not in flags]
    os.environ["XLA_FLAGS"] = " ".join([flags, *added]).strip()
    return True


@contextlib.contextmanager
def stopping_together() -> Iterator[Callable[[bool], bool]]:
    """Gives `agree(stop)`, which says whether any process wants to stop. All must call it equally often.

    Ctrl-C in any process is held back until the next such call, and is then raised in all of them.
    """
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True

    def agree(stop: bool) -> bool:
        any_stop, any_interrupt = unstable.gather_from_processes(np.array([stop, interrupted])).any(0)
        if any_interrupt:
            raise KeyboardInterrupt
        return bool(any_stop)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGINT) is not None:
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt))
        yield agree
