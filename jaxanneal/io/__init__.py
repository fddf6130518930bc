"""Reading problems, and reading and writing tours. docs/formats.md describes the formats and their limits."""

from jaxanneal.io.base import KINDS, Problem
from jaxanneal.io.lines import FormatError
from jaxanneal.io.problems import FORMATS, read, read_problem
from jaxanneal.io.tsplib import read_tour, write_tour

__all__ = ["FORMATS", "KINDS", "FormatError", "Problem", "read", "read_problem", "read_tour", "write_tour"]
