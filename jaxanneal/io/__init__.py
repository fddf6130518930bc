"""Reading problem files. docs/formats.md describes the formats and their limits."""

from jaxanneal.io.lines import FormatError
from jaxanneal.io.problems import FORMATS, Problem, read, read_problem

__all__ = ["FORMATS", "FormatError", "Problem", "read", "read_problem"]
