"""Graphs and alignments in the forms that other programs write, and formats that are only named."""

import io
import zipfile

import networkx as nx
import pytest

import jaxanneal as ja


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "e 1 2\ne 2 3\ne 1 3\n"),
        ("a.col", "c no header\ne 0 1\ne 1 2\ne 0 2\n"),
        ("a.col", "p edge 3 6\ne 1 2\ne 2 3\ne 1 3\n"),
        ("a.col", "p edge 3 3\nn 1 5\nn 2 7\ne 1 2\ne 2 3\ne 1 3\n"),
    ],
)
def test_a_triangle_needs_three_colours(saved, name, text):
    problem = ja.io.read_problem(saved(name, text), kind="colouring")
    assert (problem.model.size, ja.solve(0, problem).objective) == (3, 3)


def test_a_matrix_market_index_may_have_a_point(saved):
    path = saved("a.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2.0 3\n")
    assert ja.io.read_problem(path, kind="qubo").objective([1, 1]) == 3


@pytest.mark.parametrize("name", ["a.gml", "a.graphml", "a.graphml.gz", "gml", "graphml"])
@pytest.mark.parametrize("directed", [False, True])
def test_gml_and_graphml_keep_weights_and_names(tmp_path, name, directed):
    network = nx.Graph([("é", "b", {"weight": 2.5}), ("b", "c", {"weight": 4.0}), ("é", "c", {})])
    network.add_node("alone")
    write = nx.write_graphml if "graphml" in name else nx.write_gml
    write(network.to_directed() if directed else network, tmp_path / name)
    problem = ja.io.read_problem(tmp_path / name)
    assert problem.describe([1, -1, 1, 1])["names"] == ["é", "b", "c", "alone"]
    assert (problem.objective([1, -1, 1, 1]), problem.objective([1, -1, -1, 1])) == (6.5, 3.5)


def workbook():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("sheet.xml"), "1,2")
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.lp", "/* lp_solve */\nmax: 3x + 2y;\nc1: x + y <= 4;\nint x, y;\n", "lp_solve's LP dialect"),
        ("a.json", '{"version": "1.0.0", "variable_domain": "spin", "linear_terms": []}', "bqpjson"),
        ("a.json", '{"nodes": [], "links": []}', "JSON"),
        ("a.gexf", '<?xml version="1.0"?>\n<gexf></gexf>', "XML that is not GraphML"),
        ("a.net", "*Vertices 2\n1 a\n2 b\n*Edges\n1 2\n", "Pajek"),
        ("a.dot", "graph G {\n a -- b;\n}\n", "DOT"),
        ("a.xlsx", workbook(), "Excel"),
        ("a.qplib", "QPLIB_0018\nQCN\nminimize\n50\n", "QPLIB"),
        ("a.gml", "graph [\n node [ id 0 ]\n edge [ source 0", "not a readable GML file"),
        ("a.graphml", '<?xml version="1.0"?>\n<graphml><graph', "not a readable GraphML file"),
    ],
)
def test_a_format_that_cannot_be_read_is_named(saved, name, text, cause):
    with pytest.raises(ja.io.FormatError, match=cause) as caught:
        ja.io.read(saved(name, text))
    assert not any(advice in str(caught.value) for advice in ("UTF-8", "--as", "\n"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.a3m", ">ss_pred\nCCHH\n>ss_conf\n9876\n>ss_dssp x\nCC-H\n>p\nMKLE\n>q\nM-aaLF\n"),
        ("a.a3m", ">p\nMKLE\n\0>q\nM-aaLF\n\0"),
        ("a.sto", "# STOCKHOLM 1.0\n#=GF ID x\np  MK..\nq  M-aa\n#=GC RF xx..\n\np  LE\nq  LF\n//\n"),
        ("a.sto", "# STOCKHOLM 1.0\np/1-4 MKLE\nq/1-3 M.LF\n//\n"),
        ("a.aln", "MKLE\nM-LF\n"),
    ],
)
def test_alignments(saved, name, text):
    alignment = ja.io.read_fasta(saved(name, text))
    assert ["".join(alignment.alphabet[label] for label in row) for row in alignment.states] == ["MKLE", "M-LF"]


def test_an_alphabet_of_digits(saved):
    assert ja.io.read_fasta(saved("a.txt", "0120\n2 2 1 0\n"), alphabet="012").states.tolist() == [
        [0, 1, 2, 0],
        [2, 2, 1, 0],
    ]
    with pytest.raises(ja.io.FormatError, match="line 2: '3' is no letter"):
        ja.io.read_fasta(saved("a.txt", "0120\n2310\n"), alphabet="012")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# STOCKHOLM 1.0\np MKLE\n", "truncated"),
        ("# STOCKHOLM 1.0\np MKLE\n//\n# STOCKHOLM 1.0\np MK\n//\n", "a second alignment"),
        ("CLUSTAL W\n\np MKLE\n", "Clustal"),
        ("p MKLE\nq MKLF\n", "expected a heading"),
    ],
)
def test_a_doubtful_alignment_is_refused(saved, text, cause):
    with pytest.raises(ja.io.FormatError, match=cause):
        ja.io.read_fasta(saved("a.aln", text))
