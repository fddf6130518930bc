"""Files as other programs write them and as people type them."""

import io

import dimod
import networkx as nx
import numpy as np
import pytest
from dimod.serialization import coo

import jaxanneal as ja
from tests import truth

SQUARE = [[10, 10], [11, 10], [11, 11], [10, 11]]
ROADS = [[0, 5, 9], [5, 0, 7], [9, 7, 0]]
BANNER = "%%MatrixMarket matrix "


@pytest.fixture
def read(tmp_path):
    """In `text`, ` / ` separates lines."""

    def read(name, text, kind=None, format=None, encoding="utf-8"):
        (tmp_path / name).write_text(text.replace(" / ", "\n") + "\n", encoding=encoding)
        return ja.io.read_problem(tmp_path / name, format, kind=kind)

    return read


def square(layout):
    return " / ".join(layout.format(x=x, y=y, i=i, noise=7 * i * i) for i, (x, y) in enumerate(SQUARE))


def weights(problem):
    return (-2 * problem.model.matrix()).tolist()


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("f.csv", ",0,1 / " + square("{i},{x},{y}"), None),
        ("f.csv", "0,1 / " + square("{x}.0,{y}.0"), None),
        ("f.csv", "id,demand_x,x,y / " + square("{i},{noise},{x},{y}"), None),
        ("f.csv", "x,y,z_score / " + square("{x},{y},{noise}"), None),
        ("f.csv", "depot_y,depot_x / " + square("{y},{x}"), None),
        ("f.csv", "name,x,y / " + square("% {i}b,{x},{y}"), None),
        ("f.csv", "#,x,y / " + square("{i},{x},{y}"), None),
        ("f.csv", "name,x,y / #B,300,400 / " + square("A{i},{x},{y}"), None),
        ("f.csv", "Deliveries,2024 / " + square("{x},{y}"), None),
        ("f.csv", "Round,7 / east,north / " + square("{x},{y}"), None),
        ("f.txt", square("{x} {y}"), "tsp"),
        ("f.txt", "4 / " + square(" {i}\t{x}  {y} "), "tsp"),
        ("f.txt", "# y x / " + square("{y:.18e} {x:.18e}"), None),
    ],
)
def test_cities(read, name, text, kind):
    problem = read(name, text, kind)
    assert (problem.model.coordinates.tolist(), problem.objective([0, 1, 2, 3])) == (SQUARE, 4)
    assert problem.summary.startswith("4 cities, euclidean")


def test_three_bare_columns_are_three_dimensions(read):
    assert read("f.txt", "0.5 0 0 / 1.5 2 2", "tsp").objective([0, 1]) == 6


