"""Kernels on any energy, and dense memories. Each replica gives one sample, so the samples are independent."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import jaxanneal as ja
from jaxanneal.families.functions import langevin_proposal as proposal
from tests import truth

pytestmark = pytest.mark.promotes
SIZES = {2: 6, 3: 4}
TEMPERATURES = 0.6, 1.5, 1.0  # the last group of replicas has a clamp
EACH = 4000


def network(parameters, x):
    return jnp.tanh(x.ravel() @ parameters["first"] + 0.3) @ parameters["second"]


def misleading(parameters, x):
    """The added term is 0 on every state, but its gradient is huge."""
    return network(parameters, x) + 50 * jnp.sum(x * (1 - x)) + jnp.sqrt(0 * x.ravel()[0])


def counted(parameters, x):
    """JAX cannot differentiate a while loop in reverse."""
    return jax.lax.while_loop(lambda pair: pair[0] < 1, lambda pair: (1, pair[1] * 1), (0, network(parameters, x)))[1]


def neural(levels, function=network, seed=0):
    random = np.random.default_rng(seed)
    width = SIZES[levels] * (levels if levels > 2 else 1)
    parameters = {"first": random.normal(size=(width, 5)), "second": random.normal(size=5)}
    return ja.energy_model(function, parameters, SIZES[levels], levels=levels)


def energies_of(model):
    states = truth.all_states(model.size, range(model.levels)).astype(int)
    x = states if model.levels == 2 else np.eye(model.levels)[states].reshape(len(states), -1)
    return states, np.tanh(x @ model.parameters["first"] + 0.3) @ model.parameters["second"]


def least_p_value(kernel, states, energies, burn_in=120):
    levels = len(np.unique(states))
    mask = (np.arange(3 * EACH) >= 2 * EACH)[:, None] & (np.arange(states.shape[1]) == 1)
    drawn = ja.sample(0, kernel, np.repeat(TEMPERATURES, EACH), samples=1, burn_in=burn_in, clamp=(mask, 1)).values
    laws = [energies, energies, np.where(states[:, 1] == 1, energies, np.inf)]
    groups = zip(np.split(np.asarray(drawn[0]), 3), laws, TEMPERATURES, strict=True)
    return min(truth.p_value(own, scipy.special.softmax(-law / T), levels) for own, law, T in groups)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("levels", "kernel"), [(2, ja.discrete_langevin), (3, ja.discrete_langevin), (3, ja.gibbs), (2, ja.metropolis)]
)
def test_the_law_at_several_temperatures_and_with_a_clamp(levels, kernel):
    model = neural(levels)
    assert least_p_value(kernel(model), *energies_of(model)) > truth.FALSE_ALARM


@pytest.mark.slow
@pytest.mark.parametrize("function", [misleading, counted])
def test_an_energy_with_no_useful_gradient_is_still_sampled_correctly(function):
    model = neural(2, function)
    assert least_p_value(model, *energies_of(model), burn_in=400) > truth.FALSE_ALARM


@pytest.mark.slow
def test_leaving_out_the_correction_fails(monkeypatch):
    monkeypatch.setattr(proposal, "chance_of", lambda chances, old, new: jnp.ones(old.shape))
    model = neural(2, lambda parameters, x: network(parameters, x))
    assert least_p_value(ja.discrete_langevin(model, step_size=0.5), *energies_of(model)) < truth.FALSE_ALARM


@pytest.mark.slow
def test_ln_z_and_its_gradient_and_the_search(compilations):
    model = neural(3)
    energies = energies_of(model)[1]
    exact, slope = jax.value_and_grad(ja.exact.log_z)(model)
    assert exact == pytest.approx(scipy.special.logsumexp(-energies), 1e-5)
    weighed = ja.ais(0, model, steps=50, replicas=4000)
    assert abs(weighed.log_z - exact) < truth.SIGMAS * weighed.stderr
    estimated = jax.grad(lambda model: ja.ais(0, model, steps=50, replicas=4000).log_z)(model)
    # A hidden unit is within 1 of 0, which bounds the standard error of its mean.
    np.testing.assert_allclose(estimated.parameters["second"], slope.parameters["second"], 0, 5 / weighed.ess**0.5)
    assert ja.solve(0, model).best_energy == pytest.approx(energies.min())
    compilations.clear()
    assert ja.solve(0, other := neural(3, seed=1)).best_energy == pytest.approx(energies_of(other)[1].min())
    assert not compilations


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="one number for one state"):
        ja.energy_model(lambda w, x: w * x, 1.0, 3)
    with pytest.raises(TypeError, match=r"eqx\.partition"):
        ja.energy_model(lambda w, x: x.sum(), {"activation": jnp.tanh}, 3)
    with pytest.raises(ValueError, match="labels run from 0 to 1"):
        ja.energy(neural(2), [-1] * 6)
    with pytest.raises(ValueError, match="one positive number"):
        ja.discrete_langevin(neural(2), step_size=0)
    with pytest.raises(ValueError, match="batch of models"):
        ja.sample(0, jax.tree.map(lambda leaf: leaf[None], neural(2)), 1.0, samples=1)


@pytest.mark.slow
@pytest.mark.parametrize("degree", [3, "exponential"])
def test_the_law_of_a_dense_memory(degree):
    patterns = np.random.default_rng(0).choice([-1, 1], (3, 6))
    states = truth.all_states(6)
    loads = states @ patterns.T
    energies = -2 * ((loads / 6) ** 3).sum(1) if degree == 3 else -scipy.special.logsumexp(loads, 1)
    memory = ja.dense_memory(patterns, degree)
    np.testing.assert_allclose(ja.energy(memory, states), energies, atol=1e-5)
    assert least_p_value(memory, states, energies) > truth.FALSE_ALARM


@pytest.mark.parametrize(("degree", "count"), [(3, 300), ("exponential", 2000)])
def test_a_dense_memory_of_100_sites_recalls_many_patterns(degree, count):
    random = np.random.default_rng(0)
    patterns = random.choice([-1, 1], (count, 100))
    cues = patterns[:200] * np.where(random.random((200, 100)) < 0.1, -1, 1)
    assert (ja.recall(0, ja.dense_memory(patterns, degree), cues) * patterns[:200]).mean() > 0.99


@pytest.mark.slow
def test_a_tree_of_proposals_keeps_the_law_of_a_mixed_state():
    """Given the spins, the real number is normal. Integrating it out gives the law of the spins."""

    def energy(x):
        return (x["level"] - x["spins"].sum()) ** 2 / 2

    proposals = {"spins": ja.flip(), "level": lambda key, x: (x + 0.5 + jax.random.normal(key), log_ratio(key))}

    def log_ratio(key):
        step = 0.5 + jax.random.normal(key)
        return ((step - 0.5) ** 2 - (step + 0.5) ** 2) / 2

    start = {"spins": np.ones(3, int), "level": 0.0}
    kernel = ja.hastings(energy, proposals, start, log_prior=lambda x: -(x["level"] ** 2) / 2)
    drawn = ja.sample(0, kernel, 2.0, samples=1, burn_in=100, replicas=4000).values
    law = scipy.special.softmax(-(truth.all_states(3).sum(1) ** 2) / 6)
    assert truth.p_value(drawn["spins"][0], law) > truth.FALSE_ALARM
    truth.assert_mean(drawn["level"][0] - drawn["spins"][0].sum(1) / 3, 0)
    with pytest.raises(ValueError, match="one proposal for each leaf"):
        ja.hastings(energy, {"spins": ja.flip()}, start)
