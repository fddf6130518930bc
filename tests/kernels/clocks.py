"""A model and kernels from outside the package: a ring of three-hour clocks, each drawn to its neighbours."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
import scipy.stats

import jaxanneal as ja
from jaxanneal.kernels import Kernel, State, pytree
from tests import truth


@pytree
class Clocks(ja.Model):
    couplings: np.ndarray
    biases: np.ndarray

    @property
    def size(self):
        return len(self.couplings)

    def energy(self, states):
        states = jnp.asarray(states)
        return -(states == jnp.roll(states, 1, -1)).astype(float) @ self.couplings - states @ self.biases


@pytree
class Turn(Kernel):
    """The four methods and no more. Its noise pays no heed to the replicas' streams."""

    model: Clocks

    def init(self, key, replicas, start=None, clamp=None):
        shape = replicas, self.model.size
        return State.at((jax.random.randint(key, shape, 0, 3) if start is None else jnp.broadcast_to(start, shape)).T)

    def step(self, key, state, temperature):
        def turn(site, hours):
            energies = jnp.stack([self.model.energy(hours.at[site].set(hour).T) for hour in range(3)])
            logits = -self.bias(energies) / temperature
            return hours.at[site].set(jax.random.categorical(jax.random.fold_in(key, site), logits, axis=0))

        hours = jax.lax.fori_loop(0, self.model.size, turn, state.position)
        return state.replace(position=hours), (hours != state.position).mean(0)

    def energy(self, state):
        return self.model.energy(state.position.T)

    def positions(self, state):
        return state.position.T

    def bias(self, energies):
        return energies


@pytree
class CountedTurn(Turn):
    """It knows ln Z at T = inf, and reads its energy from running data alone."""

    def init(self, key, replicas, start=None, clamp=None):
        return self.count(super().init(key, replicas, start))

    def step(self, key, state, temperature):
        state, share = super().step(key, state, temperature)
        return self.count(state), share

    def count(self, state):
        return state.replace(data={"energy": super().energy(state)})

    def energy(self, state):
        return state.data["energy"]

    def log_volume(self, clamp):
        return self.size * np.log(3)


@pytree
class WrongTurn(Turn):
    def bias(self, energies):
        return 1.15 * energies


ja.kernels.default_kernel.register(Clocks, lambda model, rule=None: CountedTurn(model))

MODEL = Clocks(np.array([0.9, -0.6, 1.3]), np.array([0.2, -0.4, 0.1]))
STATES = truth.all_states(3, (0, 1, 2))
ENERGIES = -(np.roll(STATES, 1, 1) == STATES).astype(float) @ MODEL.couplings - STATES @ MODEL.biases


def log_z(temperature):
    return scipy.special.logsumexp(-ENERGIES / temperature)


def p_value(states, temperature):
    counts = np.bincount(np.asarray(states) @ [9, 3, 1], minlength=27)
    return scipy.stats.chisquare(counts, scipy.special.softmax(-ENERGIES / temperature) * len(states)).pvalue
