"""The discrete Langevin kernel, and the pilot run that finds its step size at each temperature."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, PyTree, as_finite, is_traced
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.control import select
from jaxanneal._runtime.gradients import detached, refusing_gradients
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import pytree, static
from jaxanneal.core import noise
from jaxanneal.core.finite import check_finite_model
from jaxanneal.families.functions import langevin_proposal as proposal
from jaxanneal.families.functions.energy_model import FunctionModel, finite_or_inf
from jaxanneal.families.functions.sites import FunctionSites, evaluation_work, move_costs
from jaxanneal.kernels.binding import bound_to
from jaxanneal.kernels.choice import default_kernel
from jaxanneal.kernels.move_costs import typical_and_low
from jaxanneal.kernels.plain import PlainKernel, unless_held
from jaxanneal.kernels.state import State
from jaxanneal.kernels.temperatures import ends_for

ACCEPTANCE = 0.574  # the best in many dimensions
LOG_RATES = -25.0, 2.0  # at the upper limit, nearly every site is redrawn
_BLIND_SHARES = 1 / 50, 0.8  # the limits on the share of moves that ignore the gradient
_PACE = 0.1  # of a replica's own tuning during burn-in
# The pilot cools a few replicas through these multiples of the typical cost of a move.
_PILOT_TEMPERATURES = np.geomspace(10, 1 / 300, 20)
_PILOT_REPLICAS = 24
_PILOT_MOVES = 12  # at each temperature
_PILOT_PACE = 2.0


class Steps(NamedTuple):
    """How to move at some rising temperatures, [k] each. Between them, the values are interpolated.

    Attributes:
        log_rates: of the moves that follow the gradient.
        blind_log_rates, blind_shares: of the moves that ignore it. They keep a chain moving where it misleads.
    """

    log_temperatures: Array
    log_rates: Array
    blind_log_rates: Array
    blind_shares: Array

    @staticmethod
    def fixed(log_rate: Array, model: FunctionModel) -> "Steps":
        """The same at every temperature. A blind move changes about one site."""
        values = 0, log_rate, -np.log(model.size * model.levels), _BLIND_SHARES[0]
        return Steps._make(jnp.full(1, value, float) for value in values)

    def at(self, temperature: jax.Array) -> list[jax.Array]:
        place = jnp.clip(jnp.log(temperature), self.log_temperatures[0], self.log_temperatures[-1])
        spacing = (self.log_temperatures[-1] - self.log_temperatures[0]) / max(len(self.log_rates) - 1, 1)
        weights = jnp.maximum(1 - abs(place[..., None] - self.log_temperatures) / (spacing + 1e-9), 0)
        return [jnp.sum(weights * column, -1) for column in self[1:]]


class Running(NamedTuple):
    """A replica's data.

    Attributes:
        gains: minus the gradient of the energy.
        tuning: what burn-in has added to its ln rate.
        surplus: the last move's chance of acceptance less the target, or 0 if that move was blind.
    """

    gains: jax.Array
    tuning: jax.Array
    surplus: jax.Array


@pytree
class Langevin(PlainKernel):
    """The kernel that `discrete_langevin` returns. A sweep is one proposal.

    Attributes:
        ends: the hot and the cold temperature.
        tunes: False if the user gave the step size.
    """

    steps: Steps
    ends: PyTree = None
    tunes: bool = static(default=True)

    @property
    def work(self) -> int:
        return 3 * evaluation_work(self.model) + 10 * self.size * self.model.levels

    @refusing_gradients
    def energy(self, state: State) -> jax.Array:
        return jax.vmap(self.model.state_energy, 1)(state.position)

    def measure(self, state: State) -> jax.Array:
        return state.energy

    def refresh(self, state: State) -> State:
        energy, gains = self._evaluate(state.position)
        running = Running(gains, *jnp.zeros((2, len(energy)))) if state.data is None else state.data
        return state.replace(energy=energy, data=running._replace(gains=gains))

    @refusing_gradients
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        temperature = jnp.asarray(temperature, float)
        log_rate, blind_log_rate, blind_share = self.steps.at(temperature)
        is_blind = noise.independent(noise.fraction, key, state.stream)(jnp.uint32(self.size + 1)) <= blind_share
        log_rate = jnp.where(is_blind, blind_log_rate, jnp.clip(log_rate + state.data.tuning, *LOG_RATES))
        state, chance, accepted = self.move(key, state, temperature, log_rate, is_blind)
        surplus = jnp.where(is_blind, 0, chance - ACCEPTANCE)
        return state.replace(data=state.data._replace(surplus=surplus)), accepted

    def move(
        self, key: jax.Array, state: State, temperature: jax.Array, log_rate: jax.Array, is_blind: Array
    ) -> tuple[State, jax.Array, jax.Array]:
        """One Metropolis-Hastings move. Also returns its chance of acceptance, and whether it was accepted."""
        fractions = noise.independent(noise.fraction, key, state.stream)
        coldness = jnp.minimum(1 / temperature, 1e18)
        trust = jnp.where(is_blind, 0, coldness)
        rate = jnp.exp(log_rate)
        old = state.position
        forward = proposal.chances(trust * state.data.gains, old, rate)
        new = unless_held(state, proposal.draw(forward, old, fractions(jnp.arange(self.size, dtype=jnp.uint32))))
        energy, gains = self._evaluate(new)
        backward = proposal.chances(trust * gains, new, rate)
        odds = proposal.chance_of(backward, new, old) / jnp.maximum(proposal.chance_of(forward, old, new), 1e-30)
        correction = jnp.log(odds if state.held is None else jnp.where(state.held, 1, odds)).sum(0)
        chance = jnp.exp(jnp.minimum((state.energy - energy) * coldness + correction, 0))
        chance = jnp.where(jnp.isinf(state.energy), 1, jnp.where(jnp.isinf(energy), 0, chance))
        accepted = fractions(jnp.uint32(self.size)) <= chance
        position, energy, gains = select(accepted, (new, energy, gains), (old, state.energy, state.data.gains))
        return state.replace(position=position, energy=energy, data=state.data._replace(gains=gains)), chance, accepted

    def tuned(self, state: State) -> State:
        if not self.tunes:
            return state
        tuning = jnp.clip(state.data.tuning + _PACE * state.data.surplus, -10, 10)
        return state.replace(data=state.data._replace(tuning=tuning))

    @with_default_promotion
    def descend(self, state: State) -> State:
        return self.refresh(FunctionSites(self.model, "gibbs", "systematic").descend(state))

    def temperature_range(self) -> tuple[jax.Array, jax.Array]:
        return self.ends

    def _evaluate(self, labels: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The energies [R] and the gains. A gradient that is not finite, or that JAX cannot take, counts as 0."""
        features = self.model.features(labels.T)
        try:
            energy, slopes = jax.vmap(jax.value_and_grad(self.model.energy_of))(features)
        except (ValueError, NotImplementedError):  # such as a while loop or a callback
            energy = jax.vmap(self.model.energy_of)(features)
            slopes = jnp.zeros_like(features)
        return finite_or_inf(energy), jnp.moveaxis(jnp.where(abs(slopes) < 1e18, -slopes, 0), 0, -1)

    def __repr__(self) -> str:
        return f"discrete_langevin({self.size} sites, {self.model.levels} levels)"


