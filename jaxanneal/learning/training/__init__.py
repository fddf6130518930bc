"""Applying an objective's gradient with optax.

Start with `step`, which makes one update. `trainer` holds `fit`, which runs the loop in `loop`.
"""
