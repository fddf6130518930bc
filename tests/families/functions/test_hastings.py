import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy.special import softmax

import jaxanneal as ja
from tests import truth

KEY = jax.random.key(0)
COVARIANCE = np.array([[1.0, 0.8], [0.8, 2.0]])
PRECISION = np.linalg.inv(COVARIANCE)


def gaussian(x):
    return (x - 1) @ PRECISION @ (x - 1) / 2


def gamma(x):
    """At temperature T, a gamma law of shape 1 + 2/T and scale T."""
    return x - 2 * jnp.log(x)


def stretch(key, x):
    factor = jnp.exp(0.8 * jax.random.normal(key))
    return x * factor, jnp.log(factor)


def test_a_correlated_gaussian_at_two_temperatures():
    temperatures = np.tile([1.0, 3.0], 64)
    draws = ja.sample(KEY, ja.hastings(gaussian, ja.random_walk(1.5), [0, 0]), temperatures, samples=2000)
    scaled = (np.asarray(draws.values) - 1) / np.sqrt(temperatures)[:, None]
    truth.assert_mean(scaled.mean(0), 0)
    truth.assert_mean(np.einsum("sri,srj->rij", scaled, scaled) / 2000, COVARIANCE)
    np.testing.assert_allclose(draws.energies[-1], jax.vmap(gaussian)(draws.final_states), atol=1e-5)
    moved = (np.diff(scaled, axis=0) != 0).any(-1).mean(0)
    np.testing.assert_allclose(draws.acceptance, moved, atol=1e-3)


def test_an_asymmetric_proposal_away_from_unit_temperature():
    def check(propose):
        x = np.asarray(ja.sample(KEY, ja.hastings(gamma, propose, 1.0), 2.5, samples=3000).values, float)
        shape = 1 + 2 / 2.5
        truth.assert_mean(np.c_[x.mean(0), (x**2).mean(0)], [shape * 2.5, shape * (shape + 1) * 2.5**2])

    check(stretch)
    with pytest.raises(AssertionError):  # the classic mistake: dividing the log ratio by T
        check(lambda key, x: (stretch(key, x)[0], stretch(key, x)[1] / 2.5))


def test_the_prior_is_not_tempered():
    kernel = ja.hastings(lambda x: x**2 / 2, ja.random_walk(2.0), 0.0, log_prior=lambda x: -(x**2) / 2)
    truth.assert_mean((ja.sample(KEY, kernel, 3.0, samples=2000).values ** 2).mean(0), 1 / (1 + 1 / 3))


@pytest.mark.parametrize("wall", [np.inf, -np.inf, np.nan])
@pytest.mark.slow
def test_energies_that_are_not_finite_are_rejected_and_can_be_left(wall):
    kernel = ja.hastings(lambda x: jnp.where(x > 0, x, wall), ja.random_walk(2.0), -0.5)
    x = ja.sample(KEY, kernel, 1.0, samples=2000).values
    assert (x > 0).all()
    truth.assert_mean(x.mean(0), 1)


@pytest.mark.parametrize(("temperature", "cheap"), [(1.5, False), (1.5, True), (np.inf, False)])
@pytest.mark.slow
def test_flips_follow_the_boltzmann_law(temperature, cheap):
    model = truth.glass(5)

    def difference(x, site, value):
        return (x[site] - value) * ja.local_fields(model, x)[site]

    kernel = ja.hastings(lambda x: ja.energy(model, x), ja.flip(difference=difference if cheap else None), [1] * 5)
    draws = ja.sample(KEY, kernel, temperature, samples=1, burn_in=599, replicas=8000)
    assert truth.p_value(draws.values[0], truth.boltzmann(model, temperature)) > truth.FALSE_ALARM
    np.testing.assert_allclose(draws.energies[0], truth.energies(model, draws.values[0]), atol=1e-5)


@pytest.mark.parametrize("cheap", [False, True])
@pytest.mark.slow
def test_swaps_on_an_assignment_problem(cheap):
    costs = jnp.asarray(np.random.default_rng(0).normal(size=(4, 4)))

    def difference(x, i, j):
        return costs[i, x[j]] + costs[j, x[i]] - costs[i, x[i]] - costs[j, x[j]]

    def energy(x):
        return costs[jnp.arange(4), x].sum()

    kernel = ja.hastings(energy, ja.swap(difference=difference if cheap else None), np.arange(4))
    exact = np.array([energy(np.array(order)) for order in itertools.permutations(range(4))])
    truth.assert_mean(ja.sample(KEY, kernel, 0.8, samples=1000).energies.mean(0), softmax(-exact / 0.8) @ exact)
    assert ja.anneal(KEY, kernel, sweeps=20).best_energy == pytest.approx(exact.min())


