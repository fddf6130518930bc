"""Joining the runs of a `vmap` into one wide run.

A sweep is fast on a CPU because each of its steps works on a vector of replicas. A mapped axis is not part of that
vector. So this batching rule makes it part: B runs of R replicas become B R replicas, each with its own run's key and
temperature and, if those are mapped, its own biases and couplings. Every replica then makes the moves that it would
make in its run alone.

A kernel says what it can take by its fields, with `per_replica` and `dispensable`.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.unstable import with_batching_rule

_WIDEST = 128  # replicas that a device moves at once; more would leave its cache
_WIDEST_WITH_COUPLINGS = 32  # the same if each has its own couplings, which fill the cache far sooner
_WIDE_ENOUGH = 64  # replicas from which a run is faster alone, where its replicas share their noise
_WIDE_ENOUGH_WITH_COUPLINGS = 32  # the same where they also share their couplings


class Runs(NamedTuple):
    """A `number` of runs that lie side by side on a replica axis.

    `wide` flags the leaves of `(kernel, settings)` that were given that axis. It is None outside a `vmap`.
    """

    number: int = 1
    wide: PyTree = None

    def each(self, function: Callable[[PyTree, PyTree], PyTree], common: PyTree, own: PyTree) -> PyTree:
        """`function(common, own)` of each run alone, where `common` is `(kernel, settings)`."""
        if self.number == 1:
            return function(common, own)

        def by_run(leaf: jax.Array) -> jax.Array:
            return leaf.reshape(*leaf.shape[:-1], self.number, leaf.shape[-1] // self.number)

        common = jax.tree.map(lambda leaf, wide: by_run(leaf)[..., 0] if wide else leaf, common, self.wide)
        axes = jax.tree.map(lambda wide: -1 if wide else None, self.wide)
        result = jax.vmap(function, (axes, -2), -2)(common, jax.tree.map(by_run, own))
        return jax.tree.map(lambda leaf: lax.collapse(leaf, leaf.ndim - 2), result)

    def for_each_replica(self, tree: PyTree, replicas: int) -> PyTree:
        """Arrays that have a last axis of runs, in a shape that broadcasts against so many replicas."""
        return tree if self.number == 1 else jax.tree.map(lambda leaf: leaf.repeat(replicas // self.number, -1), tree)


Function = Callable[[Any, PyTree, PyTree, Runs], PyTree]
"""`function(kernel, settings, own, runs)`. The first leaf of `own` has the replica axis last.

