import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy.special import entr, logsumexp, softmax

import jaxanneal as ja
from tests.label_truth import CLAMP, EDGES, KINDS, Case


def fields(case, means):
    total = case.biases.copy()
    for table, (i, j) in zip(case.tables, case.edges, strict=True):
        total[i] += table @ means[j]
        total[j] += means[i] @ table
    return total


@pytest.mark.parametrize("kind", KINDS)
def test_the_equations_and_the_bound(kind):
    case = Case(kind)
    found = ja.mean_field(case.model, [0.05, 2.0], clamp=CLAMP)
    assert found.converged.all()
    for means, free_energy, temperature in zip(
        np.asarray(found.means, float), found.free_energy, [0.05, 2], strict=True
    ):
        expected = np.where(CLAMP[0][:, None], [0, 0, 1], softmax(fields(case, means) / temperature, 1))
        assert_allclose(means, expected, atol=2e-5)
        chances = means[np.arange(4), case.states].prod(1)
        energy = chances @ np.where(chances > 0, case.energies(case.states), 0)
        assert free_energy == pytest.approx(energy - temperature * entr(means).sum(), abs=1e-4)
        assert free_energy >= -temperature * logsumexp(case.log_weights(temperature, CLAMP)) - 1e-4


@pytest.mark.parametrize("kind", ["shared table", "own tables"])
@pytest.mark.slow
def test_gradients_are_those_of_unrolled_iterations(kind):
    model, weights = Case(kind).model, np.random.default_rng(1).normal(size=(4, 3))

    def unrolled(model, temperature):
        tables = model.couplings if kind == "own tables" else model.couplings[:, None, None] * model.compatibility
        allowed, (i, j) = model.biases > -jnp.inf, EDGES.T
        biases = jnp.where(allowed, model.biases, 0)

        def step(means, _):
            total = biases.at[i].add(jnp.einsum("eab,eb->ea", tables, means[j]))
            total = total.at[j].add(jnp.einsum("eab,ea->eb", tables, means[i]))
            new = jax.nn.softmax(total / temperature, where=allowed)
            return jnp.where(CLAMP[0][:, None], jnp.eye(3)[2], (means + new) / 2), None

        return jnp.sum(weights * jax.lax.scan(step, jnp.ones((4, 3)) / 3, length=300)[0])

    def implicit(model, temperature):
        return jnp.sum(weights * ja.mean_field(model, temperature, clamp=CLAMP, tolerance=1e-7).means)

    ours, expected = (jax.jit(jax.grad(loss, (0, 1)))(model, 2.0) for loss in (implicit, unrolled))
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-4), ours, expected)
    slope = jax.grad(lambda model: ja.mean_field(model, 2.0).free_energy)(model)
    assert_allclose(slope.biases, -ja.mean_field(model, 2.0).means, atol=1e-4)


@pytest.mark.slow
def test_a_random_field_layer_learns_to_denoise():
    random, graph = np.random.default_rng(0), ja.graphs.lattice((12, 12), periodic=False)
    clean = np.kron(random.integers(3, size=(8, 2, 2)), np.ones((6, 6), int)).reshape(8, -1)
    noisy = np.eye(3)[clean] + 0.7 * random.normal(size=(8, 144, 3))

    def layer(parameters, image):
        model = ja.potts(1.0, parameters["gain"] * image, graph=graph, levels=3, compatibility=parameters["table"])
        return ja.mean_field(model, 1.0, max_sweeps=100).means

    def loss(parameters):
        means = jax.vmap(layer, (None, 0))(parameters, noisy)
        return -jnp.log(jnp.take_along_axis(means, clean[..., None], 2)).mean(), (means.argmax(2) != clean).mean()

    parameters, optimizer = {"gain": 1.0, "table": np.zeros((3, 3))}, optax.adam(0.05)
    state, gradient, errors = optimizer.init(parameters), jax.jit(jax.grad(loss, has_aux=True)), []
    for _ in range(25):
        slope, error = gradient(parameters)
        updates, state = optimizer.update(slope, state)
        parameters, errors = optax.apply_updates(parameters, updates), [*errors, error]
    assert errors[-1] < errors[0] / 3


@pytest.mark.slow
def test_mean_field_annealing_orders_a_lattice_around_its_clamp_and_resumes():
    model, clamp = ja.potts(1.0, graph=ja.graphs.lattice((6, 6)), levels=4), (np.arange(36) == 7, 3)
    first = ja.mean_field_anneal(0, model, sweeps=100, replicas=8, clamp=clamp, scan="random")
    assert first.best_state.tolist() == [3] * 36 and first.best_energy == -72
    assert_allclose(first.means.sum(-1), 1, atol=1e-5)
    assert (first.means.argmax(-1) == first.final_states).all()
    assert ja.mean_field_anneal(1, model, [9.0], start=first).best_energy == -72
    assert ja.solve(0, dataclasses.replace(model, offset=np.ones(())), method="mean-field", sweeps=100).objective == -71
