import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import jaxanneal as ja
from tests import truth

GLASS = truth.glass(10)
STATES = truth.all_states(10)
CLAMP = (np.arange(10) < 3, np.array([1, -1] * 5))


def free_energy(model, means, temperature):
    up = (np.asarray(means, float) + 1) / 2
    return truth.energies(model, means) - temperature * np.sum(scipy.special.entr(up) + scipy.special.entr(1 - up), -1)


def test_the_naive_free_energy_is_an_upper_bound_at_a_true_solution():
    temperatures = np.array([0.01, 0.3, 1, 3, 30])
    for seed in range(10):
        model = truth.glass(10, seed)
        solution = ja.mean_field(model, temperatures)
        means = np.asarray(solution.means, float)
        exact = -temperatures * scipy.special.logsumexp(-truth.energies(model, STATES) / temperatures[:, None], 1)
        assert solution.converged.all()
        assert_allclose(means, np.tanh((means @ model.matrix() + model.biases) / temperatures[:, None]), atol=2e-5)
        assert_allclose(solution.free_energy, free_energy(model, means, temperatures), rtol=1e-5)
        assert (solution.free_energy >= exact - 1e-5 * abs(exact)).all()


@pytest.mark.parametrize("damping", [0, 0.5])
def test_the_free_energy_never_rises_where_simultaneous_updates_raise_it(damping):
    model = ja.ising(-1.0, 0.1, graph=GLASS.graph)
    means = np.full(10, 0.9)
    assert free_energy(model, np.tanh((model.matrix() @ means + 0.1) / 0.5), 0.5) > free_energy(model, means, 0.5)
    values = [free_energy(model, means, 0.5)]
    for _ in range(20):
        before, means = means, ja.mean_field(model, 0.5, start=means, damping=damping, max_sweeps=1).means
        for site in ja.gibbs(model).layout.sites:  # the states within the sweep
            before = np.where(np.arange(10) == site, means, before)
            values.append(free_energy(model, before, 0.5))
    assert np.diff(values).max() < 1e-6 and values[-1] < values[0] - 10


@pytest.mark.slow
def test_tap_is_closer_to_enumeration_in_a_weak_glass():
    for seed in range(5):
        glass = truth.glass(10, seed)
        model = ja.ising(0.15 * glass.couplings, 0.5 * glass.biases, graph=glass.graph)
        naive, tap = (ja.mean_field(model, 1.0, tap=tap) for tap in (False, True))
        means, free = truth.boltzmann(model, 1.0) @ STATES, -scipy.special.logsumexp(-truth.energies(model, STATES))
        assert tap.converged
        assert np.linalg.norm(tap.means - means) < np.linalg.norm(naive.means - means) / 2
        assert abs(tap.free_energy - free) < abs(naive.free_energy - free) / 2


def test_curie_weiss():
    temperatures = np.array([0.3, 0.7, 0.97, 1.1, 2])
    expected = [scipy.optimize.brentq(lambda m, t=t: np.tanh(m / t) - m, 1e-3, 1) if t < 1 else 0 for t in temperatures]
    solution = ja.mean_field(ja.ising((1 - np.eye(40)) / 39), temperatures)
    assert_allclose(solution.means, np.repeat(expected, 40).reshape(5, 40), atol=3e-4)


@pytest.mark.parametrize("couplings", [1.0, -1.0, GLASS.couplings])
def test_a_model_without_biases_leaves_zero_just_below_the_transition(couplings):
    model = ja.ising(couplings, graph=GLASS.graph)
    temperature = 0.97 * np.linalg.eigvalsh(model.matrix())[-1]
    assert np.abs(ja.mean_field(model, temperature).means).max() > 0.2
    assert not ja.mean_field(model, temperature, start=np.zeros(10)).means.any()


def test_the_default_start_follows_a_weak_bias():
    assert (ja.mean_field(ja.ising(1.0, -1e-3 * (np.arange(10) == 4), graph=GLASS.graph), 1.0).means < -0.9).all()


def test_failure_to_converge_is_reported():
    cut_short = ja.mean_field(GLASS, 1.0, max_sweeps=1)
    assert not cut_short.converged and cut_short.residual > 1e-3 and "converged=False" in repr(cut_short)
    # TAP has no stable solution deep in a glass.
    cycling = ja.mean_field(truth.glass(60, seed=2), 1.0, tap=True, damping=0)
    assert not cycling.converged and cycling.sweeps == 2000


@pytest.mark.parametrize(("tap", "temperature"), [(False, 1.5), (True, 4.0)])
@pytest.mark.slow
def test_gradients_match_finite_differences(tap, temperature):
    def loss(x):
        model = ja.ising(x[11:], x[1:11], graph=GLASS.graph)
        solution = ja.mean_field(model, x[0], tap=tap, clamp=CLAMP, tolerance=1e-14)
        return jnp.stack([solution.means @ jnp.arange(10.0), solution.free_energy])

    with jax.enable_x64():
        x = np.r_[temperature, GLASS.biases, GLASS.couplings]
        steps, losses = 1e-6 * np.eye(len(x)), jax.jit(jax.vmap(loss))
        expected = np.asarray(losses(x + steps) - losses(x - steps)).T / 2e-6
        assert_allclose(jax.jit(jax.jacrev(loss))(x), expected, atol=1e-6)


@pytest.mark.slow
def test_the_susceptibility_is_a_second_derivative_even_where_means_saturate():
    matrix, biases = GLASS.matrix() / 4, np.r_[100, GLASS.biases[1:]]
    means = np.asarray(ja.mean_field(ja.ising(matrix, biases), 1.0).means, float)
    hessian = jax.jit(jax.hessian(lambda b: ja.mean_field(ja.ising(matrix, b), 1.0).free_energy))(biases)
    variance = np.diag(1 - means**2)
    assert_allclose(-hessian, np.linalg.solve(np.eye(10) - variance @ matrix, variance), atol=1e-4)


def test_a_clamped_qubo_with_independent_free_sites_is_exact():
    matrix = np.random.default_rng(0).normal(size=(10, 10))
    matrix[3:, 3:] *= np.eye(7)
    model, clamp = ja.qubo(matrix, offset=2), (CLAMP[0], CLAMP[1] > 0)
    solution = ja.mean_field(model, 0.7, clamp=clamp)
    assert_allclose(solution.means, ja.exact.moments(model, 0.7, clamp=clamp).means, atol=1e-5)
    assert_array_equal(solution.means[:3], [1, 0, 1])
    assert_allclose(solution.free_energy, -0.7 * ja.exact.log_z(model, 0.7, clamp=clamp), rtol=1e-5)


def test_new_values_compile_nothing(compilations):
    ja.mean_field(GLASS, 1.0)
    compilations.clear()
    ja.mean_field(truth.glass(10, 1), 2, damping=0.1, max_sweeps=7, clamp=CLAMP)
    assert not compilations


@pytest.mark.parametrize("size", [0, 1])
def test_degenerate_models(size):
    solution = ja.mean_field(ja.ising(np.zeros((size, size))), 2.0, tap=True)
    assert solution.converged
    assert_allclose(solution.free_energy, -2 * size * np.log(2), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": 0}, "positive"),
        ({"start": np.full(10, 2)}, "from -1 to 1"),
        ({"start": np.zeros((3, 10)), "temperature": [1, 2]}, "one length"),
        ({"damping": 1}, "below 1"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        ja.mean_field(**{"model": GLASS, "temperature": 1.0, **options})
