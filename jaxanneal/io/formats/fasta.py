"""Multiple sequence alignments: FASTA, A2M, A3M, Stockholm, or one sequence to a line."""

import dataclasses
import os
import re
import string
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxanneal.io.lines import Lines, open_lines, quote

AMINO_ACIDS = "-ACDEFGHIKLMNPQRSTVWY"
NUCLEOTIDES = "-ACGT"
MOST_LETTERS = 10**9
_INSERTIONS = re.compile("[a-z.]")
_GAPS = ".-*?~"
_LETTERS = string.ascii_letters + _GAPS
_ANNOTATION = re.compile(r"(ss|sa|aa)_(pred|conf|dssp)\b")  # the headings of rows that HH-suite adds to an A3M file
_OTHER_FORMATS = {"Clustal": r"CLUSTAL|MUSCLE \(", "PHYLIP": r"\d\d+\s+\d+$|\d+\s+\d\d+$", "NEXUS": "#NEXUS"}
_SURE_SHARE = 0.99  # of the letters; with so many A, C, G, T, U and N, the others are slips or rare bases
_PROTEIN_SHARE = 0.9  # no protein has so many of them


@dataclasses.dataclass(frozen=True, eq=False)
class Alignment:
    r"""What `read_fasta` read.

    Attributes:
        states: labels [sequences, columns], for `inverse_potts`. NumPy takes the alignment itself for them.
        names: each sequence's heading, without its `>`.
        alphabet: the letter of each label. Label 0 is the gap, and also any letter that is not in the alphabet.
        levels: the number of labels.

    >>> import pathlib, jaxanneal as ja
    >>> _ = pathlib.Path("family.fasta").write_text(">first\nAC-U\n>second\nAGGU\n")
    >>> family = ja.io.read_fasta("family.fasta")
    >>> list(family.names), family.alphabet, family.levels
    (['first', 'second'], '-ACGU', 5)
    """

    states: np.ndarray
    names: tuple[str, ...]
    alphabet: str

    @property
    def levels(self) -> int:
        return len(self.alphabet)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.states, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"Alignment({len(self.states)} sequences, {self.states.shape[1]} columns, {self.alphabet!r})"


def read_fasta(
    path: str | os.PathLike[str], *, alphabet: str | None = None, insertions: bool | None = None
) -> Alignment:
    r"""Read aligned sequences, as FASTA, A2M, A3M or Stockholm, or one to a line. The file may be compressed.

    Args:
        alphabet: the letters, with the gap first. By default `-ACDEFGHIKLMNPQRSTVWY`, or `-ACGT` (`-ACGU`) for
            nucleotides. The gap also stands for letters that are not listed. An alphabet with no gap, such as `ACGT`
            or `012`, must have all that are in the file.
        insertions: whether small letters and dots are insertions, which are dropped, as in A2M and A3M. By default
            they are if the file is named so, or if only that gives the sequences one length.

    >>> import pathlib, jaxanneal as ja
    >>> _ = pathlib.Path("family.fasta").write_text(">first\nAC-U\n>second\nAGGU\n")
    >>> ja.io.read_fasta("family.fasta").states.tolist()
    [[1, 2, 0, 4], [1, 3, 3, 4]]
    """
    with open_lines(path) as lines:
        lines.skips_nul = True  # MMseqs2 writes one between the blocks of an A3M file
        is_stockholm = next(filter(str.strip, lines.peek()), "").lstrip().startswith("# STOCKHOLM")
        is_of_letters = alphabet is None or all(letter in _LETTERS for letter in alphabet)
        allowed = _LETTERS if is_of_letters else str(alphabet).upper() + str(alphabet).lower()
        names, sequences, numbers = _records(lines, (_stockholm if is_stockholm else _fasta)(lines), allowed)
    if insertions is None:
        insertions = is_of_letters and _has_insertions(lines, sequences, is_stockholm)
    sequences = [_INSERTIONS.sub("", text) if insertions else text.upper() for text in sequences]
    for name, text, number in zip(names, sequences, numbers, strict=True):
        if not text:
            raise lines.error(f"{quote(name)} has no sequence", number)
        if len(text) != len(sequences[0]):
            cause = f"{quote(name)} has {len(text)} columns, but the first sequence has {len(sequences[0])}"
            raise lines.error(f"{cause}; align the sequences first, or see whether the file is truncated", number)
    letters = np.frombuffer("".join(sequences).encode(), np.uint8)
    alphabet = _alphabet(lines, letters) if alphabet is None else alphabet.upper()
    if not alphabet.isascii() or len(set(alphabet)) != len(alphabet) or len(alphabet) < 2:
        raise ValueError(f"alphabet must be the gap and then different letters, such as '-ACGT', not {alphabet!r}")
    labels = _labels(alphabet)[letters].reshape(len(names), -1)
    for row, column in np.argwhere(labels < 0)[:1]:
        cause = f"{quote(sequences[row][column])} is not in the alphabet {alphabet!r}, which has no gap to stand for it"
        raise lines.error(f"{cause}; give alphabet={'-' + alphabet!r}", numbers[row])
    return Alignment(labels, tuple(names), alphabet)


