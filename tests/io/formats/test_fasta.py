import gzip

import numpy as np
import pytest

import jaxanneal as ja

CLEAN = ">one #1\nMKV-L\n>Łódź\nMXVAL\n"


def read(tmp_path, content, name="a.fasta", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return ja.io.read_fasta(tmp_path / name, **options)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (CLEAN, "a.fasta"),
        (gzip.compress(CLEAN.encode(), mtime=0), "a.fa.gz"),
        ("\ufeff; a comment\r\n> one #1 \r\nmkv\r\n-l\r\n\r\n>Łódź\r\nm x v a l", "a.txt"),
        (">one #1\nMKV.L\n>Łódź\nM?VAL\n", "a.fasta"),
        (">one #1\nMK..V-L\n>Łódź\nMXaaVAL\n", "a.a2m"),
        (">one #1\nMKV-L\n>Łódź\nMXaaVAL\n", "a.fasta"),
    ],
)
def test_every_way_to_write_an_alignment_gives_the_same_labels(content, name, tmp_path):
    found = read(tmp_path, content, name)
    assert found.names == ("one #1", "Łódź") and found.levels == 21
    assert ["".join(found.alphabet[label] for label in row) for row in np.asarray(found)] == ["MKV-L", "M-VAL"]


def test_nucleotides_are_recognised_unless_an_alphabet_is_given(tmp_path):
    assert read(tmp_path, ">a\nACGU-N\n").states.tolist() == [[1, 2, 3, 4, 0, 0]]
    assert read(tmp_path, ">a\nACGT\n", alphabet="-TA").states.tolist() == [[2, 0, 0, 1]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("MKV\n>a\nMKV\n", "line 1: expected a heading"),
        (">a\nMKV\n>b\nMK", "line 3: 'b' has 2 columns"),
        (">a\nMKV\n>b\n", "line 3: 'b' has no sequence"),
        (">a\nMK1\n", "line 2: '1' is no letter"),
        (">a\nMK.V\n>b\nMKaV\n", "insertions=True"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_file_gets_its_line_and_the_cause(content, message, tmp_path):
    with pytest.raises(ja.io.FormatError, match=message):
        read(tmp_path, content)
