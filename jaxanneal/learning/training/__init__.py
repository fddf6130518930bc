"""Applying an objective's gradient with optax.

Start with `step`, which makes one update. `trainer` holds `fit`, which runs the loop in `loop`. At each record,
`monitor` reads the likelihood and `records` acts on it. `default_optimizer` is a chain around `whitening`.
"""