def _labels(alphabet: str) -> np.ndarray:
    """The label of each ASCII code. One that is not in the alphabet gets that of the gap, or -1 if there is none."""
    gap = next((label for label, letter in enumerate(alphabet) if letter in _GAPS), -1)
    labels = np.full(128, gap, np.int8)
    if set(alphabet.replace("U", "T")) - set(_GAPS) == set("ACGT"):
        labels[list(b"TU")] = alphabet.replace("U", "T").index("T")
    labels[list(alphabet.encode())] = np.arange(len(alphabet))
    return labels


class _Piece(NamedTuple):
    """Some letters of the sequence that is told by `key`, and has the heading `name`."""

    key: object
    name: str
    text: str


def _records(lines: Lines, pieces: Iterator[_Piece], allowed: str) -> tuple[list[str], list[str], list[int]]:
    """The headings, the sequences, and the line on which each begins."""
    stray_letter = re.compile(f"[^{re.escape(allowed)}]")
    records: dict[object, tuple[str, list[str], int]] = {}
    total = 0
    for key, name, text in pieces:
        lines.check_text(name, lines.number)
        if stray := stray_letter.search(text):
            cure = "; give its letters as alphabet=" * stray[0].isdigit()
            raise lines.error(f"{quote(stray[0])} is no letter of a sequence{cure}")
        if (total := total + len(text)) > MOST_LETTERS:
            raise lines.error(f"the alignment is over the limit of {MOST_LETTERS:,} letters")
        records.setdefault(key, (name, [], lines.number))[1].append(text)
    if not records:
        raise lines.error("the file has no sequence; it is empty")
    names, parts, numbers = zip(*records.values(), strict=True)
    return list(names), ["".join(part) for part in parts], list(numbers)


def _fasta(lines: Lines) -> Iterator[_Piece]:
    """If the file has no headings, each line is a sequence, which is named by its place from 1."""
    heading = None
    bare = 0
    for line in map(str.strip, lines.verbatim()):
        if heading is None and not bare:
            for name, sign in _OTHER_FORMATS.items():
                if re.match(sign, line):
                    raise lines.error(f"this is the {name} format, which is not read; save it as FASTA")
        if line.startswith(">"):
            if bare:
                raise lines.error("expected a heading that starts with '>' before the first sequence", 1)
            heading = _Piece(lines.number, line[1:].strip(), "")
            line = ""
        elif not line or line.startswith((";", "#")):
            continue
        if heading is None:
            if len(words := line.split()) > 1 and max(map(len, words)) > 1:
                raise lines.error(f"expected a heading that starts with '>', not {quote(line)}; save it as FASTA")
            bare += 1
            yield _Piece(bare, str(bare), "".join(words))
        elif not _ANNOTATION.match(heading.name):
            yield heading._replace(text="".join(line.split()))


def _stockholm(lines: Lines) -> Iterator[_Piece]:
    """Each line has a name and some of its sequence. Annotations start with `#`, and `//` ends the alignment."""
    ended = False
    for line in map(str.strip, lines.verbatim()):
        if line and not line.startswith("#"):
            if ended:
                raise lines.error("the file holds a second alignment; give one at a time")
            if not (ended := line == "//"):
                if len(words := line.split()) != 2:
                    raise lines.error(f"expected a name and a sequence, found {quote(line)}")
                yield _Piece(words[0], *words)
    if not ended:
        raise lines.error("the file ends before '//'; it is truncated")


def _has_insertions(lines: Lines, sequences: list[str], is_stockholm: bool) -> bool:
    kept = {len(_INSERTIONS.sub("", text)) for text in sequences}
    if is_stockholm:  # a dot is also an ordinary gap there
        return len(kept) == 1 and kept != {0} and any(text != text.upper() for text in sequences)
    if lines.suffix in (".a2m", ".a3m") or len(kept) > 1 or kept == {0}:
        return lines.suffix in (".a2m", ".a3m")
    if len({*map(len, sequences)}) == 1 and kept != {len(sequences[0])} and re.search("[a-z]", "".join(sequences)):
        raise lines.error(
            "some whole columns are in small letters, which may mark insertions or only masking; "
            "pass insertions=True to drop them, or False to keep them",
            1,
        )
    return len({*map(len, sequences)}) > 1


def _alphabet(lines: Lines, letters: np.ndarray) -> str:
    counts = np.bincount(letters, minlength=128)
    total = counts[ord("A") : ord("Z") + 1].sum()
    usual = counts[list(b"ACGTUN")].sum()
    nucleotides = NUCLEOTIDES.replace("T", "U") if counts[ord("U")] > counts[ord("T")] else NUCLEOTIDES
    if usual >= (_SURE_SHARE if counts[list(b"EFILPQ")].any() else _PROTEIN_SHARE) * total:
        return nucleotides
    if usual < _PROTEIN_SHARE * total and counts[ord("U")] <= (1 - _PROTEIN_SHARE) * total:
        return AMINO_ACIDS
    raise lines.error(f"these could be nucleotides or amino acids; give alphabet={nucleotides!r} or {AMINO_ACIDS!r}", 1)
