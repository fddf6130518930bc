import dimod
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.interop.dimod import AnnealingSampler, from_cqm, from_poly


def mixed_cqm():
    cqm, (x, y), s = dimod.CQM(), dimod.Binaries("xy"), dimod.Spin(("s", 1))
    count = dimod.Integer(7, lower_bound=-2, upper_bound=4)
    cqm.set_objective(count * count - 3 * count * x + 2 * s * y - s + 0.5)
    cqm.add_constraint(count + 2 * s - x + 1 <= 2.5, label="room")
    cqm.add_constraint(count - s >= 0, label="floor")
    cqm.add_discrete("abc", label="one")
    return cqm


def test_a_cqm_keeps_its_energies_and_rows():
    cqm = mixed_cqm()
    model, labels, encoding = from_cqm(cqm)
    states = np.random.default_rng(0).integers(2, size=(500, model.size))
    expected = dimod.SampleSet.from_samples_cqm((encoding.decode(states), labels), cqm).record
    np.testing.assert_allclose(ja.energy(model, states), expected.energy)
    np.testing.assert_array_equal(~model.limits.broken(states), expected.is_satisfied)


@pytest.mark.slow
def test_sample_cqm_matches_the_exact_solver():
    cqm = mixed_cqm()
    best = dimod.ExactCQMSolver().sample_cqm(cqm).filter(lambda read: read.is_feasible).first
    for options, count in ({}, 1), ({"num_reads": 3}, 3), ({"time_limit": 1}, 1):
        found = AnnealingSampler().sample_cqm(cqm, seed=0, **options)
        assert len(found) == count and found.record.is_feasible.all() and found.first.energy == best.energy
        assert found.info["constraint_labels"] == ["room", "floor", "one"]
    cqm.add_constraint(dimod.Binary("x") >= 2)
    assert AnnealingSampler().sample_cqm(cqm).first.is_satisfied.tolist() == [True, True, True, False]
    assert AnnealingSampler().sample_cqm(dimod.CQM()).first.is_feasible


@pytest.mark.parametrize(
    ("add", "cause"),
    [
        (lambda cqm: cqm.add_constraint(dimod.Real("level") <= 1), "'level' is continuous"),
        (lambda cqm: cqm.set_objective(-dimod.Integer("many")), "'many' runs from 0 to"),
        (lambda cqm: cqm.add_constraint(dimod.Binary("x") * dimod.Binary("y") <= 0, "both"), "'both' is quadratic"),
        (lambda cqm: cqm.add_constraint(dimod.Binary("x") <= 0, "wish", weight=2), "'wish' is soft"),
    ],
)
def test_what_cannot_be_annealed_is_refused_by_name(add, cause):
    add(cqm := mixed_cqm())
    with pytest.raises(ValueError, match=cause):
        AnnealingSampler().sample_cqm(cqm)


@pytest.mark.slow
@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_sample_poly_matches_the_exact_solver(vartype):
    poly = dimod.BinaryPolynomial({"abc": -2, "bcd": 1.5, "a": 1, (): 3, (0, "d"): -1, "abcd": 0.25}, vartype)
    found = AnnealingSampler().sample_poly(poly, num_reads=5, seed=0)
    assert len(found) == 5 and found.vartype is poly.vartype and set(found.variables) == poly.variables
    np.testing.assert_allclose(found.record.energy, poly.energies(found))
    assert found.first.energy == dimod.ExactPolySolver().sample_poly(poly).first.energy
    assert from_poly(poly)[0].binary == (vartype == "BINARY")
    assert AnnealingSampler().sample_hubo({"abc": -1}).first.energy == -1
