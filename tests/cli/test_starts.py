"""`--start` reads whatever `--output` wrote."""

import json

import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.cli import main
from jaxanneal.cli.starts import read_start

FILES = {
    "cut.gset": "3 2\n1 2 1\n2 3 5\n",
    "wide.lp": "Maximize\n x + 2 y\nSubject To\n c: x + y <= 7\nBounds\n -3 <= x <= 9\n y <= 5\nGeneral\n x y\nEnd\n",
    "product.opb": "min: -1 x1 -2 x2 +1 x3;\n+1 x1 ~x3 +1 x2 >= 2;\n",
    "items.dat": "3\n\n0 5 0\n5 0 1\n0 1 0\n\n0 9 1\n9 0 2\n1 2 0\n",
    "cities.csv": "name,x,y\nA,0,0\nB,5,5\nC,0,5\nD,5,0\n",
}


def solved(tmp_path, name, output):
    (path := tmp_path / name).write_text(FILES[name])
    assert main(["solve", str(path), "--output", str(tmp_path / output)]) == 0
    return ja.io.read_problem(path), tmp_path / output


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("output", ["answer.json", "answer.csv"])
def test_an_answer_reads_back_as_a_state_with_its_objective(name, output, tmp_path):
    problem, path = solved(tmp_path, name, output)
    state = read_start(path, problem)
    assert problem.model.feasible(state) and problem.objective(state) == ja.solve(0, problem).objective


def test_a_table_that_a_spreadsheet_has_sorted_and_saved_is_the_same_answer(tmp_path):
    problem, path = solved(tmp_path, "wide.lp", "answer.csv")
    state = read_start(path, problem)
    header, *rows = (";".join(line.split(",")[::-1]) for line in path.read_text().replace('"', "").title().splitlines())
    path.write_text("\r\n".join([header, *rows[::-1], ";;", ""]), "utf-8-sig")
    np.testing.assert_array_equal(read_start(path, problem), state)


@pytest.mark.slow
def test_the_command_goes_on_from_its_own_output_in_place(tmp_path):
    path = solved(tmp_path, "wide.lp", "answer.json")[1]
    flags = ["--start", str(path), "--output", str(path), "--sweeps", "1", "--replicas", "1"]
    assert main(["solve", str(tmp_path / "wide.lp"), *flags]) == 0
    report = json.loads(path.read_text())
    assert (report["objective"], report["bound"], report["gap"]) == (12, 12, 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"solution": [1, 2', "Expecting"),
        ('{"solution": [1]}', "has 1 values"),
        ('{"solution": [99, 1]}', "cannot take"),
        ('{"solution": [0.5, 1]}', "cannot take"),
        ('{"solution": [1, 1], "names": ["y", "x"]}', "another problem"),
        ("variable,value\n1,2\n2", "truncated"),
        ("variable,value\n1,2\n3,2", "number the rows"),
        ("variable,name\n1,x", "needs the columns"),
        ("1 2 3", "no tour"),
    ],
)
def test_a_bad_start_names_its_cause(text, cause, tmp_path):
    problem, path = solved(tmp_path, "wide.lp", "answer.json")
    path.write_text(text)
    with pytest.raises(ValueError, match=f"--start .*{cause}"):
        read_start(path, problem)
