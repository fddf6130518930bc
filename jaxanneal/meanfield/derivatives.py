"""The derivatives of annealed means.

The fast sweeps cannot be differentiated. So when JAX asks for a derivative, the run is made again by colour blocks,
which visit the sites in the same order and draw the same noise.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.control import select
from jaxanneal._runtime.host import fold_in
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal.core import noise
from jaxanneal.kernels.state import State


class Course(NamedTuple):
    """All that decides the means of a run.

    Attributes:
        settings: the kernel's noise and damping.
        start, clamp: as the kernel has prepared them.
        first: the number of the first sweep.
    """

    model: Any
    settings: dict[str, Array]
    schedule: Array
    start: PyTree
    clamp: PyTree
    key: jax.Array
    first: Any


def with_derivatives(means: jax.Array, build: Callable[..., Any], course: Course) -> jax.Array:
    """The `means` of a run, differentiable in its `course`.

    `build(model, **settings)` gives the run's kernel on colour blocks.
    """
    leaves, structure = jax.tree.flatten(course)
    replicas = len(means)

    @jax.custom_jvp
    def annealed(means: jax.Array, leaves: list[Any]) -> jax.Array:
        return means

    @with_default_promotion
    def differentiate(primals: PyTree, tangents: PyTree) -> tuple[jax.Array, jax.Array]:
        moving = {place: each for place, each in enumerate(tangents[1]) if not isinstance(each, SymbolicZero)}

        def replayed(varied: dict[int, jax.Array]) -> jax.Array:
            course = jax.tree.unflatten(structure, [varied.get(place, leaf) for place, leaf in enumerate(primals[1])])
            return _anneal(build(course.model, **course.settings).for_annealing(), replicas, course)

        return jax.jvp(replayed, ({place: primals[1][place] for place in moving},), (moving,))

    annealed.defjvp(differentiate, symbolic_zeros=True)
    return annealed(lax.stop_gradient(means), leaves)


def _anneal(kernel: Any, replicas: int, course: Course) -> jax.Array:
    """The sweeps of `anneal`, in about sqrt(sweeps) blocks.

    A gradient keeps only the state before each block, and then before each sweep of one block. It makes the rest again.
    """
    sweeps = len(course.schedule)
    length = math.isqrt(sweeps - 1) + 1
    numbers = np.arange(sweeps + -sweeps % length).reshape(-1, length)
    key = fold_in(course.key, 1)

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def sweep(state: State, number: jax.Array) -> tuple[State, None]:
        temperature = jnp.asarray(course.schedule, float)[jnp.minimum(number, sweeps - 1)]
        moved = kernel._step(noise.sweep_key(key, course.first + number), state, temperature)[0]
        return select(number < sweeps, moved.replace(energy=state.energy), state), None

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def block(state: State, numbers: jax.Array) -> tuple[State, None]:
        return lax.scan(sweep, state, numbers)

    state = kernel.init(fold_in(course.key, 0), replicas, course.start, course.clamp)
    return kernel.split(kernel.positions(lax.scan(block, state, numbers)[0]))[1]