@pytest.mark.parametrize(
    "text",
    [
        "name,long_stay_spaces,lat,lon / " + square("A{i},{noise},{x},{y}"),
        "short_name,long_name,lat,lon / " + square("A{i},B,{x},{y}"),
        "long_stay,stop_lat,stop_long / " + square("{noise},{x},{y}"),
        "decimalLongitude,decimalLatitude / " + square("{y},{x}"),
        "Lat (N),Long (E) / " + square("{x},{y}"),
        "StopLat,StopLon / " + square("{x},{y}"),
        "lat;lon / " + square("{x}.000;{y}.000"),
        square("{x}.0°,{y}°"),
        square("{y}° E,{x}°N"),
    ],
)
def test_places_on_the_globe(read, text):
    model = read("f.csv", text).model
    assert (model.coordinates.tolist(), model.metric) == (SQUARE, "great-circle")


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("f.txt", "0 1 / 1 2 / 2 0", "maxcut"),
        ("f.txt", "a b / b c / c a", "maxcut"),
        ("f.txt", "u v / v w / w u", "maxcut"),
        ("f.txt", "007 7 / 7 0.7a / 0.7a 007", "maxcut"),
        ("f.txt", "3 3 / 1 2 / 2 3 / 3 1", "maxcut"),
        ("f.txt", "1 2 / 2 1 / 1 3 / 3 1 / 2 3 / 3 2", "maxcut"),
        ("f.txt", "# Nodes: 3 / # FromNodeId\tToNodeId / 10\t9000 / 9000\t30 / 30\t10", None),
        ("f", "3 3 0 / 1 2 1 / 2 3 1 / 3 1 1", None),
        ("f", "3 3 / 0 1 1 / 1 2 1 / 2 0 1", None),
        ("f", "c----- / p edge 3 4 / e 1 2 / comment / e 2 1 / e 2 3 / e 3 1", None),
        ("f.col", "p edge 3 3 / e 1 2 / e 2 3 / e 3 1", "maxcut"),
        ("f.csv", "source,target / 1,2 / 2,3 / 3,1", None),
        ("f.csv", "id,To,From,year / 1,Node 1,Node 2,2020 / 2,Node 2,Node 3,2021 / 3,Node 3,Node 1,2022", None),
        ("f.csv", "node_1;node_2;weight / 1;2;1,0 / 2;3;1,0 / 3;1;1,0", None),
        ("f.csv", "from,to / St Gall,Zürich / Zu\u0308rich,Bern / Bern,St\u00a0Gall", None),
        ("f.csv", "Source,Target,Id,Weight / a,b,0,1 / b,c,1,1 / c,a,2,1", None),
        ("f.txt", "1 2 % one / 2 3 # two / 3 1", "maxcut"),
        ("f.csv", "left,right / 1,2 / 2,3 / 3,1", "maxcut"),
        ("f.csv", "0,1,1 / 1,0,1 / 1,1,0", "maxcut"),
        ("f.mtx", BANNER + "coordinate pattern symmetric / % note / 3 3 3 / 2 1 / 3 1 / 3 2", None),
        ("f.mtx", BANNER + "coordinate integer general / 3 3 3 / 1 2 1 / 1 3 +1 / 2 3 1", "maxcut"),
    ],
)
def test_a_triangle(read, name, text, kind):
    problem = read(name, text, kind)
    assert weights(problem) == (1 - np.eye(3)).tolist()
    assert problem.summary.startswith("3 nodes, 3 edges") and problem.summary.endswith("as max-cut")


@pytest.mark.parametrize("write", [nx.write_edgelist, nx.write_weighted_edgelist])
@pytest.mark.parametrize("network", [nx.karate_club_graph(), nx.les_miserables_graph()], ids=["numbers", "names"])
def test_networkx_agrees_on_a_cut(tmp_path, write, network):
    write(network, tmp_path / "f")
    problem = ja.io.read_problem(tmp_path / "f", kind="maxcut")
    state = np.random.default_rng(0).choice([-1, 1], len(network))
    side = {name for name, spin in zip(problem.describe(state)["names"], state, strict=True) if spin > 0}
    assert problem.objective(state) == nx.cut_size(nx.relabel_nodes(network, str), side, weight="weight")


def test_an_ising_list_has_a_field_and_two_couplings(read):
    model, s = read("f.txt", "1 1 0.5 / 1 2 -1 / 2 3 1", "ising").model, truth.all_states(3)
    assert truth.energies(model, s).tolist() == (0.5 * s[:, 0] - s[:, 0] * s[:, 1] + s[:, 1] * s[:, 2]).tolist()


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_dimods_lists_have_dimods_energies(read, vartype):
    bqm = dimod.BQM({0: 0.5, 4: -1.25, 9: 2}, {(0, 4): -1, (9, 4): 0.75}, 0, vartype)
    problem = read("f", coo.dumps(bqm, vartype_header=True))
    states = truth.all_states(3, problem.model.levels)
    assert problem.describe(states[0])["names"] == ["0", "4", "9"]
    assert truth.energies(problem.model, states).tolist() == bqm.energies((states, [0, 4, 9])).tolist()


