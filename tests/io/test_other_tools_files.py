"""Files as other tools write them give the right answer, or a message that names the cause."""

import gzip
import itertools
import lzma

import numpy as np
import pytest
from xopen import xopen

import jaxanneal as ja

MPS = """NAME t
{comment}ROWS
 N gain
{rows}
COLUMNS
    M 'MARKER' 'INTORG'
    x gain -2 cap 1
    {y} gain -3 cap 1
    M 'MARKER' 'INTEND'
{more_columns}RHS
    RHS cap 4
BOUNDS
 UP B x 3
 UP B {y} 3
{last}ENDATA
"""
LP = "Maximize\n 2 x + 3 y\nSubject To\n{rows}\nBounds\n x <= 3\n y <= 3\n{bounds}Generals\n x y\nEnd\n"
# P(a) and P(c | a), where a has two labels and c has three.
NETWORK = "BAYES\n2\n2 3\n2\n1 0\n2 {scope}\n2\n0.4 0.6\n6\n{table}\n"
CHAIN = "MARKOV\n3\n2 2 2\n2\n2 0 1\n2 1 2\n4\n3 1 1 2\n4\n1 4 2 1\n"


def mps(**parts):
    return MPS.format(**{"comment": "", "rows": " L cap", "y": "y", "more_columns": "", "last": ""} | parts)


@pytest.fixture
def read(tmp_path):
    def read(name, text, **options):
        (tmp_path / name).write_text(text)
        return ja.io.read_problem(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    ("name", "text", "optimum"),
    [
        ("prose.mps", mps(comment="* sense: maximum gain, written as a loss\n"), -11),
        ("hash.mps", mps(y="#"), -11),
        ("remark.mps", mps(more_columns="    # the last column\n#   y gain 9\n"), -11),
        ("level.mps", mps(rows="LAZYCONS 3\n L cap"), -11),
        ("range.mps", mps(rows=" E cap", more_columns="    R cap 1\n", last=" UP B R 2\n"), -11),
        ("whole.mps", mps(last="QMATRIX\n    x y 2\n    y x 2\n"), -9),
        ("level.lp", LP.format(rows="Lazy Constraints 3\n cap: x + y <= 4", bounds=""), 11),
        ("range.lp", LP.format(rows=" cap: x + y - Rgcap = 2", bounds=" 0 <= Rgcap <= 2\n"), 11),
        ("surplus.lp", LP.format(rows=" cap: x + y + 0.5 spare = 4", bounds=""), 11),
        ("fixed.lp", LP.format(rows=" third: 0.333333333333 x = 1", bounds="").replace("x <= 3", "x = 3"), 15),
        ("constant.lp", LP.format(rows=" third: 0.333333333333 k = 1", bounds=" k = 3\n"), 15),
        ("offset.txt", "# ObjectiveOffset 100\n2 3\n1 1 -1\n2 2 -2\n1 2 -3\n", 91),
    ],
)
def test_the_optimum(read, name, text, optimum):
    found = ja.solve(0, read(name, text))
    assert (found.objective, found.feasible) == (optimum, True)


def test_a_row_of_fixed_variables_can_still_be_violated(read):
    assert not ja.solve(0, read("a.lp", LP.format(rows=" third: 0.3333 k = 1", bounds=" k = 3\n"))).feasible


@pytest.mark.parametrize(
    ("name", "text", "options", "cause"),
    [
        ("half.mps", mps(last="QMATRIX\n    x x 2\n    x y 2\n"), {}, "must be symmetric"),
        ("slow.uai", NETWORK.format(scope="0 1", table="0.1 0.3 0.2 0.3 0.7 0.4"), {}, "pgmpy"),
        ("first.uai", NETWORK.format(scope="1 0", table="0.1 0.3 0.2 0.3 0.7 0.4"), {}, "pgmpy"),
        ("named.uai", "BAYES\n3\n2 2 2\n1\n3 0 1 2   # c\n8\n" + "0.5 " * 8, {}, "pyAgrum"),
        ("rows.txt", "0\n1 1\n2 1 0\n3 0 1 0\n4 1 1 0 1\n", {"kind": "clique"}, "rows' numbers.*--format matrix"),
        ("strict.txt", "5\n2 7\n9 4 3\n6 1 8 2\n", {"kind": "tsp"}, "diagonal.*--format matrix"),
        ("empty.csv", "0,5,7,\n5,0,3,\n7,3,0,\n2,9,4,0\n", {"kind": "tsp"}, "column 4 of the distances is empty"),
        ("nets.hgr", "5 4\n1 2\n2 3\n3 1\n3 4\n4 1\n", {"kind": "partition"}, "hMETIS"),
        ("nets.txt", "5 4\n1 2\n2 3\n3 1\n3 4\n4 1\n", {"kind": "partition"}, "hMETIS.*--format edges"),
        ("zero.graph", "4 4\n1 2\n0 2\n0 1 3\n2\n", {}, "numbered from 0"),
        ("dict.txt", "{('a', 'a'): -3.0, ('a', 'b'): 4.0}", {"kind": "qubo"}, "printed Python dictionary"),
        ("default.txt", "defaultdict(<class 'int'>, {(0, 0): -3})", {}, "printed Python dictionary"),
        ("pandas.csv", "0,1,2\n0,2,0.5\n1,2,1.5\n2,3,1.0\n3,4,2.5\n", {"kind": "maxcut"}, "could be a header"),
    ],
)
def test_the_cause_is_named(read, name, text, options, cause):
    with pytest.raises(ja.io.FormatError, match=cause):
        read(name, text, **options)


