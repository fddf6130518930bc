"""Tables with no standard format, as spreadsheets, pandas and NetworkX write them.

Start with `detection`, which decides whether a table holds `cities`, `edges` or one of the `matrices`.
"""

from jaxanneal._runtime.aliases import moved_names

__getattr__ = moved_names(__name__)
