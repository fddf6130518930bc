"""Spreading replicas over devices. Each has its own noise, so the results do not depend on the spread."""

import dataclasses
import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxanneal._runtime.arrays import Array, Clamp, PyTree, as_count, is_traced
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.devices import Devices, Hardware, hardware, local_devices, spans_processes
from jaxanneal._runtime.host import to_host
from jaxanneal._runtime.unstable import may_be_tracing
from jaxanneal.kernels import Kernel, State

_AXIS = "replicas"
_SLIGHT = 2**14  # work in a sweep, up to which a second device costs more than it saves
_REMEMBERED = 2**20  # bytes in an array whose copies on the devices last as long as it does
_copies: dict[tuple[int, Mesh], jax.Array] = {}


@dataclasses.dataclass(frozen=True)
class Replicas:
    """`count` replicas, padded so that whole groups of them fill the devices of `mesh` evenly.

    Attributes:
        mesh: the devices, or None for the default device alone.
        group: the replicas that must stay on one device, such as a ladder.
        pairs: whether two neighbouring groups must, too.
        spare: devices that one run is too small for, over which the runs of a `vmap` may be spread.
    """

    count: int
    mesh: Mesh | None
    group: int = 1
    hardware: Hardware = dataclasses.field(default_factory=hardware)
    pairs: bool = False
    spare: tuple[Any, ...] = ()

    @property
    def padding(self) -> int:
        return 0 if self.mesh is None else -self.count % (self.mesh.size * self.group * (1 + self.pairs))

    @property
    def spans_processes(self) -> bool:
        return self.mesh is not None and spans_processes(self.mesh.devices.flat)

    def for_every_process(self, tree: PyTree) -> PyTree:
        """A result that each process can read whole."""
        return self.alike(tree) if self.spans_processes else tree

    def paired(self, pairs: bool) -> "Replicas":
        """With neighbouring groups kept on one device, if there are to be `pairs` of them."""
        if pairs and self.count % (2 * self.group):
            what = f"{self.count // self.group} ladders" if self.group > 1 else f"{self.count} replicas"
            raise ValueError(f"replicas move or are observed in pairs here, but there are {what}; give an even number")
        return dataclasses.replace(self, pairs=self.pairs or pairs)

    def pad(self, tree: PyTree) -> PyTree:
        """Extend the last axis of each leaf with copies of the last replica, and shard it."""
        if self.mesh is None:
            return tree

        def pad(leaf: jax.Array) -> jax.Array:
            leaf = jnp.pad(leaf, [(0, 0)] * (leaf.ndim - 1) + [(0, self.padding)], mode="edge")
            return lax.with_sharding_constraint(leaf, NamedSharding(self.mesh, _last_axis(leaf)))  # type: ignore[arg-type]

        return jax.tree.map(pad, tree)

    def init(self, kernel: Kernel, key: jax.Array, start: PyTree, clamp: PyTree) -> State:
        """`kernel.init`, spread over the devices, with energies of zero."""
        state = kernel.init(key, self.count, start, clamp)
        shapes = [list(leaf.shape) for leaf in jax.tree.leaves(state)]
        if any(shape[-1:] != [self.count] for shape in shapes):
            raise ValueError(f"each array of a State must have the {self.count} replicas last, but init gave {shapes}")
        # Each device must compute its own energies. Left to divide that loop itself, XLA may communicate at every site.
        return self.pad(state.replace(energy=jnp.zeros_like(state.energy))).replace(stream=self.streams())

    def streams(self) -> jax.Array:
        """The numbers of all the replicas, padding included."""
        filled = self.filled()
        return filled.pad(jnp.arange(filled.count, dtype=np.uint32))

    def filled(self) -> "Replicas":
        """The same devices, with the padding counted as replicas."""
        return dataclasses.replace(self, count=self.count + self.padding)

    def draw_at_infinity(self, kernel: Kernel, key: jax.Array, clamp: PyTree) -> State:
        """Replicas from the law at T = inf, with energies of zero."""
        state = self.init(kernel, key, None, clamp)
        state = self.run(lambda common, state: common[0].draw_at_infinity(common[1], state), (kernel, key), state)
        return state.replace(energy=self.zeros())

    def zeros(self, *shape: int) -> jax.Array:
        """Zeros of that shape for each replica."""
        return self.pad(jnp.zeros((*shape, self.count)))

    def collect(self, tree: PyTree) -> PyTree:
        """The inverse of `pad`: all the real replicas, as `whole` gives them."""
        return jax.tree.map(lambda leaf: leaf[..., : self.count], self.whole(tree))

    def positions(self, kernel: Kernel, state: State) -> PyTree:
        """The users' states of all the real replicas, on every device. Each device converts its own."""
        convert = type(kernel).positions
        if self.mesh is not None and all(leaf.size for leaf in jax.tree.leaves(state)):
            specs = PartitionSpec(), jax.tree.map(_last_axis, state)
            convert = jax.shard_map(
                convert, mesh=self.mesh, in_specs=specs, out_specs=PartitionSpec(_AXIS), check_vma=False
            )
        return jax.tree.map(lambda leaf: leaf[: self.count], self.alike(convert(kernel, state)))

    def whole(self, tree: PyTree) -> PyTree:
        """`tree`, whole on every device or, if it is concrete, on the host."""
        if is_traced(tree):
            return self.alike(tree)
        return jax.tree.map(np.asarray, _gathered(self, tree) if self.spans_processes else tree)

    def alike(self, tree: PyTree) -> PyTree:
        """`tree`, whole on every device."""
        if self.mesh is None:
            return tree
        return lax.with_sharding_constraint(tree, NamedSharding(self.mesh, PartitionSpec()))

    def share(self, tree: PyTree) -> PyTree:
        """Put concrete arguments on every device once, and not for each chunk."""
        if is_traced(tree):
            return tree
        if self.mesh is None:
            return jax.tree.map(lambda leaf: jax.device_put(leaf) if _is_large_on_host(leaf) else leaf, tree)
        alike = NamedSharding(self.mesh, PartitionSpec())
        if self.spans_processes:
            return jax.tree.map(functools.partial(_on_every_process, alike), tree)
        leaves, structure = jax.tree.flatten(tree)
        if not self.hardware.cpu:
            return jax.device_put(tree, alike)
        copies = [_copies.get((id(leaf), self.mesh)) for leaf in leaves]
        new = [place for place, copy in enumerate(copies) if copy is None]
        # Copies from the host are made several times sooner than those between devices.
        made = jax.device_put([np.array(leaves[k]) if _is_plain(leaves[k]) else leaves[k] for k in new], alike)
        for place, copy in zip(new, made, strict=True):
            copies[place] = copy
            leaf = leaves[place]
            if _is_plain(leaf) and leaf.nbytes <= _REMEMBERED and not is_traced(copy) and copy.dtype == leaf.dtype:
                _copies[name := (id(leaf), self.mesh)] = copy
                weakref.finalize(leaf, _copies.pop, name, None)
        return jax.tree.unflatten(structure, copies)

    def run(self, function: Callable[[PyTree, PyTree], PyTree], common: PyTree, own: PyTree) -> PyTree:
        """`function(common, own)` on each device. `own` and the result, of the same structure, have replicas last."""
        return self.run_together(lambda _, common, own: (function(common, own), None), common, own)[0]

    def run_together(
        self, function: Callable[["Collective", PyTree, PyTree], tuple[PyTree, PyTree]], common: PyTree, own: PyTree
    ) -> tuple[PyTree, PyTree]:
        """As `run`, for a function that also takes a `Collective`, and also returns what all devices compute alike."""
        if self.mesh is None or not all(leaf.size for leaf in jax.tree.leaves(own)):  # JAX 0.10 cannot shard nothing
            return function(Collective(self.count, None), common, own)
        specs = jax.tree.map(_last_axis, own)
        alike = PartitionSpec()
        together = functools.partial(function, Collective(self.count, _AXIS))
        mapped = jax.shard_map(
            together, mesh=self.mesh, in_specs=(alike, specs), out_specs=(specs, alike), check_vma=False
        )
        return mapped(common, own)


