"""Frozen dataclasses that JAX can transform, and short ways to show them."""

import abc
import dataclasses
import hashlib
import inspect
import operator
from typing import Any, TypeVar, dataclass_transform

import jax
import numpy as np

from jaxanneal._runtime.arrays import Array, PyTree, is_traced

_Class = TypeVar("_Class", bound=type)


def static(**options: Any) -> Any:
    """A field of a `pytree` that is part of its structure, so that a new value compiles again.

    >>> import jax, jaxanneal as ja
    >>> @ja.kernels.pytree
    ... class Ring:
    ...     coupling: float
    ...     size: int = ja.kernels.static()
    >>> doubled = jax.tree.map(lambda leaf: 2 * leaf, Ring(1.0, 8))
    >>> doubled.coupling, doubled.size
    (2.0, 8)
    """
    return dataclasses.field(metadata={"static": True}, **options)


def per_replica(*, couplings: bool = False, **options: Any) -> Any:
    """A field whose arrays may be given a last axis of replicas, so that `vmap` can join runs in which they differ.

    `couplings` says that they are as large as a model's couplings, so that fewer replicas fit in a cache.
    """
    return dataclasses.field(metadata={"role": "couplings" if couplings else "replicas"}, **options)


def dispensable(*, default: tuple[()] | None) -> Any:
    """A field that only adds speed. If it differs between runs that `vmap` joins, it is set to its empty default."""
    return dataclasses.field(metadata={"role": "dispensable"}, default=default)


class Content:
    """A base for immutable objects that are compared by a digest of their arrays, so that they can be static fields."""

    def _seal(self, *parts: np.ndarray) -> None:
        digest = hashlib.sha256(repr([part.shape for part in parts]).encode())
        for part in parts:
            part.setflags(write=False)
            digest.update(part.data)
        self.digest = np.frombuffer(digest.digest(), np.uint8)

    def __hash__(self) -> int:
        return hash(self.digest.tobytes())

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and np.array_equal(self.digest, vars(other)["digest"])


@dataclass_transform(frozen_default=True, field_specifiers=(static, per_replica, dispensable, dataclasses.field))
def pytree(cls: _Class) -> _Class:
    """Make a class a frozen dataclass that JAX can transform. Its fields are leaves, unless they default to `static()`.

    >>> import jax, jaxanneal as ja
    >>> @ja.kernels.pytree
    ... class Well:
    ...     depth: float
    ...     name: str = ja.kernels.static(default="well")
    >>> jax.tree.leaves(Well(2.0))
    [2.0]
    """
    # A field may stand in for a property of the base class, such as `size`.
    shadowed = [
        name for name in inspect.get_annotations(cls) if isinstance(getattr(cls.__base__, name, None), property)
    ]
    for name in shadowed:
        setattr(cls, name, vars(cls).get(name, dataclasses.field()))
    dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
    for name in shadowed:
        setattr(cls, name, vars(cls).get(name))
    abc.update_abstractmethods(cls)
    _register(cls)
    return cls


def _register(cls: Any) -> None:
    """Register a dataclass as `jax.tree_util.register_dataclass` does, but with the class among the static values.

    Otherwise JAX treats two classes with the same fields as equal, and `jit` may run the program of one for the other.
    """
    fields = [field for field in dataclasses.fields(cls) if field.init]
    fixed = [field.name for field in fields if field.metadata.get("static")]
    moving = [field.name for field in fields if field.name not in fixed]
    keys = [*map(jax.tree_util.GetAttrKey, moving)]
    names = fixed + moving
    is_plain = not hasattr(cls, "__post_init__") and len(fields) == len(dataclasses.fields(cls))

    def flatten(node: object) -> tuple[list[PyTree], tuple[object, ...]]:
        return [getattr(node, name) for name in moving], (cls, *[getattr(node, name) for name in fixed])

    def flatten_with_keys(node: object) -> PyTree:
        children, values = flatten(node)
        return [*zip(keys, children, strict=True)], values

    def unflatten(values: Any, children: PyTree) -> object:
        given = zip(names, (*values[1:], *children), strict=True)
        if not is_plain:
            return cls(**dict(given))
        node = object.__new__(cls)  # several times sooner than a frozen dataclass's own constructor
        vars(node).update(given)
        return node

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)


def alias(name: str) -> Any:
    """A property that reads the attribute `name`, which may be dotted."""
    return property(operator.attrgetter(name))


def summary(result: object, *fields: str) -> str:
    """A short `repr`: scalars by value and arrays by shape."""

    def show(value: object) -> str:
        value = np.asarray(value) if isinstance(value, np.generic) else value
        if not isinstance(value, Array):
            return f"{value:.8g}" if isinstance(value, float) else type(value).__name__
        if value.ndim or is_traced(value):
            return str(list(value.shape))
        return str(value.item()) if value.dtype == bool else f"{value.item():.8g}"

    return f"{type(result).__name__}({', '.join(f'{name}={show(getattr(result, name))}' for name in fields)})"
