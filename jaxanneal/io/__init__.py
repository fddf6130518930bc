"""Files of problems, alignments and tours. docs/formats.md describes the formats and their limits."""

from jaxanneal.io.base import KINDS, Problem
from jaxanneal.io.fasta import Alignment, read_fasta
from jaxanneal.io.lines import FormatError
from jaxanneal.io.problems import FORMATS, read, read_problem
from jaxanneal.io.tsplib import read_tour, write_tour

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
