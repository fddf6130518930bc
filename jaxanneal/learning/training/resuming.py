"""Taking up an earlier result, which may have come from a file or have had other arguments."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.control import select
from jaxanneal.learning.objectives.base import Objective
from jaxanneal.learning.training import optimizers
from jaxanneal.learning.training.optimizers import Stored
from jaxanneal.learning.training.records import Run, Watch, trained_machine
from jaxanneal.learning.training.results import FitResult
from jaxanneal.learning.training.settings import Settings, Stops


def taken_up(settings: Settings, key: jax.Array, fresh: Run, earlier: FitResult, given: PyTree, stops: Stops) -> Run:
    """A `fresh` run from the earlier machine, with all that still applies of the earlier state put in."""
    before = earlier.state
    state = dataclasses.replace(
        fresh.state,
        optimizer_state=_optimizer_state(settings, fresh.state.optimizer_state, earlier, given),
        chains=_chains(settings.objective, fresh.state.chains, earlier),
        steps=before.steps,
    )
    best = fresh.best and (earlier.best or fresh.best._replace(step=before.steps))
    watch = fresh.watch
    if watch is not None and earlier.watch is not None and earlier.watch.fits(watch):
        saved: Watch = jax.tree.unflatten(jax.tree.structure(watch), earlier.watch.arrays)
        same_rows, same_held_out = jnp.isclose(saved.fingerprints, watch.fingerprints, rtol=1e-4)
        watch = select(same_rows, saved._replace(fingerprints=watch.fingerprints), watch)
        best = best and best._replace(score=jnp.where(same_held_out, best.score, -jnp.inf))
    elif best is not None and stops.held_out is not None:
        best = best._replace(score=settings.objective.score(key, best.machine, stops.held_out))
    return fresh._replace(state=state, best=best, watch=watch, machine=trained_machine(settings, state))


def _optimizer_state(settings: Settings, fresh: PyTree, earlier: FitResult, given: PyTree) -> PyTree:
    state = earlier.state.optimizer_state
    machine = earlier.state.machine
    if settings.by_default and _is_scheduled_adam(state, machine):  # the default optimiser of format 2
        return fresh
    return optimizers.renew(optimizers.restore(settings.optimizer, state, machine), earlier.given, given)


def _is_scheduled_adam(state: PyTree, machine: Any) -> bool:
    import optax

    return isinstance(state, Stored) and state.fits(jax.eval_shape(optax.adam(lambda _: 0).init, machine))


def _chains(objective: Objective, fresh: PyTree, earlier: FitResult) -> PyTree:
    """The earlier chains, if they belong to the same statistics."""
    before = earlier.state
    if before.phases is not None and _owner_of_chains(before.phases) != _owner_of_chains(objective):
        return fresh
    structure: Any = jax.tree.structure(fresh)
    if before.phases is None or structure == jax.tree.structure(before.chains):
        return before.chains
    # In format 2, some chains had other companions. Their states came first, as they do now.
    like, *others = jax.tree.leaves(fresh)
    states = jnp.resize(jax.tree.leaves(before.chains)[0], like.shape).astype(like.dtype)
    return jax.tree.unflatten(structure, [states, *others])


def _owner_of_chains(objective: Objective) -> object:
    """The statistics of the free phase or, if it has none, the objective itself."""
    return getattr(objective, "free", objective)
