"""The recombination protocol, and `recombine`."""

import abc
import functools
from collections.abc import Callable

import numpy as np

from jaxanneal._runtime.arrays import ArrayLike, Clamp, as_array, is_traced
from jaxanneal.core.finite import FiniteModel, SiteModel, check_sites
from jaxanneal.core.model import Model, as_model


class Recombination(abc.ABC):
    """A way to make one state from several of one model. A subclass defines `merge`.

    States are NumPy arrays [n]. Register a subclass with `default_recombination`, and `solve` and `recombine` use it.
    The other members are `merge_all`, `is_cheap` and `gains_from_many`, which have defaults.

    >>> import numpy as np, jaxanneal as ja
    >>> class Union(ja.solving.Recombination):  # for a model in which every 1 lowers the energy
    ...     def merge(self, first, second):
    ...         return np.maximum(first, second)
    >>> Union().merge_all(np.eye(3, dtype=int)).tolist()
    [1, 1, 1]
    """

    @abc.abstractmethod
    def merge(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """A state whose energy is no higher than that of either of the two."""

    def merge_all(self, states: np.ndarray, stop: Callable[[], object] = bool) -> np.ndarray:
        """One state from many [k, n]. By default they are merged in pairs, then pairs of pairs, and so on.

        A slow subclass should return early once `stop()` is true.
        """
        half = len(states) // 2
        if not half:
            return states[0]
        return self.merge(self.merge_all(states[:half], stop), self.merge_all(states[half:], stop))

    def is_cheap(self, count: int) -> bool:
        """Whether `merge_all` of so many states takes less time than a short run that makes them."""
        return False

    @property
    def gains_from_many(self) -> bool:
        """Whether merging many states is likely to beat the best of them. If not, `solve` merges only a few."""
        return True


@functools.singledispatch
def default_recombination(model: Model, clamp: Clamp | None = None) -> Recombination | None:
    """The `Recombination` that `solve` and `recombine` use for a model, or None. It is looked up by the model's type.

    Add yours with `default_recombination.register(YourModel, lambda model, clamp: YourRecombination(model))`.
    A merge must keep the sites that `clamp` holds.

    >>> import numpy as np, jaxanneal as ja
    >>> chain = ja.ising(1.0, 0.1, graph=ja.graphs.lattice(5, periodic=False))
    >>> ja.solving.default_recombination(chain).merge(np.array([-1, 1, 1, 1, 1]), np.array([1, 1, 1, 1, -1])).tolist()
    [1, 1, 1, 1, 1]
    """
    return None


def held_sites(model: FiniteModel, clamp: Clamp | None) -> np.ndarray:
    """A mask [n] of the sites that the clamp holds in any replica."""
    return np.zeros(model.size, bool) if clamp is None else np.atleast_2d(model.as_clamp(clamp)[0]).any(0)


def recombine(model: Model, states: ArrayLike, *, clamp: Clamp | None = None) -> np.ndarray:
    """One state [n] that is at least as good as each of `states` [R, n]. Not for `jit` or `vmap`.

    Where two states of spins or labels differ, each connected patch of the difference is taken from whichever state
    has it at the lower energy. Without biases, the negation of a state is tried too, and labels that are all alike
    are renamed to match. Patches of labels are also split by label, and a whole region may take a new label.
    The gain is largest on big, sparse graphs of low dimension. On dense graphs there is none.

    Tours trade the edges in which they differ. They must be symmetric, with no fixed edge and up to 20,000 cities.

    Args:
        clamp: `(mask, values)` for the sites to hold. If there is none, and there are three states or more, the
            sites on which they all agree are held.

    >>> import jaxanneal as ja
    >>> chain = ja.ising(1.0, 0.1, graph=ja.graphs.lattice(5, periodic=False))
    >>> ja.recombine(chain, [[-1, 1, 1, 1, 1], [1, 1, 1, 1, -1]]).tolist()
    [1, 1, 1, 1, 1]
    """
    if default_recombination.dispatch(type(as_model(model))) is default_recombination.dispatch(object):
        raise TypeError(
            f"expected a model from potts, ising, qubo, maxcut or tsp, not {type(model).__name__}; "
            "give another kind a recombination with ja.solving.default_recombination.register"
        )
    if is_traced(model, states, clamp):
        raise TypeError("recombine runs on the host, so it cannot be used under jit or vmap; call it on the results")
    if isinstance(model, SiteModel):
        states = check_sites(model).as_states("states", states).astype(model.alphabet.dtype)
    states = np.asarray(as_array("states", states))
    if states.ndim != 2 or not len(states):
        raise ValueError(f"states must be [R, {model.size}] with one row or more, not {list(states.shape)}")
    if isinstance(model, SiteModel):
        clamp = _common_clamp(model, states, clamp)
    else:
        model.energy(states)  # it refuses states that the model cannot have
    if (recombination := default_recombination(model, clamp)) is None:
        raise ValueError(
            f"{model!r} cannot be recombined; "
            "tours recombine only if symmetric, of 5 to 20,000 cities, with no fixed edge or clamp"
        )
    return recombination.merge_all(states)


def _common_clamp(model: SiteModel, states: np.ndarray, clamp: Clamp | None) -> Clamp:
    if clamp is None:
        return (states == states[0]).all(0) & (len(states) > 2), states[0]
    mask, values = model.as_clamp(clamp)
    if mask.ndim != 1 or (mask & (states != values)).any():
        raise ValueError("there must be one clamp for all the states, and each must agree with it")
    return clamp
