"""XLA's compiler for an H100, which needs no device, and what its programs ask of one.

It needs an environment with `pip install -r benchmarks/cuda.txt`, and `JAX_PLATFORMS=cpu`.
"""

import dataclasses
import re
from typing import NamedTuple

import jax
from jax.experimental import topologies

# NVIDIA's published limits for the H100 SXM, as XLA's GpuTargetConfigProto.
_LIMITS = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "l2_cache_size": 50 * 2**20,
    "device_memory_size": 79 * 2**30,
    "memory_bandwidth": 3350 * 10**9,
}
_TARGET = (
    'platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" '
    "runtime_version { major: 13 } dnn_version_info { major: 9 minor: 12 } gpu_device_info { "
    f"cuda_compute_capability {{ major: 9 }} {' '.join(f'{name}: {value}' for name, value in _LIMITS.items())} }}"
)
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier", "after-all", "fusion-done"}
_INSTRUCTION = re.compile(r" = (\(.*?\)|\S+) ([a-z][\w-]*)\(")


class Counts(NamedTuple):
    """Kernels and copies launched, waits for the host, and scatters that add floats in no fixed order."""

    launches: int = 0
    waits: int = 0
    races: int = 0

    def plus(self, other, times=1):
        return Counts(*(own + times * more for own, more in zip(self, other, strict=True)))


@dataclasses.dataclass
class Program:
    """The computations of an optimised module, each as its lines."""

    computations: dict[str, list[str]]
    entry: str

    @classmethod
    def parse(cls, text):
        computations, lines, entry = {}, [], None
        for line in text.splitlines():
            if line.endswith("{") and not line.startswith(" "):
                name = line.removeprefix("ENTRY ").split()[0].lstrip("%")
                lines, entry = computations.setdefault(name, []), name if line.startswith("ENTRY") else entry
            elif line.startswith(" "):
                lines.append(line)
        return cls(computations, entry)

    def count(self, name=None):
        """A loop of unknown length, or a branch, is one wait. Its body counts once, so totals are then lower bounds."""
        total = Counts()
        for line in self.computations[name or self.entry]:
            if (found := _INSTRUCTION.search(line)) and found[2] not in _FREE:
                total = total.plus(self._instruction(found[2], line))
        return total

    def _instruction(self, operation, line):
        if operation == "while":
            body, trips = self.count(_called(line, "body")[0]), re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
            return Counts().plus(body, int(trips[1])) if trips else body.plus(Counts(waits=1))
        if operation == "conditional":
            branches = _called(line, "(?:branch_computations|true_computation|false_computation)")
            return Counts(*map(max, zip(*map(self.count, branches), strict=True))).plus(Counts(waits=1))
        if operation == "call":
            return self.count(_called(line, "to_apply")[0])
        inside = self.computations[_called(line, "calls")[0]] if operation == "fusion" else [line]
        return Counts(1, int("callback" in line.split("metadata=")[0]), sum(map(self._races, inside)))

    def _races(self, line):
        if not re.search(r" = b?f\d+\S* scatter\(", line) or "unique_indices=true" in line:
            return False
        return any(" add(" in step for step in self.computations[_called(line, "to_apply")[0]])


def _called(line, attribute):
    lists = re.findall(attribute + r"=(\{[^}]*\}|[^,\s]+)", line)
    return [name.strip("{} %") for names in lists for name in names.split(",")]


def compile_for_gpu(function, *arguments):
    jax.devices()  # loads the plug-in
    devices = topologies.get_topology_desc("h100", "cuda", target_config=_TARGET, topology="1x1x1").devices
    whole = jax.NamedSharding(jax.sharding.Mesh(devices, ("gpu",)), jax.P())
    outlines = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=whole),
        jax.eval_shape(lambda *x: x, *arguments),
    )
    # Tuning and Triton would both need the device.
    options = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}
    return Program.parse(jax.jit(function).lower(*outlines).compile(options).as_text())
