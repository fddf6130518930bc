"""Several kernels of one model as one."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, PyTree, as_finite, is_traced
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.control import repeat
from jaxanneal._runtime.gradients import refusing_gradients
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree
from jaxanneal.core import noise
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.binding import BoundKernel, model_of, unbound
from jaxanneal.kernels.state import State, advance
from jaxanneal.kernels.temperatures import not_compiled, range_of


def _as_first(name: str) -> property:
    return property(lambda self: getattr(self.kernels[0], name))


@pytree
class Composite(Kernel):
    """The kernel that `cycle` and `mix` return. `weights` is None for a cycle.

    Its state is the first kernel's, but for `held`, which has an entry for each kernel.
    """

    kernels: tuple[Kernel, ...]
    weights: Array | None

    tracks_energy = True
    uses_streams = property(lambda self: all(kernel.uses_streams for kernel in self.kernels))  # type: ignore[assignment]
    pairs = property(lambda self: any(kernel.pairs for kernel in self.kernels))  # type: ignore[assignment]
    exact = property(lambda self: all(kernel.exact for kernel in self.kernels))
    has_prior = property(lambda self: any(kernel.has_prior for kernel in self.kernels))
    work = property(lambda self: sum(kernel.work for kernel in self.kernels))
    offset = _as_first("offset")
    size = _as_first("size")
    binding = property(lambda self: getattr(self.kernels[0], "binding", None))
    default_replicas = _as_first("default_replicas")
    default_sweeps = _as_first("default_sweeps")

    def prepare(self, start: PyTree, clamp: Clamp | None) -> tuple[PyTree, PyTree, int | None]:
        start, _, rows = self.kernels[0].prepare(start, clamp)
        return start, None if clamp is None else tuple(k.prepare(None, clamp)[1] for k in self.kernels), rows

    @with_default_promotion
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        first, *others = clamp or [None] * len(self.kernels)
        state = self.kernels[0].init(key, replicas, start, first)
        held = (k.init(key, replicas, None, own).held for k, own in zip(self.kernels[1:], others, strict=True))
        return state.replace(held=(state.held, *held))

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        first = self.kernels[0]
        carry = (_first(state), jnp.zeros_like(state.energy))
        chosen = None
        if self.weights is not None:
            chosen = jax.random.categorical(jax.random.fold_in(key, 0), jnp.log(self.weights))
        for index, kernel in enumerate(self.kernels):

            def sweep(_: object, carry: tuple[State, jax.Array], index: int = index, kernel: Kernel = kernel) -> PyTree:
                own = _hand_over(first, kernel, carry[0], state.held[index])
                own, share = advance(kernel, noise.sweep_key(key, np.array(index + 1)), own, temperature)
                return _hand_over(kernel, first, own, state.held[0]), carry[1] + share

            # A loop of one turn or none, because inside a `lax.cond` XLA copies all the spins at every visit.
            carry = sweep(0, carry) if chosen is None else repeat(0, (chosen == index).astype(int), 1, sweep, carry)
        return carry[0].replace(held=state.held), carry[1] / (len(self.kernels) if chosen is None else 1)

    @refusing_gradients
    def energy(self, state: State) -> jax.Array:
        return self.kernels[0].energy(_first(state))

    @with_default_promotion
    def positions(self, state: State) -> PyTree:
        return self.kernels[0].positions(_first(state))

    @not_compiled
    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        return range_of(self.kernels[0])

    @with_default_promotion
    def descend(self, state: State) -> State:
        return self.kernels[0].descend(_first(state)).replace(held=state.held)

    def log_volume(self, clamp: PyTree) -> Array | float | None:
        return self.kernels[0].log_volume(clamp and clamp[0])

    def draw_at_infinity(self, key: jax.Array, state: State) -> State:
        return self.kernels[0].draw_at_infinity(key, _first(state)).replace(held=state.held)

    def trapped(self, state: State) -> Array | bool:
        return self.kernels[0].trapped(_first(state))

    def alone(self) -> Kernel:
        whole = [kernel.alone() for kernel in self.kernels]
        if any(mended is kernel for mended, kernel in zip(whole, self.kernels, strict=True)):
            return self
        return Composite(tuple(whole), self.weights)

    def for_annealing(self) -> "Composite":
        return Composite(tuple(kernel.for_annealing() for kernel in self.kernels), self.weights)

    def for_devices(self) -> "Composite":
        return Composite(tuple(kernel.for_devices() for kernel in self.kernels), self.weights)

    def __repr__(self) -> str:
        return f"{'cycle' if self.weights is None else 'mix'}({', '.join(map(repr, self.kernels))})"


def _first(state: State) -> State:
    return state.replace(held=state.held[0])


def _hand_over(giver: Kernel, taker: Kernel, state: State, held: PyTree) -> State:
    """Convert `state` from the giver's layout to the taker's. If they differ, it goes through the user's form."""
    if giver.form == taker.form and not isinstance(taker, Composite):
        return state.replace(held=held)
    start = taker.prepare(giver.positions(state), None)[0]
    return taker.refresh(taker.init(jax.random.key(0), len(state.stream), start)).replace(
        stream=state.stream, held=held
    )


