import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jaxanneal as ja
from tests import row_truth as truth

QUICK = "spins", "hard clauses", "1e-6 beside 1e9"


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in truth.CASES]
)
def test_energies_feasibility_and_exact_answers_match_fractions(name):
    case = truth.CASES[name]()
    model, states = case.model, case.states
    np.testing.assert_allclose(ja.energy(model, states), case.objectives, 1e-6, 1e-6)
    np.testing.assert_allclose([*map(model.host_energy, states)], case.objectives, 1e-14, 1e-14)
    np.testing.assert_array_equal(ja.feasible(model, states), case.feasible)
    np.testing.assert_array_equal(jax.jit(ja.feasible)(model, states), case.feasible)
    np.testing.assert_array_equal([not len(model.violated(state)) for state in states], case.feasible)
    assert model.floor <= case.energies.min()
    assert model.host_energy(ja.exact.ground_state(model)) == pytest.approx(case.energies.min(), 1e-15, 1e-12)
    np.testing.assert_allclose(ja.exact.log_z(model, 0.8), case.log_z(0.8), 1e-6, 1e-5)
    np.testing.assert_allclose(ja.exact.moments(model, 0.8).means, case.law(0.8) @ states, atol=1e-5)


@pytest.mark.promotes
def test_whole_rows_agree_with_float64_on_random_rows():
    random, states = np.random.default_rng(0), truth.CASES["products"]().states
    for trial in range(150):
        A = random.normal(size=(3, 6)) * 10.0 ** random.integers(-6, 10, (3, 1 + 5 * (trial % 2)))
        A = np.where(random.random((3, 6)) < 0.2, 0, A if trial % 3 else np.rint(A))
        ends = np.sort((A[:, None] * states[random.integers(64, size=(3, 2))]).sum(2), 1)
        ends[:, 1] = np.where(random.random(3) < 0.2, ends[:, 0], ends[:, 1])
        lower, upper = np.where(random.random((3, 2)) < 0.3, [-np.inf, np.inf], ends).T
        limits = ja.constrained(np.zeros(6), A, lower, upper).limits
        whole, loads = limits.whole, states @ A.T

        def load(rows):
            return 0 if rows is None else np.array([rows.total(rows.values * x[rows.sites]) for x in states], np.int32)

        broken = np.asarray(whole.bounds.broken(load(whole.coarse), load(whole.fine)))
        excess = np.maximum(loads - upper, lower - loads)
        clear = abs(excess - limits.tolerance) > limits.tolerance / 2
        np.testing.assert_array_equal(broken[clear], limits.broken(states)[clear])
        assert not broken[excess <= 0].any()
        assert (
            broken | (limits.broken(states) & ~clear) | (load(whole.coarse) <= whole.bounds.upper + whole.margin)
        ).all()


def test_every_kind_of_objective_and_matrix_gives_one_model():
    Q, states = np.random.default_rng(0).normal(size=(6, 6)), truth.CASES["products"]().states
    A = np.array([[1, 0, 2, 0, 1, 1], [0, 1, 1, 1, 0, 0]])
    terms = {(i, j): Q[i, j] for i in range(6) for j in range(6)}
    for objective in ja.qubo(Q), ja.qubo(scipy.sparse.csr_array(Q)), ja.polynomial(terms):
        for matrix in A, A.tolist(), scipy.sparse.csc_matrix(A), scipy.sparse.coo_array(A):
            model = ja.constrained(objective, matrix, 1, [3, 2])
            np.testing.assert_allclose([*map(model.host_energy, states)], ((states @ Q) * states).sum(1), atol=1e-12)
            assert model.limits == ja.constrained(np.ones(6), A, 1, [3, 2]).limits
    twice = ja.constrained(ja.constrained(np.ones(6), A[0], upper=3), A[1], lower=2)
    assert twice.violated([1, 0, 1, 0, 1, 1]).tolist() == [0, 1]