def test_the_flag_that_a_message_names_decides(read):
    assert read("a.txt", "0\n1 1\n2 1 0\n3 0 1 0\n", kind="clique", format="matrix").model.size == 4
    assert read("a.txt", "5 4\n1 2\n2 3\n3 1\n3 4\n4 1\n", kind="maxcut", format="edges").model.size == 5
    assert read("a.uai", NETWORK.format(scope="0 1", table="0.1 0.3 0.2 0.3 0.7 0.4"), format="uai").model.size == 2


@pytest.mark.parametrize("cases", ["2\n1 0 0\n2 0 1 2 0\n", "2 1 0 0 2 0 1 2 0", "3\n1 0 1\n0\n1 2 0\n"])
def test_several_cases_of_evidence_are_named(read, tmp_path, cases):
    (tmp_path / "evid").write_text(cases)
    with pytest.raises(ja.io.FormatError, match="cases of evidence"):
        read("a.uai", CHAIN, evidence=tmp_path / "evid")


def test_bounds_pass_along_a_long_chain_of_rows(read):
    names = [f"x{number}" for number in range(2000)]
    rows = "".join(f" {later} - {earlier} <= 0\n" for earlier, later in itertools.pairwise(names))
    text = f"Maximize\n {' + '.join(names)}\nSubject To\n{rows}Bounds\n x0 <= 3\nGenerals\n {' '.join(names)}\nEnd\n"
    problem = read("chain.lp", text)
    assert problem.objective(np.ones(problem.model.size, int)) == 6000


def test_the_public_portfolio_keeps_its_offset(data):
    problem = ja.io.read_problem(data / "qubo/portfolio.qs.xz")
    assert problem.objective(np.zeros(710, int)) == problem.model.offset == 11_600_000_000


def test_compression_is_told_by_content_and_not_by_name(tmp_path):
    text = b"3 2\n1 2 1\n2 3 5\n"
    with xopen(tmp_path / "a.gset.zst", "wb", threads=0) as file:
        file.write(text)
    for name, content in {"b.gset.gz": text, "c.gset": gzip.compress(text), "d.gz": lzma.compress(text)}.items():
        (tmp_path / name).write_bytes(content)
    assert [ja.io.read_problem(path).objective([1, -1, 1]) for path in tmp_path.iterdir()] == [6] * 4


def test_a_stray_letter_leaves_rna_as_it_is(tmp_path):
    (tmp_path / "a.fasta").write_text(">a\n" + "ACGU" * 1250 + "\n>b\nI" + "CGUA" * 1249 + "CGU\n")
    assert ja.io.read_fasta(tmp_path / "a.fasta").alphabet == "-ACGU"
    (tmp_path / "a.fasta").write_text(">a\n" + "ACGU" * 5 + "I\n")
    with pytest.raises(ja.io.FormatError, match="alphabet="):
        ja.io.read_fasta(tmp_path / "a.fasta")


@pytest.mark.parametrize("letter", "-N")
def test_an_alphabet_with_no_gap_refuses_other_letters(tmp_path, letter):
    (tmp_path / "a.fasta").write_text(f">a\nAC{letter}T\n")
    with pytest.raises(ja.io.FormatError, match="no gap"):
        ja.io.read_fasta(tmp_path / "a.fasta", alphabet="ACGT")
    assert ja.io.read_fasta(tmp_path / "a.fasta", alphabet="ACGT-").states.tolist() == [[0, 1, 4, 3]]
