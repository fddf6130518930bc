import pytest

import jaxanneal as ja

POINTS = [[0, 1.5], [-3, 0], [3, 40]]


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "f.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return ja.io.read_problem(tmp_path / "f.csv")

    return read


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("0,1.5\n-3,0\n3,40", None),
        ("\ufeffX, Y\r\n0, 1.5\r\n\r\n-3, 0\r\n3, 4e1\r\n,\r\n", None),
        ("sep=;\nx;y\n0;1,5\n-3;0\n3;40\n", None),
        ("0;1,5\n\N{MINUS SIGN}3;0\n3;40\n", None),
        ('"0","1,5"\n"-3","0"\n"3","40"\n', None),
        ("0 1.5\n# a comment\n-3   0\n3 40\n", None),
        ("Depots,2026\n\n,y (km),x (km),demand\n,1.5,0,7\n,0,-3,8\n,40,3,9\n", None),
        ("1\t0\t1.5\n2\t-3\t0\n3\t3\t40\n", ("1", "2", "3")),
        ("id,x,y\n007,0,1.5\n1e3,-3,0\n12,3,40\n", ("007", "1e3", "12")),
        ('city,east,north\n"Zürich, HB",0,1.5\n"#2 c",-3,0\nNA,3,40\n', ("Zürich, HB", "#2 c", "NA")),
        ("0,1.5,a\n-3,0,b\n3,40,c\n", ("a", "b", "c")),
    ],
)
def test_tables_as_spreadsheets_save_them(read, content, names):
    problem = read(content)
    assert (problem.model.coordinates.tolist(), problem.names, problem.model.metric) == (POINTS, names, "euclidean")


def test_latitudes_and_a_third_axis(read):
    problem = read("name,Longitude,Latitude\na,0,0\nb,90,0\nc,0,90\n")
    assert problem.objective([0, 1, 2]) == pytest.approx(30022.7, abs=0.1)
    assert problem.describe([1, 0, 2]) == {"solution": [1, 3, 2], "names": ["a", "c", "b"], "metric": "great-circle"}
    assert read("x,y,z\n0,0,0\n1,2,2\n").objective([0, 1]) == 6


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("x,y\n", "no rows"),
        ("x,y\n0,0\n1,\n2,2\n", "line 3: .*found none"),
        ("one,0\n1,1\n2,2\n", "line 1: .*'one'"),
        ("x,y\n0,0\n1,nan\n2,2\n", "line 3: .*'nan'"),
        ("x,y\n0,0\n1,1e99\n", "line 3: .*within"),
        ("x,y\n0,0\n1,234,5\n2,2\n", "line 3: .*too many"),
        ("x,y\n0,5,1,5\n2,5,3,5\n", "line 2: .*too many"),
        ("5,0,0\n9,1,1\n", "line 1: .*add a header"),
        ('x,y\n"1,234",0\n5,5\n', "line 2: .*decimals or thousands"),
        ("a,1,2\nb,3,4\nTotal,4,6\n", "line 3: 'Total' looks like a summary"),
        ("lat,lon\n0,0\n120,0\n", "line 3: latitude"),
        ("Zürich,0,0\nBern,1,1\n".encode("cp1252"), "line 1: .*UTF-8"),
        ("0,0\n1,1\n".encode("utf-16"), "line 1: .*UTF-8"),
    ],
)
def test_bad_and_ambiguous_tables(read, content, message):
    with pytest.raises(ja.io.FormatError, match=message):
        read(content)


@pytest.mark.parametrize("kind", ["maxcut", "colouring", "independent-set", "clique", "partition"])
@pytest.mark.parametrize(
    ("text", "edges"), [("1 2\n2 3\n", 2), ("1 2 1\n2 3 1\n1 3 1\n", 3), ("0 1 0\n1 0 1\n0 1 0\n", 2)]
)
def test_a_tiny_square_table_is_the_same_graph_for_every_kind(tmp_path, kind, text, edges):
    (path := tmp_path / "graph.txt").write_text(text)
    assert ja.io.read_problem(path, kind=kind).summary.startswith(f"3 nodes, {edges} edges")
