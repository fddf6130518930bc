"""Gibbs sampling from the user's own conditionals."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, PyTree, check_choice
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.gradients import refusing_gradients
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core.noise import keys
from jaxanneal.families.functions.chain import ChainKernel, Energy, chain_fields, each_chain
from jaxanneal.kernels.choice import SCANS
from jaxanneal.kernels.move_costs import SCORCHING, count_changes
from jaxanneal.kernels.state import State
from jaxanneal.kernels.users_states import bind, cast_like

_Conditionals = Callable[..., ArrayLike] | tuple[Callable[..., PyTree], ...]


@pytree
class GeneralGibbs(ChainKernel):
    """The kernel that `general_gibbs` returns. `conditionals` is one function of an index, or a tuple of functions."""

    conditionals: _Conditionals
    scan: str = static()

    @property
    def count(self) -> int:
        return len(self.conditionals if isinstance(self.conditionals, tuple) else self.start)

    @property
    def work(self) -> int:
        return super().work + 200 * self.count

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        order = jnp.arange(self.count)
        if self.scan == "random":  # shared by the replicas, which then need no scatter
            key, order_key = jax.random.split(key)
            order = jax.random.randint(order_key, order.shape, 0, self.count)

        def redraw(turn: Any, moved: State) -> State:
            index = turn if unrolled else order[turn]

            def advance(key: jax.Array, x: PyTree, energy: jax.Array, temperature: jax.Array) -> PyTree:
                return _redraw(self.conditionals, key, x, index, temperature), energy, energy

            return each_chain(advance, keys(key, state.stream, turn), moved, temperature)[0]

        if unrolled := isinstance(self.conditionals, tuple) and self.scan != "random" and not hardware().cpu:
            new = functools.reduce(
                lambda moved, turn: redraw(turn, moved), np.arange(self.count, dtype=np.uint32), state
            )
        else:
            new = lax.fori_loop(np.uint32(0), np.uint32(self.count), redraw, state)
        return self.refresh(new), count_changes(new.position, state.position) / self.size

    def trial(self, key: jax.Array, x: PyTree) -> PyTree:
        key, index_key = jax.random.split(key)
        index = jax.random.randint(index_key, (), 0, self.count)
        return _redraw(self.conditionals, key, x, index, jnp.asarray(SCORCHING))

    def __repr__(self) -> str:
        return f"general_gibbs({self.count} components, scan={self.scan!r})"


def _redraw(conditionals: _Conditionals, key: jax.Array, x: PyTree, index: jax.Array, temperature: jax.Array) -> PyTree:
    if not isinstance(conditionals, tuple):
        return lax.dynamic_update_index_in_dim(
            x, jnp.asarray(conditionals(key, x, index, temperature), x.dtype), index, 0
        )
    draws = [lambda draw=draw: cast_like(draw(key, x, temperature), x) for draw in conditionals]
    if hardware().cpu:
        return lax.switch(index, draws)
    # A branch would wait for the host. Where the index is a constant, XLA drops the other draws.
    return jax.tree.map(lambda *leaves: lax.select_n(jnp.int32(index), *leaves), *(draw() for draw in draws))


@with_default_promotion
def general_gibbs(
    energy: Energy,
    conditionals: Callable[..., Any] | Sequence[Callable[..., PyTree]],
    start: PyTree,
    *,
    scan: str = "systematic",
    log_volume: ArrayLike | None = None,
) -> GeneralGibbs:
    """Redraw each component in turn from its conditional under exp(-E/T), given the newest values of the others.

    The acceptance that drivers report is the share of entries that a sweep changed.

    Args:
        energy, start, log_volume: as for `hastings`.
        conditionals: for a state that is one array, `draw(key, x, i, temperature)`, which returns a new x[i].
            For any state, a list of `draw(key, x, temperature)`, each returning x with one block redrawn.
        scan: "systematic", or "random" to draw as many components as there are.

    >>> import jax, jax.numpy as jnp, jaxanneal as ja
    >>> def draw(key, x, i, temperature):
    ...     return x[1 - i] / 2 + temperature**0.5 * jax.random.normal(key)
    >>> ja.general_gibbs(lambda x: (x @ x - x[0] * x[1]) / 2, draw, [0, 0])
    general_gibbs(2 components, scan='systematic')
    """
    check_choice("scan", scan, SCANS)
    if not callable(conditionals) and not (conditionals and all(map(callable, conditionals))):
        raise TypeError("conditionals must be a function, or a list of one or more")
    index = jnp.asarray(np.zeros((), int))
    temperature = jnp.asarray(np.ones(()))

    def move(key: jax.Array, x: PyTree) -> PyTree:
        if not callable(conditionals):
            for draw in conditionals:
                new = draw(key, x, temperature)
                if jax.tree.map(jnp.shape, new) != jax.tree.map(jnp.shape, x):
                    raise ValueError("each function in a list of conditionals must return the whole state")
                x = new
            return x
        if not isinstance(x, jax.Array) or not x.ndim or not len(x):
            raise TypeError("one conditional needs a state that is one array; for another state give a list of them")
        value = jnp.asarray(conditionals(key, x, index, temperature))
        return jnp.broadcast_to(value, (len(x), *value.shape))

    function, state, first, volume = chain_fields(energy, start, log_volume, move, "the conditional")
    key = jax.random.key(0)
    if callable(conditionals):
        return GeneralGibbs(function, state, first, volume, bind(conditionals, key, state, index, temperature), scan)
    blocks = tuple(bind(draw, key, state, temperature) for draw in conditionals)
    return GeneralGibbs(function, state, first, volume, blocks, scan)
