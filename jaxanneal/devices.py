"""The devices that a call runs on, what they decide, and setting JAX up to use every core of a CPU."""

import dataclasses
import functools
import os
import warnings
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

import jax

Devices = Sequence[jax.Device] | None  # type: ignore[name-defined]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# Before 0.12, jaxlib compiles a loop into one kernel only if it touches under a kilobyte. And in such a kernel, its
# LLVM can miscompile the last two lanes of a vector loop into reads out of bounds, unless this pass is off.
_OPTIONS = "xla_cpu_small_while_loop_byte_threshold=1000000000000"
_OPTIONS += ",-disable-vector-combine=true" * (jax.__version_info__ < (0, 12))
# LLVM unrolls a loop over 32 replicas or fewer before it would vectorise it, which costs up to three times. Without
# unrolling, 128 replicas cost a fifth more, so it goes only where there are devices enough to leave each with few.
_NO_UNROLLING, _MANY_DEVICES = ",xla_cpu_disable_loop_unrolling=true", 4


@dataclasses.dataclass(frozen=True)
class Hardware:
    """What suits one kind of device. An accelerator pays for each launch, and more for each wait for the host.

    Attributes:
        cpu: whether loops may have lengths, and branches, that depend on data.
        chunk_work, longest_chunk: the most spin updates and sweeps between two looks at the clock.
        free_replicas: how many cost no more than one.
        population: the default size of a population, in default numbers of replicas.
    """

    cpu: bool
    chunk_work: int
    longest_chunk: int
    free_replicas: int
    population: int

    def sweep(self, size: int, degree: float) -> str:
        """The sweep expected to be fastest on a graph. docs/performance.md has the measurements."""
        if self.cpu:
            return "dense" if degree > 50 + 0.6 * size else "sparse"
        return "dense" if degree > size / 4 else "coloured"

    def replicas(self, usual: int, size: int) -> int:
        """`usual`, or more where they are free and have no more than 2^26 entries in all, at `size` each."""
        return max(usual, min(self.free_replicas, 2**26 >> (max(size, 1) - 1).bit_length()))

    def chunk_length(self, work: int, replicas: int) -> int:
        """Sweeps in a chunk: at least 32, to spread its overhead, unless those would keep Ctrl-C waiting."""
        fitting = self.chunk_work / max(work * max(replicas, self.free_replicas), 1)
        return int(min(max(fitting, min(16 * fitting, 32), 1), self.longest_chunk))


CPU = Hardware(cpu=True, chunk_work=2**27, longest_chunk=1024, free_replicas=1, population=16)
ACCELERATOR = Hardware(cpu=False, chunk_work=2**29, longest_chunk=64, free_replicas=1024, population=4)


def _chosen_platform() -> str | None:
    device = jax.config.jax_default_device  # type: ignore[attr-defined]
    return getattr(device, "platform", device)


def hardware() -> Hardware:
    """That of JAX's default device, which `placed` sets for the length of a call."""
    return CPU if (_chosen_platform() or jax.default_backend()) == "cpu" else ACCELERATOR


def local_devices() -> list[jax.Device]:  # type: ignore[name-defined]
    """All those of the default device's kind."""
    return jax.local_devices(backend=_chosen_platform())


def placed(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Make the first of a call's `devices=` JAX's default during the call."""

    @functools.wraps(function)
    def call(*args: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        devices: Devices = options.get("devices")  # type: ignore[assignment]
        if devices is None:
            return function(*args, **options)
        if len({device.platform for device in devices}) != 1:
            raise ValueError("devices is empty or mixes kinds; give some of jax.devices(), or None for all")
        with jax.default_device(devices[0]):
            return function(*args, **options)

    return call


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def configure_cpu(devices: int | None = None) -> None:
    """Give JAX one CPU device per usable core (or `devices` of them) and the XLA flags that the sweeps need.

    Call it before any JAX computation; afterwards it can only warn. A device count or flag that you have
    set yourself is kept. GPUs and TPUs are not affected.
    """
    if devices is not None and devices < 1:
        raise ValueError(f"devices must be at least 1, not {devices}")
    if not use_every_core(devices):
        warnings.warn("JAX has already started; call configure_cpu() first to use every core", stacklevel=2)


def use_every_core(devices: int | None = None) -> bool:
    """`configure_cpu`, which returns False and changes nothing if it is too late."""
    flags = os.environ.get("XLA_FLAGS", "")
    chosen = jax.config.jax_num_cpu_devices > 0 or "xla_force_host_platform_device_count" in flags  # type: ignore[attr-defined]
    if devices is not None or not chosen:
        try:
            jax.config.update("jax_num_cpu_devices", devices or usable_cores())
        except RuntimeError:
            return False
    wanted = {
        "xla_backend_extra_options": _OPTIONS + _NO_UNROLLING * ((devices or usable_cores()) >= _MANY_DEVICES),
        "xla_cpu_prefer_vector_width": "512",  # XLA leaves AVX-512 unused by default; other processors ignore this
    }
    os.environ["XLA_FLAGS"] = " ".join([flags, *(f"--{k}={v}" for k, v in wanted.items() if k not in flags)]).strip()
    return True
