"""Rows in narrow types, and bounds that follow from rows."""

import itertools

import dimod
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import jaxanneal as ja
from jaxanneal.interop.dimod import AnnealingSampler, from_cqm

pytestmark = pytest.mark.enumerates
STATES = np.array(list(itertools.product((0, 1), repeat=8)))
FORMS = {
    "float64": np.asarray,
    "float32": lambda values: np.asarray(values, np.float32),
    "float16": lambda values: np.asarray(values, np.float16),
    "JAX": jnp.asarray,
}


def test_ten_tenths_fit_under_one():
    assert ja.solve(0, ja.constrained(-jnp.ones(10), jnp.full((1, 10), 0.1), upper=1)).best_energy == -10
    assert ja.constrained([1, 1], sparse.csr_array(np.float32([[0.1, 0.2]])), upper=np.float32(0.3)).feasible([1, 1])
    assert not ja.constrained([1, 1], jnp.array([0.1, 0.2]), upper=0.29999).feasible([1, 1])
    assert not ja.constrained([1, 1], jnp.array([0.1, 1e6]), upper=1e6).feasible([1, 1])


@pytest.mark.parametrize("form", FORMS)
def test_the_same_rows_in_any_type_have_the_same_feasible_states(form):
    random = np.random.default_rng(0)
    for _ in range(20):
        tenths = random.integers(-9, 30, (3, 8))
        upper = tenths @ random.choice(STATES)
        lower = upper - [0, 20, 999]
        model = ja.constrained(np.zeros(8), *(FORMS[form](whole / 10) for whole in (tenths, lower, upper)))
        loads = STATES @ tenths.T
        expected = ((loads >= lower) & (loads <= upper)).all(1)
        np.testing.assert_array_equal(model.feasible(STATES), expected)
        whole = model.limits.whole
        assert whole.fine is None  # so the devices see the same decimals


def test_a_bound_that_was_summed_in_float32_is_met(tmp_path):
    weights = np.random.default_rng(0).random(8, np.float32)
    for state in STATES[::5]:
        total = weights @ state.astype(np.float32)
        model = ja.constrained(np.zeros(8), weights, total, total)
        assert STATES[model.feasible(STATES)].tolist() == [state.tolist()]
    ja.save(tmp_path / "model", model)
    assert ja.load(tmp_path / "model").limits == model.limits


def test_a_cqm_in_float32_is_feasible_where_dimod_says_so():
    cqm = dimod.CQM()
    cqm.add_constraint(dimod.BQM({"a": 0.1, "b": 0.2, "c": 0.3}, {}, 0, "BINARY", dtype=np.float32) <= 0.6)
    assert cqm.check_feasible(dict.fromkeys("abc", 1)) and from_cqm(cqm)[0].feasible([1, 1, 1])


def test_a_cqm_may_leave_its_bounds_to_the_rows_or_fix_everything():
    cqm, count = dimod.CQM(), dimod.Integer("i")
    cqm.set_objective(-count)
    cqm.add_constraint(count <= 5)
    assert AnnealingSampler().sample_cqm(cqm).first.sample == {"i": 5}
    cqm.set_lower_bound("i", 4)
    cqm.set_upper_bound("i", 4)
    for options in {}, {"num_reads": 2}:
        assert AnnealingSampler().sample_cqm(cqm, **options).first.energy == -4


def test_implied_bounds_keep_an_optimum():
    """Any optimum of these programmes lies well within the box that is searched."""
    random, box, solved = np.random.default_rng(0), np.array([*itertools.product(range(-30, 31), repeat=2)]), 0
    for _ in range(150):
        cqm = dimod.CQM()
        lowest = random.choice([-1e15, -2], 2)
        x, y = (dimod.Integer(name, lower_bound=low) for name, low in zip("xy", lowest, strict=True))
        costs, squares, rows = random.integers(-3, 4, 2), random.integers(0, 2, 2), random.integers(-2, 3, (2, 3))
        cqm.set_objective(costs[0] * x + costs[1] * y + squares[0] * x * x + squares[1] * y * y)
        for first, second, bound in rows.tolist():
            cqm.add_constraint(first * x + second * y <= bound)
        try:
            encoding = from_cqm(cqm)[2]
        except ValueError as error:
            assert "give it bounds" in str(error)
            continue
        feasible = (box @ rows[:, :2].T <= rows[:, 2]).all(1) & (box >= lowest).all(1)
        kept = (box >= encoding.lowest).all(1) & (box <= encoding.lowest + encoding.worth.sum(1)).all(1)
        values = np.where(feasible, box @ costs + box**2 @ squares, np.inf)
        assert values[kept].min() == values.min()
        solved += 1
    assert solved > 30
