"""The link from a ready-made kernel back to its model.

Drivers need the model to compare states in float64 and to take gradients, and `solve` needs it to choose a strategy.
The link is an ordinary field, so it survives `jit` and `vmap`. Drivers remove it before they compile, because the
model's graph is static, and each new graph would compile again.
"""

import dataclasses
from collections.abc import Callable
from typing import TypeVar

import jax

from jaxanneal._runtime.arrays import is_traced
from jaxanneal._runtime.devices import Hardware, hardware
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core.model import Model
from jaxanneal.core.padding import Room
from jaxanneal.kernels.base import Kernel

_MOST_PADDED = 2**14  # sites, beyond which a run takes longer than its compilation
_Tree = TypeVar("_Tree")
_Bound = TypeVar("_Bound", bound="BoundKernel")


@pytree
class Binding:
    """What a kernel was built from.

    Attributes:
        model: the model.
        build, options: `build(model, *options)` makes the kernel again. `build` is None if it suits every device.
        hardware: the kind of device that the kernel was laid out for.
    """

    model: Model
    build: Callable[..., Kernel] | None = static(default=None)
    options: tuple[object, ...] = static(default=())
    hardware: Hardware = static(default_factory=hardware)


@pytree
class BoundKernel(Kernel):
    """A kernel that may know its model. A caller that runs many models may ask for one `room` that holds them all."""

    binding: Binding | None = dataclasses.field(default=None, kw_only=True)
    room: Room | None = static(default=None, kw_only=True)

    def for_devices(self) -> Kernel:
        binding = self.binding
        if binding is None or binding.build is None or binding.hardware == hardware():
            return self
        return binding.build(binding.model, *binding.options)


def bound_to(kernel: _Bound, model: Model, build: Callable[..., Kernel] | None = None, *options: object) -> _Bound:
    """`kernel` with a `Binding` to `model`, for the devices in use."""
    return dataclasses.replace(kernel, binding=Binding(model, build, options))


def unbound(tree: _Tree) -> _Tree:
    """`tree` with the binding removed from every kernel in it."""

    def is_binding(node: object) -> bool:
        return isinstance(node, Binding)

    return jax.tree.map(lambda node: None if is_binding(node) else node, tree, is_leaf=is_binding)


def with_padding(kernel: Kernel) -> Kernel:
    """The kernel that is compiled in place of this one: `padded` if it is concrete and small enough to gain by it."""
    gains = 0 < kernel.size <= _MOST_PADDED or getattr(kernel, "room", None) is not None
    return kernel.padded() if gains and not is_traced(kernel) else kernel


def model_of(problem: Model | Kernel) -> Model | None:
    """A model itself, or the model that a kernel is bound to. A kernel on the user's own energy has none."""
    if isinstance(problem, Model):
        return problem
    binding = getattr(problem, "binding", None)
    return binding.model if isinstance(binding, Binding) else None