@bounded_jit(static=(0,))
def _gathered(spread: Replicas, tree: PyTree) -> PyTree:
    return spread.alike(tree)


class Collective(NamedTuple):
    """How a device sees the replicas of the others. Left to place the communication itself, XLA adds much more."""

    replicas: int
    axis: str | None

    def gather(self, leaf: jax.Array) -> jax.Array:
        """All the real replicas, from each device's own."""
        whole = leaf if self.axis is None else lax.all_gather(leaf, self.axis, axis=leaf.ndim - 1, tiled=True)
        return whole[..., : self.replicas]


def _on_every_process(sharding: NamedSharding, leaf: PyTree) -> PyTree:
    """Each process has the same value, so nothing is exchanged. `jit` takes a key or a number as it is."""
    if not isinstance(getattr(leaf, "dtype", None), np.dtype):
        return leaf
    array = to_host(leaf)
    return jax.make_array_from_callback(array.shape, sharding, lambda _: array)


def _is_large_on_host(leaf: PyTree) -> bool:
    """A smaller array is copied by each call sooner than `device_put` could copy it once."""
    return isinstance(leaf, np.ndarray) and leaf.nbytes > 2**18


def _is_plain(leaf: PyTree) -> bool:
    """Whether `leaf` is an ordinary array that cannot change."""
    if isinstance(leaf, np.ndarray):
        return not leaf.flags.writeable and leaf.flags.owndata
    return isinstance(leaf, jax.Array) and isinstance(leaf.dtype, np.dtype) and not leaf.weak_type


