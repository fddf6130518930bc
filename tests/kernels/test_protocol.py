"""What a user can add without touching the package."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.kernels import Kernel, pytree
from tests import truth
from tests.kernels import clocks
from tests.kernels.clocks import MODEL, Turn

MANY = 20_000
# All its clocks are best at two o'clock, but weak couplings pin the walls between other hours.
LONG = clocks.Clocks(np.random.default_rng(0).uniform(0.3, 2, 96), np.full(96, 0.15))


def drawn(problem):
    return ja.sample(0, problem, 1.0, samples=1, burn_in=30, replicas=MANY).values[0]


@pytest.mark.parametrize("problem", [MODEL, Turn(MODEL)], ids=["model", "four methods"])
def test_sample_draws_the_exact_law_and_no_device_repeats_another(problem):
    states = np.asarray(drawn(problem))
    assert clocks.p_value(states, 1.0) > truth.FALSE_ALARM
    same = (states[: MANY // 2] == states[MANY // 2 :]).all(1)
    truth.assert_mean(same, np.exp(clocks.log_z(0.5) - 2 * clocks.log_z(1.0)))


def test_a_wrong_kernel_is_caught():
    assert clocks.p_value(drawn(clocks.WrongTurn(MODEL)), 1.0) < truth.FALSE_ALARM


@pytest.mark.slow
def test_tempering_draws_the_exact_law_on_every_rung():
    run = ja.parallel_tempering(0, MODEL, [1.0, 2.0], sweeps=1, burn_in=30, ladders=MANY)
    assert min(clocks.p_value(run.values[0, :, k], k + 1.0) for k in range(2)) > truth.FALSE_ALARM
    np.testing.assert_allclose(run.sample_energies, ja.energy(MODEL, run.values), atol=1e-5)


@pytest.mark.slow
def test_populations_and_ais_give_ln_z_and_running_data_follows_its_replica():
    runs = [ja.population_anneal(seed, MODEL, [4.0, 1.0, 0.5], replicas=512) for seed in range(30)]
    truth.assert_mean([np.exp(run.log_z - clocks.log_z(0.5)) for run in runs], 1)
    np.testing.assert_allclose(runs[0].best_energies, ja.energy(MODEL, runs[0].best_states), atol=1e-5)
    found = ja.ais(0, MODEL, 0.5, steps=50)
    assert abs(found.log_z - clocks.log_z(0.5)) < truth.SIGMAS * found.stderr < 0.2


def by_anneal(problem):
    return ja.anneal(0, problem, sweeps=300)


def by_solve(problem):
    return ja.solve(0, problem, sweeps=300, replicas=64)


@pytest.mark.parametrize("search", [by_anneal, by_solve])
@pytest.mark.parametrize("problem", [LONG, Turn(LONG)], ids=["model", "four methods"])
@pytest.mark.slow
def test_anneal_and_solve_find_the_optimum(problem, search):
    found = search(problem)
    assert found.best_state.tolist() == [2] * 96 and found.feasible
    assert found.best_energy == pytest.approx(-LONG.couplings.sum() - 2 * LONG.biases.sum())


@pytest.mark.parametrize("search", [by_anneal, by_solve])
@pytest.mark.slow
@pytest.mark.usefixtures("never_cooling")
def test_an_annealer_that_never_cools_does_not(search):
    with pytest.raises(AssertionError):
        test_anneal_and_solve_find_the_optimum(LONG, search)


@pytest.mark.slow
def test_solve_prefers_a_feasible_state_and_says_if_it_has_none():
    def constrained(allowed):
        @pytree
        class Constrained(clocks.Clocks):
            def feasible(self, states):
                return allowed(np.asarray(states))

        return ja.solve(0, Constrained(MODEL.couplings, MODEL.biases), sweeps=5, start=[1, 1, 1])

    found = constrained(lambda states: (states == 1).all(-1))
    assert found.feasible and found.best_state.tolist() == [1, 1, 1]
    assert not constrained(lambda states: (states == 3).all(-1)).feasible


def test_what_is_missing_is_named():
    @pytree
    class Bare(ja.Model):
        size: int

        def energy(self, states):
            return jnp.sum(states, -1)

    with pytest.raises(TypeError, match=r"default_kernel\.register"):
        ja.anneal(0, Bare(3))
    with pytest.raises(ValueError, match="log_volume"):
        ja.ais(0, Turn(MODEL))
    with pytest.raises(ValueError, match="`prepare`"):
        ja.anneal(0, MODEL, clamp=([1, 0, 0], 0))
    with pytest.raises(ValueError, match="mean-field is for"):
        ja.solve(0, MODEL, method="mean-field")
    assert Kernel.__abstractmethods__ == {"init", "step", "energy", "positions"}


def test_classes_with_the_same_fields_never_share_a_program():
    classes = [ja.kernels.pytree(type("Scaled", (), {"__annotations__": {"x": float}, "by": by})) for by in range(100)]
    assert jax.tree.structure(classes[0](1.0)) != jax.tree.structure(classes[1](1.0))
    scaled = jax.jit(lambda node: node.x * node.by)
    assert [scaled(each(1.0)).item() for each in classes] == list(range(100))