@bounded_jit()
def _pilot(model: FunctionModel) -> tuple[Steps, PyTree]:
    """The steps, and the hot and the cold temperature. Half of the pilot's replicas move blindly.

    The pilot has its own key and its own replicas. So no chain's step size depends on that chain's past, and the
    weights of `ais` stay unbiased.
    """
    kernel = Langevin(model, Steps.fixed(np.zeros(()), model))
    state = kernel.init(jax.random.key(0), _PILOT_REPLICAS)
    temperatures = typical_and_low(move_costs(model, state).ravel())[0] * _PILOT_TEMPERATURES
    is_blind = np.arange(_PILOT_REPLICAS) % 2 == 1

    def by_kind(values: jax.Array) -> jax.Array:
        return values.reshape(-1, 2).mean(0)

    def move(carry: PyTree, turn: PyTree) -> PyTree:
        state, log_rates = carry
        key = noise.sweep_key(jax.random.key(1), turn[0])
        moved, chance, _ = kernel.move(key, state, turn[1], jnp.tile(log_rates, _PILOT_REPLICAS // 2), is_blind)
        log_rates = jnp.clip(log_rates + _PILOT_PACE * (by_kind(chance) - ACCEPTANCE), *LOG_RATES)
        return (moved, log_rates), (log_rates, by_kind((moved.position != state.position).sum(0, dtype=float)))

    turns = jnp.arange(len(temperatures) * _PILOT_MOVES), jnp.repeat(temperatures, _PILOT_MOVES)
    (state, _), records = lax.scan(move, (state, jnp.zeros(2)), turns)
    log_rates, changes = (each.reshape(-1, _PILOT_MOVES, 2)[::-1, _PILOT_MOVES // 2 :].mean(1).T for each in records)
    progress = (changes + 0.01) ** 2
    blind_shares = jnp.clip(progress[1] / progress.sum(0), *_BLIND_SHARES)
    steps = Steps(jnp.log(temperatures[::-1]), log_rates[0], log_rates[1], blind_shares)
    return steps, ends_for((move_costs(model, state),), 1)


@with_default_promotion
def discrete_langevin(model: FunctionModel, *, step_size: ArrayLike | None = None) -> Langevin:
    """An exact kernel that proposes changes to all sites at once, guided by the gradient of the energy.

    A sweep is one proposal, which costs one gradient. It passes by the Metropolis-Hastings rule. Some proposals
    ignore the gradient, and most do where it is of no use. It is the default kernel of an `energy_model`.

    Args:
        step_size: the alpha of Zhang, Liu and Liu (2022): a site with no gradient changes with a chance of about
            exp(-1 / (2 alpha)). By default a short pilot run finds one for each temperature. `sample` then tunes it
            further in the first three quarters of its burn-in, and keeps it fixed after that.

    >>> import numpy as np, jaxanneal as ja
    >>> def energy(weights, x):
    ...     return -(weights @ x) ** 2
    >>> kernel = ja.discrete_langevin(ja.energy_model(energy, np.array([1.0, -2.0, 1.5]), 3))
    >>> ja.anneal(0, kernel, sweeps=50).best_state.tolist()
    [1, 0, 1]
    """
    if not isinstance(model, FunctionModel):
        raise TypeError(f"expected a model from energy_model, not {type(model).__name__}; use gibbs for other models")
    check_finite_model(model)
    if step_size is not None:
        step_size = as_finite("step_size", step_size)
        if step_size.ndim or (not is_traced(step_size) and step_size <= 0):
            raise ValueError("step_size must be one positive number; use jax.vmap for several")
    steps, ends = _pilot(detached(model))
    if step_size is not None:
        steps = Steps.fixed(-1 / (2 * step_size), model)
    return bound_to(Langevin(model, steps, ends, tunes=step_size is None), model)


default_kernel.register(FunctionModel, lambda model, rule=None: discrete_langevin(model))