@bounded_jit()
def _agree(first: Kernel, other: Kernel) -> jax.Array:
    """Whether two kernels see some random states, and their energies, alike."""
    state = first.refresh(first.init(jax.random.key(1), 8))
    state = advance(first, jax.random.key(2), state, first.temperature_range()[0])[0]
    handed = _hand_over(first, other, state, other.init(jax.random.key(1), 8).held)
    same = jax.tree.map(jnp.array_equal, first.positions(state), other.positions(handed))
    ours = first.energy(state)
    theirs = other.energy(handed) + (other.offset - first.offset)
    scale = jnp.max(abs(ours), where=jnp.isfinite(ours), initial=0) + jnp.abs(first.offset)
    return jnp.all(jnp.array(jax.tree.leaves(same))) & jnp.allclose(ours, theirs, 0, 1e-4 * scale)


def _join(kernels: Sequence[Kernel], weights: Array | None) -> Composite:
    if not kernels or not all(isinstance(kernel, Kernel) for kernel in kernels):
        raise TypeError("give one kernel or more as separate arguments, as in (ja.gibbs(model), ja.metropolis(model))")
    first = kernels[0]
    model = model_of(kernels[0])
    for kernel in kernels[1:]:
        if model is not None and model_of(kernel) is model:
            continue
        agree = kernel.size == first.size and _agree(*unbound((first, kernel)))
        if not is_traced(agree) and not agree:
            raise ValueError(
                f"{first!r} and {kernel!r} disagree about the same states; they must be kernels of one model, "
                "and each `init` must honour its start"
            )
    joined = Composite(tuple(kernels), weights)
    if joined.has_prior:
        _check_priors(joined)
    return joined


def _check_priors(joined: Composite) -> None:
    """The conditionals of `general_gibbs` and the step of `lift` may hold a prior unseen, so they are not checked."""

    def parts(kernel: Kernel) -> list[Kernel]:
        return [part for each in kernel.kernels for part in parts(each)] if isinstance(kernel, Composite) else [kernel]

    known = [part for part in parts(joined) if isinstance(part, BoundKernel) or hasattr(part, "log_prior")]
    for other in known[1:]:
        agree = known[0].has_prior == other.has_prior and (not other.has_prior or _priors_agree(known[0], other))
        if not is_traced(agree) and not agree:
            raise ValueError(
                f"{known[0]!r} and {other!r} have different priors, so together they would follow neither law; "
                "give each the same log_prior"
            )


@bounded_jit()
def _priors_agree(first: Any, other: Any) -> jax.Array:
    """Whether two priors differ only by a constant on some states that either kernel proposes."""
    keys = jax.random.split(jax.random.key(0), 16)
    states = [jax.vmap(lambda key, kernel=kernel: kernel.trial(key, kernel.start))(keys) for kernel in (first, other)]
    states = jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *states)
    ours, theirs = (jax.vmap(kernel.log_prior)(states) - kernel.log_prior(first.start) for kernel in (first, other))
    return jnp.allclose(ours, theirs, 1e-4, 1e-4, equal_nan=True)


@with_default_promotion
def cycle(*kernels: Kernel) -> Composite:
    """Kernels of one model, all in turn in every sweep. The first gives the start, the temperatures and the descent.

    >>> import jaxanneal as ja
    >>> ring = ja.ising(1.0, graph=ja.graphs.lattice(10))
    >>> ja.anneal(0, ja.cycle(ja.gibbs(ring), ja.metropolis(ring)), sweeps=100).best_energy.item()
    -10.0
    """
    return _join(kernels, None)


@with_default_promotion
def mix(*kernels: Kernel, weights: ArrayLike | None = None) -> Composite:
    """Kernels of one model, of which one is drawn for each sweep, the same for all replicas. Otherwise as `cycle`.

    `weights` are their relative chances, equal by default.

    >>> import jaxanneal as ja
    >>> ring = ja.ising(1.0, graph=ja.graphs.lattice(6))
    >>> ja.mix(ja.gibbs(ring), ja.metropolis(ring), weights=[3, 1]).size
    6
    """
    weights = as_finite("weights", np.ones(len(kernels)) if weights is None else weights)
    if kernels and (weights.shape != (len(kernels),) or not (is_traced(weights) or weights.min() >= 0 < weights.sum())):
        raise ValueError(
            f"weights must be {len(kernels)} numbers, one for each kernel: none negative, and not all zero"
        )
    return _join(kernels, weights)
