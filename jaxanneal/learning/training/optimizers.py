"""Applying any optax optimiser, and taking up its state again."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.learning.objectives.base import Objective, loss_function
from jaxanneal.learning.training.whitening import WhitenedState

if TYPE_CHECKING:  # optax takes a while to import, which the command line need not pay
    from optax import GradientTransformation

_NEEDS_VALUE = (
    "this optimizer needs the loss's value (as lbfgs, sophia and reduce_on_plateau do), but sampling has only a "
    "gradient; use one such as adam, or statistics=ja.Exact(), or objective=ja.PseudoLikelihood()"
)
_UNSUITED = (
    "this optimizer needs more than the batch's mean gradient, the parameters and the loss. The Boltzmann rule gives "
    "no gradient for each row, as dpsgd needs; and lookahead must be outermost, with the chain inside it."
)
_MISFITS = TypeError, ValueError, AttributeError  # what optax raises when it is not given what it needs
_WAYS_TO_GIVE_A_LOSS = (  # the extra arguments of line searches, of sophia, and of sam
    lambda loss, machine, gradient: {"value": loss(machine), "grad": gradient, "value_fn": loss},
    lambda loss, machine, gradient: {"obj_fn": loss},
    lambda loss, machine, gradient: {"grad_fn": lambda machine, _: jax.grad(loss)(machine)},
)
_ANOTHER = (
    "the result was trained with another kind of optimizer; pass that one, or the result's .machine to start afresh"
)


@pytree
class Stored:
    """A private state, such as an optimiser's, as a file holds it: its arrays and their paths, but no classes."""

    arrays: tuple[jax.Array, ...]
    places: tuple[str, ...] = static()

    @staticmethod
    def of(state: PyTree) -> "Stored":
        if isinstance(state, Stored):
            return state
        pairs = jax.tree.leaves_with_path(state)
        arrays = (jax.random.key_data(leaf) if _is_key(leaf) else leaf for _, leaf in pairs)
        return Stored(tuple(arrays), tuple(jax.tree_util.keystr(path) for path, _ in pairs))

    def fits(self, like: PyTree) -> bool:
        """Whether it has the paths and the shapes of `like`."""
        wanted = jax.eval_shape(Stored.of, like)
        return self.places == wanted.places and [*map(jnp.shape, self.arrays)] == [each.shape for each in wanted.arrays]


def start(optimizer: "GradientTransformation", machine: Any) -> PyTree:
    return _with_one_set(optimizer).init(machine)


def update(
    optimizer: "GradientTransformation",
    objective: Objective,
    gradient: Any,
    state: PyTree,
    machine: Any,
    batch: Array,
) -> tuple[Any, PyTree]:
    """The new parameters and the optimiser's new state.

    Most optimisers need only the gradient, so they are first tried without the loss, which takes time to trace.
    """
    import optax

    state = restore(optimizer, state, machine)
    step = functools.partial(optax.with_extra_args_support(_with_one_set(optimizer)).update, gradient, state, machine)
    if _is_whitened(state):
        step = functools.partial(step, batch=batch)
    try:
        updates, state = step()
    except _MISFITS as error:
        with_a_loss = next((extras for extras in _WAYS_TO_GIVE_A_LOSS if _runs_with(step, extras, gradient)), None)
        if with_a_loss is None:
            raise TypeError(f"{_UNSUITED} It said: {error}") from error
        if not objective.has_loss(machine, len(batch)):
            raise TypeError(_NEEDS_VALUE) from None
        updates, state = step(**with_a_loss(loss_function(objective, batch), machine, gradient))
    if [*map(jnp.shape, jax.tree.leaves(updates))] != [*map(jnp.shape, jax.tree.leaves(machine))]:
        raise TypeError(f"{_UNSUITED} Its updates do not have the shapes of the parameters.")
    return optax.apply_updates(machine, updates), state


def _runs_with(step: Callable[..., PyTree], extras: Callable[..., dict[str, Any]], gradient: Any) -> bool:
    """Whether a step that failed on the gradient alone can be traced once it is given a loss."""
    try:
        jax.eval_shape(lambda: step(**extras(lambda _: jnp.zeros(()), gradient, gradient)))
    except _MISFITS:
        return False
    return True


def restore(optimizer: "GradientTransformation", state: PyTree, machine: Any) -> PyTree:
    """An earlier state in this optimiser's own classes. Raises if another kind made it."""
    fresh = jax.eval_shape(functools.partial(start, optimizer), machine)
    structure: Any = jax.tree.structure(fresh)
    blanks = jax.tree.leaves(fresh)
    stored = Stored.of(state)
    if not stored.fits(fresh):
        raise ValueError(_ANOTHER)
    if not isinstance(state, Stored):
        if structure != jax.tree.structure(state):
            raise ValueError(_ANOTHER)
        return state
    if any(map(_is_key, blanks)):  # only a real key can say what kind it is
        blanks = jax.tree.leaves(start(optimizer, machine))
    return structure.unflatten(
        jax.random.wrap_key_data(array, impl=jax.random.key_impl(blank)) if _is_key(blank) else array
        for array, blank in zip(stored.arrays, blanks, strict=True)
    )


def injected(state: PyTree) -> list[dict[str, Array]]:
    """The hyperparameters of each `optax.inject_hyperparams` in a state."""
    return [dict(node.hyperparams) for node in jax.tree.leaves(state, _is_injected) if _is_injected(node)]


def renew(state: PyTree, before: PyTree, given: PyTree) -> PyTree:
    """Update the injected hyperparameters in `state` wherever those `given` now differ from those given `before`.

    The others keep their values, which the user may have set by hand.
    """
    pairs = zip(given if before is None else before, given, strict=True)

    def one(node: PyTree) -> PyTree:
        if not _is_injected(node):
            return node
        values = jax.tree.map(lambda own, old, new: jnp.where(old == new, own, new), node.hyperparams, *next(pairs))
        return node._replace(hyperparams=values)

    return jax.tree.map(one, state, is_leaf=_is_injected)


def _is_whitened(state: PyTree) -> bool:
    return any(
        isinstance(node, WhitenedState) for node in jax.tree.leaves(state, lambda n: isinstance(n, WhitenedState))
    )


def _is_injected(node: object) -> bool:
    return hasattr(node, "hyperparams")


def _is_key(leaf: PyTree) -> bool:
    return jnp.issubdtype(getattr(leaf, "dtype", float), jax.dtypes.prng_key)


def _with_one_set(optimizer: "GradientTransformation") -> "GradientTransformation":
    """`optax.lookahead` has two sets of parameters. The machine is the fast one, and the slow one joins the state."""
    import optax

    if getattr(optimizer.init, "__module__", None) != optax.lookahead.__module__:
        return optimizer

    def step(gradient: Any, state: PyTree, machine: Any) -> PyTree:
        updates, inner = optimizer.update(gradient, state[0], optax.LookaheadParams(machine, state[1]))
        return updates.fast, (inner, optax.apply_updates(state[1], updates.slow))

    return optax.GradientTransformation(
        lambda start: (optimizer.init(optax.LookaheadParams(start, start)), start), step
    )
