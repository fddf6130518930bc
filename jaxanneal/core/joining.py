"""Joining the runs of a `vmap` into one wide run.

The site loop is fast because each of its steps works on a vector of replicas. A mapped axis is not part of that vector.
So this batching rule makes it part: B runs of R replicas become B R replicas, each with its own run's key and
temperature and, if those are mapped, its own biases and couplings. Every replica then makes the moves that it would
make in its run alone.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.unstable import looped, with_batching_rule

Function = Callable[[Any, PyTree, PyTree], PyTree]
"""`function(kernel, settings, own)`. Each leaf of `own`, and of the result, has the replica axis last.

`settings` holds what the replicas of a run share, such as its key. The function must also accept them, and the leaves
that the kernel lists as `per_replica`, with a last axis of replicas.
"""

_WIDEST = 128  # replicas that a device moves at once; more would leave its cache
_WIDEST_WITH_COUPLINGS = 32  # the same if each has its own couplings, which fill the cache far sooner
_WIDE_ENOUGH = 64  # replicas from which a run is faster alone, where its replicas share their noise
_WIDE_ENOUGH_WITH_COUPLINGS = 32  # the same where they also share their couplings


def joining(
    function: Function, apart: Callable[[Function], Function] = lambda same: same, devices: Sequence[Any] = ()
) -> Function:
    """`function`, which under `vmap` joins its runs if the kernel allows it.

    Otherwise `apart(function)` is mapped in the usual way. Joined runs are spread over any `devices`.
    """
    return _joining(function, apart, devices, None)


def _joining(
    function: Function, apart: Callable[[Function], Function], devices: Sequence[Any], wide: PyTree
) -> Function:
    """`wide` flags the leaves of `(kernel, settings)` that an inner `vmap` has already given a replica axis."""

    def rule(count: int, mapped: tuple, kernel: Any, settings: PyTree, own: PyTree) -> PyTree:
        replicas = jax.tree.leaves(own)[0].shape[-1]
        was_wide = wide or jax.tree.map(lambda _: False, (kernel, settings))
        own_couplings = kernel.has_couplings_among(mapped[0]) or kernel.has_couplings_among(was_wide[0])
        joinable, flags, kernel_was_wide = (
            each.for_joining(own_couplings) for each in (kernel, mapped[0], was_wide[0])
        )
        enough = _WIDE_ENOUGH_WITH_COUPLINGS if own_couplings and wide is None else _WIDE_ENOUGH
        if replicas >= enough or not flags.allows_joining():
            axes = jax.tree.map(lambda flag: 0 if flag else None, mapped)
            return jax.vmap(apart(function) if wide is None else looped(function), axes, axis_size=count)(
                kernel, settings, own
            )

        groups = _Groups.of(count, replicas, _WIDEST_WITH_COUPLINGS if own_couplings else _WIDEST, len(devices) or 1)
        is_key = jax.tree.map(lambda leaf: jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key), settings)
        arguments = joinable, settings, own
        is_mapped = flags, *mapped[1:]
        has_replicas = kernel_was_wide, was_wide[1], jax.tree.map(lambda _: True, own)
        # Even runs with one key need it for each replica, since their streams are no longer consecutive.
        needs_replicas = has_replicas[0], jax.tree.map(bool.__or__, is_key, was_wide[1]), has_replicas[2]
        is_joined = jax.tree.map(bool.__or__, is_mapped, needs_replicas)
        joined = jax.tree.map(
            lambda leaf, wanted, *flags: groups.join(leaf, *flags) if wanted else leaf,
            arguments,
            is_joined,
            is_mapped,
            has_replicas,
        )
        inner = _joining(function, apart, (), is_joined[:2])
        return jax.tree.map(groups.split, _each_group(inner, joined, is_joined, devices))

    return with_batching_rule(function, rule)


@dataclasses.dataclass(frozen=True)
class _Groups:
    """`count` runs of so many `replicas`, as `groups` that each hold `runs` of them. The last run fills any gap."""

    count: int
    replicas: int
    groups: int
    runs: int

    @staticmethod
    def of(count: int, replicas: int, widest: int, devices: int) -> "_Groups":
        groups = devices * -(-count // (devices * max(widest // replicas, 1)))
        return _Groups(count, replicas, groups, -(-count // groups))

    def join(self, leaf: jax.Array, is_mapped: bool, has_replicas: bool) -> jax.Array:
        """[count, ..., replicas], or that without either end, as [groups, ..., runs * replicas]."""
        leaf = leaf if is_mapped else leaf[None]
        leaf = leaf if has_replicas else leaf[..., None]
        inner = leaf.shape[1:-1]
        if len(leaf) not in (1, total := self.groups * self.runs):
            leaf = leaf[np.minimum(np.arange(total), self.count - 1)]
        leaf = jnp.broadcast_to(leaf, (total, *inner, self.replicas))
        leaf = leaf.reshape(self.groups, self.runs, *inner, self.replicas)
        by_run = leaf.transpose(0, *range(2, leaf.ndim - 1), 1, leaf.ndim - 1)
        return by_run.reshape(self.groups, *inner, self.runs * self.replicas)

    def split(self, leaf: jax.Array) -> jax.Array:
        """The inverse of `join`."""
        inner = leaf.shape[1:-1]
        leaf = jnp.moveaxis(leaf.reshape(self.groups, *inner, self.runs, self.replicas), -2, 1)
        return leaf.reshape(self.groups * self.runs, *inner, self.replicas)[: self.count]


def _each_group(function: Function, arguments: tuple, grouped: tuple, devices: Sequence[Any]) -> PyTree:
    """`function` of each group in turn, on its device. The leaves that are flagged `grouped` have an axis of groups."""
    leaves, structure = jax.tree.flatten(arguments)
    flags = jax.tree.leaves(grouped)

    def on_a_device(leaves: list[jax.Array]) -> PyTree:
        def one_group(own: list[jax.Array | None]) -> PyTree:
            merged = [leaf if part is None else part for leaf, part in zip(leaves, own, strict=True)]
            return function(*jax.tree.unflatten(structure, merged))

        return lax.map(one_group, [leaf if flag else None for leaf, flag in zip(leaves, flags, strict=True)])

    if len(devices) < 2:
        return on_a_device(leaves)
    specs = [PartitionSpec("runs") if flag else PartitionSpec() for flag in flags]
    mesh = Mesh(np.array(devices), ("runs",))
    divided = jax.shard_map(on_a_device, mesh=mesh, in_specs=(specs,), out_specs=PartitionSpec("runs"), check_vma=False)
    return lax.with_sharding_constraint(divided(leaves), jax.sharding.NamedSharding(mesh, PartitionSpec()))
