"""Each estimate is repeated on independent keys, and its mean compared with autodiff of `exact`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import jaxanneal as ja
from tests import truth

GLASS, KEYS = truth.glass(6), jax.random.split(jax.random.key(0), 24)
POINT = jax.tree.map(jnp.asarray, (GLASS, 1.5))


def assert_slopes(estimate, exact, point=POINT):
    found = jax.jit(jax.vmap(lambda key: ravel_pytree(jax.grad(estimate, (1, 2))(key, *point))[0]))(KEYS)
    expected = ravel_pytree(jax.grad(exact, (0, 1))(*point))[0]
    truth.assert_mean(found, np.asarray(expected))
    assert found.std(0).max() < 0.2 * abs(expected).max()


def pair(state):
    return state[0] * state[3]


def mean_energy(model, temperature):
    return temperature**2 * jax.grad(ja.exact.log_z, 1)(model, temperature)


LOG_Z = {
    "ais": lambda key, model, heat: ja.ais(key, model, heat, steps=30, replicas=512).log_z,
    "population": lambda key, model, heat: ja.population_anneal(key, model, heat * np.geomspace(4, 1, 16)).log_z,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LOG_Z)
def test_the_gradient_of_log_z(name):
    assert_slopes(LOG_Z[name], ja.exact.log_z)


@pytest.mark.slow
def test_log_z_has_second_derivatives_and_takes_constraints():
    model = ja.constrained(np.arange(5.0) / 3, [[1, 2, 1, 1, 3]], 2, 5)
    first, second = (jax.grad(f, -1) for f in (LOG_Z["ais"], ja.exact.log_z))
    assert_slopes(first, second, jax.tree.map(jnp.asarray, (model, 1.5)))


@pytest.mark.slow
def test_the_gradient_of_a_function_of_thermal_averages():
    def estimate(key, model, heat):
        run = ja.sample(key, ja.metropolis(model), heat, samples=300, burn_in=50, observe=pair)
        return ja.estimate(run).mean ** 2 + run.energies.mean() / 5

    def exact(model, heat):
        return ja.exact.moments(model, heat).correlations[0, 3] ** 2 + mean_energy(model, heat) / 5

    assert_slopes(estimate, exact)


@pytest.mark.slow
def test_the_gradient_of_mean_states_on_one_rung():
    def estimate(key, model, heat):
        return ja.parallel_tempering(key, model, heat * np.array([2, 1]), sweeps=200).values[:, :, 1, 2].mean()

    assert_slopes(estimate, lambda model, heat: ja.exact.moments(model, heat).means[2])


@pytest.mark.slow
def test_any_other_use_of_samples_is_refused():
    def drawn(heat):
        return ja.sample(0, GLASS, heat, samples=8, burn_in=0, replicas=8)

    with pytest.raises(TypeError, match="inside observe="):
        jax.grad(lambda heat: jnp.mean(drawn(heat).energies ** 2))(1.5)
    assert np.isnan(jax.jit(jax.grad(lambda heat: jax.vmap(pair)(drawn(heat).values[:, 0]).mean()))(1.5))
    for function in jax.grad(lambda heat: drawn(heat).energies.mean()), jax.jit(lambda heat: drawn(heat).values.mean()):
        with pytest.raises(TypeError, match="no gradient flows"):
            jax.jit(jax.grad(function)).trace(1.5)
