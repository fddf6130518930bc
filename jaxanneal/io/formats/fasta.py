"""Multiple sequence alignments in FASTA, A2M and A3M."""

import dataclasses
import os
import re

import numpy as np

from jaxanneal.io.lines import Lines, open_lines, quote

AMINO_ACIDS = "-ACDEFGHIKLMNPQRSTVWY"
NUCLEOTIDES = "-ACGT"
MOST_LETTERS = 10**9
_INSERTIONS = re.compile("[a-z.]")
_STRAY = re.compile(r"[^A-Za-z.\-*?~]")
_UNCERTAIN_NUCLEOTIDES = 0.01  # the share of letters other than A, C, G, T, U and N that nucleotides may have


@dataclasses.dataclass(frozen=True, eq=False)
class Alignment:
    """What `read_fasta` read.

    Attributes:
        states: labels [sequences, columns], for `inverse_potts`. NumPy takes the alignment itself for them.
        names: each sequence's heading, without its `>`.
        alphabet: the letter of each label. Label 0 is the gap, and also any letter that is not in the alphabet.
        levels: the number of labels.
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
    """Read aligned sequences. The file may be gzipped.

    Args:
        alphabet: the letters, with the gap first. By default `-ACDEFGHIKLMNPQRSTVWY`, or `-ACGT` (`-ACGU`) for
            nucleotides.
        insertions: whether small letters and dots are insertions, which are dropped, as in A2M and A3M. By default
            they are if the file is named so, or if only that gives the sequences one length.
    """
    with open_lines(path) as lines:
        names, sequences, numbers = _records(lines)
    if insertions is None:
        insertions = _has_insertions(lines, sequences)
    sequences = [_INSERTIONS.sub("", text) if insertions else text.upper() for text in sequences]
    for name, text, number in zip(names, sequences, numbers, strict=True):
        if not text:
            raise lines.error(f"{quote(name)} has no sequence", number)
        if len(text) != len(sequences[0]):
            cause = f"{quote(name)} has {len(text)} columns, but the first sequence has {len(sequences[0])}"
            raise lines.error(f"{cause}; align the sequences first, or see whether the file is truncated", number)
    letters = np.frombuffer("".join(sequences).encode(), np.uint8)
    alphabet = _alphabet(letters) if alphabet is None else alphabet.upper()
    if not alphabet.isascii() or len(set(alphabet)) != len(alphabet) or len(alphabet) < 2:
        raise ValueError(f"alphabet must be the gap and then different letters, such as '-ACGT', not {alphabet!r}")
    labels = np.zeros(128, np.int8)
    if alphabet.replace("U", "T") == NUCLEOTIDES:
        labels[list(b"TU")] = len(NUCLEOTIDES) - 1
    labels[list(alphabet.encode())] = np.arange(len(alphabet))
    return Alignment(labels[letters].reshape(len(names), -1), tuple(names), alphabet)


def _records(lines: Lines) -> tuple[list[str], list[str], list[int]]:
    """The headings, the sequences, and the headings' line numbers."""
    names = list[str]()
    parts = list[list[str]]()
    numbers = list[int]()
    total = 0
    for line in map(str.strip, lines.verbatim()):
        if line.startswith(">"):
            lines.check_text(line, lines.number)
            names.append(line[1:].strip())
            parts.append([])
            numbers.append(lines.number)
        elif line and not line.startswith((";", "#")):
            if not names:
                raise lines.error(f"expected a heading that starts with '>', not {quote(line)}; save it as FASTA")
            if stray := _STRAY.search(text := "".join(line.split())):
                raise lines.error(f"{quote(stray[0])} is no letter of a sequence")
            if (total := total + len(text)) > MOST_LETTERS:
                raise lines.error(f"the alignment is over the limit of {MOST_LETTERS:,} letters")
            parts[-1].append(text)
    if not names:
        raise lines.error("the file has no sequence; it is empty")
    return names, ["".join(part) for part in parts], numbers


def _has_insertions(lines: Lines, sequences: list[str]) -> bool:
    kept = {len(_INSERTIONS.sub("", text)) for text in sequences}
    if lines.suffix in (".a2m", ".a3m") or len(kept) > 1 or kept == {0}:
        return lines.suffix in (".a2m", ".a3m")
    if len({*map(len, sequences)}) == 1 and kept != {len(sequences[0])} and re.search("[a-z]", "".join(sequences)):
        raise lines.error(
            "some whole columns are in small letters, which may mark insertions or only masking; "
            "pass insertions=True to drop them, or False to keep them",
            1,
        )
    return len({*map(len, sequences)}) > 1


def _alphabet(letters: np.ndarray) -> str:
    counts = np.bincount(letters, minlength=128)
    total = counts[ord("A") : ord("Z") + 1].sum()
    usual = counts[list(b"ACGTUN")].sum()
    if total - usual > _UNCERTAIN_NUCLEOTIDES * total or counts[list(b"EFILPQ")].any():
        return AMINO_ACIDS
    return NUCLEOTIDES.replace("T", "U") if counts[ord("U")] > counts[ord("T")] else NUCLEOTIDES