Each other leaf of `own`, and of the result, ends in that axis or in one of runs.
`settings` holds what the replicas of a run share, such as its key. The function must also accept them, and the
kernel's `per_replica` fields, with a last axis of replicas.
"""


def joining(
    function: Function,
    apart: Callable[[Callable], Callable] = lambda same: same,
    devices: Sequence[Any] = (),
    runs: Runs = Runs(),  # noqa: B008
) -> Callable[[Any, PyTree, PyTree], PyTree]:
    """`function` of its first three arguments. Under `vmap` it joins its runs, and spreads them over any `devices`.

    If the kernel has a mapped field that no replica can have for itself, `apart(function)` is mapped in the usual way.
    `runs` are those that an inner `vmap` has joined already.
    """

    def plain(*arguments: PyTree) -> PyTree:
        return function(*arguments, runs)  # type: ignore[call-arg]

    def rule(count: int, mapped: tuple, *arguments: PyTree) -> PyTree:
        replicas = jax.tree.leaves(arguments[2])[0].shape[-1]
        wide = runs.wide or jax.tree.map(lambda _: False, arguments[:2])
        roles = _roles(arguments[0], mapped[0])
        if "couplings" in roles | _roles(arguments[0], wide[0]):
            widest, enough = _WIDEST_WITH_COUPLINGS, _WIDE_ENOUGH_WITH_COUPLINGS
        else:
            widest, enough = _WIDEST, _WIDE_ENOUGH
        if replicas < enough and None in roles and runs.number == 1:
            axes = jax.tree.map(lambda flag: 0 if flag else None, mapped)
            return jax.vmap(apart(plain), axes, axis_size=count)(*arguments)

        most_runs = 1 if replicas >= enough or None in roles else widest // replicas
        groups = _Groups.of(count, replicas, most_runs, len(devices) or 1)
        has_axis = *wide, jax.tree.map(lambda _: True, arguments[2])
        needs_axis = has_axis
        if groups.runs > 1:
            arguments, has_axis, mapped = (
                (_without_dispensable(each[0], mapped[0]), *each[1:]) for each in (arguments, has_axis, mapped)
            )
            # Even runs with one key need it for each replica, since their streams are no longer consecutive.
            needs_axis = jax.tree.map(lambda leaf, *flags: any(flags) or _is_key(leaf), arguments, has_axis, mapped)
        is_grouped = jax.tree.map(bool.__or__, mapped, needs_axis)
        joined = jax.tree.map(groups.join, arguments, mapped, has_axis, needs_axis)
        inner = joining(function, apart, (), Runs(runs.number * groups.runs, needs_axis[:2]))
        return jax.tree.map(groups.split, _each_group(inner, joined, is_grouped, devices))

    return with_batching_rule(plain, rule)


def beside_replicas(values: Any, rank: int) -> Any:
    """A `per_replica` array, whose own rank is given, with a last axis that broadcasts against the replicas."""
    return values[..., None] if values.ndim == rank else values


def _is_key(leaf: jax.Array) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _roles(tree: PyTree, flags: PyTree, role: str | None = None) -> set[str | None]:
    """What the fields of the flagged leaves are declared as. None stands for a field that is not declared."""
    found: set[str | None] = set()
    for node, own_flags in zip(
        *(jax.tree.leaves(each, dataclasses.is_dataclass) for each in (tree, flags)), strict=True
    ):
        if not any(jax.tree.leaves(own_flags)):
            continue
        if role is not None or not dataclasses.is_dataclass(node):
            found.add(role)
            continue
        for field in _moving_fields(node):
            found |= _roles(getattr(node, field.name), getattr(own_flags, field.name), field.metadata.get("role"))
    return found


def _without_dispensable(tree: PyTree, flags: PyTree) -> PyTree:
    """`tree` with each dispensable field that has a flagged leaf set to its default."""

    def pruned(node: Any, flags: Any) -> Any:
        if not dataclasses.is_dataclass(node) or not any(jax.tree.leaves(flags)):
            return node
        fields = {}
        for field in _moving_fields(node):
            value, own_flags = getattr(node, field.name), getattr(flags, field.name)
            is_dropped = field.metadata.get("role") == "dispensable" and any(jax.tree.leaves(own_flags))
            fields[field.name] = field.default if is_dropped else _without_dispensable(value, own_flags)
        return dataclasses.replace(node, **fields)  # type: ignore[type-var]

    return jax.tree.map(pruned, tree, flags, is_leaf=dataclasses.is_dataclass)


def _moving_fields(node: Any) -> list[dataclasses.Field]:
    return [field for field in dataclasses.fields(node) if not field.metadata.get("static")]


@dataclasses.dataclass(frozen=True)
class _Groups:
    """`count` runs of so many `replicas`, as `groups` that each hold `runs` of them. The last run fills any gap."""

    count: int
    replicas: int
    groups: int
    runs: int

    @staticmethod
    def of(count: int, replicas: int, most_runs: int, devices: int) -> "_Groups":
        groups = devices * -(-count // (devices * most_runs))
        return _Groups(count, replicas, groups, -(-count // groups))

    def join(self, leaf: jax.Array, is_mapped: bool, has_axis: bool, needs_axis: bool) -> jax.Array:
        """[count, ..., replicas], or that without either end, as [groups, ..., runs * replicas].

        A leaf that needs no last axis of replicas only gets its groups, if it is mapped.
        """
        if is_mapped and self.groups * self.runs > self.count:
            leaf = leaf[np.minimum(np.arange(self.groups * self.runs), self.count - 1)]
        if not needs_axis:
            return leaf
        leaf = leaf if is_mapped else leaf[None]
        *inner, width = leaf.shape[1:] if has_axis else (*leaf.shape[1:], self.replicas)
        leaf = jnp.broadcast_to(leaf if has_axis else leaf[..., None], (self.groups * self.runs, *inner, width))
        leaf = leaf.reshape(self.groups, self.runs, *inner, width)
        by_run = leaf.transpose(0, *range(2, leaf.ndim - 1), 1, leaf.ndim - 1)
        return by_run.reshape(self.groups, *inner, self.runs * width)

    def split(self, leaf: jax.Array) -> jax.Array:
        """The inverse of `join`."""
        inner, width = leaf.shape[1:-1], leaf.shape[-1] // self.runs
        leaf = jnp.moveaxis(leaf.reshape(self.groups, *inner, self.runs, width), -2, 1)
        return leaf.reshape(self.groups * self.runs, *inner, width)[: self.count]


def _each_group(function: Callable, arguments: tuple, grouped: tuple, devices: Sequence[Any]) -> PyTree:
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
