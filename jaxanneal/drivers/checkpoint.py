"""What a result keeps so that its run can go on."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, KeyLike, PyTree, as_key, is_traced
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.kernels.state import State


@pytree
class Checkpoint:
    """Where a run stands, in its driver's own terms. A key of None with `start=result` goes on from here.

    Attributes:
        key_data, key_kind: the key that the run was given.
        driver: the name of the driver.
        sweeps: how many have been made. It is a leaf, so that results of runs of any length have one structure.
        replicas: how many there are.
        own: the arrays that the replicas carry, with the replica axis last.
        shared: the driver's other arrays.
    """

    key_data: Array
    key_kind: str = static()
    driver: str = static()
    sweeps: Any
    replicas: int = static()
    own: tuple[Array, ...] = ()
    shared: tuple[Array, ...] = ()

    def __repr__(self) -> str:
        return f"Checkpoint({self.driver}, after {self.sweeps} sweeps)"


def key_and_checkpoint(key: KeyLike | None, start: PyTree, driver: str) -> tuple[jax.Array, Checkpoint | None]:
    """The key of a run and, if the user's is None, the checkpoint of the earlier result that `start` must be."""
    if key is not None:
        return as_key(key), None
    checkpoint = getattr(start, "checkpoint", None)
    if checkpoint is None or checkpoint.driver != driver:
        raise TypeError(f"a key of None continues a run, so start must be an earlier result of {driver}; or give a key")
    if is_traced(checkpoint.sweeps) or np.ndim(checkpoint.sweeps):
        raise TypeError(
            "a run can be continued only from one result that is not an argument of jit or vmap; "
            "close over it, or give a key"
        )
    key = jax.random.wrap_key_data(checkpoint.key_data, impl=checkpoint.key_kind)
    return key, dataclasses.replace(checkpoint, sweeps=int(checkpoint.sweeps))


def moving_part(state: State | None) -> PyTree:
    """What a checkpoint keeps of a state. The clamp and the streams are made again."""
    return state and (state.position, state.energy, state.data)


def with_moving_part(state: Any, part: PyTree) -> Any:
    return state and state.replace(position=part[0], energy=part[1], data=part[2])


def filled_like(fresh: PyTree, stored: tuple[Array, ...], replicas: int | None) -> PyTree:
    """`fresh` with the `stored` leaves in place of its own. Given `replicas`, only that many columns are replaced."""
    leaves, structure = jax.tree.flatten(fresh)
    shapes = [leaf.shape if replicas is None else (*leaf.shape[:-1], replicas) for leaf in leaves]
    if shapes != [np.shape(array) for array in stored]:
        raise ValueError(
            "this run cannot go on with these arguments; give the same model or kernel and options as before"
        )

    def filled(leaf: jax.Array, array: Array) -> jax.Array:
        array = jnp.asarray(array, leaf.dtype)
        return array if replicas is None else leaf.at[..., :replicas].set(array)

    return jax.tree.unflatten(structure, map(filled, leaves, stored))