@pytest.mark.slow
def test_a_pytree_state_with_a_discrete_and_a_continuous_part():
    def energy(state):
        return jnp.sum((state["x"] - state["k"]) ** 2) / 2 + state["k"]

    def propose(key, state):
        one, two = jax.random.split(key)
        return {"k": ja.flip(3)(one, state["k"])[0], "x": ja.random_walk(1.0)(two, state["x"])[0]}, 0.0

    kernel = ja.hastings(energy, propose, {"k": 0, "x": [0, 0]})
    draws = ja.sample(KEY, kernel, 1.0, samples=3000)
    assert (draws.values["k"].dtype, draws.values["x"].shape) == (np.int32, (3000, 64, 2))
    truth.assert_mean(draws.values["x"].mean((0, 2)), softmax(-np.arange(3.0)) @ np.arange(3))
    found = ja.anneal(KEY, kernel, sweeps=100, start=draws.final_states)
    assert found.best_state["k"] == 0 and found.best_energy < 1e-2


@pytest.mark.slow
def test_closed_over_parameters_can_be_vmapped():
    def run(centre, scale):
        kernel = ja.hastings(lambda x: (x - centre) ** 2 / 2, ja.random_walk(scale), 0.0)
        return ja.sample(KEY, kernel, 1.0, samples=1000).values.mean(0), ja.anneal(KEY, kernel, sweeps=50).best_state

    centres = jnp.array([-2.0, 5.0])
    means, best = jax.vmap(run)(centres, jnp.array([2.0, 3.0]))
    truth.assert_mean(means.T, centres)
    np.testing.assert_allclose(best, centres, atol=0.01)


@pytest.mark.slow
def test_new_parameters_compile_nothing_and_devices_change_nothing(compilations):
    def bowl(centre, x):
        return jnp.sum((x - centre) ** 2)

    def run(centre, scale, **options):
        kernel = ja.hastings(Partial(bowl, np.full(2, centre)), ja.random_walk(scale), np.zeros(2))
        return np.asarray(ja.sample(KEY, kernel, 1.0, samples=10, burn_in=5, replicas=6, **options).values)

    first = run(1.0, 0.5)
    compilations.clear()
    assert (run(2.0, 0.7) != first).any() and not compilations
    np.testing.assert_allclose(run(1.0, 0.5, devices=jax.devices()[:1]), first, atol=1e-5)


@pytest.mark.slow
def test_the_automatic_range_follows_the_energy_and_escapes_false_minima():
    def rastrigin(scale, x):
        return scale * jnp.sum(x**2 + 10 * (1 - jnp.cos(2 * jnp.pi * x)))

    kernels = [ja.hastings(Partial(rastrigin, np.float32(s)), ja.random_walk(0.15), [4, -4]) for s in (1, 2.0**-30)]
    plain, tiny = (np.array(ja.schedules.temperature_range(kernel)) for kernel in kernels)
    np.testing.assert_allclose(tiny * 2.0**30, plain, rtol=1e-4)
    assert ja.anneal(KEY, kernels[0]).best_energy < 0.05 < 10 < ja.anneal(KEY, kernels[0], np.zeros(1000)).best_energy


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ja.hastings(gaussian, lambda key, x: x, [0, 0]), "symmetric move"),
        (lambda: ja.hastings(gaussian, lambda key, x: (x, x), [0, 0]), "one number for the log ratio"),
        (lambda: ja.hastings(gaussian, lambda key, x: (x[0], 0), [0, 0]), "must agree"),
        (lambda: ja.hastings(jnp.square, ja.random_walk(), [0, 0]), "sum it"),
        (lambda: ja.hastings(3.0, ja.random_walk(), [0, 0]), "must be a function"),
        (lambda: ja.hastings(gaussian, ja.swap(), {"x": [0, 0]}), "one array"),
        (lambda: ja.anneal(KEY, gaussian), "ja.hastings"),
        (lambda: ja.anneal(KEY, ja.hastings(gaussian, ja.random_walk(), [0, 0]), start=[1, 2, 3]), "has shape"),
        (lambda: ja.anneal(KEY, ja.hastings(gaussian, ja.swap(), [0, 0]), start=[0.5, 2]), "whole numbers"),
        (lambda: ja.anneal(KEY, ja.hastings(gaussian, ja.swap(), [0, 0]), clamp=([1, 0], 1)), "only spin"),
        (lambda: ja.random_walk(-1), "negative"),
        (lambda: ja.flip([1, 1]), "different values"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()
