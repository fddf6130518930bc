"""The sweep for products, clauses and constraints, which keeps a running load for each row.

Start with `layout`, which prices a flip. `moves` has the four moves, and `walk` makes a sweep of them.
"""
