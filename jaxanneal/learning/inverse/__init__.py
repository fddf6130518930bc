"""Inverse problems: finding the Ising or Potts model behind some samples.

Start with `couplings`. It sets up the convex problem in `regressions`, which `proximal` solves.
"""
