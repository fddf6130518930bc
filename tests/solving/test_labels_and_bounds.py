"""Labelled models and answers, the bound of a linear programme, and the choice of a device."""

import contextlib

import dimod
import jax
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal._runtime.devices import hardware
from jaxanneal.solving.placement import on_suitable_devices
from jaxanneal.solving.rows.relaxation import relaxation_bound
from jaxanneal.solving.task import as_task
from tests import truth

TERMS = {("b", "b"): -2, ("a", "b"): 3, (("c", 1), "a"): -4, ("b", "a"): 0.5}


@pytest.mark.enumerates
def test_dimods_models_are_solved_under_their_own_labels(tmp_path):
    dqm, cqm = dimod.DQM(), dimod.CQM()
    dqm.set_quadratic_case(dqm.add_variable(2, "u"), 1, dqm.add_variable(3, "v"), 2, -4)
    count, spin = dimod.Integer("count", lower_bound=-2, upper_bound=9), dimod.Spin("spin")
    cqm.set_objective(spin - count)
    cqm.add_constraint(2 * count <= 11)
    for model, objective, sample in [
        (ja.qubo(TERMS), -4, {"b": 0, "a": 1, ("c", 1): 1}),
        (dimod.BQM.from_qubo(TERMS, 1).spin, -3, {"b": -1, "a": 1, ("c", 1): 1}),
        (dqm, -4, {"u": 1, "v": 2}),
        (cqm, -6, {"count": 5, "spin": -1}),
        (spin - count, -10, {"count": 9, "spin": -1}),
        (dimod.BinaryPolynomial({"abc": -2, "a": 1}, "BINARY"), -1, {"a": 1, "b": 1, "c": 1}),
    ]:
        found = ja.solve(0, model)
        assert (found.objective, found.bound, found.sample) == (objective, objective, sample)
        ja.save(tmp_path / "found", found)
        assert ja.load(tmp_path / "found").sample == sample
        task = as_task(model, None)
        assert task.sample(task.as_start(sample)) == sample
    with pytest.raises(ValueError, match="no value for 'spin'"):
        ja.solve(0, cqm, start={"count": 1})
    with pytest.raises(ValueError, match="cannot take"):
        ja.solve(0, cqm, start={"count": 10, "spin": 1})
    with pytest.raises(TypeError, match="one of dimod's models"):
        ja.solve(0, dimod.ExactSolver())


def test_a_dictionary_numbers_its_labels_in_order_unless_they_are_sites(tmp_path):
    model = ja.qubo(TERMS)
    assert model.labels == ("b", "a", ("c", 1)) and model.host_energy([1, 1, 0]) == 1.5
    ja.save(tmp_path / "model", model)
    assert ja.load(tmp_path / "model").labels == model.labels
    assert ja.qubo({(3, 1): 2}).host_energy([0, 1, 0, 1]) == 2
    assert ja.qubo({(3, -1): 2}).labels == (3, -1) and ja.qubo({}).size == 0
    for terms, cause in ({"a": 1}, "pair of labels"), ({(0, 10**12): 1}, "over the limit"), ({(0, 1): np.nan}, "nan"):
        with pytest.raises(ValueError, match=f"(?i){cause}"):
            ja.qubo(terms)


@pytest.mark.parametrize("seed", range(12))
def test_no_feasible_state_beats_the_bound(seed):
    random = np.random.default_rng(seed)
    costs, A = random.integers(-9, 9, 10) / [1, 7][seed % 2], random.integers(-5, 9, (3, 10))
    loads = A @ (inside := random.integers(2, size=10))
    model = ja.constrained(costs, A, loads - [0, 3, np.inf], loads + np.array([0, 2, 1]))
    clamp = (np.arange(10) < seed % 3, inside)
    states = truth.all_states(10, (0, 1)).astype(int)
    states = states[model.feasible(states) & ((states == inside) | ~clamp[0]).all(1)]
    assert np.minimum(costs, 0).sum() - 1e-9 <= relaxation_bound(model, clamp, None) <= (states @ costs).min()


@pytest.mark.slow
def test_the_bound_of_a_knapsack_is_dantzigs_and_a_tight_one_ends_the_search():
    knapsack = ja.constrained([-6.5, -5, -4], [[5, 3, 3]], upper=7)
    assert ja.solve(0, knapsack).bound == pytest.approx(-9 - 6.5 / 5)
    assert ja.solve(0, ja.constrained(ja.qubo(-np.ones((3, 3))), [[5, 3, 3]], upper=7)).bound is None
    found = ja.solve(0, ja.constrained([-6, -5, -4], [[5, 3, 3]], upper=6), time_limit=600)
    assert (found.objective, found.bound, found.stopped) == (-9, -9, "optimum")


def test_a_search_of_single_moves_leaves_the_accelerator_unless_a_device_was_named(accelerator):
    knapsack = ja.constrained(-np.ones(50), np.arange(50), upper=99)
    magnet = ja.ising(1.0, graph=ja.graphs.lattice(5000))
    for model, named, is_moved in (knapsack, None, True), (magnet, None, False), (knapsack, jax.devices()[0], False):
        with jax.default_device(named), (context := on_suitable_devices(as_task(model, None))):
            assert isinstance(context, contextlib.nullcontext) != is_moved
            assert hardware().cpu == (is_moved or named is not None)
