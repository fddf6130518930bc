"""Spreading replicas over devices. Replicas never interact here, so the results do not depend on the spread."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxanneal._arrays import PyTree, as_count, is_traced
from jaxanneal.kernels import Kernel, State

_AXIS = "replicas"


@dataclasses.dataclass(frozen=True)
class Replicas:
    """`count` replicas, padded to fill the devices of `mesh` evenly. No mesh means one device."""

    count: int
    mesh: Mesh | None

    def pad(self, tree: PyTree) -> PyTree:
        """Extend the last axis of each leaf with copies of the last replica, and shard it."""
        if self.mesh is None:
            return tree
        extra = -self.count % self.mesh.size

        def pad(leaf: jax.Array) -> jax.Array:
            leaf = jnp.pad(leaf, [(0, 0)] * (leaf.ndim - 1) + [(0, extra)], mode="edge")
            return lax.with_sharding_constraint(leaf, NamedSharding(self.mesh, _last_axis(leaf)))  # type: ignore[arg-type]

        return jax.tree.map(pad, tree)

    def init(self, kernel: Kernel, key: jax.Array, start: PyTree, clamp: PyTree) -> State:
        """`kernel.init`, spread over the devices."""
        state = kernel.init(key, self.count, start, clamp)
        # Each device computes its own energies. Left to divide that loop itself, XLA may communicate at every site.
        state = self.pad(dataclasses.replace(state, energy=jnp.zeros_like(state.energy)))
        stream = jnp.arange(len(state.stream), dtype=jnp.uint32)
        state = dataclasses.replace(state, stream=Replicas(len(stream), self.mesh).pad(stream))
        return self.run(Kernel.refresh, kernel, state)

    def collect(self, tree: PyTree) -> PyTree:
        """The inverse of `pad`: every device gets all the real replicas."""
        if self.mesh is not None:
            tree = lax.with_sharding_constraint(tree, NamedSharding(self.mesh, PartitionSpec()))
        return jax.tree.map(lambda leaf: leaf[..., : self.count], tree)

    def share(self, tree: PyTree) -> PyTree:
        """Put concrete arguments on every device once, and not at each call."""
        if self.mesh is None or is_traced(tree):
            return tree
        return jax.device_put(tree, NamedSharding(self.mesh, PartitionSpec()))

    def run(self, function: Callable[[PyTree, PyTree], PyTree], common: PyTree, own: PyTree) -> PyTree:
        """`function(common, own)` on each device. `own` and the result, of the same structure, have replicas last."""
        if self.mesh is None or not all(leaf.size for leaf in jax.tree.leaves(own)):  # JAX 0.10 cannot shard nothing
            return function(common, own)
        specs = jax.tree.map(_last_axis, own)
        mapped = jax.shard_map(
            function, mesh=self.mesh, in_specs=(PartitionSpec(), specs), out_specs=specs, check_vma=False
        )
        return mapped(common, own)


def _last_axis(leaf: jax.Array) -> PartitionSpec:
    return PartitionSpec(*[None] * (leaf.ndim - 1), _AXIS)


def plan_replicas(
    kernel: Kernel, requested: Any, implied: dict[str, int | None], devices: Sequence[Any] | None
) -> Replicas:
    """Settle the number of replicas from the argument and from the inputs that have a replica axis."""
    counts = {name: count for name, count in {"replicas": requested, **implied}.items() if count is not None}
    counts = {name: as_count(name, count) for name, count in counts.items()}
    if len(set(counts.values())) > 1:
        given = ", ".join(f"{count} from {name}" for name, count in counts.items())
        raise ValueError(f"the number of replicas is inconsistent: {given}; make them agree or leave replicas out")
    if devices is None:
        # Inside the user's own mesh, the devices are already theirs to divide.
        devices = jax.local_devices() if jax.sharding.get_abstract_mesh().empty else []
    elif len(devices) == 0:
        raise ValueError("devices is empty; give some of jax.devices(), or None for all")
    mesh = Mesh(np.array(devices), (_AXIS,)) if len(devices) > 1 else None
    return Replicas(next(iter(counts.values()), kernel.default_replicas), mesh)
