"""Setting JAX up to use every core of a CPU."""

import os
import warnings

import jax

# Before 0.12, jaxlib compiles a loop into one kernel only if it touches under a kilobyte. And in such a kernel, its
# LLVM can miscompile the last two lanes of a vector loop into reads out of bounds, unless this pass is off.
_OPTIONS = "xla_cpu_small_while_loop_byte_threshold=1000000000000"
_OPTIONS += ",-disable-vector-combine=true" * (jax.__version_info__ < (0, 12))
# LLVM unrolls a loop over 32 replicas or fewer before it would vectorise it, which costs up to three times. Without
# unrolling, 128 replicas cost a fifth more, so it goes only where there are devices enough to leave each with few.
_NO_UNROLLING, _MANY_DEVICES = ",xla_cpu_disable_loop_unrolling=true", 4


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
