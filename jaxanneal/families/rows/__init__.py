"""Models made of sparse rows over 0/1 variables or spins: products, clauses, constraints and independent sets.

Start with `polynomials` and `constraints`, the two models. `kernels` moves them, by the loops in `sweeps`.
`programmes` and `integers` write a programme over whole numbers in bits.
"""

from jaxanneal.families.rows.kernels import constrained  # noqa: F401
