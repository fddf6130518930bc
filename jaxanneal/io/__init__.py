"""Files of problems, alignments and tours, and saved objects.

Start with `problems`, which detects a file's format and calls its reader in `formats` or `tables`.
docs/formats.md describes the formats and their limits.
"""

from jaxanneal.io.base import KINDS, Problem
from jaxanneal.io.formats.fasta import Alignment, read_fasta
from jaxanneal.io.formats.tsplib import read_tour, write_tour
from jaxanneal.io.lines import FormatError
from jaxanneal.io.problems import FORMATS, read, read_problem

__all__ = [
    "FORMATS",
    "KINDS",
    "Alignment",
    "FormatError",
    "Problem",
    "read",
    "read_fasta",
    "read_problem",
    "read_tour",
    "write_tour",
]
