"""Metropolis-Hastings on any energy."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, PyTree, as_count, is_traced, namespace
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.control import select
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.gradients import refusing_gradients
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core import noise
from jaxanneal.families.functions.chain import ChainKernel, Energy, chain_fields
from jaxanneal.families.functions.proposals import ByLeaf, Flip, RandomWalk, Rearrangement
from jaxanneal.kernels.move_costs import count_changes
from jaxanneal.kernels.state import State
from jaxanneal.kernels.users_states import bind, cast_like

_FEW_MOVES = 0.005  # a walk on real numbers that accepts less than this has far too long a step
_LOCAL = 32  # if a proposal changes at most one entry in this many, a sweep makes several proposals


@pytree
class Hastings(ChainKernel):
    """The kernel that `hastings` returns.

    Attributes:
        propose, log_prior, moves: as given to `hastings`.
        incremental: whether `propose` also returns the change in energy.
        space: the proposal itself if it is a ready discrete one, which can count and draw the states. Otherwise None.
        needed: the proposals that offer each entry a change, if `moves` is None and the proposal is local.
        fixed: `needed` as a Python number, which an accelerator uses so that it need not wait for the host.
    """

    propose: Callable[[jax.Array, PyTree], tuple[Any, ...]]
    log_prior: Callable[[PyTree], jax.Array] | None
    incremental: bool = static()
    moves: int | None = static()
    space: Flip | Rearrangement | ByLeaf | None = None
    needed: Array | None = None
    fixed: int | None = static(default=None)
    redraws = False

    @property
    def work(self) -> int:
        return super().work * (self.moves or self.fixed or (1 if self.needed is None else self.size))

    @property
    def has_prior(self) -> bool:
        return self.log_prior is not None

    @property
    def least_acceptance(self) -> float:
        is_real = any(jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in jax.tree.leaves(self.start))
        return _FEW_MOVES if is_real and self.space is None else 0.0

    def for_annealing(self) -> "Hastings":
        return dataclasses.replace(self, moves=self.moves or int(np.clip(self.size, 10, 100)))

    def for_devices(self) -> "Hastings":
        if self.needed is None or is_traced(self.needed) or hardware().cpu:
            return self
        return dataclasses.replace(self, needed=None, fixed=int(self.needed))

    def log_volume(self, clamp: PyTree) -> Array | None:
        if self.volume is None and self.log_prior is None and self.space is not None:
            return self.space.log_count(self.start)
        return self.volume

    def draw_one(self, key: jax.Array) -> PyTree:
        if self.volume is None and self.space is not None:
            return self.space.uniform(key, self.start)
        return super().draw_one(key)

    def measure(self, state: State) -> jax.Array:
        return self.energy(state) if self.incremental else state.energy

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        source = noise.independent(noise.exponential, key, state.stream)

        def move(turn: jax.Array, carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
            old = carry[0].position
            stream = carry[0].stream
            if isinstance(self.propose, RandomWalk):
                new = self.propose.move_all(noise.sweep_key(key, turn), stream, old)
                proposed: tuple[PyTree, jax.Array, jax.Array | None] = (
                    new,
                    jax.vmap(self._prior_odds, -1)(old, new),
                    None,
                )
            else:
                proposed = jax.vmap(self._propose, -1, -1)(noise.keys(key, stream, turn), old)
            state, accepted = self._decide(carry[0], *proposed, temperature, source(3 * turn + 2))
            return state, carry[1] + accepted

        moves = self.moves or self.fixed or self.needed
        carry = (state, jnp.zeros_like(state.energy))
        if moves is None or self.moves == 1:
            return move(jnp.uint32(0), carry)
        state, accepted = lax.fori_loop(np.uint32(0), namespace(moves).uint32(moves), move, carry)
        return state, accepted / moves

    def trial(self, key: jax.Array, x: PyTree) -> PyTree:
        new, log_odds, _ = self._propose(key, x)
        return select(log_odds > -jnp.inf, new, x)

    def _propose(self, key: jax.Array, x: PyTree) -> tuple[PyTree, jax.Array, jax.Array | None]:
        """The new state, the part of its log odds that no temperature divides, and its dE if `incremental`."""
        new, log_odds, *change = self.propose(key, x)
        new = cast_like(new, x)
        log_odds = jnp.reshape(log_odds, ()) + self._prior_odds(x, new)
        return new, log_odds, jnp.asarray(change[0], float).reshape(()) if change else None

    def _prior_odds(self, x: PyTree, new: PyTree) -> jax.Array:
        return jnp.reshape(0.0 if self.log_prior is None else self.log_prior(new) - self.log_prior(x), ())

    def _decide(
        self,
        state: State,
        new: PyTree,
        log_odds: jax.Array,
        change: jax.Array | None,
        temperature: Array | float,
        draw: jax.Array,
    ) -> tuple[State, jax.Array]:
        energy = state.energy
        if change is None:
            new_energy = jax.vmap(self.energy_of, -1)(new)
            change = new_energy - energy
            allowed = jnp.isfinite(new_energy)
        else:
            new_energy = energy + change
            allowed = jnp.isfinite(change)
        accepted = allowed & (change < temperature * (draw + log_odds))
        position, energy = select(accepted, (new, new_energy), (state.position, energy))
        return state.replace(position=position, energy=energy), accepted

    def __repr__(self) -> str:
        return f"hastings({self.size} entries)"


@with_default_promotion
def hastings(
    energy: Energy,
    propose: Callable[[jax.Array, PyTree], tuple[Any, ...]] | PyTree,
    start: PyTree,
    *,
    moves: int | None = None,
    log_prior: Energy | None = None,
    log_volume: ArrayLike | None = None,
) -> Hastings:
    """The Metropolis-Hastings kernel: a move passes with probability min(1, exp(-dE/T) q(x|new)/q(new|x)).

    The functions are compiled in, so define them once. They may close over traced values.

    Args:
        energy: `energy(x)` of one state, which is any pytree of arrays. A move to inf or NaN is rejected.
        propose: `propose(key, x) -> (new x, log q(x|new) - log q(new|x))`, such as `random_walk`, `flip` or `swap`.
            It may return dE as a third value, which then spares the call of `energy`. For a mixed state, give a tree
            like it with a proposal at each leaf. Each move then changes one leaf.
        start: a state, or a function `start(key)` that draws one.
        moves: the number of proposals in a sweep. The default is 1, with three exceptions. A proposal that changes at
            most 1/32 of the entries is made often enough to offer each a change: `flip` on 200 entries gets 200.
            A tree gets one for each entry under a ready discrete proposal, and one for each other leaf. Otherwise
            `anneal` and `solve` make one for each entry of the state, but at least 10 and at most 100.
        log_prior: a term that the temperature leaves alone, so that the law is exp(log_prior(x) - E(x)/T).
        log_volume: for estimates of ln Z. Giving it says that `start(key)` draws from the law at T = inf, and that
            this is ln Z there: ln of the number of states, or 0 for a normalised prior. `flip`, `swap`, `reverse`
            and `insert` need none.

    >>> import jax.numpy as jnp, jaxanneal as ja
    >>> kernel = ja.hastings(lambda x: jnp.sum((x - 3) ** 2) / 2, ja.random_walk(1.5), [0, 0])
    >>> ja.sample(0, kernel, 1.0, samples=1000).values.mean((0, 1)).round().tolist()
    [3.0, 3.0]
    """
    if not callable(propose):
        propose = ByLeaf.of(propose)

    def move(key: jax.Array, x: PyTree) -> PyTree:
        returned = propose(key, x)
        if not isinstance(returned, tuple) or len(returned) not in (2, 3):
            raise TypeError(
                "propose must return (new x, log q(x|new) - log q(new|x)); for a symmetric move, (new x, 0)"
            )
        if any(jnp.size(value) != 1 for value in returned[1:]):
            raise ValueError("propose must return one number for the log ratio, and one for dE; sum over the entries")
        return returned[0]

    function, state, draw, volume = chain_fields(energy, start, log_volume, move, "propose")
    key = jax.random.key(0)
    incremental = len(jax.eval_shape(lambda: propose(key, state))) == 3
    prior = None if log_prior is None else bind(log_prior, state)
    moves = None if moves is None else as_count("moves", moves)
    space: Any = dataclasses.replace(propose, difference=None) if isinstance(propose, Flip | Rearrangement) else None
    if isinstance(propose, ByLeaf):
        moves = moves or sum(propose.needed(state))
        space = propose if propose.is_discrete else None
    bound = propose if isinstance(propose, RandomWalk) else bind(propose, key, state)
    kernel = Hastings(function, state, draw, volume, bound, prior, incremental, moves, space)
    if moves is None and kernel.size >= _LOCAL and not isinstance(propose, RandomWalk):
        return dataclasses.replace(kernel, needed=_moves_needed(bound, state)).for_devices()
    return kernel


@bounded_jit()
def _moves_needed(propose: Callable[[jax.Array, PyTree], tuple[Any, ...]], x: PyTree) -> jax.Array:
    new = jax.vmap(lambda key: propose(key, x)[0], out_axes=-1)(jax.random.split(jax.random.key(0), _LOCAL))
    changed = count_changes(new, jax.tree.map(lambda leaf: leaf[..., None], x))
    needed = sum(leaf.size for leaf in jax.tree.leaves(x)) // jnp.maximum(changed.max(), 1)
    return jnp.where(needed >= _LOCAL, needed, 1)
