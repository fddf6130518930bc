"""Partitions and independent sets, against all the states of small graphs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import jaxanneal as ja
from tests import truth

GRAPH = truth.glass(7).graph
WEIGHTS = np.random.default_rng(0).uniform(0.2, 1.5, GRAPH.num_edges)
NODES = np.random.default_rng(1).uniform(-0.5, 2, 7)


def cuts(parts, capacity):
    states = truth.all_states(7, range(parts))
    sizes = (states[..., None] == np.arange(parts)).sum(1)
    fits = (sizes.max(1) <= capacity) & (sizes.min(1) > 0)
    return states, np.where(fits, np.not_equal(*states.T[GRAPH.edges.T]).T @ WEIGHTS, np.inf)


def sets():
    states = truth.all_states(7, (0, 1))
    return states, np.where(states[:, GRAPH.edges].all(2).any(1), np.inf, -states @ NODES)


KINDS = {
    "bisection": lambda: (ja.partition(GRAPH, weights=WEIGHTS), *cuts(2, 4)),
    "three parts": lambda: (ja.partition(GRAPH, 3, weights=WEIGHTS, imbalance=0.4), *cuts(3, 4)),
    "independent set": lambda: (ja.independent_set(GRAPH, NODES), *sets()),
}


@pytest.mark.parametrize("kind", KINDS)
def test_exact_answers_and_saved_files(kind, tmp_path):
    model, states, energies = KINDS[kind]()
    ja.save(tmp_path / "model", model)
    model = ja.load(tmp_path / "model")
    allowed = np.isfinite(energies)
    assert (ja.feasible(model, states.astype(int)) == allowed).all()
    np.testing.assert_allclose(ja.energy(model, states[allowed].astype(int)), energies[allowed], atol=1e-5)
    np.testing.assert_allclose(ja.exact.log_z(model, 0.8), scipy.special.logsumexp(-energies / 0.8), 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_law_with_a_clamp_in_half_of_the_replicas(kind, either_hardware):
    model, states, energies = KINDS[kind]()
    mask = (np.arange(8000) >= 4000)[:, None] & (np.arange(7) == 2)
    drawn = ja.sample(0, model, 1.2, samples=1, burn_in=100, clamp=(mask, 1)).values[0]

    def fit(drawn, energies):
        return truth.p_value(drawn, scipy.special.softmax(-energies / 1.2), len(model.alphabet))

    assert fit(drawn[:4000], energies) > truth.FALSE_ALARM
    assert fit(drawn[4000:], np.where(states[:, 2] == 1, energies, np.inf)) > truth.FALSE_ALARM
    assert fit(drawn[:4000], 1.5 * energies) < truth.FALSE_ALARM


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["three parts", "independent set"])
def test_ln_z_and_the_search(kind):
    model, _, energies = KINDS[kind]()
    weighed = ja.ais(0, model, 0.8, steps=100, replicas=2000)
    assert abs(weighed.log_z - scipy.special.logsumexp(-energies / 0.8)) < 5 * weighed.stderr
    assert ja.solve(0, model).best_energy == pytest.approx(energies.min())


@pytest.mark.slow
def test_a_sweep_over_weights():
    def lowest(scale):
        models = ja.partition(GRAPH, weights=scale * WEIGHTS), ja.independent_set(GRAPH, scale * NODES)
        return [ja.anneal(0, model, sweeps=50).best_energy for model in models]

    expected = np.outer([cuts(2, 4)[1].min(), sets()[1].min()], [1, 3])
    np.testing.assert_allclose(jax.vmap(lowest)(jnp.array([1.0, 3.0])), expected, 1e-5)


@pytest.mark.slow
def test_a_mesh_is_cut_straight_across():
    mesh = ja.partition(ja.graphs.lattice((20, 60), periodic=False))
    found = ja.solve(0, mesh)
    assert found.objective == 20
    assert mesh.sizes(found.best_state).tolist() == [600, 600]


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="self-loop"):
        ja.independent_set([(0, 1), (1, 1)])
    with pytest.raises(ValueError, match="imbalance"):
        ja.partition(GRAPH, imbalance=-0.1)
    with pytest.raises(TypeError, match="not Partition"):
        ja.mean_field(ja.partition(GRAPH), 1.0)
