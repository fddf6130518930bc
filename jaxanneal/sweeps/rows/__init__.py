"""The sweep that keeps a running load for each row: for products, clauses and constraints."""
