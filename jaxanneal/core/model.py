"""What every kind of model answers for itself."""

import abc
from collections.abc import Callable

import jax
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, PyTree, is_inside_a_trace, is_traced
from jaxanneal._runtime.host import to_device

_WIDE = 1e4  # the ratio of large terms to small ones from which float32 keeps under three digits of the small


class Model(abc.ABC):
    """An energy over states. A subclass is a `kernels.pytree` with a `size` and an `energy`.

    Register its kernel with `kernels.default_kernel`, and every driver and `solve` take it. The other members are
    `host_energy`, `rounding`, `floor`, `feasible`, `violated` and `sparse`, which have defaults.

    >>> import jax.numpy as jnp, jaxanneal as ja
    >>> @ja.kernels.pytree
    ... class Count(ja.Model):
    ...     size: int = ja.kernels.static()
    ...
    ...     def energy(self, states):
    ...         return jnp.sum(jnp.asarray(states, float), -1)
    >>> ja.energy(Count(3), [[1, 0, 1], [0, 0, 0]]).tolist()
    [2.0, 0.0]
    """

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """The number of variables."""

    @abc.abstractmethod
    def energy(self, states: ArrayLike) -> Array:
        """The energies [...] of states [..., n]. It should refuse concrete states that the model cannot have."""

    def host_energy(self, state: ArrayLike) -> float:
        """The energy of one concrete state, summed in float64."""
        with jax.enable_x64():
            return float(in_float64(self).energy(in_float64(state)))

    @property
    def rounding(self) -> float:
        """How far float32 may move an energy. Drivers compare states that are so near by `host_energy`."""
        return 0.0

    @property
    def host_rounding(self) -> float:
        """How far float64 may move an energy."""
        return self.rounding * 2.0**-29

    @property
    def floor(self) -> float:
        """An energy that no state can beat. `solve` stops if it gets there."""
        return -np.inf

    def feasible(self, states: ArrayLike) -> Array:
        """Whether states [..., n] meet the model's constraints, [...]."""
        return np.ones(np.shape(states)[:-1], bool)

    def violated(self, state: ArrayLike) -> np.ndarray:
        """The numbers of the rows that one concrete state violates, for a model that has rows."""
        return np.zeros(0, int)

    @property
    def sparse(self) -> bool:
        """Whether each variable meets few others, so that good states differ in separate patches."""
        return False


def in_float64(tree: PyTree) -> PyTree:
    """Concrete leaves on the host, with their floats widened.

    Each is a new view, because JAX remembers what it made of an array in 32-bit mode, and reuses that in 64-bit mode.
    """

    def widen(leaf: np.ndarray) -> np.ndarray:
        return (leaf.astype(float, copy=False) if leaf.dtype.kind == "f" else leaf).view()

    return jax.tree.map(widen, _on_host(tree))


def is_wide(*leaves: Array) -> bool:
    """Whether the largest of some concrete numbers would, in float32, blur the smallest tenth of them."""
    sizes = np.concatenate([[], *(abs(np.ravel(leaf)) for leaf in map(np.asarray, leaves))])
    sizes = sizes[(sizes > 0) & (sizes < np.inf)]
    tenth = (sizes.size - 1) // 10
    return bool(sizes.size and sizes.max() > _WIDE * np.partition(sizes, tenth)[tenth])


def largest_term(model: Model) -> float:
    """The size of the largest finite number in a concrete model, other than its offset."""
    terms = (leaf[np.isfinite(leaf)] for leaf in jax.tree.leaves(_on_host(model)) if leaf.ndim)
    return max((float(abs(each).max(initial=0)) for each in terms), default=0.0)


def summed_in_float64(function: Callable[..., PyTree], *args: PyTree) -> PyTree:
    """`function(*args)`, computed in float64 if all is concrete, so that large terms can cancel.

    The results are rounded to JAX's usual types.
    """
    if is_traced(args) or is_inside_a_trace():
        return function(*args)
    with jax.enable_x64():
        result = jax.device_get(function(*in_float64(args)))
    return to_device(result)


def _on_host(tree: PyTree) -> PyTree:
    return np.asarray(tree) if isinstance(tree, list) else jax.tree.map(np.asarray, tree)


def as_model(model: object) -> Model:
    if not isinstance(model, Model):
        raise TypeError(
            f"expected a model, such as one from ising, qubo, maxcut, potts or tsp, not {type(model).__name__}"
        )
    return model


def is_ready_made(model: Model) -> bool:
    """Whether the model's class is the library's own. A user's subclass may mean something else by the same fields."""
    return type(model).__module__.startswith("jaxanneal.")


def energy(model: Model, states: ArrayLike) -> Array:
    """The energies of states [..., n]: offset - s'Ws/2 - b's for spins, and as its constructor says for another model.

    Fractional spins, such as means, are allowed. Integers and booleans must be the model's two levels.

    >>> import jaxanneal as ja
    >>> ja.energy(ja.ising([[0, 2], [2, 0]], [0.5, 0]), [[1, 1], [1, -1]]).tolist()
    [-2.5, 1.5]
    """
    return as_model(model).energy(states)


def feasible(model: Model, states: ArrayLike) -> Array:
    """Whether each of states [..., n] meets the model's constraints, such as rows, hard clauses or a tour's roads.

    >>> import jaxanneal as ja
    >>> ja.feasible(ja.qubo([[1, 0], [0, 1]]), [[0, 1], [1, 1]]).tolist()
    [True, True]
    """
    return as_model(model).feasible(states)