def test_any_line_that_starts_with_c_is_a_comment_in_qbsolv(read):
    assert read("f", "c----- / comment / p qubo 0 2 1 1 / cdiag / 0 0 -1 / c-- / 0 1 3").objective([1, 1]) == 2


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0,5,9 / 5,0,7 / 9,7,0", None),
        (",A,B,C / A,0,5,9 / B,5,0,7 / C,9,7,0", "ABC"),
        ("from,B,A,C / A,5,-,9 / B,-,5,7 / C,7,9,-", "ABC"),
        ('"A","B","C" / "A",0,5,9 / "B",5,0,7 / "C",9,7,0', "ABC"),
        ("A,0,5,9 / B,5,0,7 / C,9,7,0", "ABC"),
        ("A,B,C / 0,5,9 / 5,0,7 / 9,7,0", "ABC"),
        (",0,1,2 / 0,0,5,9 / 1,5,0,7 / 2,9,7,0", "012"),
        ("Roads / 0;5,0;9 / ;0;7 / ;;0", None),
        ("from,to,km / A,B,5 / B,C,7 / A,C,9", "ABC"),
    ],
)
def test_distances(read, text, names):
    problem = read("f.csv", text, "tsp")
    assert (problem.model.matrix().tolist(), problem.names) == (ROADS, names and tuple(names))


@pytest.mark.parametrize("missing", ["", "inf", "NA"])
def test_missing_roads(read, missing):
    problem = read("f.csv", "0,1,?,2 / 1,0,3,? / ?,3,0,4 / 2,?,4,0".replace("?", missing), "tsp")
    assert (problem.objective([0, 1, 2, 3]), problem.objective([0, 2, 1, 3])) == (10, np.inf)
    assert "2 missing" in problem.summary


@pytest.mark.parametrize(("metric", "distance"), [("MAN_2D", 8), ("MAX_2D", 4), ("MAN_3D", 13), ("MAX_3D", 6)])
def test_manhattan_and_maximum_distances(read, metric, distance):
    rows = "1 0 0 0 / 2 3.3 -4.4 5.5" if "3" in metric else "1 0 0 / 2 3.3 -4.4"
    problem = read("f.tsp", f"DIMENSION: 2 / EDGE_WEIGHT_TYPE: {metric} / NODE_COORD_SECTION / {rows}")
    assert problem.model.matrix()[0, 1] == distance


