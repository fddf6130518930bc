"""Clauses and programmes, from a file to the command's report."""

import bz2
import gzip
import itertools
import json
import lzma

import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.cli import main
from jaxanneal.families.rows.integers import encode

STATES = np.array(list(itertools.product((0, 1), repeat=3)))
LP = """\\ a comment
Maximize
 gain: 3 x + 2 y - z + 4 + [ 2 x * y - 4 y ^ 2 ] / 2
Subject To
 room: 2 x + y + z <= 7
 tie: y - z >= -1
Bounds
 -2 <= y <= 9
 1 <= z <= 3
Binary
 x
General
 y z
End
"""
MPS = """NAME small
OBJSENSE
 MAX
ROWS
 N gain
 L room
COLUMNS
 M 'MARKER' 'INTORG'
 x gain 3 room 2
 y gain 2 room 1
 M 'MARKER' 'INTEND'
RHS
 b room 4
BOUNDS
 UP b x 1
 UP b y 3
ENDATA
"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.cnf", "c hello\np cnf 3 2\n1 -2 0\n2 3 0\n"),
        ("a.cnf", "p  cnf 3  2\n 1\n-2 0 2\nc between\n3 0\n%\n0\n\n"),
        ("a.txt", b"\xef\xbb\xbfc caf\xe9\r\np cnf 3 2\r\n1\t-2 0\r\n2 3 0"),
        ("a.cnf.gz", gzip.compress(b"1 -2 0\n2 3 0\n", mtime=0)),
        ("a.cnf.xz", lzma.compress(b"1 -2 0\n2 3 0\n")),
        ("a.wcnf.bz2", bz2.compress(b"1 1 -2 0\n1 2 3 0\n")),
        ("a.cnf", "p cnf 3 2\n1 -2 0\n2 3\n"),
        ("a.wcnf", "p wcnf 3 3\n1 1 -2 0\n0 1 0\n1 2 3 0\n"),
    ],
)
def test_soft_clauses(saved, name, text):
    expected = ja.energy(ja.clauses([[1, -2], [2, 3]]), STATES)
    np.testing.assert_array_equal([*map(ja.io.read_problem(saved(name, text)).objective, STATES)], expected)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.wcnf", "p wcnf 3 3 10\n7 1 -2 0\n10 2 3 0\n12 -1\n-3 0\n"),
        ("a.wcnf", 'c{\nc "nvars": 3\nc}\n7 1 -2 0\nh 2 3 0\nh -1 -3 0\n'),
        ("a", "7 1 -2 0\nh 2 3 0\nh -1 -3 0\n"),
        ("a.wcnf", f"p wcnf 3 3 {2**63 - 1}\n7 1 -2 0\n{2**63 - 1} 2 3 0\n{2**63} -1 -3 0\n"),
    ],
)
def test_both_layouts_of_hard_clauses(saved, name, text):
    problem = ja.io.read_problem(saved(name, text))
    assert problem.model.limits == ja.clauses([[1, -2]], [7], hard=[[2, 3], [-1, -3]]).limits
    assert problem.objective([0, 1, 0]) == 7
    assert problem.describe([1, 0, 1]) == {"solution": [1, 0, 1], "violated": [3]}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.cnf", "p cnf 3 3\n1 2 0\n", "1 clause but its header says 3; it is truncated"),
        ("a.cnf", "p cnf 3 1\n1 2 0\n3 0\n", "2 clauses but its header says 1"),
        ("a.cnf", "p cnf 3 3\n1 2 0\n3 -1", "line 3: the last clause does not end with 0"),
        ("a.cnf", "p cnf 3 2\n1 2 0\n4 0\n", "line 3: a literal names a variable past 3"),
        ("a.cnf", "p cnf 3 1\n1 two 0\n", "line 2: expected a number, found 'two'"),
        ("a.cnf", "p cnf 3 1\n1 1.5 0\n", "line 2: a literal must be a whole number"),
        ("a.cnf", "p cnf 3 1\nh 1 0\n", "hard clauses need a wcnf file"),
        ("a.cnf", "p cnf 99999999999 1\n1 0\n", "more than the limit"),
        ("a.cnf", "", "it is empty"),
        ("a.wcnf", "3 1 2\nh 1 0\n", "line 2: a literal must be a whole number"),
        ("a.wcnf", "-3 1 0\n", "line 1: a weight must be from 0 up, and this one is negative"),
        ("a.cnf.xz", lzma.compress(b"1 -2 0\n2 3 0\n")[:-9], "the data is truncated"),
        ("a.wcnf", "1e999 1 0\n", "line 1: expected a number"),
        ("a.wcnf", "1 99999999999 0\n", "the limit"),
        ("a.lp", LP.replace(" y z\nEnd", " z\nEnd"), "'y' is continuous"),
        ("a.lp", "Maximize\n y\nSubject To\n y >= 1\nGeneral\n y\nEnd", "'y' runs from 1 to inf"),
        ("a.lp", LP.replace("End\n", ""), "line 13: the file ends before End; it is truncated"),
        ("a.lp", LP.replace("z <= 7", "z <= 7 x"), "line 5: the row 'room' goes on after its bound"),
        ("a.lp", LP.replace("z <= 7", "z + [ x * y ] <= 7"), "line 5: this row is quadratic"),
        ("a.lp", LP.replace("tie:", "tie: x = 1 ->"), "line 6: .* an indicator constraint"),
        ("a.lp", LP.replace("End", "SOS\n s: S1:: x:1 y:2\nEnd"), "special ordered sets are not supported"),
        ("a.lp", LP.replace("End", "Semi-continuous\n y\nEnd"), "semi-continuous variables are not supported"),
        ("a.lp", LP.replace("3 x", "3e30 x"), "line 3: the coefficient 3e.30 is over the limit of 1e.29"),
        ("a.lp", LP.replace("3 x", "3,5 x"), "line 3: expected a sign"),
        ("a.mps", MPS.replace("ENDATA", "QCMATRIX room\n x y 1\nENDATA"), "quadratic rows are not supported"),
        ("a.mps", MPS.replace("ENDATA", "QUADOBJ\n x y 1\n y x 1\nENDATA"), "lists this pair both ways"),
        ("a.mps", MPS.replace("BOUNDS", " other room 5\nBOUNDS"), "two values in RHS"),
        ("a.mps", MPS.replace("ROWS", "OBJNAME room\nROWS"), "'room', which is no N row"),
        ("a.mps", MPS + MPS, "a second programme"),
        ("a.opb", "* #variable= 2 #constraint= 2\n+1 x1 +1 x2 >= 1;\n", "1 row but its header says 2"),
        ("a.opb", "min: +1 x1;\n+1 x1 +1 x2 >= 1\n", "does not end with ';'"),
        ("a.opb", "min: +1 y;\n", "line 1: expected a weight and then literals"),
        ("a.wbo", "soft: 6;\n[2] +1 x1 >= 1;\n", "the WBO format"),
        ("a.lp", LP.replace("tie:", "t\udce9:").encode(errors="surrogateescape"), "UTF-8"),
        ("a.lp", "", "empty"),
        ("a.mps", MPS.replace("room 2", "room two"), "not a readable MPS file"),
        ("a.mps", MPS.replace("room 1", "rom 1"), "not a readable MPS file"),
        ("a.mps", MPS.replace("ENDATA\n", ""), "ends before ENDATA; it is truncated"),
    ],
)
def test_a_bad_file_gets_one_line(saved, name, text, cause):
    with pytest.raises(ja.io.FormatError, match=cause) as caught:
        ja.io.read(saved(name, text))
    assert name in str(caught.value) and "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["a.lp", "a.txt"])
def test_a_programme_has_the_files_values_on_every_state(saved, name):
    problem = ja.io.read_problem(saved(name, "\ufeff" + LP.replace("\n", "\r\n")))
    states = np.array(list(itertools.product((0, 1), repeat=problem.model.size)))
    x, y, z = (problem.encoding.decode(states)[:, problem.names.index(name)] for name in "xyz")
    assert len(set(zip(x, y, z, strict=True))) == 2 * 12 * 3
    np.testing.assert_array_equal([*map(problem.objective, states)], 3 * x + 2 * y - z + 4 + x * y - 2 * y**2)
    np.testing.assert_array_equal(ja.feasible(problem.model, states), (2 * x + y + z <= 7) & (y - z >= -1))


def test_an_encoding_reaches_each_whole_number_in_range_and_no_other():
    for span in range(40):
        encoding = encode("x", [-3], [span - 3])
        states = np.array(list(itertools.product((0, 1), repeat=encoding.worth.shape[1])), int)
        assert set(encoding.decode(states).ravel()) == set(range(-3, span - 2))


@pytest.mark.slow
def test_the_command_names_variables_and_violated_rows(saved, capsys, tmp_path):
    assert main(["solve", str(saved("a.mps.gz", gzip.compress(MPS.encode()))), "--json", "--no-cache"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [report[key] for key in ("objective", "solution", "names", "feasible")] == [7, [1, 2], ["x", "y"], True]
    impossible = saved("b.mps", MPS.replace("room 4", "room -1"))
    assert main(["solve", str(impossible), "--no-cache", "--plot", str(tmp_path / "a.png")]) == 3
    assert "NOT FEASIBLE" in (text := capsys.readouterr().out) and "violated: 'room'" in text


def test_the_public_files_are_read(data):
    sizes = {
        "cnf/uf250-01.cnf": 250,
        "maxsat/t3g3-5555.spn.wcnf": 27,
        "miplib/p0033.mps": 33,
        "miplib/harp2.mps.gz": 2993,
        "qplib/QPLIB_0067.opb": 80,
    }
    assert {name: ja.io.read(data / name).size for name in sizes} == sizes
    old, new = (ja.io.read(data / "maxsat" / name) for name in ("54.wcsp.log.wcnf", "spot5_wt-54.wcsp.log.wcnf"))
    assert (old.limits.rows.count, old.objective.coefficients.sum()) == (new.limits.rows.count, 107)


def test_weights_past_the_digits_of_a_float_are_exact(saved, capsys):
    path = saved("a.wcnf", "h -1 0\n9007199254740993 1 0\n")
    assert ja.io.read_problem(path).objective([0]) == 9007199254740993
    assert main(["solve", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["objective"] == 9007199254740993


@pytest.mark.parametrize("name", ["a.opb", "a.txt"])
def test_opb_with_products_has_the_files_values(saved, name):
    text = "* #variable= 3 #constraint= 2\nmin: -3 x1 ~x2 +2 x3\n-1 x1 x2 x3;\n+2 x1 x3 +1 ~x2 >= 1;\n1 x1 1 x3 <=1 ;\n"
    problem = ja.io.read_problem(saved(name, text))
    states = np.array(list(itertools.product((0, 1), repeat=problem.model.size)))
    x, y, z, product = states.T
    expected = -3 * x * (1 - y) + 2 * z - x * y * z
    np.testing.assert_array_equal([*map(problem.objective, states)], expected)
    np.testing.assert_array_equal([*map(problem.model.host_energy, states)], expected)
    feasible = (2 * x * z + 1 - y >= 1) & (x + z <= 1) & (product == x * z)
    np.testing.assert_array_equal(ja.feasible(problem.model, states), feasible)
    assert problem.describe(ja.solve(0, problem).best_state) == {"solution": [1, 0, 0], "names": ["x1", "x2", "x3"]}
