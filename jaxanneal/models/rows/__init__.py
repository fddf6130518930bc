"""Models made of sparse rows over 0/1 variables or spins: products, clauses and linear constraints.

Start with `polynomials` and `constraints`. Both keep their structure in the sparse matrix of `matrix`.
"""
