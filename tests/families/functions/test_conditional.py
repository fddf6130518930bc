import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

import jaxanneal as ja
from tests import truth

KEY = jax.random.key(0)
FIELD = jnp.array([0.5, 0.0, -0.3])


def potts(x):
    """A ring with three colours."""
    return -jnp.sum(x == jnp.roll(x, 1)) - FIELD[x].sum()


def recolour(key, x, i, temperature):
    pull = FIELD + jax.nn.one_hot(x[i - 1], 3) + jax.nn.one_hot(x[(i + 1) % len(x)], 3)
    return jax.random.categorical(key, pull / temperature)


def check_potts(kernel):
    states = truth.all_states(5, (0, 1, 2)).astype(int)
    energies = np.asarray(jax.vmap(potts)(states), float)
    law, draws = softmax(-energies / 0.9), ja.sample(KEY, kernel, 0.9, samples=1000, burn_in=100)
    truth.assert_mean(draws.energies.mean(0), law @ energies)
    truth.assert_mean((draws.values == 0).mean(0), law @ (states == 0))


@pytest.mark.parametrize("scan", ["systematic", "random"])
@pytest.mark.slow
def test_a_potts_ring_matches_enumeration(scan):
    check_potts(ja.general_gibbs(potts, recolour, [0] * 5, scan=scan))


@pytest.mark.slow
def test_redrawing_all_components_at_once_is_caught():
    def step(key, x, temperature):
        return jax.vmap(recolour, (0, None, 0, None))(jax.random.split(key, 5), x, jnp.arange(5), temperature), True

    with pytest.raises(AssertionError):
        check_potts(ja.lift(potts, step, [0] * 5))


@pytest.mark.slow
def test_a_potts_ring_anneals_on_its_automatic_range():
    kernel = ja.general_gibbs(potts, recolour, lambda key: jax.random.randint(key, (30,), 0, 3))
    hot, cold = ja.schedules.temperature_range(kernel)
    assert cold < 0.2 and 0.7 < hot < 5
    assert ja.anneal(KEY, kernel, sweeps=200).best_energy == -45


def coupled(x):
    return (x["a"] ** 2 + x["b"] ** 2 - 1.2 * x["a"] * x["b"]) / 2


def conditional(own, other):
    return lambda key, x, t: {**x, own: 0.6 * x[other] + t**0.5 * jax.random.normal(key)}


@pytest.mark.parametrize("scan", ["systematic", "random"])
@pytest.mark.slow
def test_blocks_of_a_pytree(scan):
    kernel = ja.general_gibbs(coupled, [conditional("a", "b"), conditional("b", "a")], {"a": 0, "b": 0}, scan=scan)
    draws = ja.sample(KEY, kernel, 2.0, samples=2000, observe=lambda x: x["a"] * x["b"])
    truth.assert_mean(draws.values.mean(0), 2 * 0.6 / (1 - 0.6**2))
    assert ja.anneal(KEY, kernel, sweeps=100, start={"a": 9, "b": 9}).best_energy < 1e-3


@pytest.mark.slow
def test_a_lifted_kernel_with_a_traced_memory():
    def run(memory):
        def step(key, x, temperature):
            return memory * x + jnp.sqrt(temperature * (1 - memory**2)) * jax.random.normal(key), 0.25

        return ja.sample(KEY, ja.lift(lambda x: x**2 / 2, step, 0), 2.0, samples=2000)

    draws = jax.vmap(run)(jnp.array([0.0, 0.7]))
    truth.assert_mean((draws.values[:, 1:] * draws.values[:, :-1]).mean(1).T, [0, 1.4])
    assert (draws.acceptance == 0.25).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ja.general_gibbs(potts, recolour, [0, 0], scan="sweep"), "unknown scan"),
        (lambda: ja.general_gibbs(potts, [], [0, 0]), "list of one or more"),
        (lambda: ja.general_gibbs(potts, [lambda key, x, t: x[0]], [0, 0]), "whole state"),
        (lambda: ja.general_gibbs(potts, lambda key, x, i, t: x, [0, 0]), "must agree"),
        (lambda: ja.general_gibbs(coupled, recolour, {"a": 0, "b": 0}), "give a list"),
        (lambda: ja.lift(potts, lambda key, x, t: x, [0, 0]), "a pair"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()
