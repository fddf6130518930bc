import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import jaxanneal as ja
from tests.truth import all_states

RANDOM = np.random.default_rng(0)
Q = RANDOM.normal(size=(5, 5))
W, B = Q + Q.T, RANDOM.normal(size=5)
SPINS, BITS = all_states(5), all_states(5, (0, 1))
FORMS = [
    np.array,
    np.ndarray.tolist,
    jnp.array,
    scipy.sparse.csr_array,
    scipy.sparse.coo_matrix,
    scipy.sparse.lil_array,
]


def quadratic(matrix, states):
    return np.einsum("ki,ij,kj->k", states, matrix, states)


@pytest.mark.parametrize("form", FORMS)
def test_ising_energy_and_fields_with_a_diagonal(form):
    model = ja.ising(form(W), B, offset=2.5)
    assert_allclose(ja.energy(model, SPINS), 2.5 - quadratic(W, SPINS) / 2 - SPINS @ B, atol=1e-5)
    assert_allclose(ja.local_fields(model, SPINS), SPINS @ (W - np.diag(W.diagonal())) + B, atol=1e-5)


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csc_array])
@pytest.mark.parametrize("matrix", [Q, np.triu(Q), np.tril(Q), W])
def test_qubo_is_as_written(form, matrix):
    assert_allclose(ja.energy(ja.qubo(form(matrix), offset=-1), BITS), quadratic(matrix, BITS) - 1, atol=1e-5)


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_maxcut_is_minus_the_cut(form):
    cuts = [W[np.ix_(s > 0, s < 0)].sum() for s in SPINS]
    assert_allclose(-ja.energy(ja.maxcut(form(W)), SPINS), cuts, atol=1e-5)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_duplicate_edges_are_summed_and_loops_are_constants(transform):
    edges, values = np.array([(0, 1), (1, 0), (2, 2), (3, 4), (0, 1)]), np.array([1.0, 2, 4, 8, 16])
    i, j = edges.T
    for build, states, expected in [
        (ja.ising, SPINS, -(SPINS[:, i] * SPINS[:, j]) @ values),
        (ja.qubo, BITS, (BITS[:, i] * BITS[:, j]) @ values),
        (ja.maxcut, SPINS, (SPINS[:, i] != SPINS[:, j]) @ -values),
    ]:
        model = transform(lambda values, build=build: build(values, graph=edges))(values)
        assert model.graph.num_edges == 2
        assert_array_equal(ja.energy(model, states), expected)


def test_narrow_and_boolean_matrices_do_not_overflow():
    assert ja.energy(ja.qubo(np.full((2, 2), 127, np.int8)), [1, 1]) == 508
    assert ja.energy(ja.maxcut(scipy.sparse.csr_array(~np.eye(2, dtype=bool))), [1, -1]) == -1


def test_a_large_array_of_mostly_zeros_becomes_a_graph_unless_traced():
    matrix = ja.ising(1.0, graph=ja.graphs.lattice(200)).matrix()
    assert ja.ising(matrix).graph.num_edges == 200
    assert jax.jit(ja.ising)(matrix).graph is None


def test_gradients_are_minus_the_products_per_edge():
    graph, state = ja.graphs.lattice(5), SPINS[11]
    gradient = jax.grad(ja.energy)(ja.ising(1.0, graph=graph), state)
    assert_array_equal(gradient.couplings, -state[graph.edges].prod(1))
    assert_array_equal(gradient.biases, -state)


def test_energy_of_many_states_on_a_large_graph():
    graph = ja.graphs.lattice((300, 300))
    states = RANDOM.choice([-1, 1], (3, 9, graph.num_sites))
    assert_array_equal(ja.energy(ja.ising(1, graph=graph), states), -states[..., graph.edges].prod(-1).sum(-1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ja.ising(Q), r"symmetric.*M \+ M.T"),
        (lambda: ja.ising(Q * 1e-12), "symmetric"),
        (lambda: ja.maxcut(scipy.sparse.csr_array(np.triu(Q))), "symmetric"),
        (lambda: ja.ising(np.ones((2, 3))), "square"),
        (lambda: ja.ising(1.0), "graph="),
        (lambda: ja.ising([[0, 1], [1]]), "rectangular"),
        (lambda: ja.qubo([[np.nan]]), "NaN"),
        (lambda: ja.qubo(scipy.sparse.csr_array([[np.inf]])), "inf"),
        (lambda: ja.qubo([[1e39]]), "scale the problem"),
        (lambda: ja.ising({(0, 1): 1}), "real numbers"),
        (lambda: ja.qubo([[1j]]), "real numbers"),
        (lambda: ja.ising(W, [1, 2]), "each of the 5 sites"),
        (lambda: ja.ising(W, offset=[1, 2]), "scalar"),
        (lambda: ja.ising([1, 2], graph=[(0, 1)]), "each of the 1 edges"),
        (lambda: ja.energy(ja.ising(W), [1, 1]), "length 5"),
        (lambda: ja.energy(ja.ising(W), [0, 1, 1, 0, 1]), r"2 \* x - 1"),
        (lambda: ja.energy(W, SPINS), "expected a model"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