def test_hard_clauses_may_be_a_mask_a_list_or_infinite_weights():
    soft, hard = [[1], [2, -3]], [[-1, -2], [3]]
    models = ja.clauses(soft, [2, 3], hard=hard), ja.clauses(soft + hard, [2, 3, np.inf, np.inf])
    for model in *models, ja.clauses(soft + hard, [2, 3, 1, 1], hard=np.arange(4) > 1):
        assert (model.host_energy([0, 0, 1]), model.violated([1, 1, 0]).tolist()) == (5, [2, 3])
    assert not ja.feasible(ja.clauses([[1], []], hard=True), [1])


def test_coefficients_can_be_traced():
    def log_z(costs):
        return ja.exact.log_z(ja.constrained(costs, [1, 1, 1], 1, 2), 0.5)

    costs = jnp.array([0.3, -0.2, 0.5])
    means = ja.exact.moments(ja.constrained(costs, [1, 1, 1], 1, 2), 0.5).means
    np.testing.assert_allclose(jax.grad(log_z)(costs), -means / 0.5, 1e-5)
    assert jax.grad(lambda c: ja.energy(ja.polynomial({(0, 1): c, (): 2 * c}), [1, 1]))(1.0) == 3
    assert jax.vmap(lambda w: ja.energy(ja.clauses([[1], [-1]], w), [1]))(jnp.eye(2)).tolist() == [0, 1]


def test_exact_says_when_no_state_is_feasible():
    model = ja.constrained([1, 1], [[2, 2]], 1, 1)
    assert ja.exact.log_z(model) == -np.inf
    for function in ja.exact.ground_state, ja.exact.moments:
        with pytest.raises(ValueError, match="no state is feasible"):
            function(model)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ja.polynomial([(0, 1)]), "mapping"),
        (lambda: ja.polynomial({0: 1.0}), r"write \(3,\)"),
        (lambda: ja.polynomial({("a", "b"): 1.0}), "whole numbers"),
        (lambda: ja.polynomial({(0, -1): 1.0}), "numbered from 0"),
        (lambda: ja.polynomial({(0,): np.nan}), "NaN"),
        (lambda: ja.polynomial({(10**9,): 1}), "over the limit"),
        (lambda: ja.polynomial({(3,): 1}, size=2), "size must be from 4"),
        (lambda: ja.clauses([[1, 2, 0]]), "clause 0 has the literal 0"),
        (lambda: ja.clauses([1, 2]), "list of literals"),
        (lambda: ja.clauses([[1], [2]], [1, 2, 3]), "one for each clause"),
        (lambda: ja.clauses([[1], [2]], hard=[1]), "True or False"),
        (lambda: ja.constrained([1, 2], [[1, 1, 1]], 0, 1), "2 variables but A has 3 columns"),
        (lambda: ja.constrained([1, 2], [[1, 1]], 2, 1), "row 0: lower is 2"),
        (lambda: ja.constrained([1, 2], [[1, 1]], [0, 0], 1), "one for each row"),
        (lambda: ja.constrained([1, 2], [[1, 1]], np.nan, 1), "NaN"),
        (lambda: ja.constrained([1, 2], [[1, np.inf]], 0, 1), "NaN or inf"),
        (lambda: ja.constrained(ja.ising(np.zeros((2, 2))), [[1, 1]], 0, 1), "0/1 states"),
        (lambda: jax.jit(lambda top: ja.constrained([1], [[1]], 0, top))(1.0), "cannot be traced"),
        (lambda: ja.energy(ja.clauses([[1, 2]]), [1, -1]), "0 or 1"),
        (lambda: ja.gibbs(ja.clauses([[1]]), sweep="dense"), "only one sweep"),
        (lambda: ja.mean_field(ja.clauses([[1]]), 1.0), "not Polynomial"),
    ],
)
def test_bad_input_names_its_cause(build, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        build()
