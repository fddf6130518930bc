"""Ready proposals for `hastings`. All are symmetric, and their parameters may be traced."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import PyTreeDef

from jaxanneal._runtime.arrays import ArrayLike, PyTree, as_array, as_finite, is_traced
from jaxanneal._runtime.control import select
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core import noise
from jaxanneal.kernels.users_states import as_state, fits

Difference = Callable[[jax.Array, jax.Array, jax.Array], jax.typing.ArrayLike]


@pytree
class RandomWalk:
    scale: PyTree

    def __call__(self, key: jax.Array, x: PyTree) -> tuple[PyTree, float]:
        moved = self.move_all(key, jnp.zeros(1, jnp.uint32), jax.tree.map(lambda leaf: jnp.asarray(leaf)[..., None], x))
        return jax.tree.map(lambda leaf: leaf[..., 0], moved), 0.0

    def move_all(self, key: jax.Array, stream: jax.Array, position: PyTree) -> PyTree:
        """The same for all replicas at once, which is several times faster than with a key for each."""
        source = noise.independent(noise.normal, key, stream)
        drawn = 0

        def move(leaf: jax.Array, scale: jax.Array) -> jax.Array:
            nonlocal drawn
            if leaf.dtype == bool:
                raise TypeError("random_walk would turn a boolean leaf into real numbers; move that leaf with flip")
            visits = drawn + jnp.arange(leaf[..., 0].size, dtype=jnp.uint32).reshape(leaf.shape[:-1])
            drawn += visits.size
            return (leaf + scale[..., None] * source(visits)).astype(jnp.result_type(leaf, 0.0))

        return jax.tree.map(move, position, jax.tree.broadcast(self.scale, position))


@pytree
class Flip:
    levels: jax.Array
    difference: Difference | None = static()

    def __call__(self, key: jax.Array, x: jax.Array) -> tuple[Any, ...]:
        flat = _flat("flip", x)
        count = len(self.levels)
        site, shift = jax.random.randint(key, (2,), jnp.array([-1, 1]), jnp.array([x.size, count]))
        # Site -1 changes nothing. Otherwise a chain that accepts every move would alternate in parity.
        shift = shift * (site >= 0)
        site = jnp.maximum(site, 0)
        value = self.levels[(jnp.argmax(self.levels == flat[site]) + shift) % count]
        is_whole = not jnp.issubdtype(value.dtype, jnp.floating)
        if jnp.issubdtype(x.dtype, jnp.floating) or (is_whole and fits(self.levels, x.dtype)):
            value = value.astype(x.dtype)
        new = _put(flat, site, value).reshape(x.shape)
        if self.difference is None:
            return new, 0.0
        return new, 0.0, jnp.where(shift > 0, self.difference(x, site, value), 0)

    def uniform(self, key: jax.Array, x: jax.Array) -> jax.Array:
        """Any of the states that these moves can reach from x, each as likely."""
        return jax.random.choice(key, self.levels, x.shape)

    def log_count(self, x: jax.Array) -> jax.Array:
        """ln of the number of those states."""
        return x.size * jnp.log(len(self.levels))


@pytree
class Rearrangement(abc.ABC):
    """A move that reorders the entries of an array, given two random positions i and j."""

    difference: Difference | None = static()

    @abc.abstractmethod
    def moved(self, flat: jax.Array, i: jax.Array, j: jax.Array) -> jax.Array: ...

    def __call__(self, key: jax.Array, x: jax.Array) -> tuple[Any, ...]:
        flat = _flat(type(self).__name__.lower(), x)
        i, j = jax.random.randint(key, (2,), 0, x.size)
        new = self.moved(flat, i, j).reshape(x.shape)
        return (new, 0.0) if self.difference is None else (new, 0.0, jnp.where(i == j, 0, self.difference(x, i, j)))

    def uniform(self, key: jax.Array, x: jax.Array) -> jax.Array:
        return jax.random.permutation(key, x.ravel()).reshape(x.shape)

    def log_count(self, x: jax.Array) -> jax.Array:
        ordered = jnp.sort(x.ravel())
        place = jnp.arange(1, x.size + 1)
        return jnp.log(place / (place - jnp.searchsorted(ordered, ordered))).sum()  # the multinomial coefficient


@pytree
class Swap(Rearrangement):
    def moved(self, flat: jax.Array, i: jax.Array, j: jax.Array) -> jax.Array:
        return _put(_put(flat, i, flat[j]), j, flat[i])


@pytree
class Reverse(Rearrangement):
    def moved(self, flat: jax.Array, i: jax.Array, j: jax.Array) -> jax.Array:
        place = lax.iota(i.dtype, len(flat))
        is_between = (place >= jnp.minimum(i, j)) & (place <= jnp.maximum(i, j))
        return flat[jnp.where(is_between, i + j - place, place)]


@pytree
class Insert(Rearrangement):
    def moved(self, flat: jax.Array, i: jax.Array, j: jax.Array) -> jax.Array:
        place = lax.iota(i.dtype, len(flat))
        shifted = jnp.where((place >= i) & (place < j), jnp.roll(flat, -1), flat)
        shifted = jnp.where((place > j) & (place <= i), jnp.roll(flat, 1), shifted)
        return _put(shifted, j, flat[i])


def _flat(name: str, x: PyTree) -> jax.Array:
    if not isinstance(x, jax.Array) or not x.size:
        raise TypeError(f"{name} needs a state that is one array; for a pytree, call it on a leaf in your own propose")
    return x.ravel()


def _put(flat: jax.Array, index: jax.Array, value: jax.Array) -> jax.Array:
    """A select, because a scatter is slow once mapped over replicas."""
    return jnp.where(lax.iota(index.dtype, len(flat)) == index, value, flat)


@with_default_promotion
def random_walk(scale: PyTree = 1.0) -> RandomWalk:
    """Add Gaussian noise to every entry. `scale` is its standard deviation: a number, an array or a pytree of them.

    About 2.4/sqrt(entries) times the width of the target is best, which passes a quarter to a half of the moves.

    >>> import jax, jax.numpy as jnp, jaxanneal as ja
    >>> new, correction = ja.random_walk(0.1)(jax.random.key(0), jnp.zeros(3))
    >>> new.shape, float(correction)
    ((3,), 0.0)
    """
    scale = jax.tree.map(lambda leaf: as_finite("scale", leaf), as_state(scale))
    if not is_traced(scale) and any((leaf < 0).any() for leaf in jax.tree.leaves(scale)):
        raise ValueError("scale is a standard deviation, so it cannot be negative")
    return RandomWalk(scale)


@with_default_promotion
def flip(levels: ArrayLike = (-1, 1), *, difference: Difference | None = None) -> Flip:
    """Set one random entry of an array to another of `levels`: a list of values, or q for 0 to q - 1.

    `difference(x, site, value)`, if given, is dE when entry `site` of the flattened x becomes `value`.

    >>> import jaxanneal as ja
    >>> ja.anneal(0, ja.hastings(lambda x: -x.sum(), ja.flip(3), [0, 0, 0]), sweeps=20).best_state.tolist()
    [2, 2, 2]
    """
    levels = as_array("levels", levels)
    levels = jnp.asarray(levels) if levels.ndim else jnp.arange(int(levels))
    if levels.ndim != 1 or len(levels) < 2 or not (is_traced(levels) or len(set(levels.tolist())) == len(levels)):
        raise ValueError("levels must list two or more different values, or be their number")
    return Flip(levels, difference)


@with_default_promotion
def swap(*, difference: Difference | None = None) -> Swap:
    """Exchange two random entries of an array, which keeps a permutation one, and a partition's sizes.

    `difference(x, i, j)`, if given, is dE when those entries of the flattened x are exchanged.

    >>> import jax.numpy as jnp, jaxanneal as ja
    >>> ja.anneal(0, ja.hastings(lambda x: x @ jnp.arange(4), ja.swap(), [0, 1, 2, 3]), sweeps=20).best_state.tolist()
    [3, 2, 1, 0]
    """
    return Swap(difference)


@with_default_promotion
def reverse(*, difference: Difference | None = None) -> Reverse:
    """Reverse a random stretch of an array. This is the 2-opt move, which suits costs between neighbours in an order.

    `difference(x, i, j)`, if given, is dE when entries i to j of the flattened x, both included, are reversed. Either
    may be the larger.

    >>> import jax.numpy as jnp, jaxanneal as ja
    >>> path = ja.hastings(lambda x: abs(jnp.diff(x)).sum(), ja.reverse(), [3, 0, 4, 1, 2])
    >>> float(ja.anneal(0, path, sweeps=20).best_energy)
    4.0
    """
    return Reverse(difference)


@with_default_promotion
def insert(*, difference: Difference | None = None) -> Insert:
    """Move a random entry of an array to a random position, and shift those between. It suits schedules and rankings.

    `difference(x, i, j)`, if given, is dE when entry i of the flattened x moves so that it becomes entry j.

    >>> import jax.numpy as jnp, jaxanneal as ja
    >>> durations = jnp.array([5, 1, 3])
    >>> waiting = ja.hastings(lambda order: durations[order].cumsum().sum(), ja.insert(), [0, 1, 2])
    >>> ja.anneal(0, waiting, sweeps=20).best_state.tolist()
    [1, 2, 0]
    """
    return Insert(difference)


@pytree
class ByLeaf:
    """Moves one part of the state, which is drawn in proportion to the moves that it needs in a sweep."""

    proposals: tuple[Callable[[jax.Array, PyTree], tuple[Any, ...]], ...]
    structure: PyTreeDef = static()

    @staticmethod
    def of(tree: PyTree) -> "ByLeaf":
        proposals, structure = jax.tree.flatten(tree, is_leaf=callable)
        if not proposals or not all(map(callable, proposals)):
            raise TypeError("propose must be a function, or a tree like the state with a function at each leaf")
        as_pytrees: Any = (
            each if dataclasses.is_dataclass(each) else jax.tree_util.Partial(each) for each in proposals
        )
        return ByLeaf(tuple(as_pytrees), structure)

    def __call__(self, key: jax.Array, x: PyTree) -> tuple[PyTree, jax.Array]:
        choice_key, key = jax.random.split(key)
        needed = self.needed(x)
        turn = jax.random.randint(choice_key, (), 0, sum(needed))
        chosen = jnp.sum(turn >= np.cumsum(needed))
        parts = []
        log_odds = jnp.zeros(())
        for index, (propose, old) in enumerate(zip(self.proposals, self._parts(x), strict=True)):
            returned = propose(key, old)
            if not isinstance(returned, tuple) or len(returned) != 2 or jnp.size(returned[1]) != 1:
                raise TypeError("each proposal in a tree must return (its new leaf, one log ratio), and no dE")
            parts.append(select(chosen == index, returned[0], old))
            log_odds = jnp.where(chosen == index, jnp.reshape(returned[1], ()), log_odds)
        return self.structure.unflatten(parts), log_odds

    def needed(self, x: PyTree) -> list[int]:
        """The moves that each part gets in a sweep: one for each entry if it has a ready discrete proposal, or one."""
        pairs = zip(self.proposals, self._parts(x), strict=True)
        return [np.size(part) if isinstance(propose, Flip | Rearrangement) else 1 for propose, part in pairs]

    @property
    def is_discrete(self) -> bool:
        return all(isinstance(propose, Flip | Rearrangement) for propose in self.proposals)

    def uniform(self, key: jax.Array, x: PyTree) -> PyTree:
        proposals: Any = self.proposals
        triples = zip(proposals, jax.random.split(key, len(proposals)), self._parts(x), strict=True)
        return self.structure.unflatten([propose.uniform(key, part) for propose, key, part in triples])

    def log_count(self, x: PyTree) -> Any:
        proposals: Any = self.proposals
        return sum(propose.log_count(part) for propose, part in zip(proposals, self._parts(x), strict=True))

    def _parts(self, x: PyTree) -> list[PyTree]:
        try:
            return self.structure.flatten_up_to(x)
        except ValueError:
            cause = f"the tree of proposals is {self.structure}, but the state is {jax.tree.structure(x)}"
            raise ValueError(f"{cause}; give one proposal for each leaf") from None
