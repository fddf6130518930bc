"""Annealed means with damping and TAP, and their derivatives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxanneal as ja
from tests import label_truth, truth

pytestmark = pytest.mark.slow
RANDOM = np.random.default_rng(0)
GRID = ja.graphs.lattice((12, 12))  # large enough to share its noise
CASE = label_truth.Case("shared table")
CASES = {
    "spins": (lambda x: ja.qubo(x, graph=GRID), RANDOM.normal(size=288), {"tap": True}),
    "labels": (
        lambda x: ja.potts(x, CASE.biases, graph=CASE.edges, levels=3),
        RANDOM.normal(size=6),
        {"clamp": label_truth.CLAMP},
    ),
    "factors": (lambda x: ja.factor_graph([2] * 3, [((0, 1, 2), x)]), RANDOM.normal(size=(2, 2, 2)), {}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_gradient_agrees_with_finite_differences(name):
    build, numbers, options = CASES[name]
    point = {"numbers": numbers, "schedule": np.geomspace(2, 0.5, 7), "damping": np.array(0.3)}

    @jax.jit
    def loss(point):
        model = build(point["numbers"])
        run = ja.mean_field_anneal(0, model, point["schedule"], replicas=2, damping=point["damping"], **options)
        return jnp.sin(run.means * np.arange(run.means.shape[-1])).sum()

    with jax.enable_x64():
        value, gradient = jax.value_and_grad(loss)(point)
        assert_allclose(value, loss(point), 1e-9)
        for part, slopes in gradient.items():
            step = 1e-6 * RANDOM.normal(size=slopes.shape)
            ahead, behind = (loss(point | {part: point[part] + sign * step}) for sign in (1, -1))
            assert_allclose(np.sum(slopes * step), (ahead - behind) / 2, 1e-4)
            assert np.any(slopes)


def test_the_memory_of_a_gradient_grows_as_the_root_of_the_sweeps():
    model = ja.ising(RANDOM.normal(size=288), graph=GRID)

    def memory(sweeps):
        gradient = jax.jit(jax.grad(lambda schedule: ja.mean_field_anneal(0, model, schedule).means.std()))
        return gradient.lower(np.ones(sweeps)).compile().memory_analysis().temp_size_in_bytes

    assert memory(1600) < 4.5 * memory(100)


def test_only_the_means_have_a_gradient():
    with pytest.raises(TypeError, match="no gradient flows"):
        jax.make_jaxpr(jax.grad(lambda T: ja.mean_field_anneal(0, truth.glass(5), T).best_energy))(np.ones(3))


def test_it_reaches_the_fixed_point_of_tap_and_damping_slows_it():
    model = truth.glass(10, scale=0.3)

    def error(sweeps, damping=None, tap=True):
        means = ja.mean_field_anneal(0, model, np.full(sweeps, 1.5), noise=0, tap=tap, damping=damping).means
        return abs(means - ja.mean_field(model, 1.5, tap=True).means).max()

    assert error(200) < 1e-4 and error(200, tap=False) > 0.01
    assert error(10, 0.9) > 5 * error(10, 0.3)
    with pytest.raises(ValueError, match="only for spins"):
        ja.mean_field_anneal(0, CASE.model, tap=True)