def test_fixed_edges(read):
    head = "DIMENSION: 4 / EDGE_WEIGHT_TYPE: MAN_2D / FIXED_EDGES_SECTION / 1 3 / -1 / NODE_COORD_SECTION / "
    model = read("f.tsp", head + "1 0 0 / 2 1 0 / 3 1 1 / 4 0 1").model
    assert ja.feasible(model, [[0, 1, 2, 3], [0, 2, 1, 3], [2, 1, 3, 0]]).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("name", "text", "kind", "message"),
    [
        ("f.csv", "0,1 / " + square("{x},{y}"), None, "line 1: .*a city, or the header that pandas"),
        ("f.csv", "0,5,9 / 5,0,7 / 9,7,0", None, "distances, a QUBO.*--as"),
        ("f.csv", "lat,lon / 48.1,11575 / 48.2,11.5", None, "line 2: longitude 11575"),
        ("f.csv", "x;y / 1.200;5 / 7;8", None, r"line 2: the point in '1\.200'"),
        ("f.csv", "x;y / 1.200;5,5 / 7;8", None, "line 2: .*decimals or thousands"),
        ("f.csv", "from_x,from_y,to_x,to_y / 1,2,3,4", None, "'from_x' and 'from_y', or 'to_x'"),
        ("f.csv", "from,to,distance / A,B,5", None, "--as tsp or --as maxcut"),
        ("f.csv", "source,target,age,score / 1,2,3,4", None, "'age' or 'score'"),
        ("f.csv", "source,target,weight / 1,2, / 2,3,", None, "line 2: .*weight"),
        ("f.csv", "5,5 / #N/A,3 / 7,7 / 9,1", None, "line 2: .*'#N/A'"),
        ("f.csv", ",A,B,C / A,0,5,9 / B,5,0,7", "tsp", "differ in 'c'"),
        ("f.csv", "nan,-1,2 / 0,-1,2 / 0,0,-1", "qubo", "row 1, column 1"),
        ("f.csv", "0,1 / 0,1 / 1,2 / 2,0", "maxcut", "a header or an edge"),
        ("f.csv", "0,1,2 / 1,2,5 / 2,3,1 / 3,4,1 / 4,1,2", "maxcut", "a header or an edge"),
        ("f.csv", "person,friend / ann,bo / bo,cy", "maxcut", "a header or an edge"),
        ("f.csv", "0,1,0,2 / 1,0,3,0 / 0,3,0,4 / 2,0,4,0", "tsp", "distances or missing roads"),
        ("f.csv", "0,1,2,3,4 / 1,0,1,1,1 / 2,1,0,1,1 / 3,1,1,0,1 / 4,1,1", "qubo", "square matrix"),
        ("f.txt", "0 1 / 1 2 / 2 0", None, "graph, terms or cities; give --as"),
        ("f.txt", "0 1 / 1 two / 2 0", "maxcut", "line 2: .*'two'"),
        ("f.txt", "0.5 1.5 / 2.5 1 / 3 4", "maxcut", "line 1: .*--as tsp"),
        ("f.txt", "0 1 2 / 1 2 / 2 3 1 / 3 4 1", "maxcut", "line 2: .*weight"),
        ("f.txt", "4 3 / 1 2 / 1 3 / 1 4", "maxcut", "an edge, or a header.*--format edges"),
        ("f.txt", "4 3 7 / 1 2 1 / 2 3 1 / 3 4 1", None, "third number, '7'"),
        ("f.txt", "0 0 -1 / 0 1 2 / 1 1 -1", "qubo", "--format matrix or edges"),
        ("f.txt", "0 1 5 / 1 2 7 / 2 3 1 / 0 3 9 / 0 2 4", "tsp", "x y z, id x y, or from to distance"),
        ("f.txt", "3 1 / 1 2 5", "qubo", "twice.*once"),
        ("f.txt", "0 1 2 3 / 1 0 2 3 / 9 2 0 3 / 3 3 3 0", "maxcut", "symmetric"),
        ("f", "p edge 3 3 / e 1 2 / e 2 3", None, "truncated"),
        ("f", "p max 3 1 / a 1 2 5", None, "'max' is not supported"),
        ("f", "# vartype=SPIN / 0 1 1", "qubo", "says that it is ising"),
        ("f.mtx", BANNER + "coordinate real general / 2 2 1 / 1 2 0,5", "qubo", "line 3: .*'1 2 0,5'"),
        ("f.mtx", BANNER + "coordinate real general / 2 2 1 / 1 2 5", None, "--as"),
        ("f.mtx", BANNER + "array real general / 99999 99999", "qubo", "limit"),
    ],
)
def test_a_doubt_or_a_fault_is_named(read, name, text, kind, message):
    with pytest.raises(ja.io.FormatError, match=message):
        read(name, text, kind)


def test_the_flags_that_messages_name_settle_the_doubt(read):
    text = "0 0 -1 / 0 1 2 / 1 1 -1"
    assert [read("f", text, "qubo", format).model.size for format in ("matrix", "edges")] == [3, 2]
    assert [read("f", "3 1 / 1 2 5", "qubo", format).objective([1, 1, 0]) for format in ("sparse", "gset")] == [10, 5]
    assert read("f", "4 3 / 1 2 / 1 3 / 1 4", "maxcut", "edges").model.graph.num_edges == 4


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("text", "kind"),
    [("48.1°,11° / 49°,12°", "tsp"), ("é b / b c", "maxcut"), (",é,B,C / é,0,5,9 / B,5,0,7 / C,9,7,0", "tsp")],
)
def test_another_encoding_gets_one_line(read, encoding, text, kind):
    with pytest.raises(ja.io.FormatError, match=r"^.*save it as UTF-8$"):
        read("f.txt", text, kind, encoding=encoding)


def test_an_array_of_objects_is_not_unpickled(tmp_path):
    np.save(content := io.BytesIO(), np.array([[print]], object))
    (tmp_path / "f.npy").write_bytes(content.getvalue())
    with pytest.raises(ja.io.FormatError, match="not a whole"):
        ja.io.read(tmp_path / "f.npy", kind="qubo")
