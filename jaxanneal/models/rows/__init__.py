"""Models made of sparse rows over 0/1 variables or spins: products, clauses and linear constraints.

Start with `polynomials` and `constraints`. Both keep their structure in the sparse matrix of `matrix`.
"""

from jaxanneal._runtime.aliases import moved_names

__getattr__ = moved_names(__name__)
