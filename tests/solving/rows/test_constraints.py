import jax
import numpy as np
import pytest
import scipy.optimize

import jaxanneal as ja
from jaxanneal.core import noise
from jaxanneal.families.rows.sweeps import walk
from jaxanneal.families.rows.sweeps.layout import Penalty
from jaxanneal.families.rows.sweeps.moves import Conditions
from tests import row_truth as truth

SEARCHED = "huge terms that cancel", "spins", "a permutation", "1e-6 beside 1e9"


def mixed_model(seed, size=40):
    """With groups of both kinds, free sites, ranges and products."""
    random = np.random.default_rng(seed)
    terms = {tuple(random.integers(size, size=1 + k % 3).tolist()): random.integers(-9, 10) for k in range(3 * size)}
    groups = np.eye(6).repeat([4, 4, 3, 1, 7, size - 19], 1)[:5]
    A = np.r_[groups, random.integers(-2, 6, (6, size)) * (random.random((6, size)) < 0.3)]
    return ja.constrained(
        ja.polynomial(terms, size=size), A, [1, 1, 1, 1, 3, *[2] * 3, *[-np.inf] * 3], [1, 1, 1, 1, 3, *[9] * 6]
    )


@pytest.mark.slow
def test_loads_and_the_record_are_those_of_the_states(either_hardware):
    model = mixed_model(0)
    kernel = ja.gibbs(model).for_annealing()
    layout, state = kernel.layout, kernel.init(jax.random.key(0), 64)
    conditions = Conditions(3.0, noise.exponential, state.stream, None, Penalty(state.data.weights, 0.5))
    start = walk.Walk.start(layout, state.data.walker, record=True)
    walker, score, best = jax.jit(lambda start: walk.sweep(layout, conditions, jax.random.key(1), start))(start)
    jax.tree.map(np.testing.assert_array_equal, walker, layout.walker(walker.values))
    before = ja.energy(model, state.position.T)
    for values, energy, violated in (walker.values, *score[:2]), (best, *score[3:5]):
        np.testing.assert_array_equal(ja.energy(model, values.T) - before, energy)
        np.testing.assert_array_equal([len(model.violated(each)) for each in values.T], violated)
    assert (score.best_violated <= score.violated).all() and (best != walker.values).any()


@pytest.mark.parametrize("name", ["hard clauses", *(pytest.param(name, marks=pytest.mark.slow) for name in SEARCHED)])
def test_solve_finds_the_enumerated_optimum(name):
    case = truth.CASES[name]()
    found = ja.solve(0, case.model)
    assert found.feasible and not found.violated
    assert found.best_energy == pytest.approx(case.energies.min(), 1e-15, 1e-12)


def assignment(random, size=25):
    costs = random.integers(1, 500, (size, size)) + random.integers(2000, size=size)
    return costs.ravel(), np.r_[np.eye(size).repeat(size, 1), np.tile(np.eye(size), size)], 1, 1


def knapsacks(random):
    A = random.integers(1, 1000, (3, 50))
    return -A.mean(0).round() - random.integers(500, size=50), A, -np.inf, A.sum(1) // 3


def cover(random):
    return random.integers(1, 100, 300), random.random((80, 300)) < 0.05, 1, np.inf


@pytest.mark.slow
@pytest.mark.parametrize("build", [assignment, knapsacks, cover])
def test_solve_reaches_an_exact_solvers_optimum_at_any_scale(build):
    costs, A, lower, upper = build(np.random.default_rng(0))
    rows = scipy.optimize.LinearConstraint(A, lower, upper)
    best = scipy.optimize.milp(costs, constraints=rows, integrality=1, bounds=(0, 1), options={"mip_rel_gap": 0}).fun
    for scale in 1, 1e-6:
        model = ja.constrained(scale * costs, A / scale, lower / scale, upper / scale)
        assert ja.solve(0, model, time_limit=120, target=scale * (best + 0.01)).stopped == "target"


