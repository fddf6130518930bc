import csv
import gzip

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxanneal as ja
from tests import truth

# Each text, its sense, and its objective written out by hand.
FILES = {
    "graph": ("4 3\n1 2 1\n3 2 -2.5\n1 3 0\n", "max", lambda s: (s[0] != s[1]) - 2.5 * (s[1] != s[2])),
    "q.sparse": ("4 3\n1 1 -3\n1 2 5\n2 4 -1\n", "min", lambda x: -3 * x[0] + 10 * x[0] * x[1] - 2 * x[1] * x[3]),
    "bqp.txt": (" 2 \n 4 2 \n 1 1 3 \n 1 4 -2 \n 1 1 \n 1 1 9", "max", lambda x: 3 * x[0] - 4 * x[0] * x[3]),
    "q.qubo": ("c a\np qubo 0 4 1 1\nc b\n3 3 -1.5\nc\n0 3 2\n", "min", lambda x: -1.5 * x[3] + 2 * x[0] * x[3]),
}
SAVED_AS = {
    "plain": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "tabs and blank lines": lambda text: ("\n" + text.replace(" ", "\t").replace("\n", "\n \n")).encode(),
    "comments": lambda text: ("# caf\xe9\n% two\n" + text.replace("\n", " # note\nc line\n")).encode("latin-1"),
}


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("name", FILES)
def test_formats_as_people_save_them(tmp_path, name, saved):
    text, sense, objective = FILES[name]
    (tmp_path / name).write_bytes(SAVED_AS[saved](text))
    problem = ja.io.read_problem(tmp_path / name)
    states = truth.all_states(4, problem.model.levels)
    expected = np.array([objective(state) for state in states])
    assert problem.sense == sense
    assert_allclose([problem.objective(state) for state in states], expected)
    assert_allclose(truth.energies(problem.model, states), expected if sense == "min" else -expected)


def test_options(tmp_path):
    path = tmp_path / "file"
    path.write_text(FILES["bqp.txt"][0])
    assert ja.io.read(path, problem=2).biases.tolist() == [9]
    with pytest.raises(ja.io.FormatError, match="no problem 3: the file holds 2"):
        ja.io.read(path, problem=3)
    path.write_text(FILES["q.sparse"][0])
    assert ja.io.read(path, "sparse", maximize=True).biases.tolist() == [-3, 0, 0, 0]
    assert ja.io.read_problem(path, "gset").objective([1, -1, 1, 1]) == 4
    with pytest.raises(ValueError, match="choose from"):
        ja.io.read(path, "Gset")


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (b"", 1, "empty"),
        (b"3 2\n1 2 1\n", 2, "after 1 of the 2 entries"),
        (b"3 2\n1 2 1\n2 3", 3, "three numbers"),
        (b"2\n3 1\n1 2 1\n", 3, "before problem 2"),
        (b"3 1\n1 2 1\n\n2 3 1\n", 4, "after the last entry"),
        (b"3 2\n1 2 1\n# c\n1 4 1\n", 4, "index 4 is out of range"),
        (b"3 1\n0 3 1\n", 2, "allows 1 to 3"),
        (b"3 1\n1.5 2 1\n", 2, "index 1.5"),
        (b"p qubo 0 3 0 1\n0 3 1\n", 2, "allows 0 to 2"),
        (b"p qubo 3 1\n", 1, "p qubo 0"),
        (b"3 3\n1 2 1\n1 three 1\n2 3 1\n", 3, "'1 three 1'"),
        (b"3 1\n1 2 nan\n", 2, "finite"),
        (b"3 1\n1 2 0,5\n", 2, "point"),
        (b"p edge 3 1.5\n", 1, "whole numbers"),
        (b"3 1\n2 2 1\n", 2, "loop in a graph or a linear term"),
        (b"99999999999 1\n", 1, "limit of 10,000,000"),
        (b"5 99999999999\n", 1, "limit of 100,000,000"),
        ("3 1\n1 2 1\n".encode("utf-16"), 1, "UTF-8"),
        (gzip.compress(b"3 1\n1 2 1\n", mtime=0)[:-6], 1, "truncated or damaged"),
    ],
)
def test_errors_name_the_file_the_line_and_the_cause(tmp_path, content, line, cause):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(ja.io.FormatError, match=f"^.*bad, line {line}: .*{cause}.*$"):
        ja.io.read(tmp_path / "bad")


@pytest.mark.slow
def test_every_public_file_has_its_listed_size_and_sense(data):
    folders = "gset/", "qubo/", "spinglass/"
    with (data / "BEST.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["file"].startswith(folders)]
    assert len(rows) > 50
    for row in (row for row in rows if row["problem"] == "1"):
        problem = ja.io.read_problem(data / row["file"], maximize=row["file"].endswith(".qubo"))
        assert (problem.model.num_sites, problem.sense) == (int(row["size"]), row["sense"])


@pytest.mark.slow
def test_one_public_problem_in_three_formats(data):
    expected = ja.io.read(data / "qubo/bqp50.txt")
    for model in ja.io.read(data / "qubo/bqp50-1.sparse"), ja.io.read(data / "qubo/bqp50_1.qubo", maximize=True):
        assert_allclose(model.matrix(), expected.matrix())
        assert_allclose(model.biases, expected.biases)
    assert ja.anneal(0, expected).best_energy == -2098
