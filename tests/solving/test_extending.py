"""A model from outside the package, with its own sweep, recombination and strategy."""

import collections
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.kernels import Kernel, State, pytree
from jaxanneal.solving.methods import Plan
from jaxanneal.solving.recombination import Recombination, default_recombination
from jaxanneal.solving.strategies import Strategy, default_strategy

USED = collections.Counter()


@pytree
class Dials(ja.Model):
    """Each dial has four settings, and a cost for each."""

    costs: np.ndarray

    @property
    def size(self):
        return len(self.costs)

    def energy(self, states):
        return jnp.sum(jax.nn.one_hot(jnp.asarray(states), 4) * self.costs, (-2, -1))


@pytree
class Spin(Kernel):
    """Too hot a sweep to find the optimum: it sets every dial at random."""

    dials: Dials

    def init(self, key, replicas, start=None, clamp=None):
        return State.at(jnp.zeros((self.dials.size, replicas), int))

    def step(self, key, state, temperature):
        USED["sweep"] += 1
        return state.replace(position=jax.random.randint(key, state.position.shape, 0, 4)), 1.0

    def energy(self, state):
        return self.dials.energy(state.position.T)

    def positions(self, state):
        return state.position.T


@dataclasses.dataclass
class CheaperSetting(Recombination):
    dials: Dials

    def merge(self, first, second):
        USED["recombination"] += 1
        costs = np.take_along_axis(self.dials.costs, np.c_[first, second], 1)
        return np.where(costs[:, 0] <= costs[:, 1], first, second)


@dataclasses.dataclass(frozen=True)
class ThreeRuns(Strategy):
    def replicas(self, search):
        return 32

    def plans(self, search):
        for _ in range(3):
            run = yield Plan(sweeps=2)
            search.recombine(np.r_[run.states, search.state[None]])


ja.kernels.default_kernel.register(Dials, lambda model, rule: Spin(model))
default_recombination.register(Dials, lambda model, clamp: CheaperSetting(model))
default_strategy.register(Dials, lambda model, search: ThreeRuns())
DIALS = Dials(np.random.default_rng(0).normal(size=(50, 4)))
BEST = DIALS.costs.argmin(1).tolist()


def test_solve_uses_a_models_own_sweep_recombination_and_strategy():
    found = ja.solve(0, DIALS)
    assert (found.runs, found.sweeps, found.replicas) == (3, 6, 32) and USED["sweep"] and USED["recombination"]
    assert found.best_state.tolist() == BEST and found.best_energies.min() > found.best_energy + 10


@pytest.mark.promotes
def test_the_ready_strategies_and_recombine_use_its_recombination():
    single = ja.solve(0, DIALS, sweeps=2, replicas=64, strategy=ja.solving.SingleRun())
    assert single.best_state.tolist() == ja.recombine(DIALS, single.best_states).tolist() == BEST
    reheated = ja.solve(0, DIALS, time_limit=60, target=single.best_energy, strategy=ja.solving.Reheating())
    assert reheated.stopped == "target"


def test_the_loop_ends_a_strategy_that_never_would():
    class Forever(Strategy):
        def plans(self, search):
            while True:
                yield Plan(sweeps=2)

    assert ja.solve(0, DIALS, replicas=32, time_limit=0.2, strategy=Forever()).stopped == "time-limit"


def test_a_strategy_that_cannot_apply_says_so():
    class Idle(Strategy):
        def plans(self, search):
            yield from ()

    with pytest.raises(ValueError, match=r"Idle\.plans ended"):
        ja.solve(0, DIALS, strategy=Idle())
    with pytest.raises(ValueError, match="give a time_limit"):
        ja.solve(0, DIALS, strategy=ja.solving.IndependentRuns())
    with pytest.raises(TypeError, match="model of spins"):
        ja.solve(0, DIALS, time_limit=1, strategy=ja.solving.Renormalisation())
    with pytest.raises(TypeError, match="strategy must be"):
        ja.solve(0, DIALS, strategy="reheating")
