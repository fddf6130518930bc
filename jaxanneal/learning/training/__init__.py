"""Applying an objective's gradient with optax.

Start with `step`, which makes one update. `trainer` holds `fit`, which runs the loop in `loop`.
"""

from jaxanneal._runtime.aliases import moved_names

__getattr__ = moved_names(__name__)
