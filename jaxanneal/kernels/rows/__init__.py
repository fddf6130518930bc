"""Kernels for models that are made of rows.

Start with `products`, for polynomials and soft clauses. `constrained` adds linear constraints, whose penalty weights
are in `penalties`.
"""

from jaxanneal._runtime.aliases import moved_names

__getattr__ = moved_names(__name__)
