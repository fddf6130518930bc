"""A proposal for a mixed state, made of one proposal for each of its parts."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import PyTreeDef

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal._runtime.tracing.control import select
from jaxanneal.families.functions.proposals import Flip, Rearrangement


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
