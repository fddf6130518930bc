"""QAPLIB and METIS files, and graphs read as independent sets, cliques and partitions."""

import json

import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.cli import main

QAP = "3\n\n0 5 0\n5 0 1\n0 1 0\n\n0 9 1\n9 0 2\n1 2 0\n"
METIS = "% two triangles and a bridge, then a lone node\n7 7\n2 3\n1 3\n1 2 4\n3 5 6\n4 6\n4 5\n\n"
EDGES = [(1, 2), (1, 3), (2, 3), (3, 4), (4, 5), (4, 6), (5, 6)]
DIMACS = "p edge 7 7\n" + "".join(f"e {i} {j}\n" for i, j in EDGES)


def best(path, **options):
    return ja.solve(0, ja.io.read_problem(path, **options)).objective


@pytest.mark.parametrize(
    ("name", "text", "options", "objective"),
    [
        ("a.dat", QAP, {}, 14),
        ("a.txt", "3\n" + " ".join(QAP.split()[1:]), {}, 14),
        ("a.txt", "3 14\n" + QAP[2:], {"kind": "qap"}, 14),
        ("a.txt", QAP + "100 0 0\n0 0 0\n0 0 0\n", {"kind": "qap"}, 22),
        ("a.graph", METIS, {}, 1),
        ("a.txt", METIS.rstrip(), {"parts": 3, "imbalance": 0.01}, 1),
        ("a.txt", METIS.replace("\n", "\r\n"), {"kind": "maxcut"}, 5),
        ("a.graph", "4 3 001\n2 5\n1 5 3 2\n2 2 4 7\n3 7\n", {}, 2),
        ("a.graph", "3 2 10\n2 2\n5 1 3\n2 2\n", {"kind": "independent-set"}, 5),
        ("a.gph", DIMACS, {"kind": "independent-set"}, 3),
        ("a.gph", DIMACS + "n 3 10\nn 7 2.5\n", {"kind": "independent-set"}, 13.5),
        ("a.clq", DIMACS, {}, 3),
        ("a.txt", "7 7\n" + "".join(f"{i} {j}\n" for i, j in EDGES), {"kind": "partition"}, 1),
        ("a.csv", "source,target\n" + "".join(f"{i},{j}\n{j},{i}\n" for i, j in EDGES), {"parts": 2}, 1),
        ("a.gph", DIMACS, {"imbalance": 0.5}, 0),
    ],
)
def test_the_best_objective(saved, name, text, options, objective):
    assert best(saved(name, text), **options) == objective


@pytest.mark.parametrize(
    ("name", "text", "options", "cause"),
    [
        ("a.dat", QAP[:-4], {"kind": "qap"}, "truncated"),
        ("a.dat", QAP + "7\n", {"kind": "qap"}, "line 10: there are more numbers"),
        ("a.dat", QAP.replace("9 0", "nine 0"), {}, "line 8: expected a finite number, found 'nine'"),
        ("a.dat", "99999\n1 2 3 4\n", {}, "from 1 to 2,048"),
        ("a.graph", METIS[:-9], {}, "truncated"),
        ("a.graph", METIS.replace("7 7", "7 9"), {}, "counts 9 edges"),
        ("a.metis", METIS.replace("4 5\n", "4 1\n"), {}, "both of its ends"),
        ("a.graph", "3 2 10\n2 2\n5 1 3\n2 2\n", {}, "balances their number"),
        ("a.txt", "4 4\n2 4\n1 3\n2 4\n1 3\n", {"parts": 2}, "an edge or a node's two neighbours"),
        ("a.gph", "p edge 2 2\ne 1 2\ne 2 2\n", {"kind": "independent-set"}, "self-loop"),
        ("a.gph", DIMACS + "n 3 1\nn 3 2\n", {"kind": "clique"}, "another weight"),
        ("a.gph", DIMACS, {"kind": "clique", "parts": 2}, "for a partition"),
        ("a.gph", DIMACS, {"kind": "qap"}, "QAPLIB"),
    ],
)
def test_a_bad_file_names_its_cause(saved, name, text, options, cause):
    with pytest.raises(ValueError, match=cause):
        ja.io.read(saved(name, text), **options)


def test_the_public_files(data):
    for name, size in ("nug30", 30), ("bur26a", 26), ("tai60b", 60):
        numbers = np.array((data / f"qaplib/{name}.dat").read_text().split(), float)
        model = ja.io.read(data / f"qaplib/{name}.dat")
        np.testing.assert_array_equal([model.flows, model.distances], numbers[1:].reshape(2, size, size))
    assert ja.io.read(data / "partition/3elt.txt", kind="partition").graph.num_edges == 13722
    assert ja.io.read(data / "independent/C125-9.gph.gz", kind="independent-set").graph.num_edges == 787


@pytest.mark.parametrize(("name", "text", "objectives"), [("a.dat", QAP, [14, 22]), ("a.clq", DIMACS, [3, 3])])
def test_the_command_gives_the_best_answers_and_a_picture(saved, capsys, name, text, objectives):
    path = saved(name, text)
    assert main(["solve", str(path), "--top", "2", "--json", "--plot", str(path.with_suffix(".png"))]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [answer["objective"] for answer in report["top"]] == objectives
    assert report["top"][0]["solution"] == report["solution"]
    assert path.with_suffix(".png").stat().st_size
    assert main(["solve", str(path), "--top", "2"]) == 0
    assert f"answer 2 ({objectives[1]})" in capsys.readouterr().out
