import json

import dimod
import networkx as nx
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.cli import main
from jaxanneal.interop.dimod import AnnealingSampler, from_dqm
from tests import truth

PENTAGON = "c five\np edge 5 6\ne 1 2\ne 2 1\ne 2 3\ne 3 4\ne 4 5\ne 5 1\n"


@pytest.fixture
def save(tmp_path):
    def save(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("f.col", PENTAGON, None),
        ("f.txt", PENTAGON, "colouring"),
        ("f.txt", "a b\nb c\nc d\nd e\ne a\n", "colouring"),
        ("f.csv", "source,target,weight\n1,2,3\n2,3,-1\n3,4,1\n4,5,1\n5,1,1\n", "colouring"),
        ("f.txt", "0 1 0 0 1\n1 0 1 0 0\n0 1 0 1 0\n0 0 1 0 1\n1 0 0 1 0\n", "colouring"),
    ],
)
def test_a_pentagon_in_any_form(save, name, text, kind):
    fewest, given = ja.io.read_problem(save(name, text), kind=kind), ja.io.read_problem(save(name, text), colours=2)
    assert (fewest.objective([0, 1, 0, 1, 4]), given.objective([0, 0, 0, 1, 0])) == (3, 3)
    assert ja.feasible(fewest.model, [[0, 1, 0, 1, 4], [0, 1, 0, 1, 0]]).tolist() == [True, False]
    assert fewest.summary.startswith("5 nodes, 5 edges") and ("ignored" in fewest.summary) == ("weight" in text)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("p edge 3 3\ne 1 2\ne 2 1\ne 3 3", {}, "line 4: node 3 .*self-loop"),
        ("a b\nb b", {"colours": 2}, "node 'b' has a self-loop"),
        ("a b 1\nb c 0", {"colours": 2}, "weight 0"),
        (PENTAGON, {"colours": 1}, "from 2 to 256"),
        (PENTAGON, {"colours": 3, "kind": "maxcut"}, "leave one of the two out"),
        (PENTAGON, {"maximize": True}, "colouring is always minimised"),
    ],
)
def test_bad_files_are_named(save, text, options, cause):
    with pytest.raises(ValueError, match=cause):
        ja.io.read(save("f.col", text), **options)


@pytest.mark.parametrize(
    ("graph", "colours"), [(nx.empty_graph(0), 0), (nx.empty_graph(3), 1), (nx.complete_graph(300), 300)]
)
def test_a_clique_proves_the_answer_with_no_run(graph, colours):
    found = ja.solve(0, ja.colouring(graph), time_limit=60)
    assert (found.objective, found.stopped, found.runs) == (colours, "optimum", 0)


@pytest.mark.parametrize("method", ["auto", "tempering"])
@pytest.mark.slow
def test_the_fewest_colours_of_a_graph_that_misleads_the_greedy_rule(method, either_hardware):
    crown = nx.Graph((2 * i, 2 * j + 1) for i in range(8) for j in range(8) if i != j)
    edges = np.r_[np.array(crown.edges), 16 + ja.graphs.lattice(5).edges]
    found = ja.solve(0, ja.colouring(edges), method=method, sweeps=100, replicas=32)
    assert (found.objective, found.feasible, found.stopped) == (3, True, "schedule") and found.runs > 1
    assert np.diff(found.best_state[edges]).all() and set(found.best_state) == {0, 1, 2}


@pytest.mark.slow
def test_the_command(save, data, capsys, tmp_path):
    def solve(*arguments):
        assert not main(["solve", *map(str, arguments)])
        return capsys.readouterr().out

    report = json.loads(solve(data / "colouring/queen8_8.col", "--json", "--target", 9, "--time-limit", 120))
    assert (report["objective"], report["kind"], report["feasible"], max(report["solution"])) == (
        9,
        "colouring",
        True,
        8,
    )
    path = save("f.col", PENTAGON)
    assert solve(path, "--colours", 2, "--plot", tmp_path / "a.png").startswith("conflicts: 1 (minimised)")
    assert "reached the optimum" in solve(path, "--colours", 3, "--time-limit", 120)
    assert solve(path, "--plot", tmp_path / "b.png", "--output", tmp_path / "b.csv").startswith("colours: 3 ")


def uneven_dqm():
    random, dqm, counts = np.random.default_rng(0), dimod.DQM(), {"a": 3, ("b", 1): 1, 7: 4, "d": 2}
    for name, count in counts.items():
        dqm.set_linear(dqm.add_variable(count, name), random.normal(size=count))
    for u, v in ("a", 7), ("d", 7), (("b", 1), "a"), ("d", "a"):
        dqm.set_quadratic(u, v, random.normal(size=(counts[u], counts[v])))
    dqm.offset = 2.5
    return dqm


def test_a_discrete_model_keeps_its_energies():
    dqm = uneven_dqm()
    (model, labels), every = from_dqm(dqm), dimod.ExactDQMSolver().sample_dqm(dqm)
    states = [[sample[label] for label in labels] for sample in every.samples(sorted_by=None)]
    np.testing.assert_allclose(ja.energy(model, states), every.record.energy, atol=1e-5)
    assert ja.feasible(model, truth.all_states(4, range(4))).sum() == len(every)
    dqm.add_variable(257, "wide")
    with pytest.raises(ValueError, match="'wide' has 257 cases"):
        from_dqm(dqm)


@pytest.mark.slow
def test_sample_dqm_finds_the_optimum_and_samples_the_law():
    dqm, sampler = uneven_dqm(), AnnealingSampler()
    every = dimod.ExactDQMSolver().sample_dqm(dqm)
    for found in sampler.sample_dqm(dqm, num_reads=3, seed=0), sampler.sample_dqm(dqm, time_limit=1, seed=0):
        assert found.first[:2] == every.first[:2] and found.vartype == every.vartype
    drawn = sampler.sample_dqm(dqm, [0.7, 0.7], num_reads=3000, num_sweeps=50, seed=0)
    weights = np.exp(-0.7 * every.record.energy)
    truth.assert_mean(drawn.record.energy, weights @ every.record.energy / weights.sum())
    assert len(sampler.sample_dqm(dimod.DQM(), num_reads=2)) == 2


def test_pictures_of_labels():
    image = ja.plot.lattice([0, 1, 2, 11], levels=12).images[0]
    assert len(np.unique(image.to_rgba(image.get_array()).reshape(4, 4), axis=0)) == 4
    assert ja.plot.weights(ja.potts([2 * np.eye(2)], graph=[(0, 1)], levels=2)).images[0].get_array()[1, 0] == 2
    with pytest.raises(ValueError, match="label 11"):
        ja.plot.images([[0, 1, 2, 11]], levels=4)
