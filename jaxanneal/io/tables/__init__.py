"""Tables with no standard format, as spreadsheets, pandas and NetworkX write them.

Start with `detection`, which decides whether a table holds `cities`, `edges` or one of the `matrices`.
"""
