"""Squared penalties in a QUBO, and searching it with the moves that keep their rows.

`finding` reads rows off the couplings. `rows_form` takes their penalties out, which leaves a constrained model.
`searching` shares the time between that model and the QUBO, and scores every answer on the QUBO.
"""
