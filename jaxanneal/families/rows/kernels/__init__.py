"""Kernels for models that are made of rows.

Start with `products`, for polynomials and soft clauses. `constrained` adds linear constraints, whose penalty weights
are in `penalties`. `conflicts` is far faster for independent sets and vertex covers.
"""
