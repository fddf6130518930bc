"""The steps of a run that a ready-made kernel can take in NumPy, so that they need no compilation."""

from typing import Any, ClassVar

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.host import MOST_ENTRIES, extended
from jaxanneal.kernels.state import State


class OnHost:
    """A mixin for such kernels. Each method gets concrete arguments, and a kernel whose leaves are NumPy's.

    A subclass may change what a state means, so it inherits nothing: a class must list its own `host_steps`.
    They are some of these:

    - "place": `place` takes a key on the host.
    - "positions": `positions` takes a state on the host.
    - "range": `range_on_host` is defined.
    - "descend": `descend_on_host` is defined.
    - "descend by sweeps": sweeps at T = 0 make the same moves as `descend`.
    - "pad": `padded` is defined.
    """

    host_steps: ClassVar[tuple[str, ...]] = ()

    def can_on_host(self, step: str, replicas: int) -> bool:
        """Whether `step` suits the host for this kernel and so many replicas."""
        size: int = getattr(self, "size")  # noqa: B009
        return step in vars(type(self)).get("host_steps", ()) and 0 < size * replicas <= MOST_ENTRIES

    def place(self, key: Any, replicas: int, start: PyTree, clamp: PyTree) -> State:
        """What `init` returns, but with energies of zero."""
        raise NotImplementedError

    def range_on_host(self) -> tuple[Any, Any]:
        """What `temperature_range` returns, up to rounding."""
        raise NotImplementedError

    def descend_on_host(self, state: State) -> State:
        """What `descend` returns, but with the old energies."""
        raise NotImplementedError

    def padded(self) -> Any:
        """This kernel with idle sites after its own, which change no result."""
        raise NotImplementedError

    def with_idle_sites(self, state: State, size: int) -> State:
        """A state of this kernel as one of `padded`, which has `size` sites."""
        held = None if state.held is None else extended(state.held, size, True)
        return state.replace(position=extended(state.position, size, 1), held=held)


def can_on_host(kernel: object, step: str, replicas: int = 1) -> bool:
    return isinstance(kernel, OnHost) and hardware().cpu and kernel.can_on_host(step, replicas)
