import csv
import gzip

import numpy as np
import pytest

import jaxanneal as ja

HEADER = "NAME: three\nTYPE: TSP\nDIMENSION: 3\nEDGE_WEIGHT_TYPE: EUC_2D\n"
CLEAN = HEADER + "NODE_COORD_SECTION\n1 0 0\n2 300 0\n3 300 400\nEOF\n"
MATRIX = np.array([[0, 1, 2, 3], [1, 0, 4, 5], [2, 4, 0, 6], [3, 5, 6, 0]])
EXPLICIT = "TYPE: TSP\nDIMENSION: 4\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: {}\nEDGE_WEIGHT_SECTION\n{}\n"


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "f").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "f"

    return write


def test_every_published_tour_has_its_listed_length(data):
    with (data / "BEST.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["file"].startswith("tsplib/")]
    checked = 0
    for row in rows:
        problem, tour = ja.io.read_problem(data / row["file"]), (data / row["file"]).with_suffix(".opt.tour")
        assert problem.model.num_cities == int(row["size"])
        if tour.exists():
            assert problem.objective(ja.io.read_tour(tour)) == int(row["best"]), tour.name
            checked += 1
    assert checked == len(list(data.glob("tsplib/*.opt.tour"))) > 0


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(": ", " : "),
        CLEAN.replace("TSP", "TSP (M.~Hofmeister)\nCOMMENT: c 100% # 1\nCOMMENT: more"),
        CLEAN.replace("EOF\n", ""),
        CLEAN.replace("EOF", "  EOF\nanything"),
        CLEAN.replace("2 300", "0002 3.0e+02"),
        CLEAN.replace("1 0 0\n2 300 0", "2 300 0\n\n# a comment\n1 0 0"),
        CLEAN.replace("EOF", "DISPLAY_DATA_SECTION\n1 5 5\n2 6 6\n3 7 7\nEOF"),
        CLEAN.replace("_SECTION", "_SECTION :").lower(),
        "\ufeff" + CLEAN.replace("\n", "\r\n").replace(" ", "\t"),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_files_as_people_save_them(file, content):
    assert ja.io.read(file(content)).matrix().tolist() == [[0, 300, 500], [300, 0, 400], [500, 400, 0]]


@pytest.mark.parametrize(
    ("layouts", "values"),
    [
        ("FULL_MATRIX", "9999 1 2 3 1 9999 4\n5 2 4 9999 6 3 5 6\n9999"),
        ("UPPER_ROW LOWER_COL", "1 2 3 4\n5 6"),
        ("LOWER_ROW UPPER_COL", "1\n2\n4\n3\n5\n6"),
        ("UPPER_DIAG_ROW LOWER_DIAG_COL", "0 1 2 3 0 4 5 0 6 0"),
        ("LOWER_DIAG_ROW UPPER_DIAG_COL", "0 1 0 2 4 0 3 5 6 0"),
    ],
)
def test_every_explicit_layout(file, layouts, values):
    for layout in layouts.split():
        np.testing.assert_array_equal(ja.io.read(file(EXPLICIT.format(layout, values))).matrix(), MATRIX)


@pytest.mark.parametrize(("metric", "distance"), [("EUC_2D", 10), ("CEIL_2D", 11), ("ATT", 4)])
def test_rounding(file, metric, distance):
    assert ja.io.read(file(CLEAN.replace("EUC_2D", metric).replace("2 300 0", "2 10 2"))).matrix()[0, 1] == distance


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("TSP", "CVRP"), "line 2: TYPE 'CVRP' is not supported"),
        (CLEAN.replace("TSP", "TOUR"), "line 2: .*no distances"),
        (CLEAN.replace("EUC_2D", "XRAY1"), "line 4: EDGE_WEIGHT_TYPE 'XRAY1' is not supported"),
        (CLEAN.replace("EOF", "DEMAND_SECTION\n1 2\n-1"), "line 9: DEMAND_SECTION is not supported"),
        (CLEAN.replace("DIMENSION: 3\n", ""), "DIMENSION is missing"),
        (CLEAN.replace(": 3", ": 4"), "line 9: .*truncated"),
        (CLEAN.replace(": 3", ": 2"), "line 8: .*DIMENSION too small"),
        (CLEAN.replace(": 3", ": 99999999999"), "line 3: .*limit"),
        (CLEAN.replace("2 300", "2 three"), "line 7: .*'three'"),
        (CLEAN.replace("2 300", "2 nan"), "line 7: .*finite"),
        (CLEAN.replace("2 300", "2"), "line 7: .*2 coordinates"),
        (CLEAN.replace("2 300", "7 300"), "line 7: city 7 is out of range"),
        (CLEAN.replace("2 300", "1 300"), "line 7: city 1 comes twice"),
        (HEADER, "no NODE_COORD_SECTION"),
        (EXPLICIT.format("UPPER_ROW", "1 2 3"), "line 6: .*truncated"),
        (EXPLICIT.format("UPPER_ROW", "0 1 2 3 0 4 5 0 6 0"), "line 6: .*more than the 6"),
    ],
)
def test_bad_problems(file, content, message):
    with pytest.raises(ja.io.FormatError, match=message):
        ja.io.read(file(content))


def test_tours(file, tmp_path):
    ja.io.write_tour(tmp_path / "a.tour", [2, 0, 1], comment="two\nlines")
    text = (tmp_path / "a.tour").read_text()
    assert text == "NAME : a.tour\nCOMMENT : two lines\nTYPE : TOUR\nDIMENSION : 3\nTOUR_SECTION\n3\n1\n2\n-1\nEOF\n"
    for content in (text, "TOUR_SECTION\n3 1 2 -1\n-1", "DIMENSION: 3\nTOUR_SECTION\n2 0 1 2"):
        assert ja.io.read_tour(file(content)).tolist() == [2, 0, 1]
    for content, cause in {text.replace("\n2\n", "\n"): "has 2 cities", "TOUR_SECTION\n1 2": "truncated"}.items():
        with pytest.raises(ja.io.FormatError, match=cause):
            ja.io.read_tour(file(content))
    with pytest.raises(ValueError, match="numbered from 0"):
        ja.io.write_tour(tmp_path / "a.tour", [3, 1, 2])
    assert (tmp_path / "a.tour").read_text() == text
