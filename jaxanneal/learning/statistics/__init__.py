"""Estimating the moments of a phase, by enumeration, sampling or mean field.

Start with `moments`, which has the three choices and dispatches to the other files.
"""

from jaxanneal._runtime.aliases import moved_names

__getattr__ = moved_names(__name__)