def _last_axis(leaf: Array) -> PartitionSpec:
    return PartitionSpec(*[None] * (leaf.ndim - 1), _AXIS)


def plan_replicas(
    kernel: Kernel,
    requested: int | None,
    implied: dict[str, int | None],
    devices: Devices,
    default: int | None = None,
    group: int = 1,
) -> Replicas:
    """Settle the number of replicas from the argument and from the inputs that have a replica axis."""
    counts = {name: count for name, count in {"replicas": requested, **implied}.items() if count is not None}
    counts = {name: as_count(name, count) for name, count in counts.items()}
    if len(set(counts.values())) > 1:
        given = ", ".join(f"{count} from {name}" for name, count in counts.items())
        raise ValueError(f"the number of replicas is inconsistent: {given}; make them agree or leave replicas out")
    count = next(iter(counts.values()), None) or default or kernel.default_replicas
    is_slight = devices is None and kernel.work * count <= _SLIGHT
    spread = Replicas(count, None) if is_slight or not kernel.uses_streams else spread_over(count, devices, group)
    has_spare = spread.mesh is None and kernel.uses_streams and may_be_tracing()
    spare = tuple(_free_devices() if devices is None else devices) if has_spare else ()
    return dataclasses.replace(spread, group=group, spare=spare).paired(kernel.pairs)


def spread_over(count: int, devices: Devices, group: int = 1) -> Replicas:
    # Under a trace the default device counts for nothing, so one that is named needs a mesh too.
    named = devices is not None and devices[0] != jax.local_devices()[0]
    devices = _free_devices() if devices is None else devices
    devices = devices if spans_processes(devices) else devices[: count // group]  # every process must have a part
    return Replicas(count, Mesh(np.array(devices), (_AXIS,)) if named or len(devices) > 1 else None)


def _free_devices() -> list[Any]:
    """Inside the user's own mesh, the devices are already theirs to divide."""
    return local_devices() if jax.sharding.get_abstract_mesh().empty else []


def prepare_alike(kernel: Kernel, start: PyTree, clamp: Clamp | None, mixing: str) -> tuple[PyTree, PyTree, int | None]:
    """`kernel.prepare` for a driver whose replicas must share one law. `mixing` says what it does with them."""
    start, _, implied = kernel.prepare(start, None)
    _, clamp, rows = kernel.prepare(None, clamp)
    if rows is not None:
        if is_traced(clamp) or any((leaf != leaf[0]).any() for leaf in jax.tree.leaves(clamp)):
            raise ValueError(
                f"replicas with different clamps follow different laws, so {mixing} them would be wrong; "
                "give one clamp, and use jax.vmap for several"
            )
        clamp = jax.tree.map(lambda leaf: leaf[0], clamp)
    return start, clamp, implied


def refuse_pairs(kernel: Kernel) -> None:
    if kernel.pairs:
        raise ValueError(
            f"{kernel!r} trades sites between replicas, which would make their weights wrong; use parallel_tempering"
        )