@pytest.mark.slow
def test_an_infeasible_model_names_the_fewest_rows():
    model = ja.constrained(
        [1, -1, 1], [[1, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 0], [0, 1, 0]], [0, 1, 0, 1, 1], [1, 1, 2, 1, 1]
    )
    found = ja.solve(0, model)
    assert not found.feasible and len(found.violated) == 1 and "violated=" in repr(found)
    assert found.best_energy == model.host_energy(found.best_state)
    result = ja.anneal(0, ja.constrained([0.1, 0.3], [[2, 2]], 1, 1), sweeps=5)
    assert not result.feasible and np.isinf(result.energies).all()


@pytest.mark.slow
def test_starts_clamps_and_devices():
    model, mask = mixed_model(1), np.isin(np.arange(40), [0, 13, 30])
    options = {"sweeps": 20, "replicas": 64, "clamp": (mask, 1)}
    one, four = (ja.anneal(0, model, descend=False, devices=own, **options) for own in (jax.devices()[:1], None))
    np.testing.assert_array_equal(one.states, four.states)
    assert (one.states[:, mask] == 1).all()
    np.testing.assert_array_equal(ja.feasible(model, one.states), np.isfinite(one.energies))
    assert ja.solve(1, model, start=one, **options | {"sweeps": 1}).best_energy <= one.best_energy
    assert not ja.solve(0, model, **options | {"clamp": (np.arange(40) < 2, 1)}).feasible


@pytest.mark.slow
@pytest.mark.parametrize("method", ["tempering", "population"])
def test_other_methods(method):
    case = truth.CASES["an equation"]()
    assert ja.solve(0, case.model, method=method, sweeps=50).best_energy == pytest.approx(case.energies.min())


@pytest.mark.slow
def test_costs_and_temperatures_can_be_mapped_over():
    costs, A = np.random.default_rng(0).normal(size=(3, 10)), [[1] * 10, list(range(10))]

    def best(costs):
        return ja.anneal(0, ja.constrained(costs, A, [4, 0], [4, 15]), sweeps=20).best_state

    expected = [ja.exact.ground_state(ja.constrained(each, A, [4, 0], [4, 15])) for each in costs]
    np.testing.assert_array_equal(jax.jit(jax.vmap(best))(costs), expected)
    case = truth.CASES["spins"]()
    found = jax.vmap(lambda cold: ja.anneal(0, case.model, ja.schedules.geometric(2, cold, steps=50)).best_energy)(
        np.array([0.1, 0.2])
    )
    np.testing.assert_allclose(found, case.energies.min(), 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "energy"),
    [
        (lambda: ja.polynomial({}), 0),
        (lambda: ja.polynomial({(): 2.5}, size=3), 2.5),
        (lambda: ja.clauses([]), 0),
        (lambda: ja.clauses([list(range(1, 300)), *[[-k] for k in range(1, 300)]], [2] + [1] * 299), 1),
        (lambda: ja.constrained([1, -1], np.zeros((0, 2))), -1),
        (lambda: ja.constrained([0, 0], [[0, 0], [1, 1]], 0, 5), 0),
        (lambda: ja.constrained([3.0], [[1]], 1, 1), 3),
        (lambda: ja.constrained([], np.zeros((1, 0)), 0, 1), 0),
    ],
)
def test_trivial_models(build, energy):
    found = ja.solve(0, build())
    assert (found.best_energy, found.feasible) == (energy, True)


@pytest.mark.slow
@pytest.mark.parametrize("hard", [False, True])
def test_a_satisfiable_formula_ends_at_the_optimum(data, hard):
    terms = ja.io.read(data / "cnf/uf250-02.cnf").terms
    literals = (-terms.values * (terms.sites + 1)).astype(int).reshape(-1, 3)
    found = ja.solve(0, ja.clauses(literals, hard=hard), time_limit=120)
    assert (found.objective, found.feasible, found.stopped) == (0, True, "optimum")


@pytest.mark.slow
def test_64_bit_mode():
    with jax.enable_x64():
        case = truth.CASES["groups"]()
        assert ja.anneal(0, case.model, sweeps=30).best_energy == pytest.approx(case.energies.min(), 1e-12)
        assert jax.eval_shape(lambda: ja.sample(0, case.model, 1.0, samples=2)).energies.dtype == np.float64
